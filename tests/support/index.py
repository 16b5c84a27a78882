"""A package index on loopback, with generated releases."""

import base64
import io
import json
import tarfile
import textwrap
import threading
import time
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import backend

HANG = "import time\ndef work():\n    time.sleep(600)\n"
CRASH = "def work():\n    raise KeyError('weights')\n"
OTHER = "def work():\n    raise OSError('unrelated')\n"
FINE = "def work():\n    pass\n"
CASE = "import lib\nlib.work()\n"


def project_files(name="lib", version="1.0", requires=()):
    return {
        "pyproject.toml": (
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        ),
        "backend.py": Path(backend.__file__).read_text(),
        "project.json": json.dumps({"name": name, "version": version, "requires": list(requires)}),
    }


class Index:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.files = {}
        self.requests = []
        self.pages = {}  # by path, as a proxy would answer in the index's place
        self.busy_seconds = 0  # from the next request on
        self.free_at = 0
        self.status = self.file_status = self.login = None
        # Without this header uv would fetch files again, and hide any mistake about its cache.
        self.caching = "max-age=99999, immutable"
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.index = self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/simple"

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def use_tls(self, context):
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        return self.url.replace("http:", "https:")

    def add(self, name, version, code=FINE, day=None, yanked=False, files=None, **more):
        """One wheel. By default each release of a package comes ten days after the last."""
        files = {f"{name.replace('-', '_')}.py": textwrap.dedent(code), **(files or {})}
        self.list(name, backend.write_wheel(self.folder, name, version, files, **more), day, yanked)

    def series(self, codes, name="lib", **more):
        """Releases 1.0, 1.1 and so on. None makes one that cannot be installed."""
        for number, code in enumerate(codes):
            if code is None:
                self.add(name, f"1.{number}", requires=["nowhere"])
            else:
                self.add(name, f"1.{number}", code, **more)

    def add_installed(self, name):
        """A pure package of this environment, with all that it needs."""
        found = metadata.distribution(name)
        needs = [
            r for r in map(Requirement, found.requires or ()) if not r.marker or r.marker.evaluate()
        ]
        kept = (f for f in found.files if f.suffix != ".pyc" and f.parts[0] != "..")
        files = {
            str(f): f.read_binary()
            for f in kept
            if ".dist-info" not in str(f) or f.name == "entry_points.txt"
        }
        wheel = backend.write_wheel(self.folder, name, found.version, files, list(map(str, needs)))
        self.list(name, wheel, "2019-01-01")
        for needed in {canonicalize_name(r.name) for r in needs} - self.files.keys():
            self.add_installed(needed)

    def add_sdist(self, name, version, files, day=None):
        stem = f"{name}-{version}"
        info = {"PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"}
        with tarfile.open(self.folder / f"{stem}.tar.gz", "w:gz") as archive:
            for path, text in {**project_files(name, version), **info, **files}.items():
                member = tarfile.TarInfo(f"{stem}/{path}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        self.list(name, f"{stem}.tar.gz", day)

    def list(self, name, file, day=None, yanked=False):
        listed = self.files[name] = [f for f in self.files.get(name, []) if f["filename"] != file]
        entry = {"filename": file, "url": f"/files/{file}", "hashes": {}, "yanked": yanked}
        if day is not False:
            day = day or date(2020, 1, 1) + timedelta(days=10 * len(listed))
            entry["upload-time"] = f"{day}Z" if "T" in str(day) else f"{day}T12:00:00Z"
        listed.append(entry)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256  # uv opens many connections at once, and waits a second for a lost one


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        index = self.server.index
        index.requests.append(self.path)
        _, kind, name, *_ = self.path.replace("%2B", "+").split("/")
        login = index.login and f"Basic {base64.b64encode(index.login.encode()).decode()}"
        if index.busy_seconds:
            index.free_at, index.busy_seconds = time.monotonic() + index.busy_seconds, 0
        if time.monotonic() < index.free_at:
            self._answer(429)
        elif self.path in index.pages:
            self._answer(200, index.pages[self.path], "text/html")
        elif login and self.headers["Authorization"] != login:
            self._answer(401)
        elif status := index.status or (kind == "files" and index.file_status):
            self._answer(status)
        elif kind == "simple" and name in index.files:
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": index.files[name]}
            self._answer(200, json.dumps(page).encode(), "application/vnd.pypi.simple.v1+json")
        elif kind == "simple" and not name:
            self._answer(
                200, "".join(f'<a href="{n}/">{n}</a>' for n in index.files).encode(), "text/html"
            )
        elif kind == "files" and (index.folder / name).is_file():
            self._answer(200, (index.folder / name).read_bytes(), cache=index.caching)
        else:
            self._answer(404)

    do_HEAD = do_GET

    def _answer(self, status, body=b"", kind="application/octet-stream", cache="no-cache"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", cache)
        if status == 429 and (wait := self.server.index.free_at - time.monotonic()) > 0:
            self.send_header("Retry-After", str(int(wait) + 1))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
