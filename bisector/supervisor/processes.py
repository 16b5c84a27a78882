"""Find and end every descendant of this process, through /proc."""

import os
import time

SIGKILL = 9
_PR_SET_CHILD_SUBREAPER = 36


def read(path: str, limit: int = -1) -> bytes:
    """Return a file's content, or nothing on an error: a process can vanish between two reads."""
    try:
        with open(path, "rb") as file:
            return file.read(limit)
    except OSError:
        return b""


def listing(path: str) -> "list[str]":
    try:
        return os.listdir(path)
    except OSError:
        return []


def field(path: str, name: bytes, base: int = 10) -> int:
    """Return the number after `name` in a file that has one name and value on each line."""
    for line in read(path).splitlines():
        words = line.split()
        if words and words[0] == name:
            return int(words[1], base)
    return 0


def send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        pass


def adopt_orphans() -> None:
    """Keep daemons and double forks as our descendants, whatever session they move to."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def threads(pid: int) -> "list[int]":
    return [int(name) for name in listing("/proc/%d/task" % pid)]


def _stat(path: str) -> "list[bytes]":
    return read(path).rpartition(b") ")[2].split(b" ", 2)


def state(pid: int, thread: int) -> str:
    return _stat("/proc/%d/task/%d/stat" % (pid, thread))[0].decode()


def parent_of(pid: int) -> int:
    return field("/proc/%d/status" % pid, b"PPid:")


def descendants(root: int = 0) -> "dict[int, int]":
    """Map each descendant of this process, or of `root`, to its parent. Parents come first."""
    me = os.getpid()
    listed = os.path.exists("/proc/%d/task/%d/children" % (me, me))
    children: dict[int, list[int]] = {}
    if not listed:
        for name in filter(str.isdigit, listing("/proc")):
            words = _stat("/proc/%s/stat" % name)
            if len(words) > 1:
                children.setdefault(int(words[1]), []).append(int(name))
    found: dict[int, int] = {}
    queue = [root or me]
    for parent in queue:
        if listed:
            files = ("/proc/%d/task/%d/children" % (parent, thread) for thread in threads(parent))
            children[parent] = [int(word) for file in files for word in read(file).split()]
        for child in children.get(parent, ()):
            if child not in found:
                found[child] = parent
                queue.append(child)
    return found


def kill_all(patience: float = 10.0) -> "list[int]":
    """Kill and reap until no child is left. Return the processes that SIGKILL could not end."""
    start = time.monotonic()
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return []
        left = list(descendants())
        for pid in left:
            send(pid, SIGKILL)
        waited = time.monotonic() - start
        # Giving back many gigabytes takes a while, and shows as running.
        if waited > patience * 6 or (waited > patience and not any(map(_running, left))):
            return left
        time.sleep(min(0.05, 0.001 + waited / 4))


def _running(pid: int) -> bool:
    return any(state(pid, thread) == "R" for thread in threads(pid))
