"""Calls uv on a backend, and tells a broken cell from broken infrastructure."""

import json
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from html import escape
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGTERM
from urllib.parse import unquote, urlsplit

from bisector.backends.base import Backend, Completed, files_below
from bisector.backends.local import uv_binary
from bisector.environments.cache import Cache, Data
from bisector.environments.deliveries import LOG_FILTER, LOGGED, check_deliveries
from bisector.environments.downloads import forget_downloads
from bisector.errors import Broken, InfrastructureError, TransientError, disk_full, retrying
from bisector.model import Indexes
from bisector.packages import web
from bisector.packages.git_settings import git_variables, users_git_settings
from bisector.packages.index import Listings
from bisector.packages.pages import File
from bisector.packages.settings import options_of, user_settings
from bisector.paths import content_stamp
from bisector.text import digest, one_line

_REFUSED = re.compile(
    r"lack of valid authentication credentials|returned a 403|client error \(40[137]"
    r"|invalid peer certificate|Missing credentials"
)
_NETWORK = re.compile(
    r"error sending request|HTTP status (?:server|client) error|Request failed after"
    r"|Unsupported `Content-Type`|Received some unexpected (?:JSON|HTML)"
    r"|network timeout|error decoding response body|error reading a body from connection"
    r"|[Nn]etwork connectivity is disabled|the network was disabled|Hash mismatch"
    r"|Failed to read `--find-links`|[Cc]ould not resolve host|Failed to connect to"
)
_BUSY = re.compile(r"\((?:429|503) [^)]*\) for url \((\S+)\)")
CHECK_HASHES = "--verify-hashes"
HASH_MISMATCH = re.compile(r"Hash mismatch for `([^`]+)`")
_LOCAL_TROUBLE = re.compile(r"(?:Permission denied|Read-only file system) \(os error")
_FULL = re.compile(r"No space left on device|Disk quota exceeded")


@cache
def public_index() -> str:
    """Return uv's default index, so that bisector and uv always agree on it."""
    command = ["pip", "compile", "-", "--emit-index-url", "--no-header", "--offline", "--no-config"]
    command += ["--python", sys.executable, "--no-cache"]
    done = subprocess.run([uv_binary(), *command], input="", env={}, capture_output=True, text=True)
    if not (found := re.search(r"--index-url (\S+)", done.stdout)):
        raise InfrastructureError(f"uv does not run: {done.stderr.strip()}. Reinstall bisector.")
    return found[1]


def check_infrastructure(done: Completed, place: str) -> None:
    """Raise if a step failed for a reason that says nothing about what it was building."""
    if done.ok:
        return
    log = done.log
    if _FULL.search(log):
        raise disk_full(place)
    # What a package's own build printed is indented below uv's lines.
    own = "\n".join(
        re.findall(r"(?m)^ *(?:error|cause|hint|fatal|Caused by):.*(?:\n {9}\S.*)*", log)
    )
    flat = " ".join(own.split())
    if _REFUSED.search(flat):
        raise InfrastructureError(
            f"the index refused uv: {one_line(flat, 500)}. Check its credentials and "
            "certificates; a token may have expired."
        )
    if _NETWORK.search(flat):
        raise TransientError(
            f"uv cannot download: {one_line(flat, 500)}. Check the network, the index's address "
            "and any proxy."
        )
    if _LOCAL_TROUBLE.search(flat):
        raise InfrastructureError(
            f"{one_line(flat, 500)}. Set BISECTOR_CACHE_DIR to a folder that you can write to."
        )
    if done.code - 128 in (SIGHUP, SIGINT, SIGTERM) and not done.timed_out:
        raise TransientError("a build was stopped from outside. Run the command again.")
    if done.code == 137 and not done.timed_out:
        raise TransientError(
            "a build was killed, most likely for lack of memory. Try again with --jobs 1."
        )


