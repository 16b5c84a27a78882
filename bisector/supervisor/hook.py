"""This runs first in every Python process of a trial, and records how that process fails."""

import atexit
import faulthandler
import os
import sys
import time

from . import DUMP_SIGNAL, FRAMES_SIGNAL
from .imports import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from types import FrameType
    from typing import Any
else:
    import _signal as signal

RECORDS = os.environ.get("BISECTOR_RECORDS", "")
_IS_CONFINED = "BISECTOR_CONFINED" in os.environ
_TRACED = os.environ.get("BISECTOR_TRACED", "").split()
# Far from the descriptors that a program opens, closes and opens again.
_DUMP_FD = 1013
_PR_SET_PTRACER = 0x59616D61
_enable = faulthandler.enable
_exit = sys.exit
_first_frames: "dict[int, list[FrameType]]" = {}


def _open(kind: str) -> int:
    path = "%s/%d.%s" % (RECORDS, os.getpid(), kind)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def _write(kind: str, record: object) -> None:
    fd = _open(kind)
    os.write(fd, ascii(record).encode() + b"\n")
    os.close(fd)


def note(kind: str, line: str) -> None:
    """Add a line to a file that all the trial's processes share."""
    try:
        fd = os.open("%s/all.%s" % (RECORDS, kind), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.write(fd, line.replace("\n", " ").encode("utf-8", "replace") + b"\n")
        os.close(fd)
    except OSError:
        pass


def record(kind: str, error: "BaseException | None", **more: object) -> None:
    """Note a failure. Trouble in here must never change what the case does."""
    try:
        event: dict[str, object] = {"kind": kind, "time": time.monotonic()}
        if error is not None:
            from .describe import describe

            event.update(describe(error))
        _write("events", dict(event, **more))
    except Exception:
        pass


def _watch_signals() -> None:
    try:
        fd = _open("dump")
        try:
            os.dup2(fd, _DUMP_FD, inheritable=False)
            os.close(fd)
            fd = _DUMP_FD
        except OSError:
            pass  # the limit on open files is lower
        _enable(fd)
        faulthandler.register(DUMP_SIGNAL, fd)
        if os.environ.get("BISECTOR_TRACER"):
            import ctypes

            tracer = int(os.environ["BISECTOR_TRACER"])
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(tracer), 0, 0, 0)
    except (OSError, ImportError):
        pass


def _watch_multiprocessing() -> None:
    """Record the exceptions of multiprocessing's children, which exit without calling any hook."""
    from multiprocessing.process import BaseProcess

    base: Any = BaseProcess
    bootstrap = base._bootstrap
    if bootstrap.__module__ == __name__:
        return

    def watched_bootstrap(process: "Any", *args: object, **kwargs: object) -> object:
        run = process.run

        def watched_run() -> None:
            try:
                run()
            except Exception as error:
                record("exception", error)
                raise

        process.run = watched_run
        return bootstrap(process, *args, **kwargs)

    base._bootstrap = watched_bootstrap


def _after_fork() -> None:
    _watch_signals()
    if hasattr(sys.modules.get("multiprocessing.process"), "BaseProcess"):
        _watch_multiprocessing()


def _on_exception(kind: "Any", error: BaseException, trace: "Any") -> None:
    record("exception", error)
    sys.__excepthook__(kind, error, trace)


def _note_open_files() -> None:
    """Note the open devices, since a case can open a GPU and end between two samples."""
    try:
        numbers = os.listdir("/proc/self/fd")
        paths = [os.path.realpath("/proc/self/fd/" + number) for number in numbers]
    except OSError:
        return
    for path in paths:
        if "/dev/" in path and path != os.devnull:
            note("devices", os.path.basename(path))


def _at_exit() -> None:
    _note_open_files()
    # A library may have replaced our hook without calling it.
    if sys.excepthook is not _on_exception and hasattr(sys, "last_value"):
        record("exception", sys.last_value)


def exit(status: "Any" = None) -> None:
    if status not in (None, 0):
        from .describe import places, stack

        text = "" if isinstance(status, int) else str(status)[:1000]
        record("exit", sys.exc_info()[1], exit_frames=places(stack(sys._getframe(1))), text=text)
    _exit(status)


def _on_frames_signal(number: int, interrupted: "FrameType | None") -> None:
    """Write the calls that have not returned since the first signal: a loop's own frames."""
    try:
        from .describe import places, stack, waiting_tasks

        lasting = {}
        for thread, frame in sys._current_frames().items():
            now = stack(interrupted if frame is sys._getframe() else frame)
            first = _first_frames.setdefault(thread, now)
            lasting[thread] = places([a for a, b in zip(first, now) if a is b])
        _write("frames", {"lasting": lasting, "tasks": waiting_tasks()})
    except Exception:
        pass


def _fork_on_python36(fork: "Any" = os.fork) -> int:
    pid: int = fork()
    if not pid:
        _after_fork()
    return pid


class _Variables(dict):  # type: ignore[type-arg]
    """This dictionary backs `os.environ`. It notes each name that is looked up but not set."""

    missed: "set[bytes]" = set()  # noqa: RUF012

    def __missing__(self, name: bytes) -> bytes:
        if name not in self.missed:
            self.missed.add(name)
            note("variables", name.decode("utf-8", "replace"))
        raise KeyError(name)


def _on_audit(event: str, arguments: "tuple[Any, ...]") -> None:
    """Show the supervisor a look for another process, which psutil takes before it signals one."""
    if event == "open" and isinstance(arguments[0], str) and arguments[0].startswith("/proc/"):
        try:
            os.kill(int(arguments[0].split("/")[2]), 0)
        except (OSError, ValueError, OverflowError):
            pass


def install() -> None:
    if sys.exit is exit:
        return  # in a virtual environment, Python reads each .pth file twice
    _watch_signals()
    # pytest and others would send fatal errors to the log, mixed with every other process's.
    faulthandler.enable = lambda *args, **kwargs: None
    faulthandler.disable = lambda: None
    signal.signal(FRAMES_SIGNAL, _on_frames_signal)
    sys.excepthook = _on_exception
    sys.exit = exit  # type: ignore[assignment]
    atexit.register(_at_exit)
    os.environ["BISECTOR_IN_PYTHON"] = "1"
    text, raw = vars(os.environ), vars(os.environb)
    text["_data"] = raw["_data"] = _Variables(text["_data"])
    watcher = Watcher(lambda line: note("imports", line))
    sys.meta_path.insert(0, watcher)
    atexit.register(watcher.look_back)
    atexit.register(lambda: note("modules", " ".join(watcher.loaded())))
    if "BISECTOR_BINARIES" in os.environ:
        atexit.register(lambda: note("binaries", " ".join(["-", *watcher.binaries()])))
    if _IS_CONFINED and hasattr(sys, "addaudithook"):
        sys.addaudithook(_on_audit)
    if _TRACED:
        from .steps import Tracer

        Tracer(_TRACED, lambda line: note("steps", line)).start()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    else:
        os.fork = _fork_on_python36
    if "--multiprocessing-fork" in getattr(sys, "argv", ()):
        _watch_multiprocessing()
    if "BISECTOR_WATCH" in os.environ:
        from . import watch

        watch.install(_Variables)
