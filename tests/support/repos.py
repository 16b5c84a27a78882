"""Generated git histories."""

import os
import subprocess
import sysconfig
from pathlib import Path

from tests.support.index import FINE, project_files
from tests.support.needs import need

UNBUILDABLE = {"before.py": "raise SystemExit('this commit does not build')"}
_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Generated"), ("EMAIL", "generated@example.invalid"))
}
C_EXTENSION = """
#include <Python.h>
static PyObject *work(PyObject *self, PyObject *args) { BODY; Py_RETURN_NONE; }
static PyMethodDef methods[] = {{"work", work, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "lib", NULL, -1, methods};
PyMODINIT_FUNC PyInit_lib(void) { return PyModule_Create(&module); }
"""


class Repo:
    def __init__(self, folder, prefix=""):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.prefix = prefix
        self._count = 0
        self.git("init", "--quiet", "--initial-branch=main")

    def __str__(self):
        return str(self.folder)

    def git(self, *words):
        env = os.environ | _IDENTITY | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = [need("git"), "-c", "protocol.file.allow=always", *map(str, words)]
        return subprocess.check_output(command, cwd=self.folder, env=env, text=True).strip()

    def commit(self, code=None, files=None, subject=None):
        """A commit that builds, unless `files` spoil it. A file given as None is removed."""
        self._count += 1
        first = {**project_files(), "lib.py": FINE} if self._count == 1 else {}
        changes = {**first, "before.py": None, f"notes/{self._count}": ""}
        changes |= ({"lib.py": code} if code else {}) | (files or {})
        for name, text in changes.items():
            path = self.folder / self.prefix / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True) if text is None else path.write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", subject or f"Change {self._count}")
        return self.git("rev-parse", "HEAD")

    def import_history(self, changes):
        """A commit for each dict of files, far quicker than one by one. Gives their hashes."""
        stream = ""
        for number, files in enumerate(changes):
            stream += "commit refs/heads/main\ncommitter Generated <generated@example.invalid> "
            stream += f"{1_780_000_000 + 60 * number} +0000\ndata <<END\nChange {number}\nEND\n"
            for name, text in files.items():
                stream += f"M 644 inline {name}\ndata {len(text.encode())}\n{text}\n"
        command = [need("git"), "fast-import", "--quiet"]
        subprocess.run(command, cwd=self.folder, input=stream, text=True, check=True)
        self.git("reset", "--quiet", "--hard")
        return self.git("rev-list", "--reverse", "main").split()

    def merge(self, branch):
        self.git("merge", "--quiet", "--no-ff", "--no-edit", branch)
        return self.git("rev-parse", "HEAD")


def extension_project(folder, index):
    """Releases 1.0 to 1.3 of a C extension, and the commit before 1.2 that makes it segfault."""
    repo = Repo(folder)
    body, culprit = "", None
    for number in range(4):
        for step in range(3):
            breaks = (number, step) == (2, 1)
            body = "*(volatile int *)0 = 1" if breaks else body
            files = {"lib.py": None, "lib.c": C_EXTENSION.replace("BODY", body)}
            commit = repo.commit(files=files, subject="Write through null" if breaks else None)
            culprit = commit if breaks else culprit
        repo.git("tag", f"v1.{number}")
        binary = index.folder / "lib.so"
        include = "-I" + sysconfig.get_paths()["include"]
        subprocess.check_call(
            [need("cc"), "-shared", "-fPIC", include, folder / "lib.c", "-o", binary]
        )
        index.add(
            "lib",
            f"1.{number}",
            files={"lib.so": binary.read_bytes()},
            headers=[f"Project-URL: Source, {repo.folder.as_uri()}"],
        )
    return culprit


def layered_history(folder, size, culprit, near, in_failing_file=True, project=None):
    """`lib.work` raises from `culprit` on. Commits in `near` edit its file, the rest another."""
    work = "import lib_limits\ndef work():\n    assert {} < lib_limits.MOST\n# {}\n"
    first = {"lib.py": work.format(1, 0), "lib_limits.py": "MOST = 2\n"}
    changes = [(project or project_files()) | first]
    for number in range(1, size):
        broken = number >= culprit
        if number in near:
            changes.append({"lib.py": work.format(1 + (broken and in_failing_file), number)})
        else:
            most = 2 - (broken and not in_failing_file)
            changes.append({"lib_limits.py": f"MOST = {most}\n# {number}\n"})
    repo = Repo(folder)
    return repo, repo.import_history(changes)