def broken(doing: str, done: Completed) -> Broken:
    """Return the error for a failed step, with the log's most telling line as the reason."""
    log = done.log
    if done.timed_out:
        return Broken(f"{doing} took longer than its timeout", log)
    flat = re.sub(r"\n {9}(?=\S)", " ", log)
    headline = re.findall(r"(?m)^error: (.*)", flat)[-1:]
    causes = re.findall(r"(?m)^ *(?:cause|Caused by): (.*)", flat)[-1:]
    compiler = re.findall(r"(?m)^[ \t]*(\S+:\d+(?::\d+)?: (?:fatal )?error: .*)", log)[:1]
    python = re.findall(r"(?m)^(?:[ \t]+|(?!error))((?:[\w.]+(?:Error|Exception)|error): .*)", log)[
        -1:
    ]
    # What the backend printed last, where it ended with no traceback.
    printed = re.findall(
        r"(?m)^[ \t]*(?!Building|error:|warning: |hint|cause|Caused by|\[std)(\S.*)",
        log.partition("\nerror: ")[0] + log.partition("[stderr]")[2].partition("\nhint: ")[0],
    )
    python = python or (printed[-1:] if "build backend" in log else [])
    if "No solution found" in log and causes:
        return Broken(one_line(causes[0], 300), log)
    detail = compiler or python or causes or ([] if headline else log.strip().splitlines()[-1:])
    return Broken(one_line(": ".join([*(headline or [f"{doing} failed"]), *detail]), 300), log)


def _link(file: File, url: str) -> str:
    marks = " data-yanked" if file.yanked else ""
    if file.requires_python:
        marks += f' data-requires-python="{escape(file.requires_python)}"'
    return f'<a href="{escape(url)}"{marks}>{escape(file.name)}</a>'


def _with_login(url: str, indexes: Indexes) -> str:
    """Return an address from uv's output with the login of the index on that server, if any."""
    url = re.sub(r"(?<=://)[^/]*@", "", url)
    links = (web.link_from(index, url) for index in user_settings().apply(indexes).urls)
    return next((link for link in links if urlsplit(link).username is not None), url)


