"""A conda channel on loopback, with generated builds."""

import base64
import hashlib
import io
import json
import os
import platform
import sys
import tarfile
import textwrap
import threading
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SUBDIR = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[platform.machine()]
PYTHON = f"python={platform.python_version()}=h0_0_cpython"
SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
# The case fails if a native library says so. No Python package has a part in it.
NATIVE_CASE = """
    import os, pathlib
    state = pathlib.Path(os.environ["CONDA_PREFIX"], "lib/native").read_text()
    assert state == "fine", state
"""


class Channel:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.records = {}
        self.login = None
        handler = partial(_Handler, directory=self.folder.parent)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self._server.channel = self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/{self.folder.name}"
        # The tests' own interpreter, so that no test has to download one.
        home = Path(os.path.realpath(sys._base_executable))
        files = {"pyvenv.cfg": f"home = {home.parent}\n", f"{SITE}/README": "", "bin/python": home}
        self.add(PYTHON, files | {"bin/python3": home})

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add(self, spec, files=(), depends=(), constrains=(), day=None):
        """One build, as NAME=VERSION=BUILD. Each of a package comes ten days after the last."""
        name, version, build = spec.split("=")
        earlier = sum(record["name"] == name for record in self.records.values())
        moment = datetime(2020, 1, 1, 12, tzinfo=UTC) + timedelta(days=day or 10 * earlier)
        number = [int(word) for word in build.split("_") if word.isdecimal()][-1]
        record = {"name": name, "version": version, "build": build, "build_number": number}
        record |= {"depends": list(depends), "constrains": list(constrains), "subdir": SUBDIR}
        record["timestamp"] = int(moment.timestamp() * 1000)
        files = dict(files) or {f"share/{name}": spec}
        info = {"info/index.json": json.dumps(record), "info/files": "\n".join(files)}
        path = self.folder / SUBDIR / f"{name}-{version}-{build}.tar.bz2"
        path.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(path, "w:bz2") as archive:
            for file, content in (info | files).items():
                member, data = tarfile.TarInfo(file), b""
                if isinstance(content, Path):
                    member.type, member.linkname = tarfile.SYMTYPE, str(content)
                else:
                    data = textwrap.dedent(content).encode()
                member.size, member.mtime = len(data), int(moment.timestamp())
                archive.addfile(member, io.BytesIO(data))
        content = path.read_bytes()
        record |= {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
        self.records[path.name] = record | {"md5": hashlib.md5(content).hexdigest()}
        self.publish()

    def native(self, spec, state="fine", **more):
        self.add(spec, {"lib/native": state}, **more)

    def module(self, spec, code, dist=None, depends=(), **more):
        """A Python package, with the metadata that pip sees."""
        name, version, _ = spec.split("=")
        info = f"{SITE}/{dist or name}-{version}.dist-info"
        files = {f"{SITE}/{dist or name}.py": code, f"{info}/INSTALLER": "conda"}
        files[f"{info}/METADATA"] = (
            f"Metadata-Version: 2.1\nName: {dist or name}\nVersion: {version}\n"
        )
        files[f"{info}/RECORD"] = "".join(f"{f.removeprefix(SITE + '/')},,\n" for f in files)
        self.add(spec, files, ["python", *depends], **more)

    def publish(self):
        for subdir, records in ((SUBDIR, self.records), ("noarch", {})):
            (self.folder / subdir).mkdir(exist_ok=True)
            listing = {"info": {"subdir": subdir}, "packages": records}
            (self.folder / subdir / "repodata.json").write_text(json.dumps(listing))

    def export(self, *specs, pip=(), channels=None):
        """What `conda env export` prints for these packages and the Python."""
        lines = ["channels:", *(f"  - {each}" for each in channels or [self.url]), "dependencies:"]
        lines += [f"  - {spec}" for spec in (PYTHON, *specs)]
        lines += ["  - pip:", *(f"      - {line}" for line in pip)] if pip else []
        return "\n".join([*lines, ""])

    def urls(self, *specs):
        """Each package's address and hash, after those of the Python."""
        names = [f"{spec.replace('=', '-')}.tar.bz2" for spec in (PYTHON, *specs)]
        return {f"{self.url}/{SUBDIR}/{name}": self.records[name]["sha256"] for name in names}


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_head(self):
        login = self.server.channel.login
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login).decode()}":
            return self.send_error(401)
        del self.headers["If-Modified-Since"]  # a test changes a channel within one second
        return super().send_head()
