"""Finds a Python: an installed one, then one of uv's downloads, then one from conda-forge."""

import ast
import json
import os
import platform
import shutil
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.backends.local import uv_binary
from bisector.environments.cache import Data
from bisector.environments.originals import can_cover, lender
from bisector.environments.uv import Uv
from bisector.errors import Broken
from bisector.packages.index import Listings
from bisector.paths import content_stamp
from bisector.progress import Listener
from bisector.text import digest, one_line

CONDA = "conda"  # the provider of a Python that is one of its environment's own packages
PROVIDERS = ("installed", "uv", "conda-forge")
_SURVEY = """
import os, platform, sys, sysconfig
sites = [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]
print(ascii({
    "version": platform.python_version(),
    "build": sys.version,
    "path": sys.executable,
    "sites": sites,
    "scripts": [os.path.dirname(sys.executable), sysconfig.get_path("scripts"), "/usr/local/bin"],
    "listed": [name for path in reversed(sites) for name in os.listdir(path)],
}))
"""


@dataclass(frozen=True)
class Interpreter:
    path: str
    version: str
    provider: str
    build: str = ""
    entry: str | None = None  # in the cache, if it was downloaded
    # What `python: system` lends to its environments.
    sites: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    packages: dict[str, str] = field(default_factory=dict)

    @property
    def minor(self) -> str:
        return ".".join(self.version.split(".")[:2])


def distributions(names: list[str]) -> dict[str, str]:
    """Return the versions by package, read from the names of the metadata folders."""
    stems = [
        name.rpartition(".")[0] for name in names if name.endswith((".dist-info", ".egg-info"))
    ]
    parts = (stem.split("-") for stem in stems)
    return {canonicalize_name(part[0]): part[1] for part in parts if len(part) > 1}


def downloads_allowed() -> bool:
    return os.environ.get("UV_PYTHON_DOWNLOADS", "").lower() not in ("never", "false", "0")


@cache
def uv_versions() -> list[Version]:
    """Return the final releases that uv knows how to download, oldest first."""
    listing = ["python", "list", "--only-downloads", "--all-versions", "--offline", "--no-config"]
    command = [uv_binary(), *listing, "--no-cache", "--output-format=json", "cpython"]
    done = subprocess.run(command, env={}, capture_output=True, text=True)
    found = {Version(row["version"]) for row in json.loads(done.stdout or "[]")}
    return sorted(version for version in found if not version.is_prerelease)


