"""`bisector doctor`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from bisector.backends.docker.engine import Engine
from bisector.backends.gpus.access import survey
from bisector.backends.local import uv_binary
from bisector.commands.checks import Check
from bisector.commands.doctor_cluster import check_cluster
from bisector.environments.uv import public_index
from bisector.errors import BisectorError, Unavailable
from bisector.model import Indexes
from bisector.packages import web
from bisector.packages.pages import ACCEPT, File, read_page
from bisector.packages.settings import user_settings
from bisector.paths import cache_dir, results_dir
from bisector.supervisor.processes import read
from bisector.text import size_text

_TORCH_BYTES = 10 * 2**30
_SANDBOX = (
    "import sys; from bisector.supervisor.sandbox import enter; enter(sys.argv[1], [], sys.argv[1])"
)


def run_checks() -> list[Check]:
    return [*_tools(), *_folders(), *check_indexes(), *_accelerators(), *check_cluster()]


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


def check_indexes() -> Iterator[Check]:
    """Each of the user's own: whether it answers, takes the login and gives upload times."""
    try:
        used = user_settings().apply(Indexes())
        used = used.without_options()
        default = [] if used.no_index else [used.index_url or public_index()]
        urls = [*used.extra_index_urls, *default]
    except BisectorError as error:
        yield Check("index", "problem", "the settings cannot be used", str(error))
        return
    for url in (*urls, *used.find_links):
        try:
            files = read_page(url) if url in used.find_links else _some_files(url)
        except BisectorError as error:
            fault = "refuses the login" if "credentials" in str(error) else "does not answer"
            yield Check("index", "note", f"{url} {fault}", str(error))
            continue
        login = ", accepts the login" * bool(urlsplit(url).username)
        if not files:
            found = "lists no package that could be checked" if files == [] else "is not there"
            yield Check("index", "note", f"{url} {found}", "Check its address.")
        elif any(file.uploaded for file in files):
            yield Check("index", "ok", f"{url} answers{login} and gives upload times")
        else:
            remedy = (
                "Dependencies from it are today's, unless another index of yours has the same "
                "files."
            )
            yield Check("index", "note", f"{url} answers{login}, but gives no upload times", remedy)


def _some_files(index: str) -> list[File]:
    """Of a package that most indexes have, or else of the first that this one lists."""
    base = index.rstrip("/")
    if files := read_page(f"{base}/packaging/"):
        return files
    if path := web.local_path(base):
        names = [child.name for child in path.glob("*/")]
    else:
        root = web.get(f"{base}/", ACCEPT)
        listed = re.findall(
            r'"name":\s*"([\w.-]+)"|<a [^>]*>([\w.-]+)/?</a>', root.text if root else ""
        )
        names = ["".join(found) for found in listed]
    pages = (read_page(f"{base}/{canonicalize_name(name)}/") for name in names[:3])
    return next(filter(None, pages), [])


def engine_limits(info: Mapping[str, Any], address: str, podman: bool) -> Iterator[Check]:
    if podman:
        remedy = "It ignores requests for NVIDIA GPUs, so those platforms need --backend local."
        yield Check(
            "docker", "note", "the engine is Podman, which bisector has never run on", remedy
        )
    if any("rootless" in option for option in info.get("SecurityOptions") or ()):
        remedy = (
            "Builds cannot reach an index or proxy on this machine's loopback, and AMD GPUs may "
            "be refused."
        )
        yield Check("docker", "note", "the engine is rootless", remedy)
    if info.get("MemoryLimit") is False:
        remedy = "A case's `memory` is still checked, many times a second."
        yield Check("docker", "note", "the engine cannot limit memory", remedy)
    if address.startswith(("ssh:", "tcp:")):
        remedy = (
            "It sees neither this machine's GPUs nor its loopback. For its GPUs, use --scheduler."
        )
        yield Check("docker", "note", "the engine is reached over the network", remedy)


def _accelerators() -> Iterator[Check]:
    engine = None
    try:
        engine = Engine()
        with engine.calling("describe itself"):
            info = engine.api.info()
        yield Check("docker", "ok", f"engine {info['ServerVersion']} at {engine.address}")
        yield from engine_limits(info, engine.address, engine.is_podman)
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
                "Its platforms are skipped. If there is a GPU, install its driver.",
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
