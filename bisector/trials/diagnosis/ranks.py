"""Join the facts of a job's tasks into those of one trial. It is pure.

The outcome is that of the task that failed first. A hang has the processes of every task.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bisector.backends.base import Facts, text
from bisector.backends.slurm.step import Task
from bisector.supervisor.task import PEER
from bisector.text import names
from bisector.trials.diagnosis import crashes
from bisector.trials.diagnosis.signatures import Code
from bisector.trials.diagnosis.threads import Process, numbered

# How a rank fails when all that it saw is that another has gone.
_ECHO = re.compile(
    r"(?i)connection (closed|reset|refused|aborted)|by (remote )?peer|broken ?pipe|remote process"
    r"|ncclRemoteError|Dist(Backend|Network|Store)Error|RendezvousConnectionError|socket closed"
    r"|failed to recv|EOFError"
)
# Within this time of the first failure, an echo may seem to come before its cause.
_CLOSE_SECONDS = 2.0
_OTHER_LOGS_BYTES = 2**19  # of all the tasks that did not decide the outcome, together
_JOINED_NOTES = {"imports", "modules", "variables", "tools", "devices", "binaries", "watched"}


@dataclass(frozen=True)
class _Failure:
    task: Task
    facts: Facts
    time: float
    is_echo: bool
    is_own: bool  # the task's own process failed, and not one that it started


def joined(tasks: Sequence[Task]) -> Facts:
    """Return facts as one supervisor gives them. `lead` has lines that say which rank did what."""
    if len(tasks) == 1:
        return tasks[0].facts
    every = [task.facts for task in tasks]
    stopped = [task for task in tasks if task.facts["status"] is None]
    unfit = (t for t in tasks if t.facts["start_error"] or t.facts["limit"] == "starved")
    failures = list(filter(None, map(_failure, tasks)))
    if chief := next(unfit, None):
        facts = dict(chief.facts)
    elif failures:
        first = min(failures, key=lambda failure: failure.time)
        near = [each for each in failures if each.time <= first.time + _CLOSE_SECONDS]
        first = min(near, key=lambda failure: (failure.is_echo, failure.time))
        chief, facts = first.task, first.facts | {"lead": _who_failed(first, failures, tasks)}
        facts["waiting"] = _processes([task for task in stopped if task is not chief], chief)
    else:
        stuck = (task for task in tasks if task.facts["unkillable"])
        chief = next(stuck, None) or next(iter(stopped), tasks[0])
        facts = chief.facts | {"processes": _processes(stopped, chief)}
        facts["places"] = {
            (file.replace(each["top"], facts["top"]), line): place
            for each in every
            for (file, line), place in each.get("places", {}).items()
        }
        facts["lead"] = _who_exited([t for t in tasks if t not in stopped]) if stopped else []
        facts["seconds"] = max(each["seconds"] for each in every)
    others = [task for task in tasks if task is not chief]
    return facts | _totals(every) | _texts(others, chief, tasks)


def _failure(task: Task) -> _Failure | None:
    facts = task.facts
    if facts["limit"] == "memory":
        return _Failure(task, facts, facts["times"]["ended"] - task.ahead, False, True)
    code = Code(facts["stdlib"], facts["folder"], {}, facts.get("places", {}))
    recorded = crashes.recorded_failures(facts["records"], code)
    if facts["limit"] == PEER and any(
        each.pid == facts["pid"] and each.kind == "exception" for each in recorded
    ):
        # It raised, and then could not exit since the others had gone.
        facts = facts | {"status": 1 << 8, "limit": None}
    has_failed_test = facts["status"] == 0 and any(each.kind == "test" for each in recorded)
    if not facts["status"] and not has_failed_test:
        return None
    status, said = os.waitstatus_to_exitcode(facts["status"]), text(facts["log"][-2000:])
    cause = crashes.find_cause(facts["pid"], status, recorded, said, code)
    record = f"{cause.pid}.{'dump' if cause.signal else 'events'}"
    time = facts["times"].get(record, facts["times"]["ended"]) - task.ahead
    # A library that aborts says why only in its output.
    is_echo = _ECHO.search(
        cause.signature.title + (cause.stack[-1000:] if cause.exception else said)
    )
    return _Failure(task, facts, time, bool(is_echo), cause.pid == facts["pid"])


def _who_failed(first: _Failure, failures: Sequence[_Failure], tasks: Sequence[Task]) -> list[str]:
    # Under a launcher such as torchrun, a task holds several ranks.
    noun = "rank" if first.is_own else "task"
    who = _named([first.task], noun)
    failed = [each.task for each in failures]
    lines = [f"{who if first.is_own else f'a process of {who}'} failed first"]
    if later := [task for task in failed if task is not first.task]:
        lines[0] += f", and then {_named(later, noun)}"
    done = [task for task in tasks if task.facts["status"] == 0 and task not in failed]
    early = [task for task in done if task.facts["times"]["ended"] - task.ahead < first.time]
    return [*lines, *_who_exited(done if first.is_echo else early)]


def _who_exited(tasks: Sequence[Task]) -> list[str]:
    return [f"{_named(tasks, 'task')} had exited with code 0"] if tasks else []


def _named(tasks: Sequence[Task], noun: str) -> str:
    numbers = names([str(task.number) for task in tasks])
    nodes = names(list(dict.fromkeys(task.node for task in tasks)), 3)
    return f"{noun}{'s' if tasks[1:] else ''} {numbers} on {nodes}"


def _processes(tasks: Sequence[Task], chief: Task) -> list[Process]:
    """Return the tasks' processes, with ids of their own and the case's files at one path."""
    found = []
    for task in tasks:
        paths = [os.fsencode(each.facts["top"]) for each in (task, chief)]
        for process in task.facts["processes"]:
            moved = {key: process[key].replace(*paths) for key in ("frames", "trace")}
            moved["dumps"] = [(thread, dump.replace(*paths)) for thread, dump in process["dumps"]]
            found.append(numbered(process | moved, task.number, task.node))
    return found


def _totals(every: Sequence[Facts]) -> Facts:
    def each(key: str) -> list[Any]:
        return [facts[key] for facts in every if key in facts]

    totals = {key: any(each(key)) for key in ("used_device", "cached", "warming", "vanished")}
    totals |= {"signalled": any(each("signalled")), "sandboxed": all(each("sandboxed"))}
    first: Facts = {
        key: every[0][key]
        for key in ("artifacts", "large_artifacts", "fingerprint")
        if key in every[0]
    }
    return {
        **totals,
        **first,
        "cpu": sum(each("cpu")),
        "together": sum(each("together")),
        "peak": max(each("peak")),
        "lost": max(each("lost")),
        "silence": min(each("silence")),
        "free_bytes": min(each("free_bytes")),
        "attempts": sorted({attempt for attempts in each("attempts") for attempt in attempts}),
    }


def _texts(others: Sequence[Task], chief: Task, tasks: Sequence[Task]) -> Facts:
    """Join what the tasks printed and noted. The chief's comes last, where a log's end is read."""
    room, parts = _OTHER_LOGS_BYTES // len(others), []
    for task in (*others, chief):
        log = task.facts["log"]
        if task is not chief and len(log) > room:
            log = b"[bisector: the start of its output is left out]\n" + log[-room:]
        if log:
            parts.append(f"[bisector: task {task.number} on {task.node}]\n".encode() + log)
    notes = dict(chief.facts["notes"])
    for kind in _JOINED_NOTES.intersection(k for task in tasks for k in task.facts["notes"]):
        distinct = dict.fromkeys(task.facts["notes"].get(kind, b"") for task in (*others, chief))
        notes[kind] = b"".join(distinct)
    texts = {"log": b"\n".join(parts), "notes": notes}
    if "stdout" in chief.facts:
        texts["stdout"] = b"".join(task.facts["stdout"] for task in tasks)
    return texts
