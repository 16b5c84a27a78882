"""Turn exceptions and frames into plain data. The hook loads this only after a failure."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    Place = tuple[str, int, str]

_MOST_FRAMES = 100
_MESSAGE_LENGTH = 20000
_MOST_NAMESAKES = 30


def stack(frame: "FrameType | None") -> "list[FrameType]":
    """Return the frame and its callers, outermost first."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def places(frames: "list[FrameType]") -> "list[Place]":
    recent = frames[-_MOST_FRAMES:]
    return [(f.f_code.co_filename, f.f_lineno or 0, f.f_code.co_name) for f in recent]


def _message(error: BaseException) -> str:
    try:
        return str(error)[:_MESSAGE_LENGTH]
    except Exception:
        return ""


def _namesakes(frame: "FrameType") -> "list[str] | None":
    """List the modules and classes in the frame's package that have a function of its name.

    Return None if there are too many.
    """
    name, package = frame.f_code.co_name, str(frame.f_globals.get("__name__")).partition(".")[0]
    found = set()
    for title, module in list(sys.modules.items()):
        if title.partition(".")[0] == package:
            for key, value in list(getattr(module, "__dict__", {}).items()):
                if issubclass(type(value), type):
                    if name in vars(value) and vars(value).get("__module__") == title:
                        found.add("%s:%s" % (title, key))
                elif key == name and getattr(value, "__module__", title) == title:
                    found.add(title + ":")
    return sorted(found) if len(found) <= _MOST_NAMESAKES else None


def describe(error: BaseException) -> "dict[str, object]":
    import linecache

    frames, innermost = [], None
    trace = error.__traceback__
    while trace is not None:
        frame = trace.tb_frame
        if not frame.f_locals.get("__tracebackhide__"):  # a test framework's own helpers
            frames.append((frame.f_code.co_filename, trace.tb_lineno or 0, frame.f_code.co_name))
            innermost = frame if "-packages/" in frame.f_code.co_filename else innermost
        trace = trace.tb_next
    try:
        namesakes = innermost and _namesakes(innermost)
    except Exception:
        namesakes = None
    cause = error.__cause__
    members = getattr(error, "exceptions", None)
    if type(error).__name__.endswith("ExceptionGroup") and members:
        cause = members[0]
    return {
        "type": type(error).__name__,
        "message": _message(error),
        "frames": frames[-_MOST_FRAMES:],
        "namesakes": namesakes,
        "source": linecache.getline(*frames[-1][:2]).strip()[:500] if frames else "",
        "cause_type": type(cause).__name__ if cause else "",
        "cause": _message(cause) if cause else "",
    }


def waiting_tasks() -> "list[list[Place]]":
    """Return where each task of this thread's event loop waits. No thread's stack shows that."""
    asyncio: Any = sys.modules.get("asyncio")
    loop = asyncio and asyncio._get_running_loop()
    if not loop:
        return []
    stacks = []
    for task in list((getattr(asyncio, "all_tasks", None) or asyncio.Task.all_tasks)(loop))[:50]:
        frames = []
        step = task._coro
        while getattr(step, "cr_frame", None) or getattr(step, "gi_frame", None):
            frames.append(getattr(step, "cr_frame", None) or step.gi_frame)
            step = getattr(step, "cr_await", None) or getattr(step, "gi_yieldfrom", None)
        stacks.append(places(frames))
    return sorted(filter(None, stacks))
