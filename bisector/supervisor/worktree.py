"""Give a trial its own copy of a working tree.

Copies are kept and reused. Before each trial, one is put back as it should be, so the cost is that
of what the last trial changed, and not of the tree.
"""

import fcntl
import marshal
import os
import shutil
import stat

from .processes import read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# Where projects keep their packages.
_LAYOUTS = "", "src/", "lib/", "python/"
_TEST_FOLDERS = {"test", "tests", "testing"}


def _walk(top: str) -> "Iterator[tuple[str, os.stat_result]]":
    """Yield everything below `top`, each folder before what it holds."""
    folders = [""]
    for folder in folders:
        for entry in os.scandir(os.path.join(top, folder)):
            status = entry.stat(follow_symlinks=False)
            yield folder + entry.name, status
            if stat.S_ISDIR(status.st_mode):
                folders.append(folder + entry.name + "/")


def _is_test(name: str) -> bool:
    *folders, file = name.split("/")
    named = file == "conftest.py" or file.startswith("test_") or file.endswith("_test.py")
    return named or any(folder in ("test", "tests") for folder in folders)


def _wanted(tree: "dict[str, Any]", site: str) -> "dict[str, tuple[Any, ...]]":
    """Map each file to where it comes from: a copy of the snapshot's file, or a link."""
    wanted: dict[str, tuple[Any, ...]] = {}
    for name, status in _walk(tree["snapshot"]):
        path = os.path.join(tree["snapshot"], name)
        if stat.S_ISLNK(status.st_mode):
            target = os.path.normpath(os.path.join(os.path.dirname(name), os.readlink(path)))
            leaves = target.startswith("../")
            wanted[name] = (os.path.join(tree["origin"], target) if leaves else os.readlink(path),)
        elif stat.S_ISREG(status.st_mode):
            wanted[name] = status.st_size, status.st_mtime_ns, status.st_mode
    # The tree's package would hide the installed one, which has the compiled parts and, in a
    # search of the project itself, is the one to test.
    for module, replaced in tree["modules"].items():
        files = [
            name
            for name in os.listdir(site)
            if name.partition(".")[0] == module and "-info" not in name
        ]
        files = [
            below
            for name in files
            for below in (
                [
                    name + "/" + n
                    for n, s in _walk(os.path.join(site, name))
                    if not stat.S_ISDIR(s.st_mode)
                ]
                if os.path.isdir(os.path.join(site, name))
                else [name]
            )
        ]
        if module in _TEST_FOLDERS:
            continue
        for layout in _LAYOUTS:
            own = [
                n for n in wanted if n.startswith((layout + module + "/", layout + module + ".py"))
            ]
            if not own:
                continue
            for name in own:
                if replaced and not _is_test(name[len(layout) :]):
                    del wanted[name]
            for name in files:
                if replaced or "__pycache__" not in name:
                    wanted.setdefault(layout + name, (os.path.join(site, name),))
    return wanted


def _mark(status: os.stat_result) -> "tuple[int, int, int]":
    return status.st_ino, status.st_size, status.st_ctime_ns


def take(tree: "dict[str, Any]", site: str) -> str:
    """Return the path of an up-to-date copy, which this process keeps locked until it ends."""
    os.makedirs(tree["copies"], exist_ok=True)
    number = 0
    while True:
        copy = os.path.join(tree["copies"], str(number))
        lock = os.open(copy + ".lock", os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(lock)
            number += 1
    folder = os.path.join(copy, os.path.basename(tree["origin"]))
    os.makedirs(folder, exist_ok=True)
    try:
        made = marshal.loads(read(copy + ".state"))
    except (EOFError, ValueError, TypeError):
        made = {}
    wanted = _wanted(tree, site)
    folders = {name[:at] for name in wanted for at, letter in enumerate(name) if letter == "/"}
    kept, stray = {}, []
    os.chmod(folder, 0o755)
    for name, status in _walk(folder):
        path = os.path.join(folder, name)
        if stat.S_ISDIR(status.st_mode):
            if status.st_mode & 0o777 != 0o755:
                os.chmod(path, 0o755)
            if name not in folders:
                stray.append(path)
        elif made.get(name) == (wanted.get(name), _mark(status)):
            kept[name] = made[name]
        else:
            os.unlink(path)
    for path in reversed(stray):
        os.rmdir(path)
    for name in wanted.keys() - kept.keys():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if len(wanted[name]) == 1:
            os.symlink(wanted[name][0], path)
        else:
            shutil.copy2(os.path.join(tree["snapshot"], name), path)
        kept[name] = wanted[name], _mark(os.lstat(path))
    if kept != made:
        with open(copy + ".state", "wb") as file:
            file.write(marshal.dumps(kept, 4))
    return folder