class Uv:
    attempt = ""  # if set, nothing that was built under another name serves

    def __init__(self, backend: Backend, listings: Listings | None = None) -> None:
        self.backend = backend
        self.listings = listings or Listings(public_index)
        self.cache = Cache(backend)
        # uv reuses a wheel that it compiled, whatever CFLAGS was then.
        own = backend.toolchain if backend.shares_files else None
        self.cache_folder = f"{backend.root}/uv-other/{own}" if own else f"{backend.root}/uv"

    def __call__(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        indexes: Indexes | None = None,
    ) -> Completed:
        if indexes:
            filters = filter(None, [self.variables().get("RUST_LOG"), LOG_FILTER])
            env = {**(env or {}), "RUST_LOG": ",".join(filters)}
        done = self.run([self.backend.uv, *arguments], env, None, timeout, indexes)
        return replace(done, stderr=LOGGED.sub("", done.stderr))

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        timeout: float | None = None,
        indexes: Indexes | None = None,
    ) -> Completed:
        """Run a build step that may use the network, with the user's network settings.

        Given the step's `indexes`, also check that what uv complains of arrives as published.
        """

        def attempt() -> Completed:
            done = self.backend.run(command, {**self.variables(), **(env or {})}, cwd, timeout)
            if not done.ok and (busy := _BUSY.search(done.stderr)):
                # uv's own tries ignore Retry-After.
                web.wait_as_asked(_with_login(busy[1], indexes or Indexes()))
            # A file that differs from a lock's hash is the caller's to report.
            if not (CHECK_HASHES in command and HASH_MISMATCH.search(done.stderr)):
                check_infrastructure(done, self.backend.root)
            return done

        done = retrying(attempt)
        if indexes and check_deliveries(done.stderr, self.listings, indexes):
            done = retrying(attempt)
        return done

    def variables(self) -> dict[str, str]:
        settings = user_settings()
        files = {name: self.backend.lend(path) for name, path in settings.files.items()}
        insecure = " ".join(settings.insecure_hosts)
        return {
            **settings.variables,
            **files,
            **git_variables(users_git_settings()),
            **({"UV_INSECURE_HOST": insecure} if insecure else {}),
            "UV_CACHE_DIR": self.cache_folder,
            "UV_NO_CONFIG": "1",
            "UV_NO_PROGRESS": "1",
            "UV_NO_WRAP": "1",
            "UV_LINK_MODE": "hardlink",
            "UV_PYTHON_DOWNLOADS": "never",
            "NO_COLOR": "1",
        }

    def index_variables(
        self, indexes: Indexes, leases: ExitStack, offered: Sequence[File] = ()
    ) -> dict[str, str]:
        """Return the index settings as variables, since anyone here can read a command line.

        `offered` are files of these indexes that uv would not look for.
        """

        def seen(location: str) -> str:
            return self.location(location, leases)

        used = user_settings().apply(indexes)
        missing = self.listings.missing(used)
        links = [seen(link) for link in used.find_links if link not in missing]
        if offered:
            folder = self.cache.scratch(leases)
            # uv has the logins already, from the indexes' own addresses.
            rows = (_link(file, re.sub(r"(?<=://)[^/]*@", "", seen(file.url))) for file in offered)
            self.backend.write(folder, {"links.html": "\n".join(rows).encode()})
            links.append(Path(folder, "links.html").as_uri().replace(",", "%2C"))
        variables = {
            "UV_INDEX_STRATEGY": user_settings().strategy_for(used),
            "UV_FIND_LINKS": ",".join(links),
        }
        if used.no_index:
            # An index that holds nothing. With --no-index, uv would drop the named ones too.
            variables["UV_DEFAULT_INDEX"] = Path(self.backend.root, "no-index").as_uri()
        if used.options:
            variables |= self._configured(used, leases)
        else:
            variables["UV_INDEX"] = " ".join(map(seen, used.extra_index_urls))
            if used.index_url:
                variables["UV_DEFAULT_INDEX"] = seen(used.index_url)
        return {name: value for name, value in variables.items() if value}

    def _configured(self, used: Indexes, leases: ExitStack) -> dict[str, str]:
        """Write the indexes to a file, the only place where uv takes their options.

        Return the variables that name the file and hold the logins.
        """
        folder, tables, variables = self.cache.scratch(leases), [], {}
        for number, url in enumerate(filter(None, [*used.extra_index_urls, used.index_url])):
            options, parts = options_of(url, used), urlsplit(url)
            if parts.username is not None:
                variables[f"UV_INDEX_USED{number}_USERNAME"] = unquote(parts.username)
                variables[f"UV_INDEX_USED{number}_PASSWORD"] = unquote(parts.password or "")
            table: dict[str, object] = {
                "name": f"used{number}",
                "url": self.location(re.sub(r"(?<=://)[^/]*@", "", url), leases),
                "format": "flat" if options.flat else "simple",
                "default": number == len(used.extra_index_urls),
            }
            if options.ignored_codes:
                table["ignore-error-codes"] = options.ignored_codes
            tables += ["[[index]]", *(f"{k} = {json.dumps(v)}" for k, v in table.items())]
        self.backend.write(folder, {"uv.toml": "\n".join(tables).encode()})
        return variables | {"UV_CONFIG_FILE": f"{folder}/uv.toml"}

    def location(self, location: str, leases: ExitStack) -> str:
        """Return the URL at which the backend's uv finds an index, a page or a file."""
        path = web.local_path(location)
        shown = Path(self.share(path, leases)).as_uri() if path else location
        return shown.replace(",", "%2C").replace(" ", "%20")

    def share(self, path: Path, leases: ExitStack) -> str:
        """Return the path at which the backend's commands find a file or folder of this machine."""
        path = path.resolve()
        if self.backend.shares_files:
            return str(path)
        return f"{self.share_together([path], leases)}/{path.name}"

    def share_together(self, paths: Sequence[Path], leases: ExitStack) -> str:
        """Return a backend folder with a copy of these paths, which are in one folder here."""

        def copy(folder: str) -> Data:
            for path in paths:
                names = [f"{path.name}/{name}" for name in files_below(path)] or [path.name]
                self.backend.copy(path.parent, folder, names, follow_links=True)
            return {"label": str(paths[0])}

        name = f"shared/{digest([(str(path), content_stamp(path)) for path in paths])}"
        return self.cache.obtain(name, leases, copy).folder

    def forget(self, packages: Sequence[str] | None) -> None:
        """Drop packages, or with None everything, from uv's cache and the shared bytecode."""
        if packages is None or packages:
            # uv waits for its other processes. One that builds for hours must not hold us up.
            limit = {**self.variables(), "UV_LOCK_TIMEOUT": "20"}
            self.backend.run([self.backend.uv, "cache", "clean", *(packages or ())], limit)
            forget_downloads(self.backend.catalog)
        bytecode = f"{self.backend.root}/bytecode"
        self.backend.run(["find", bytecode, "-type", "f", "-links", "1", "-delete"])
