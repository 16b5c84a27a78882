"""The new environment's interpreter runs this as the last step of a build.

It compiles bytecode, lends the scripts of a system Python, and prints what is installed.
"""

import errno
import gc
import hashlib
import importlib.util
import marshal
import os
import sys
import warnings

from .processes import read
from .sandbox import fingerprint

# Seldom imported, and half of some packages. They are compiled in memory when a case wants them.
_NOT_COMPILED = {"tests", "test", "__pycache__", "idlelib", "lib2to3", "turtledemo"}


def _sources(packages: str) -> "list[str]":
    """List the files to compile, in an order that is this environment's own.

    Builds that run side by side then divide their common files, and do not each compile them.
    """
    paths = []
    for parent, folders, files in os.walk(packages):
        folders[:] = [name for name in folders if name not in _NOT_COMPILED]
        paths += [os.path.join(parent, name) for name in files if name.endswith(".py")]
    return sorted(paths, key=lambda path: hashlib.sha256(os.fsencode(path)).digest())


def _header(path: str) -> bytes:
    """Name the source by its time and size, so that an import need not read and hash it."""
    status = os.stat(path)
    numbers = [int(status.st_mtime), status.st_size]
    if sys.version_info >= (3, 7):
        numbers.insert(0, 0)  # the flags
    stamp = b"".join((number & 0xFFFFFFFF).to_bytes(4, "little") for number in numbers)
    return importlib.util.MAGIC_NUMBER + stamp


def _compile(path: str, store: str) -> None:
    """Write a file's bytecode. The store holds it by content, so equal files compile only once."""
    target = importlib.util.cache_from_source(path)
    if os.path.lexists(target):
        return  # the wheel brought its own
    with open(path, "rb") as file:
        source = file.read()
    header = _header(path)
    name = hashlib.sha256(importlib.util.MAGIC_NUMBER + source).hexdigest()[:32]
    shared = os.path.join(store, name)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    stored = read(shared)
    if stored.startswith(header) and _link(shared, target):
        return
    try:
        code = stored[len(header) :] or marshal.dumps(
            compile(source, path, "exec", dont_inherit=True)
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # the case meets the same error if it imports the file
    with open(target, "xb") as output:
        output.write(header + code)
    _link(target, shared)


def _link(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except OSError:
        return False
    return True


def _lend_scripts(folder: str, scripts: str) -> None:
    """Point the system's scripts, such as a launcher, at this environment's interpreter."""
    for name in os.listdir(folder):
        path, target = os.path.join(folder, name), os.path.join(scripts, name)
        if os.path.lexists(target) or not os.path.isfile(path) or not os.access(path, os.R_OK):
            continue
        with open(path, "rb") as file:
            first = file.readline(300)
            if first.startswith(b"#!/") and b"python" in first:
                with open(target, "wb") as copy:
                    copy.write(b"#!/usr/bin/env python\n" + file.read())
                os.chmod(target, 0o755)


def _modules(packages: str, metadata: str) -> "list[str]":
    """List the top-level names that one installed package can be imported by."""
    lines = read(os.path.join(packages, metadata, "RECORD")).decode("utf-8", "replace").splitlines()
    files = [line.partition(",")[0] for line in lines]
    tops = {
        file.partition("/")[0].partition(".")[0] for file in files if file.endswith((".py", ".so"))
    }
    return sorted(filter(str.isidentifier, tops))


def _conda_modules(environment: str) -> "dict[str, list[str]]":
    """List the top-level names that each of conda's packages can be imported by."""
    import json
    import re

    found, records = {}, os.path.join(environment, "conda-meta")
    for name in (name for name in os.listdir(records) if name.endswith(".json")):
        record = json.loads(read(os.path.join(records, name)).decode())
        files = "\n".join(record.get("files", ()))
        tops = set(re.findall(r"(?m)site-packages/(\w+)(?:[/.].*)?\.(?:py|so)$", files))
        found[record["name"]] = sorted(tops)
    return found


def _field(packages: str, metadata: str, name: str) -> "list[str]":
    """List the values of one field of an installed package's metadata."""
    head = read(os.path.join(packages, metadata, "METADATA")).decode("utf-8", "replace")
    lines = head.replace("\r", "").partition("\n\n")[0].splitlines()
    return [line.partition(":")[2].strip() for line in lines if line.startswith(name + ":")]


def main() -> None:
    environment, packages, store = sys.argv[1:4]
    warnings.simplefilter("ignore")
    gc.disable()  # compiling makes many objects, and no cycles
    os.makedirs(store, exist_ok=True)
    is_conda = os.path.isdir(os.path.join(environment, "conda-meta"))
    # A conda environment has its own standard library, which comes with little bytecode.
    for path in _sources(os.path.dirname(packages) if is_conda else packages):
        try:
            _compile(path, store)
        except OSError as error:
            # Bytecode only saves time, so an odd file must not break the cell.
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
    for folder in filter(os.path.isdir, sys.argv[4:]):
        _lend_scripts(folder, os.path.join(environment, "bin"))
    listed = [name for name in os.listdir(packages) if name.endswith(".dist-info")]
    installed = {name: _modules(packages, name) for name in listed}
    facts = {
        "installed": installed,
        "requires": {name: _field(packages, name, "Requires-Dist") for name in listed},
        "links": {name: _field(packages, name, "Project-URL") for name in listed},
        "conda": _conda_modules(environment) if is_conda else {},
        "fingerprint": fingerprint(environment),
    }
    print(ascii(facts))
    sys.stdout.flush()
    os._exit(0)