class Interpreters:
    """Finds the interpreters of one backend. Each stays leased for as long as `leases` is open."""

    def __init__(self, uv: Uv, listings: Listings, leases: ExitStack, listener: Listener) -> None:
        self._listings = listings
        self._uv = uv
        self._leases = leases
        self._listener = listener
        self._found: dict[tuple[str, str | None], Interpreter | None] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._uv_downloads = downloads_allowed()

    def find(
        self, wanted: tuple[str, ...], provider: str | None, fetch: bool = True
    ) -> Interpreter:
        """Return the first wanted Python that is available. Without `fetch`, download none."""
        for request in wanted:
            with self._locks[request]:
                known = self._found.get((request, provider))
                if known and self._uv.backend.shares_files and not os.path.exists(known.path):
                    del self._found[request, provider]  # the cache was deleted
                if (request, provider) not in self._found:
                    found = self._find(request, provider, fetch)
                    if not found and not fetch:
                        break
                    self._found[request, provider] = found
            if found := self._found[request, provider]:
                return found
        if wanted == ("system",):
            where = self._uv.backend.image or "this machine"
            raise Broken(f"`python: system` finds no Python 3.6 or later in {where}")
        asked = " or ".join(wanted)
        if provider:
            raise Broken(f"{provider} cannot supply Python {asked}")
        raise Broken(f"no Python {asked} is installed, and neither uv nor conda-forge has one")

    def _find(self, request: str, only: str | None, fetch: bool) -> Interpreter | None:
        if request == "system":
            with suppress(Broken):
                return self._survey("system", "python3", "python")
            return None
        if folder := lender(request):
            return self._original(folder)
        if "/" in request:
            return self._survey("installed", request)
        # Ones already downloaded come before any new download.
        steps = [(provider, False) for provider in PROVIDERS]
        steps += [(provider, True) for provider in PROVIDERS[1:] if fetch]
        for provider, download in (step for step in steps if only in (None, step[0])):
            if provider == "installed":
                found = self._installed(request)
            else:
                found = self._downloaded(request, provider, download)
            if found:
                return found
        return None

    def _original(self, folder: Path) -> Interpreter:
        """Return the Python of a user's environment, which lends all that it has.

        Where a trial cannot be kept from writing to the folder, a copy of it lends them.
        """
        found = self._survey("system", str(folder / "bin/python"))
        stamp = digest([content_stamp(Path(site)) for site in found.sites])
        found = replace(found, build=f"{found.build} {stamp}")
        own = str(folder.resolve())
        if can_cover(own):
            return found

        def make(copy: str) -> Data:
            with self._listener.working(f"copying {folder}"):
                shutil.copytree(own, copy, symlinks=True, dirs_exist_ok=True)
            return {"label": f"a copy of {folder}"}

        entry = self._uv.cache.obtain(f"shared/{digest(own, stamp)}", self._leases, make)
        sites = [os.path.realpath(site).replace(own, entry.folder, 1) for site in found.sites]
        return replace(found, sites=tuple(sites), entry=entry.name)

    def _installed(self, request: str) -> Interpreter | None:
        own = platform.python_version()
        if self._uv.backend.shares_files and f"{own}.".startswith(f"{request}."):
            path = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
            return Interpreter(path, own, "installed", sys.version)
        done = self._uv(["python", "find", "--system", "--no-project", f"cpython@{request}"])
        return self._survey("installed", done.stdout.strip()) if done.ok else None

    def _survey(self, provider: str, *commands: str) -> Interpreter:
        for command in commands:
            if (done := self._uv.backend.run([command, "-B", "-c", _SURVEY])).ok:
                break
        else:
            where = self._uv.backend.image or "this machine"
            raise Broken(f"no Python 3 runs as '{commands[0]}' in {where}: {one_line(done.log)}")
        facts = ast.literal_eval(done.stdout.splitlines()[-1])
        if Version(facts["version"].rstrip("+")) < Version("3.6"):
            raise Broken(f"{facts['path']} is Python {facts['version']}; cases need 3.6 or later")
        lent = (tuple(facts["sites"]), tuple(facts["scripts"]), distributions(facts["listed"]))
        plain = facts["path"], facts["version"], provider, facts["build"], None
        return Interpreter(*plain, *lent) if provider == "system" else Interpreter(*plain)

    def _downloaded(self, request: str, provider: str, download: bool) -> Interpreter | None:
        def make(folder: str) -> Data:
            get = self._from_uv if provider == "uv" else self._from_conda
            with self._listener.working(f"fetching Python {request} from {provider}"):
                path = get(request, folder)
                found = self._survey(provider, path)
                # Trials cannot write bytecode, and would compile the standard library each time.
                library = f"{Path(path).parent.parent}/lib/python{found.minor}"
                skipped = r"/(tests?|site-packages|idlelib|lib2to3|tkinter)/"
                self._uv.backend.run([path, "-m", "compileall", "-qq", "-x", skipped, library])
            label = f"Python {found.version} from {provider}"
            return {"label": label, "facts": [path, found.version, provider, found.build]}

        name = f"pythons/{provider}-{request}"
        entry = self._uv.cache.peek(name) and self._uv.cache.lease(name, self._leases)
        if not entry and download and (provider != "uv" or self._uv_has(request)):
            try:
                entry = self._uv.cache.obtain(name, self._leases, make)
            except LookupError:
                return None
        if not entry:
            return None
        path, version, _, build = entry.data["facts"]
        return Interpreter(path, version, provider, build, name)

    def _uv_has(self, request: str) -> bool:
        return self._uv_downloads and any(f"{v}.".startswith(f"{request}.") for v in uv_versions())

    def _from_uv(self, request: str, folder: str) -> str:
        backend = self._uv.backend
        env = self._uv.variables() | {"UV_PYTHON_DOWNLOADS": "manual", "UV_HTTP_RETRIES": "0"}
        backend.run([backend.uv, "python", "install", "--no-bin", "-i", folder, request], env)
        pattern = f"{folder}/cpython-*/bin/python3"
        paths = backend.run(
            ["find", folder, "-maxdepth", "3", "-path", pattern]
        ).stdout.splitlines()
        if not paths:
            self._uv_downloads = False  # a mirror-only network; conda-forge works there
            raise LookupError(request)
        return paths[0]

    def _from_conda(self, request: str, folder: str) -> str:
        from bisector.environments.conda import pythons

        pythons.install(request, folder, self._uv.backend, self._listings.conda)
        return f"{folder}/bin/python3"
