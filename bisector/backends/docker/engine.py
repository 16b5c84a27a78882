"""Connect to a Docker engine, and manage the labelled objects that bisector keeps there."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound

from bisector.errors import Cancelled, InfrastructureError, TransientError, Unavailable
from bisector.hiding.replace import redact
from bisector.paths import cache_dir
from bisector.text import digest, one_line

LABEL = "bisector"  # its value says what the thing is for
OWNER = "bisector.owner"  # of a container: the process that made it
CACHE = "bisector.cache"  # of an image or volume: the cache folder that it belongs to
_GENERATION = "bisector.generation"
_STALE_SECONDS = 600
_REAPER = (
    "import sys; sys.stdin.read(); "
    "from bisector.backends.docker.engine import Engine; Engine().sweep(sys.argv[1], settle=1.0)"
)


class Engine:
    def __init__(self) -> None:
        self.address = redact(os.environ.get("DOCKER_HOST") or "the default socket")
        try:
            self.api: Any = docker.from_env(timeout=120, max_pool_size=64).api
        except DockerException as error:
            if "Permission denied" in str(error):
                raise Unavailable(
                    f"no permission to use the Docker engine at {self.address}",
                    "Join the 'docker' group, or use --backend local.",
                ) from error
            if "paramiko" in str(error):
                raise Unavailable(
                    f"the Docker engine at {self.address} cannot be reached without paramiko",
                    "Install 'docker[ssh]' beside bisector, or forward the engine's socket with "
                    "ssh -L.",
                ) from error
            raise Unavailable(
                f"no Docker engine answers at {self.address}",
                "Start it, correct DOCKER_HOST, or use --backend local.",
            ) from error
        # A build's base images are pulled beforehand, so it needs no login. The SDK would ask
        # every credential helper for one, and stop at any that fails.
        vars(self.api)["_set_auth_headers"] = lambda headers: None
        self.owner = os.urandom(8).hex()
        self.cache = digest(socket.gethostname(), str(cache_dir()))
        self.volume = f"bisector-{self.cache}"
        self.writable = f"{self.volume}-writable"  # what trials may keep: caches and working trees
        self.closed = False
        self._reaper: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    @cached_property
    def is_podman(self) -> bool:
        with self.calling("describe itself"):
            return "podman" in str(self.api.version().get("Components")).lower()

    @contextmanager
    def calling(self, doing: str) -> Iterator[None]:
        """Turn the SDK's many errors into one that is retried and never becomes an outcome."""
        try:
            yield
        except (DockerException, OSError) as error:
            if self.closed:
                raise Cancelled from error
            if isinstance(error, APIError):
                cause = f"the Docker engine could not {doing}: {one_line(str(error.explanation))}"
            else:
                cause = f"lost the Docker engine at {self.address} while trying to {doing}"
            raise TransientError(f"{cause}. Run `bisector doctor`, then run again.") from error
        if self.closed:
            raise Cancelled

    def generation(self, create: bool = True) -> str | None:
        """Return the volume's random id, which tells a recreated volume from the deleted one."""
        with self.calling("make its volume"):
            try:
                found = self.api.inspect_volume(self.volume)
            except NotFound:
                if not create:
                    return None
                labels = {LABEL: "cache", CACHE: self.cache, _GENERATION: os.urandom(6).hex()}
                self.api.create_volume(self.volume, labels=labels)
                found = self.api.inspect_volume(self.volume)
            if create:
                self.api.create_volume(self.writable, labels={LABEL: "cache", CACHE: self.cache})
        if generation := (found.get("Labels") or {}).get(_GENERATION):
            return str(generation)
        raise InfrastructureError(
            f"the Docker volume {self.volume} lacks bisector's label, so it is left alone. "
            "Remove it, or set BISECTOR_CACHE_DIR to another folder."
        )

    def labels(self, purpose: str) -> dict[str, str]:
        """Return the labels for a new container.

        The first call starts a watcher that removes our containers if this process is killed.
        """
        with self._lock:
            if self.closed:
                raise Cancelled
            self._reaper = self._reaper or subprocess.Popen(
                [sys.executable, "-P", "-c", _REAPER, self.owner],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        return {LABEL: purpose, OWNER: self.owner, CACHE: self.cache}

    def sweep(self, owner: str, settle: float = 0.0) -> None:
        """Remove one process's containers. `settle` allows for a request still on its way."""
        start = time.monotonic()
        while time.monotonic() < start + 15:
            left = self.api.containers(all=True, quiet=True, filters={"label": f"{OWNER}={owner}"})
            if not left and time.monotonic() >= start + settle:
                return
            for container in left:
                with suppress(APIError):  # it is removing itself
                    self.api.remove_container(container["Id"], force=True, v=True)
            time.sleep(0.03)

    def remove_unstarted(self) -> None:
        """Remove old containers that never started.

        Only a container that has run removes itself, so a lost engine may leave others behind.
        """
        ours = {"label": f"{CACHE}={self.cache}", "status": "created"}
        for container in self.api.containers(all=True, filters=ours):
            if OWNER in container["Labels"] and container["Created"] < time.time() - _STALE_SECONDS:
                with suppress(APIError):
                    self.api.remove_container(container["Id"], v=True)

    def close(self, busy: bool = False) -> None:
        with self._lock:
            self.closed = True
        if self._reaper:
            with suppress(DockerException, OSError):
                self.sweep(self.owner, settle=0.5 if busy else 0.0)
                self._reaper.kill()
                self._reaper.communicate()
