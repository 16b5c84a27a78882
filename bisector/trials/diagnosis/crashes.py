"""Find the cause of an abnormal end, behind whatever launcher reported it."""

import ast
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from bisector.outcomes import TEST_TIMEOUT, Signature
from bisector.trials.diagnosis.frames import (
    Frame,
    dumped_threads,
    fatal_signal,
    format_frames,
    last_traceback,
    without_test_runner,
)
from bisector.trials.diagnosis.signatures import Code, error_codes, scrub, sign

# An exception that only says that another process failed.
_RELAY_TYPE = re.compile(r"Child|Process(?!Lookup)|Worker|BrokenPool|Subprocess")
_RELAY_TEXT = re.compile(
    r"exit ?code|returncode|killed by signal|exited unexpectedly|exit status", re.IGNORECASE
)
_THREAD = re.compile(r"(?m)^Exception in thread .*\n(Traceback .*\n(?:\s.*\n)*.*)")


@dataclass(frozen=True)
class ProcessFailure:
    """This records how one process failed."""

    pid: int
    signature: Signature
    stack: str
    signal: str | None = None
    exception: str | None = None
    exit_code: int | None = None
    kind: str = "exception"  # or "signal", "exit", "test", "inner test"
    time: float = 0.0
    relays: bool = False


def signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"


def recorded_failures(records: list[tuple[str, bytes]], code: Code) -> list[ProcessFailure]:
    """Return the failures that the hook saw in every process, earliest first."""
    failures: list[ProcessFailure] = []
    for name, content in records:
        pid, _, kind = name.partition(".")
        text = content.decode("utf-8", "replace")
        if kind == "dump" and (fatal := fatal_signal(text)):
            text = text[text.index("Fatal Python error") :].partition("\nExtension modules")[0]
            current = [thread.frames for thread in dumped_threads(text) if thread.current]
            signature = sign(fatal, current[0] if current else (), code)
            # A dump has no clock, but its file was written after the one before it.
            time = failures[-1].time if failures else 0.0
            failures.append(
                ProcessFailure(int(pid), signature, text, fatal, kind="signal", time=time)
            )
        elif kind == "events":
            for line in text.splitlines():
                with suppress(ValueError, SyntaxError):  # a process died as it wrote
                    failures.append(_from_event(int(pid), ast.literal_eval(line), code))
    return sorted(failures, key=lambda failure: failure.time)


def _from_event(pid: int, event: dict[str, Any], code: Code) -> ProcessFailure:
    if "timed_out" in event:
        return _timed_out(pid, event, code)
    if "type" not in event or (event["type"] == "SystemExit" and event["kind"] != "test"):
        frames = [Frame(*place) for place in event.get("exit_frames", ())]
        signature = sign("exit", frames, code, scrub(event.get("text", "")))
        stack = f"Exit called from (most recent call last):\n{format_frames(frames)}"
        return ProcessFailure(pid, signature, stack, kind="exit", time=event["time"])
    kind, message = event["type"], event["message"]
    frames = [Frame(*place) for place in event["frames"]]
    shown = format_frames(without_test_runner(frames))
    stack = f"Traceback (most recent call last):\n{shown}{kind}: {message}\n"
    relays = bool(_RELAY_TYPE.search(kind) or _RELAY_TEXT.search(message + event["source"]))
    # A worker's exception arrives as text, inside the one that the parent raises.
    remote = event["cause"] if "RemoteTraceback" in event["cause_type"] else ""
    if inner := last_traceback(remote or message):
        stack += remote
        frames, message = inner[0] or frames, inner[2]
        kind, relays = inner[1] if relays else kind, False
    elif kind.endswith("ExceptionGroup"):
        message = f"{event['cause_type']}: {event['cause']}"
    detail = scrub(message) or scrub(event["source"])
    if test := event.get("test"):
        detail = f"{detail} [{scrub(event.get('label') or test)}]".strip()
    signature = replace(
        sign(kind, frames, code, detail), code=error_codes(message), test=test or ""
    )
    if not inner and event.get("namesakes") is not None:
        others = tuple(owner for owner in event["namesakes"] if owner != signature.owner)
        signature = replace(signature, namesakes=others)
    return ProcessFailure(
        pid, signature, stack, None, kind, None, event["kind"], event["time"], relays
    )


