"""List and prune this cache's objects on a Docker engine. Only those with its label are touched."""

import shutil
from contextlib import suppress
from typing import Any

from docker.errors import APIError, NotFound

from bisector.backends.docker.backend import Docker
from bisector.backends.docker.engine import CACHE, LABEL, Engine
from bisector.paths import cache_dir


class Inventory:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._backend: Docker | None = None

    def backend(self) -> Docker | None:
        """Return a backend that reaches the volume, through an image that has built there."""
        if generation := self.engine.generation(create=False):
            for mark in (cache_dir() / "catalog" / f"docker-{generation}").glob("images/*"):
                with self.engine.calling("look for an image"), suppress(NotFound):
                    found = self.engine.api.inspect_image(mark.name)["Id"]
                    self._backend = Docker(self.engine, mark.name[:12], found)
                    break
        return self._backend

    def images(self) -> list[dict[str, Any]]:
        labels = [f"{LABEL}=image", f"{CACHE}={self.engine.cache}"]
        with self.engine.calling("list images"):
            found = self.engine.api.images(filters={"label": labels})
        # An image that someone built from ours inherits the labels, but not the tag.
        return [
            {"tag": tag, "bytes": image["Size"], "source": image["Labels"].get("bisector.source")}
            for image in found
            for tag in image["RepoTags"] or ()
            if tag.startswith("bisector:")
        ]

    def prune(self) -> list[str]:
        """Remove the volume and the built images, unless a container is using them."""
        engine, removed = self.engine, []
        self._leave()
        with engine.calling("remove images"):
            engine.remove_unstarted()
            if generation := engine.generation(create=False):
                with suppress(APIError):
                    engine.api.remove_volume(engine.volume)
                    shutil.rmtree(
                        cache_dir() / "catalog" / f"docker-{generation}", ignore_errors=True
                    )
                    removed.append(f"volume {engine.volume}")
                    if engine.api.volumes(filters={"name": engine.writable, "label": LABEL})[
                        "Volumes"
                    ]:
                        engine.api.remove_volume(engine.writable)
            for image in self.images():
                with suppress(APIError):
                    engine.api.remove_image(image["tag"])
                    removed.append(f"image {image['tag']}")
        return removed

    def _leave(self) -> None:
        if self._backend:
            self._backend.close()
            with self.engine.calling("remove its container"):
                self.engine.sweep(self.engine.owner)

    def close(self) -> None:
        self._leave()
        self.engine.close()
