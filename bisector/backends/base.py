"""A backend runs commands and moves files. Builds and trials both go through this interface."""

import marshal
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from bisector.backends.gpus.devices import Device
from bisector.errors import InfrastructureError, TransientError
from bisector.hiding.replace import redact
from bisector.text import one_line

Facts = dict[str, Any]
# Build tools put the cause last.
OUTPUT_BYTES = 4 * 2**20
LIBC_CHECK = "uname -m; ls /lib/ld-musl-*; ls /lib*/ld-linux*.so* /usr/lib*/ld-linux*.so*"


@dataclass(frozen=True)
class Completed:
    code: int
    stdout: str
    stderr: str
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def log(self) -> str:
        return redact(self.stdout + self.stderr)


@dataclass(frozen=True)
class Confinement:
    """These are the resources that one trial may use."""

    devices: tuple[Device, ...] = ()
    network: bool = False
    memory: int | None = None
    env: dict[str, str] = field(default_factory=dict)  # of the supervisor itself
    mounts: dict[str, str] = field(default_factory=dict)  # read-only, as path inside: path here
    is_strict: bool = False  # it runs edited code, which must reach nothing of the machine's
    has_peers: bool = False  # it shares memory with the other tasks of its job


class Backend(Protocol):
    name: str  # "local", "docker" or "apptainer"
    shares_files: bool  # its commands see this machine's paths and programs
    contains_trials: bool  # each has its own network, processes and variables
    runs_here: bool  # its trials are processes of this machine, and `root` is a folder of it
    root: str  # where builds are kept, as its commands see it
    catalog: Path  # where this machine lists them
    image: str | None
    image_digest: str | None
    toolchain: str | None  # equal where one source compiles alike: the image, or CFLAGS and such

    @property
    def uv(self) -> str: ...

    @property
    def lack(self) -> str | None:
        """Return what keeps its containers from confining a trial, if anything does."""

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        timeout: float | None = None,
    ) -> Completed:
        """Run a build step. Nothing that it starts outlives it, or this process."""

    def write(self, folder: str, files: Mapping[str, bytes]) -> None: ...

    def copy(
        self, source: Path, folder: str, names: Sequence[str], follow_links: bool = False
    ) -> None:
        """Copy the named files and links, which are relative to `source`, replacing old ones."""

    def lend(self, file: Path) -> str:
        """Return a path where build steps, but no trial, can read a file that may hold secrets."""

    def remove(self, folders: Sequence[str]) -> None: ...

    def supervise(self, command: Sequence[str], request: Facts, limits: Confinement) -> Facts: ...

    def interact(self, command: Sequence[str], limits: Confinement) -> int:
        """Run a command on the user's terminal, confined as a trial is."""

    def close(self) -> None:
        """Stop whatever is running. Its callers get `Cancelled`."""


@dataclass(frozen=True)
class Launch:
    """Says how another program, such as srun, starts a supervisor."""

    command: list[str]
    env: dict[str, str]
    needs: list[str]  # the paths of this machine that it cannot start without


def check_libc(image: str | None, found: str) -> None:
    """Refuse an image that cannot run wheels, given what `LIBC_CHECK` printed in it."""
    if "ld-musl" in found and "ld-linux" not in found:
        raise InfrastructureError(
            f"the image {image} is built on musl, as Alpine is, and frameworks' wheels need "
            "glibc. Use a Debian, Ubuntu or other glibc image."
        )
    if "ld-linux" not in found:
        raise InfrastructureError(
            f"the image {image} has no glibc or no shell, or is for another processor. Use a "
            "Debian, Ubuntu or other glibc image, not one built on musl or on nothing."
        )


def pack(request: Facts) -> bytes:
    # Version 4 is the newest that Python 3.6 reads.
    data = marshal.dumps(request, 4)
    return len(data).to_bytes(8, "big") + data


def is_whole(reply: bytes | bytearray) -> bool:
    return len(reply) >= 8 and len(reply) - 8 >= int.from_bytes(reply[:8], "big")


def unpack(reply: bytes | bytearray, errors: bytes | bytearray) -> Facts:
    if not is_whole(reply):
        cause = one_line(text(errors)[-300:]) or "it was killed from outside"
        raise TransientError(
            f"a trial's supervisor ended with no result: {cause}. Run `bisector doctor`."
        )
    facts: Facts = marshal.loads(reply[8:])
    if "error" in facts:
        raise TransientError(
            f"cannot set up a trial: {facts['error']}. Check that the temporary folder has room."
        )
    return facts


def text(data: bytes | bytearray) -> str:
    return data.decode("utf-8", "replace")


def files_below(folder: Path, without: str = "") -> list[str]:
    """List every file and link by its relative name, skipping the top-level folder `without`."""
    names = []
    pending = [""] if folder.is_dir() else []
    for parent in pending:
        for entry in os.scandir(folder / parent):
            if entry.is_symlink() or entry.is_file():
                names.append(parent + entry.name)
            elif entry.is_dir() and parent + entry.name != without:
                pending.append(f"{parent}{entry.name}/")
    return sorted(names)
