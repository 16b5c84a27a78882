"""`bisector doctor`."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bisector.backends.accelerators import survey
from bisector.backends.docker.engine import Engine
from bisector.backends.local import uv_binary
from bisector.environments.uv import public_index
from bisector.errors import BisectorError, Unavailable
from bisector.packages import web
from bisector.packages.settings import user_settings
from bisector.paths import cache_dir, results_dir
from bisector.supervisor.processes import read
from bisector.text import size_text

_TORCH_BYTES = 10 * 2**30
_SANDBOX = (
    "import sys; from bisector.supervisor.sandbox import enter; enter(sys.argv[1], [], sys.argv[1])"
)


@dataclass(frozen=True)
class Check:
    name: str
    state: str  # "ok", "note" (something will not be there) or "problem" (nothing will run)
    found: str
    remedy: str | None = None


def run_checks() -> list[Check]:
    return [*_tools(), *_folders(), _index(), *_accelerators()]


def _tools() -> Iterator[Check]:
    yield Check("python", "ok", sys.version.split()[0])
    yield Check(
        "uv",
        "ok",
        subprocess.run([uv_binary(), "--version"], capture_output=True, text=True).stdout.strip(),
    )
    for tool, use in (
        ("git", "search commits"),
        ("cc", "compile extensions locally"),
        ("ccache", "compile commits faster"),
    ):
        path = shutil.which(tool)
        yield (
            Check(tool, "ok", path)
            if path
            else Check(tool, "note", "not installed", f"Install it to {use}.")
        )
    with tempfile.TemporaryDirectory() as folder:
        isolated = not subprocess.run(
            [sys.executable, "-c", _SANDBOX, folder], capture_output=True
        ).returncode
    if isolated:
        yield Check("isolation", "ok", "a local trial's writes to its environment vanish with it")
    else:
        remedy = (
            "A case that writes into its environment costs a rebuild. Allow them, or use Docker."
        )
        yield Check("isolation", "note", "mount namespaces are forbidden", remedy)
    if int(read("/proc/sys/kernel/yama/ptrace_scope") or 0) > 1 and os.geteuid():
        yield Check(
            "stacks",
            "note",
            "tracing is forbidden, so native frames are missing",
            "Set kernel.yama.ptrace_scope to 1.",
        )
    else:
        yield Check("stacks", "ok", "Python and native frames")


def _folders() -> Iterator[Check]:
    for name, folder in (("cache", cache_dir()), ("results", results_dir())):
        there = next(path for path in (folder, *folder.parents) if path.exists())
        variable, free = f"BISECTOR_{name.upper()}_DIR", shutil.disk_usage(there).free
        found = f"{size_text(free)} of disk free at {folder}"
        if not there.is_dir() or not os.access(there, os.W_OK):
            yield Check(
                name, "problem", f"cannot write in {folder}", f"Set {variable} to another folder."
            )
        elif free < (_TORCH_BYTES if name == "cache" else 2**28):
            yield Check(
                name,
                "note",
                found,
                f"One torch takes gigabytes. Run `bisector cache prune`, or set {variable}.",
            )
        else:
            yield Check(name, "ok", found)


def _index() -> Check:
    try:
        url = user_settings().indexes.index_url or public_index()
        if not web.local_path(url):
            web.get(f"{url.rstrip('/')}/bisector/")  # any answer will do
    except BisectorError as error:
        return Check("index", "note", "the package index cannot be used", str(error))
    return Check("index", "ok", url)


def _accelerators() -> Iterator[Check]:
    engine = None
    try:
        engine = Engine()
        with engine.calling("describe itself"):
            info = engine.api.info()
        yield Check("docker", "ok", f"engine {info['ServerVersion']} at {engine.address}")
        root = Path(info.get("DockerRootDir", ""))
        if root.is_dir() and (free := shutil.disk_usage(root).free) < _TORCH_BYTES:
            yield Check(
                "docker", "note", f"{size_text(free)} free in {root}", "Run `bisector cache prune`."
            )
    except BisectorError as error:
        cause = error.cause if isinstance(error, Unavailable) else "the engine does not work"
        engine = None
        yield Check("docker", "note", cause, str(error).removeprefix(f"{cause}. "))
    for accelerator in ("cuda", "rocm"):
        found = survey(accelerator)
        if not found.devices:
            yield Check(
                accelerator,
                "note",
                found.trouble,
                "Its platforms are skipped. If there is a card, install its driver.",
            )
        for device in found.devices:
            yield Check(
                accelerator, "ok", f"GPU {device.index}: {device.name}, driver {device.driver}"
            )
        toolkit = engine and (
            "nvidia" in info.get("Runtimes", {}) or shutil.which("nvidia-container-runtime-hook")
        )
        if engine and found.devices and accelerator == "cuda" and not toolkit:
            remedy = (
                "Install the NVIDIA Container Toolkit and restart Docker, or use --backend local."
            )
            yield Check(accelerator, "note", "Docker has no NVIDIA runtime", remedy)
