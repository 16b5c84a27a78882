"""This backend builds in one long-lived container and runs each trial in a fresh one.

Every container reads its standard input from this process and removes itself when that ends.
"""

import io
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from docker.errors import APIError
from docker.utils.socket import STDOUT, frames_iter

from bisector.backends.base import (
    LIBC_CHECK,
    OUTPUT_BYTES,
    Completed,
    Confinement,
    Facts,
    check_libc,
    is_whole,
    pack,
    text,
    unpack,
)
from bisector.backends.docker.engine import Engine
from bisector.backends.gpus import access
from bisector.backends.local import uv_binary
from bisector.errors import InfrastructureError, Skipped, TransientError
from bisector.paths import cache_dir, content_stamp, write_whole
from bisector.text import one_line

ROOT = "/bisector"
# A DataLoader passes whole batches through here. It takes memory only as it fills.
_SHARED_MEMORY = 16 * 2**30
# The supervisor enforces the limit and takes stacks. The kernel's limit is the backstop.
_MEMORY_SLACK = 256 * 2**20
# With no network, a container's own name resolves only if it is listed. Launchers look it up.
_HOSTNAME = "trial"
_NO_NETWORK = "--network=none", f"--hostname={_HOSTNAME}", f"--add-host={_HOSTNAME}:127.0.0.1"