def _timed_out(pid: int, event: dict[str, Any], code: Code) -> ProcessFailure:
    """Sign a hang that pytest-timeout ended.

    One look at a loop does not say where it is, so the place is the test's or its fixture's.
    """
    frames = without_test_runner([Frame(*place) for place in event["timed_out"]])
    frames = [frame for frame in frames if "/_bisector/" not in frame.file]
    signature = sign("hang", code.own(frames)[:1], code, f"{TEST_TIMEOUT} [{scrub(event['test'])}]")
    signature = replace(signature, test=event["test"], calls=code.calls(frames[:-1]))
    stack = f"When pytest-timeout ended it (most recent call last):\n{format_frames(frames)}"
    return ProcessFailure(pid, signature, stack, kind="test", time=event["time"])


def find_cause(
    pid: int, status: int, failures: list[ProcessFailure], log: str, code: Code
) -> ProcessFailure:
    """Return the failure that ended the case. `status` is negative for a signal."""
    own = [failure for failure in failures if failure.pid == pid]
    others = [failure for failure in failures if failure.pid != pid]
    if status < 0:
        name = signal_name(-status)
        dumped = (failure for failure in own if failure.signal == name)
        return next(dumped, ProcessFailure(pid, Signature(name, name), "", name, kind="signal"))
    raised = next((f for f in reversed(own) if f.kind == "exception"), None)
    if raised and not raised.relays and status:
        return raised
    if test := next((f for f in failures if f.kind == "test"), None):
        return _behind(test, failures) if test.relays else test
    if raised:
        return _behind(raised, failures)
    if relayed := next((f for f in others if f.kind != "exit" and _explains(f, status)), None):
        return relayed
    exited = next((f for f in reversed(own) if f.kind == "exit"), None)
    failure = _exit(exited or ProcessFailure(pid, Signature("", "exit"), ""), status)
    output = "" if failure.signature.detail else scrub(log.rstrip()[-2000:].rpartition("\n")[2])
    return replace(failure, signature=replace(failure.signature, output=output))


def _behind(relay: ProcessFailure, failures: list[ProcessFailure]) -> ProcessFailure:
    earlier = [f for f in failures if f.pid != relay.pid and not f.relays]
    if relay.kind == "test":
        earlier = [f for f in earlier if f.kind != "test" and f.time <= relay.time]
    first = next((f for f in earlier if f.kind != "exit"), None)
    if not first and earlier:
        # A worker that only exited: the launcher's exception stands, at the worker's place.
        place = earlier[0].signature
        title = place.title.replace("exit", f"{relay.exception} after exit", 1)
        first = replace(relay, signature=replace(place, title=title), stack=earlier[0].stack)
    if not first:
        return relay
    signature = replace(first.signature, test=relay.signature.test or first.signature.test)
    return replace(first, signature=signature, stack=f"{first.stack}\nThen:\n{relay.stack}")


def _explains(failure: ProcessFailure, status: int) -> bool:
    """Return True if a shell or a wrapper would pass this failure on as that exit code."""
    number = signal.Signals[failure.signal].value if failure.signal else None
    return status == 1 or (number is not None and status in (128 + number, 256 - number))


def _exit(failure: ProcessFailure, status: int) -> ProcessFailure:
    """Describe an exit code by where exit was called, or by the exception being handled."""
    kind, known = f"exit code {status}", failure.signature
    if failure.exception:
        known = replace(known, detail=f"{failure.exception}: {known.detail}")
    elif re.fullmatch(r"(?:sys\.)?exit\(.*|importing .*", known.detail):
        known = replace(known, place="", detail="")
    title = kind
    if known.place:
        title += f" in {known.place}"
    if known.detail:
        title += f": {known.detail}"
    signature = replace(known, title=title, kind=kind)
    return replace(failure, signature=signature, exception=None, exit_code=status)


def side_failures(failures: list[ProcessFailure], log: str, code: Code) -> Iterator[str]:
    """Yield a warning for each failure that did not decide the outcome."""
    for failure in failures:
        if failure.kind in ("signal", "exception"):
            yield f"child {failure.signature.title}"
    for text in _THREAD.findall(log)[:20]:
        if traceback := last_traceback(text):
            frames, kind, message = traceback
            place = "".join(f" {frame.function}" for frame in code.own(frames)[-1:])
            yield f"{kind} in thread{place}: {scrub(message)}"
