"""Choose the backend that runs each platform."""

import threading
from typing import TYPE_CHECKING

from bisector.backends.apptainer.program import is_image_path
from bisector.backends.base import Backend
from bisector.backends.local import Local
from bisector.errors import InfrastructureError, NotYet, Skipped, Unavailable, UsageError, retrying
from bisector.model import Image, Platform
from bisector.progress import Listener
from bisector.text import digest

if TYPE_CHECKING:
    from bisector.backends.docker.backend import Docker
    from bisector.backends.docker.engine import Engine

DEFAULT_IMAGE = Image("debian:bookworm-slim")


class Backends:
    """This opens each backend once, when it is first needed.

    The `mode` is a value of --backend, or "container" for whichever engine suits each image.
    """

    def __init__(self, mode: str, pull: str, listener: Listener, build: bool = True) -> None:
        self.mode = mode
        self._pull = pull
        self._listener = listener
        self._build = build
        self._local = Local()
        self._engine: Engine | None = None
        self._containers: dict[str, Backend | InfrastructureError] = {}
        self._dockers: list[Docker] = []
        self._told = False
        self._lock = threading.Lock()

    def choose(self, platform: Platform, on_nodes: bool = False) -> Backend:
        """Return the platform's backend, for trials that run here or else `on_nodes` of a cluster.

        Raise `Skipped` if it needs an image and cannot have it.
        """
        if self.mode == "docker" and on_nodes:
            raise UsageError("srun cannot start a trial in Docker. Give --backend apptainer.")
        cause, image = "--backend local was given", platform.image or DEFAULT_IMAGE
        is_apptainer = self.mode == "apptainer" or (
            self.mode != "docker" and (on_nodes or is_image_path(image.name or ""))
        )
        is_required = self.mode not in ("auto", "local")
        if is_required or (self.mode == "auto" and platform.image):
            found = self._container(image, is_apptainer)
            if not isinstance(found, InfrastructureError):
                return found
            if is_required or isinstance(found, NotYet):
                raise found
            cause = str(getattr(found, "cause", found))
        if platform.needs_image:
            raise Skipped(f"platform {platform.name} needs its image, but {cause}")
        if self.mode == "auto" and platform.image and not self._told:
            self._told = True
            how = "without Apptainer" if is_apptainer else "locally, without Docker"
            self._listener.note(f"Running {how}: {cause}.")
        return self._local

    def _container(self, image: Image, is_apptainer: bool) -> Backend | InfrastructureError:
        """Return the backend for an image, or the error if the engine cannot supply it."""
        key = digest(image, is_apptainer)
        with self._lock:
            if key not in self._containers:
                try:
                    open_image = self._apptainer if is_apptainer else self._docker
                    self._containers[key] = open_image(image)
                except (Unavailable, NotYet) as error:
                    self._containers[key] = error
            return self._containers[key]

    def _apptainer(self, image: Image) -> Backend:
        from bisector.backends.apptainer.backend import Apptainer

        return Apptainer(image, self._pull, self._listener, self._build)

    def _docker(self, image: Image) -> Backend:
        from bisector.backends.docker import images
        from bisector.backends.docker.backend import Docker
        from bisector.backends.docker.engine import Engine

        engine = self._engine = self._engine or Engine()
        found = retrying(
            lambda: images.obtain(engine, image, self._pull, self._listener, self._build)
        )
        self._dockers.append(Docker(engine, image.label, found))
        return self._dockers[-1]

    def close(self) -> None:
        self._local.close()
        if self._engine:
            self._engine.closed = True
        busy = any(backend.busy for backend in self._dockers)
        for backend in list(self._containers.values()):
            if not isinstance(backend, Exception):
                backend.close()
        if self._engine:
            self._engine.close(busy)