class Docker:
    name = "docker"
    shares_files, contains_trials = False, True
    runs_here = False
    lack: str | None = None
    root = ROOT

    def __init__(self, engine: Engine, image: str, image_digest: str) -> None:
        self.engine = engine
        self.image: str | None = image
        self.image_digest: str | None = image_digest
        self.toolchain: str | None = image_digest
        self.catalog = cache_dir() / "catalog" / f"docker-{engine.generation()}"
        self.busy = 0
        self._lock = threading.RLock()
        self._build_container: str | None = None
        self._lent: dict[Path, str] = {}
        self._streams: list[Any] = []

    @cached_property
    def uv(self) -> str:
        binary = Path(uv_binary()).resolve()
        folder = f"{ROOT}/tools/uv-{content_stamp(binary)}"
        with self._lock:
            if not self.run([f"{folder}/{binary.name}", "--version"]).ok:
                self.copy(binary.parent, folder, [binary.name])
                if not (done := self.run([f"{folder}/{binary.name}", "--version"])).ok:
                    raise InfrastructureError(
                        f"uv does not run in {self.image}: {one_line(done.log)}. Use an image "
                        "for this machine's processor, with glibc 2.17 or later."
                    )
        return f"{folder}/{binary.name}"

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        timeout: float | None = None,
    ) -> Completed:
        limit = ["timeout", "-s", "KILL", f"{timeout:.3f}"] if timeout else []
        start = time.monotonic()
        with self._in_build_container("run a build step") as container:
            done = self._execute(container, ["nice", *limit, *command], env, cwd)
        late = timeout is not None and time.monotonic() - start >= timeout
        return Completed(done.code, done.stdout, done.stderr, late and not done.ok)

    def write(self, folder: str, files: Mapping[str, bytes]) -> None:
        with self._archive() as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(f"{folder}/{name}".lstrip("/"))
                member.size, member.mtime = len(content), time.time()
                archive.addfile(member, io.BytesIO(content))

    def copy(
        self, source: Path, folder: str, names: Sequence[str], follow_links: bool = False
    ) -> None:
        def readable(member: tarfile.TarInfo) -> tarfile.TarInfo:
            member.uid = member.gid = 0
            member.uname = member.gname = "root"
            member.mode = 0o755 if member.mode & 0o100 else 0o644
            return member

        with self._archive() as archive:
            archive.dereference = follow_links
            for name in names:
                archive.add(source / name, f"{folder}/{name}".lstrip("/"), False, filter=readable)

    def lend(self, file: Path) -> str:
        # In the build container's own files, which go with it. Trials see only the volume.
        with self._lock:
            if file not in self._lent:
                folder = f"/lent/{len(self._lent)}"
                self.write(folder, {file.name: file.read_bytes()})
                self._lent[file] = f"{folder}/{file.name}"
            return self._lent[file]

    def remove(self, folders: Sequence[str]) -> None:
        self.run(["rm", "-rf", "--", *folders])

    def supervise(self, command: Sequence[str], request: Facts, limits: Confinement) -> Facts:
        memory = limits.memory and limits.memory + _MEMORY_SLACK
        reply, errors = bytearray(), bytearray()
        if limits.devices and limits.devices[0].accelerator == "cuda" and self.engine.is_podman:
            raise Skipped("Podman ignores a request for an NVIDIA GPU; use --backend local")
        with self._calling("run a trial"):
            try:
                _, stream = self._start(
                    "trial",
                    command,
                    environment={**_no_default_gpus(limits), **limits.env},
                    binds=self._volumes("ro"),
                    network_mode="bridge" if limits.network else "none",
                    extra_hosts=None if limits.network else {_HOSTNAME: "127.0.0.1"},
                    hostname=None if limits.network else _HOSTNAME,
                    shm_size=_SHARED_MEMORY,
                    mem_limit=memory,
                    memswap_limit=memory,
                    cap_drop=["ALL"],
                    cap_add=["SYS_PTRACE"],
                    security_opt=["no-new-privileges"],
                    **access.host_config(limits.devices),
                )
            except APIError as error:
                cause = one_line(str(error.explanation), 300)
                if limits.devices and any(w in cause.lower() for w in ("device", "nvidia", "gpu")):
                    raise Skipped(f"Docker cannot hand over the GPU: {cause}") from error
                raise
            try:
                _socket(stream).sendall(pack(request))
                for kind, data in _frames(stream):
                    (reply if kind == STDOUT else errors).extend(data)
                    if is_whole(reply):
                        break
            finally:
                self._hang_up(stream)
            if not is_whole(reply):
                self.engine.api.ping()  # a dead engine gets its own message
        return unpack(reply, errors)

    def interact(self, command: Sequence[str], limits: Confinement) -> int:
        flags = ["--rm", "--init", "-it" if sys.stdin.isatty() else "-i", "--entrypoint="]
        flags += [f"--label={key}={value}" for key, value in self.engine.labels("shell").items()]
        flags += [
            *(f"--volume={bind}" for bind in self._volumes("ro")),
            f"--shm-size={_SHARED_MEMORY}",
        ]
        flags += ["--cap-add=SYS_PTRACE", *([] if limits.network else _NO_NETWORK)]
        flags += [f"--env={name}={value}" for name, value in limits.env.items()]
        flags += access.cli_flags(limits.devices)
        try:
            return subprocess.call(["docker", "run", *flags, str(self.image_digest), *command])
        except FileNotFoundError as error:
            raise InfrastructureError(
                "a shell in a container needs the `docker` command. Install Docker's client."
            ) from error

    def close(self) -> None:
        for stream in list(self._streams):
            self._hang_up(stream)

    def _volumes(self, mode: str) -> list[str]:
        return [f"{self.engine.volume}:{ROOT}:{mode}", f"{self.engine.writable}:{ROOT}/writable:rw"]

    def _hang_up(self, stream: Any) -> None:
        with suppress(ValueError):
            self._streams.remove(stream)
        with suppress(OSError, AttributeError):
            _socket(stream).shutdown(2)
        with suppress(OSError, AttributeError, ValueError):
            stream._response.close()

    @contextmanager
    def _calling(self, doing: str) -> Iterator[None]:
        self.busy += 1
        try:
            with self.engine.calling(doing):
                yield
        finally:
            self.busy -= 1

    def _start(
        self,
        purpose: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        user: str | None = None,
        hostname: str | None = None,
        **host: Any,
    ) -> tuple[str, Any]:
        api = self.engine.api
        no_log = {"type": "none", "config": {}}
        container = api.create_container(
            self.image_digest,
            command=list(command[1:]),
            entrypoint=[command[0]],
            environment=dict(environment),
            user=user,
            hostname=hostname,
            working_dir="/",
            stdin_open=True,
            labels=self.engine.labels(purpose),
            healthcheck={"test": ["NONE"]},
            use_config_proxy=purpose == "build",
            host_config=api.create_host_config(
                init=True, auto_remove=True, log_config=no_log, **host
            ),
        )["Id"]
        stream = api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        self._streams.append(stream)
        try:
            _socket(stream).settimeout(None)
            api.start(container)
        except BaseException:
            self._hang_up(stream)
            raise
        return container, stream

    @contextmanager
    def _in_build_container(self, doing: str) -> Iterator[str]:
        try:
            with self._calling(doing):
                with self._lock:
                    container = self._build_container = (
                        self._build_container or self._open_build_container()
                    )
                yield container
        except TransientError:
            self._build_container, self._lent = None, {}  # the next try gets a new one
            raise

    def _open_build_container(self) -> str:
        self.engine.remove_unstarted()
        # The host's network, so that an index or proxy on its loopback can be reached.
        binds = self._volumes("rw")
        container, _ = self._start("build", ["cat"], {}, "0:0", binds=binds, network_mode="host")
        try:
            found = self._execute(container, ["sh", "-c", LIBC_CHECK], None, None).stdout
        except (APIError, TransientError):
            found = ""
        check_libc(self.image, found)
        # So that `cache` can get into the volume later.
        write_whole(self.catalog / "images" / str(self.image_digest).rpartition(":")[2], "")
        return container

    def _execute(
        self, container: str, command: list[str], env: Mapping[str, str] | None, cwd: str | None
    ) -> Completed:
        api = self.engine.api
        variables = {"HOME": "/tmp", **(env or {})}
        job = api.exec_create(container, command, environment=variables, workdir=cwd or "/")
        stdout, stderr = bytearray(), bytearray()
        stream = api.exec_start(job, socket=True)
        try:
            _socket(stream).settimeout(None)
            for kind, data in _frames(stream):
                kept = stdout if kind == STDOUT else stderr
                kept += data
                del kept[:-OUTPUT_BYTES]
        finally:
            self._hang_up(stream)
        while (state := api.exec_inspect(job))["Running"]:
            time.sleep(0.02)
        # A step that died with its container says nothing about what it was building.
        if state["ExitCode"] and not api.inspect_container(container)["State"]["Running"]:
            raise TransientError("the build container was stopped. Run `bisector doctor`.")
        return Completed(state["ExitCode"], text(stdout), text(stderr))

    @contextmanager
    def _archive(self) -> Iterator[tarfile.TarFile]:
        file: IO[bytes]
        with tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                yield archive
            file.seek(0)
            with self._in_build_container("copy files in") as container:
                self.engine.api.put_archive(container, "/", file)


def _frames(stream: Any) -> Iterator[tuple[int, bytes]]:
    yield from frames_iter(stream, False)  # type: ignore[no-untyped-call]


def _socket(stream: Any) -> Any:
    return getattr(stream, "_sock", stream)


def _no_default_gpus(limits: Confinement) -> dict[str, str]:
    # CUDA images ask for every GPU, and get them where NVIDIA's runtime is the default.
    return {} if limits.devices else {"NVIDIA_VISIBLE_DEVICES": "void"}
