"""Runs each build step and each trial in a container of its own.

The cache is a folder of this machine, mounted at the same path, so Slurm's nodes can share it.
"""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from bisector.backends.apptainer.images import Images, unpacked_place
from bisector.backends.apptainer.program import find_program, mount, variables_for
from bisector.backends.base import (
    LIBC_CHECK,
    Completed,
    Confinement,
    Facts,
    Launch,
    check_libc,
    is_whole,
    unpack,
)
from bisector.backends.children import collect, send
from bisector.backends.gpus import access
from bisector.backends.local import Local, uv_binary
from bisector.errors import Cancelled, Unavailable
from bisector.model import Image
from bisector.progress import Listener
from bisector.text import one_line

_UV = "/bisector-tools/uv"
_PLAIN = "--no-eval", "--no-home", "--pwd", "/"
# With no network, only this name of the container's resolves. Launchers look it up.
_NO_NETWORK = "--net", "--network", "none", "--hostname", "localhost"
_MOUNT_SECONDS = 5.0
_GPUS = {"cuda": "--nv", "rocm": "--rocm"}
# This gives a trial temporary folders of its own, on the disk of the machine that it runs on. The
# cache may be mounted inside one. Arguments: the cache, Apptainer, and the rest of its command.
_WITH_SCRATCH = """
scratch=$(mktemp -d "${TMPDIR:-/tmp}/bisector-XXXXXXXX") || exit
trap : HUP INT TERM USR1 USR2
mkdir -p "$scratch/tmp" "$scratch/var/tmp" "$scratch$1"
program=$2
shift 2
TMPDIR=/tmp "$program" --silent exec --bind "$scratch/tmp:/tmp,$scratch/var/tmp:/var/tmp" "$@"
status=$?
chmod -R u+rwX "$scratch"
rm -rf "$scratch"
exit $status
"""


class Apptainer(Local):
    name = "apptainer"
    shares_files, contains_trials = False, True

    def __init__(self, image: Image, pull: str, listener: Listener, build: bool = True) -> None:
        super().__init__(self.name)
        self._program = find_program()
        self._lent: dict[Path, str] = {}
        images = Images(self._program, self._children, pull, listener, build)
        self._path, self.image_digest = images.obtain(image)
        self.image, self.toolchain = image.label, self.image_digest
        for name in ("writable", "home"):
            os.makedirs(f"{self.root}/{name}", exist_ok=True)
        self._mode: list[str] = []
        if (folder := unpacked_place(self._path)).is_dir():
            self._path = folder
        done = self._find_mode()
        # Where FUSE is forbidden, or would leave a case waiting for ever, a .sif is unpacked.
        if self._path.is_file() and (self._stalls() if done.ok else "fuse" in done.log):
            self._path = images.unpacked(self._path)
            done = self._find_mode()
        if not done.ok:
            raise Unavailable(
                f"Apptainer cannot run {self.image} ({one_line(done.log, 300)})",
                "Check that `apptainer exec IMAGE sh` works here.",
            )
        check_libc(self.image, done.stdout)

    @property
    def uv(self) -> str:
        return _UV

    @cached_property
    def lack(self) -> str | None:
        """Many clusters turn network namespaces off."""
        return None if self._try("true", *_NO_NETWORK).ok else "no network namespace"

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        timeout: float | None = None,
    ) -> Completed:
        flags = [*self._mode, *_PLAIN, "--cleanenv", "--no-mount", "cwd", "--pwd", cwd or "/"]
        flags += [*mount(self.root, self.root, True), *mount(uv_binary(), _UV)]
        flags += [word for file, at in list(self._lent.items()) for word in mount(str(file), at)]
        given = {f"APPTAINERENV_{name}": value for name, value in (env or {}).items()}
        # Apptainer lets nothing else set HOME.
        home = given.pop("APPTAINERENV_HOME", f"{self.root}/home")
        inside = [str(self._path), "env", f"HOME={home}", *command]
        words = [self._program, "--silent", "exec", *flags, *inside]
        return self._children.run(words, variables_for(self._program) | given, "/", timeout)

    def lend(self, file: Path) -> str:
        with self._lock:
            return self._lent.setdefault(file, f"/bisector-lent/{len(self._lent)}/{file.name}")

    def launch(self, command: Sequence[str], limits: Confinement) -> Launch:
        flags = [*self._mode, *_PLAIN, "--no-mount", "cwd,tmp", *mount(self.root, self.root)]
        flags += mount(f"{self.root}/writable", f"{self.root}/writable", True)
        flags += [word for at, path in limits.mounts.items() for word in mount(path, at)]
        if limits.is_strict:
            flags += ["--contain", "--no-privs", "--pid", "--ipc"]
        elif not limits.has_peers:
            flags += ["--pid"]
        if not limits.network and not self.lack:
            flags += _NO_NETWORK
        env = variables_for(self._program, with_binds=not limits.is_strict) | limits.env
        if limits.devices:
            flags.append(_GPUS[limits.devices[0].accelerator])
            # Apptainer shows every GPU. Under srun, Slurm says which are a task's own.
            env |= {} if limits.has_peers else access.visibility(limits.devices)
        words = [self.root, self._program, *flags, str(self._path), *command]
        needs = [self._program, str(self._path), *limits.mounts.values()]
        return Launch(["/bin/sh", "-c", _WITH_SCRATCH, "sh", *words], env, needs)

    def supervise(self, command: Sequence[str], request: Facts, limits: Confinement) -> Facts:
        launch = self.launch(command, limits)
        child = self._children.start(launch.command, launch.env)
        try:
            send(child, request)
            reply, errors, _ = collect(child, None, sys.maxsize, is_whole)
        finally:
            self._children.finish(child)
        if self._children.closed:
            raise Cancelled
        return unpack(reply, errors)

    def interact(self, command: Sequence[str], limits: Confinement) -> int:
        launch = self.launch(command, limits)
        return subprocess.call(launch.command, env=launch.env)

    def _find_mode(self) -> Completed:
        """Start the image as Apptainer is set up to, or else in a user namespace."""
        for self._mode in ([], ["--userns"]):
            if (done := self._try(f"{LIBC_CHECK}; true")).ok:
                break
        return done

    def _stalls(self) -> bool:
        """Say whether `statx` never returns, as with some pairs of kernel and squashfuse."""
        return self.run(
            [_UV, "python", "find", "--no-cache", "/usr"], timeout=_MOUNT_SECONDS
        ).timed_out

    def _try(self, script: str, *flags: str) -> Completed:
        words = [*self._mode, *_PLAIN, "--no-mount", "cwd", *flags, str(self._path)]
        command = [self._program, "--quiet", "exec", *words, "/bin/sh", "-c", script]
        return self._children.run(command, variables_for(self._program), "/", None)
