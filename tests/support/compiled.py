"""A generated project with a C extension, its history, and the wheels of its releases."""

import subprocess
import sysconfig
import tempfile
from pathlib import Path

from tests.support import backend
from tests.support.index import project_files
from tests.support.needs import need
from tests.support.repos import Repo

TAG = "py3-none-" + sysconfig.get_platform().replace("-", "_")
EXTENSION = """
#include <Python.h>
static PyObject *value(PyObject *self, PyObject *args) { %s; return PyLong_FromLong(0); }
static PyMethodDef methods[] = {{"%s", value, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { %s; return PyModule_Create(&module); }
"""
_BUILD = """
import glob
def build_wheel(wheel_directory, *_, **__):
    exec(open("before.py").read())
    include = "-I" + sysconfig.get_paths()["include"]
    output = "-opython/lib/_fast.so"
    subprocess.check_call(["cc", "-shared", "-fPIC", include, "csrc/fast.c", output])
    files = {path[7:]: open(path, "rb").read() for path in glob.glob("python/lib/*.*")}
    return write_wheel(wheel_directory, "lib", "0", files | {"lib/version.py": ""}, tag=%r)
"""
NO_COMPILER = "raise SystemExit('there is no toolchain')"


def extension(body="", name="value", setup=""):
    return EXTENSION % (body, name, setup)


class CompiledProject:
    """`python(n)` is the body of `work` at commit n, and `c(n)` the extension's source.

    Every eighth commit changes the extension, and every other one the Python file.
    """

    def __init__(
        self, folder, index, python, c=lambda n: extension(), before="", size=33, more=None
    ):
        self.repo, self.index = Repo(folder), index
        first = project_files() | {"before.py": before, "csrc/fast.c": c(0)}
        first["backend.py"] += _BUILD % TAG
        first["pyproject.toml"] += '[project]\nname = "lib"\nversion = "0"\n'
        first["python/lib/__init__.py"] = "from . import version\nfrom .core import work\n"
        changes = [first, *({"README.md": str(n)} for n in range(1, size))]
        for n, files in enumerate(changes):
            if n % 8 == 0:
                files["csrc/fast.c"] = f"// {n}\n{c(n)}"
            if n % 2 or not n:
                files["python/lib/core.py"] = f"N = {n}\ndef work():\n    {python(n)}\n"
            files |= (more or {}).get(n, {})
        self.commits = self.repo.import_history(changes)

    def release(self, version, n, tag=True, names=None, edit=None, day=None):
        """Publish commit n's wheel. `names` is the commit that its generated file names."""
        commit = self.commits[n]
        paths = self.repo.git("ls-tree", "-r", "--name-only", commit, "python").split()
        files = {path[7:]: self.repo.git("show", f"{commit}:{path}") + "\n" for path in paths}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "fast.c").write_text(self.repo.git("show", f"{commit}:csrc/fast.c"))
            flags = "-shared", "-fPIC", "-I" + sysconfig.get_paths()["include"]
            subprocess.check_call([need("cc"), *flags, "fast.c", "-o", "fast.so"], cwd=folder)
            files["lib/_fast.so"] = Path(folder, "fast.so").read_bytes()
        files["lib/version.py"] = f"git_revision = {names!r}\n"
        files |= edit(files) if edit else {}
        wheel = backend.write_wheel(self.index.folder, "lib", version, files, tag=TAG)
        self.index.list("lib", wheel, day)
        if tag:
            self.repo.git("tag", f"v{version}", commit)
        return self

    def with_both_ends(self, **options):
        return self.release("1.0", 0, **options).release("1.1", -1, **options)
