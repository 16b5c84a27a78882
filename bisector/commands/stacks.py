"""`bisector stacks`."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bisector.backends.base import text
from bisector.errors import InfrastructureError, UsageError
from bisector.hiding.replace import redact
from bisector.supervisor.processes import descendants, field, read
from bisector.text import names, printable
from bisector.trials.activity import WATCHED_SECONDS, State, has_ended
from bisector.trials.diagnosis.threads import on_its_host, steady_threads, suspects
from bisector.trials.live import Job, inspect, variables_of

_WATCHED = f"In {WATCHED_SECONDS:g} s of watching,"
_SEEN = {
    State.STUCK: f"{_WATCHED} it never woke there and wrote nothing.",
    State.SPINNING: (
        f"{_WATCHED} it wrote nothing, and each look found it at the same line. That is a hang, or "
        "one long computation."
    ),
    State.ACTIVE: (
        f"{_WATCHED} it was active, but showed no progress there. It may be working in silence, or "
        "be in a loop that never ends."
    ),
    State.WORKING: (
        f"{_WATCHED} it wrote output or started processes, so it is at work. The stacks show one "
        "moment of that."
    ),
}


def look_at(pid: int, thorough: bool) -> dict[str, Any]:
    # A thread's id, as `top -H` shows it, stands for its process.
    pid = field(f"/proc/{pid}/status", b"Tgid:") or pid
    if has_ended(pid):
        why = (
            "has ended" if os.path.exists(f"/proc/{pid}") else "has ended, or is on another machine"
        )
        raise UsageError(
            f"no process {pid} is running here: the job {why}. Find one with `pgrep -af python`."
        )
    children = descendants(pid)
    job = inspect([pid], thorough)
    if has_ended(pid):
        raise _ended(pid, [child for child in children if not has_ended(child)])
    if not job.processes:
        raise UsageError(f"process {pid} is the kernel's, or is this command. Give the job's.")
    if job.refused and not any(map(steady_threads, job.processes)):
        raise InfrastructureError(how_to_allow(job.refused[0], pid))
    refusals = [how_to_allow(each, pid) for each in job.refused]
    return {"pid": pid, **answer(job, refusals, next_command(job, job.processes[0]["pid"]))}


def answer(job: Job, refusals: Sequence[str], command: str) -> dict[str, Any]:
    return {
        "state": job.state.value,
        "signature": _headline(job),
        "stack": printable(redact(job.stack)).strip(),
        "processes": [
            {
                "pid": on_its_host(process["pid"]),
                "parent": on_its_host(process["parent"]),
                "host": process.get("host"),
                "name": "{} {}".format(*name) if (name := job.names.get(process["pid"])) else None,
                "spinning": process["spinning"],
            }
            for process in job.processes
        ],
        "notes": [_SEEN[job.state], *refusals[:1]],
        "command": command,
    }


def _ended(pid: int, left: list[int]) -> UsageError:
    said = f"the job has ended: process {pid} exited while it was watched, so it has no stacks."
    if left:
        rest = names(list(map(str, left)))
        return UsageError(f"{said} These of its processes run on: {rest}. Give one of them.")
    return UsageError(f"{said} Its own output says how it ended.")


def _headline(job: Job) -> str:
    """Return a hang's signature, with another first word unless the job is seen to be stuck."""
    if job.state is State.STUCK:
        return job.signature.title
    is_busy = job.signature.detail.startswith("spinning")
    word = "running" if job.state is State.WORKING else "busy" if is_busy else "waiting"
    return word + job.signature.title.removeprefix("hang")


def how_to_allow(pid: int, root: int) -> str:
    scope = text(read("/proc/sys/kernel/yama/ptrace_scope")).strip()
    again = f"`sudo $(which bisector) stacks {root}`"
    if tracer := field(f"/proc/{pid}/status", b"TracerPid:"):
        way = f"Process {tracer} is tracing it already: end that debugger"
    elif scope == "3":
        way = "kernel.yama.ptrace_scope is 3, which only a new setting and a restart can lift"
    elif not os.geteuid():
        way = "In a container, start it with --cap-add SYS_PTRACE, or run this command on the host"
    elif scope in ("1", "2") and field(f"/proc/{pid}/status", b"Uid:") == os.geteuid():
        way = f"Run {again}, or allow tracing with `sudo sysctl kernel.yama.ptrace_scope=0`"
    else:
        way = f"Run {again}. A container also needs --cap-add SYS_PTRACE"
    return f"process {pid} may not be traced. {way}."


def next_command(job: Job, root: int, more: Sequence[str] = ()) -> str:
    """Return a search of the package that is nearest to the hang, with `root`'s command."""
    words = text(read(f"/proc/{root}/cmdline")).rstrip("\0").split("\0")
    if re.fullmatch(r"python[\d.t]*", Path(words[0]).name):
        # A console script, such as torchrun, shows as an argument of its Python.
        is_tool = (
            words[1:] and Path(words[1]).parent.name == "bin" and "." not in Path(words[1]).name
        )
        words = [Path(words[1]).name, *words[2:]] if is_tool else ["python", *words[1:]]
    likely = [suspect for process in job.processes for suspect in suspects(process, job.code)]
    likely.sort(key=lambda suspect: (suspect.in_case, suspect.rank), reverse=True)
    files = (frame.file for suspect in likely for frame in reversed(suspect.frames))
    name, version = next(
        filter(None, (_package(root, file) for file in files)), ("PACKAGE", "VERSION")
    )
    flags = ["--package", name, "--bad", version, *more]
    if job.state in (State.STUCK, State.SPINNING):
        flags += ["--symptom", "hang"]
    folder = Path(os.path.realpath(f"/proc/{root}/cwd"))
    if any((folder / marker).exists() for marker in ("pyproject.toml", "setup.py")):
        flags += ["--project", "."]
    else:
        scripts = [word for word in words if word.endswith(".py") and not os.path.isabs(word)]
        flags += [word for script in scripts for word in ("--file", script)]
    flags += ["--pass-env", "CUDA_*"] * any(n.startswith("CUDA_") for n in variables_of(root))
    there = "" if folder == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    return redact(there + shlex.join(["bisector", "bisect", *flags, "--", *words]))


def _package(pid: int, file: str) -> tuple[str, str] | None:
    """The one that installed this file, seen as the job sees it, which may be in a container."""
    if not (place := re.match(r"(/.*-packages)/(.*)", file)):
        return None
    for record in Path(f"/proc/{pid}/root{place[1]}").glob("*.dist-info/RECORD"):
        if f"\n{place[2]}," in "\n" + text(read(str(record))):
            name, _, version = record.parent.stem.partition("-")
            return name.replace("_", "-"), version
    return None
