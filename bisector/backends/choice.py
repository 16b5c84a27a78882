"""Choose the backend that runs each platform."""

import threading
from typing import TYPE_CHECKING

from bisector.backends.base import Backend
from bisector.backends.local import Local
from bisector.errors import InfrastructureError, NotYet, Skipped, Unavailable, retrying
from bisector.model import Image, Platform
from bisector.progress import Listener
from bisector.text import digest

if TYPE_CHECKING:
    from bisector.backends.docker.backend import Docker
    from bisector.backends.docker.engine import Engine

DEFAULT_IMAGE = Image("debian:bookworm-slim")


class Backends:
    """This opens each backend once, when it is first needed."""

    def __init__(self, mode: str, pull: str, listener: Listener, build: bool = True) -> None:
        self.mode = mode
        self._pull = pull
        self._listener = listener
        self._build = build
        self._local = Local()
        self._engine: Engine | None = None
        self._containers: dict[str, Docker | InfrastructureError] = {}
        self._told = False
        self._lock = threading.Lock()

    def choose(self, platform: Platform) -> Backend:
        """Return the platform's backend.

        Raise `Skipped` if it needs an image and cannot have it.
        """
        cause = "--backend local was given"
        if self.mode == "docker" or (self.mode == "auto" and platform.image):
            found = self._container(platform.image or DEFAULT_IMAGE)
            if not isinstance(found, InfrastructureError):
                return found
            if self.mode == "docker" or isinstance(found, NotYet):
                raise found
            cause = str(getattr(found, "cause", found))
        if platform.needs_image:
            raise Skipped(f"platform {platform.name} needs its image, but {cause}")
        if self.mode == "auto" and platform.image and not self._told:
            self._told = True
            self._listener.note(f"Running locally, without Docker: {cause}.")
        return self._local

    def _container(self, image: Image) -> "Docker | InfrastructureError":
        """Return the backend for an image, or the error if the engine cannot supply it."""
        from bisector.backends.docker import images
        from bisector.backends.docker.backend import Docker
        from bisector.backends.docker.engine import Engine

        key = digest(image)
        with self._lock:
            if key not in self._containers:
                try:
                    engine = self._engine = self._engine or Engine()
                    found = retrying(
                        lambda: images.obtain(
                            engine, image, self._pull, self._listener, self._build
                        )
                    )
                    self._containers[key] = Docker(engine, image.label, found)
                except (Unavailable, NotYet) as error:
                    self._containers[key] = error
            return self._containers[key]

    def close(self) -> None:
        self._local.close()
        if self._engine:
            self._engine.closed = True
            opened = [b for b in self._containers.values() if not isinstance(b, Exception)]
            busy = any(backend.busy for backend in opened)
            for backend in opened:
                backend.close()
            self._engine.close(busy)
