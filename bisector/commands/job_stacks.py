"""`bisector stacks --job`. Run as a module, it is the part that looks at one of the job's nodes."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from bisector.backends.base import Facts, Launch
from bisector.backends.children import Children
from bisector.backends.slurm.srun import Lost, Srun, ask
from bisector.commands.stacks import answer, how_to_allow, next_command
from bisector.errors import InfrastructureError, UsageError
from bisector.hiding.replace import redact
from bisector.supervisor import lines, processes
from bisector.text import one_line
from bisector.trials.activity import State
from bisector.trials.diagnosis.threads import numbered, steady_threads
from bisector.trials.live import explained, inspect, variables_of

# A job is at work if any of its nodes is.
_STATES = State.WORKING, State.ACTIVE, State.SPINNING, State.STUCK


def look_at_job(job: str, thorough: bool) -> dict[str, Any]:
    job, count = _running(job)
    nodes = [node for node in _visit(job, count, thorough) if node["processes"]]
    if not nodes:
        raise UsageError(
            f"job {job} runs no process of yours now. Try again once a step has begun."
        )
    found = [
        numbered(process, number, node["name"])
        for number, node in enumerate(nodes)
        for process in node["processes"]
    ]
    refusals = [f"on {node['name']}, {node['refusal']}" for node in nodes if node["refusal"]]
    if refusals and not any(map(steady_threads, found)):
        raise InfrastructureError(refusals[0])
    gpus = [f"{node['name']}: {line}" for node in nodes for line in node["gpu_lines"]]
    state = min((State(node["state"]) for node in nodes), key=_STATES.index)
    said = answer(explained(found, gpus, state), refusals, nodes[-1]["command"])
    return {"job": job, "nodes": [node["name"] for node in nodes], **said}


def _running(job: str) -> tuple[str, int]:
    """Return the job's plain id, which an array's task is not known by, and its count of nodes."""
    done = ask("squeue", "--noheader", "--format=%A %T %D", f"--jobs={job}")
    rows = [line.split() for line in done.stdout.splitlines()]
    if done.returncode and "Invalid job id" not in done.stderr:
        raise InfrastructureError(
            f"squeue does not answer: {one_line(done.stderr, 200)}. Run this on the job's cluster."
        )
    if not rows:
        raise UsageError(f"Slurm has no job {job}, or it has ended. Find yours with `squeue --me`.")
    if rows[1:]:
        raise UsageError(f"{job} stands for several jobs. Give one, such as {rows[-1][0]}.")
    [(own, state, count)] = rows
    if state != "RUNNING":
        raise UsageError(f"job {job} is {state.lower()}, so it has no stacks. Give a running one.")
    return own, int(count)


def _visit(job: str, count: int, thorough: bool) -> list[Facts]:
    """Run this module once on each node, in a step beside the job's own."""
    options = [f"--jobid={job}", "--overlap", f"--nodes={count}", f"--ntasks={count}"]
    options += ["--ntasks-per-node=1", "--cpus-per-task=1", "--cpu-bind=none", "--mpi=none"]
    command = [sys.executable, "-m", __name__, *(["full"] if thorough else [])]
    launch = Launch(command, {}, [__file__, os.path.realpath(sys.executable)])
    nodes: dict[int, Facts] = {}
    with closing(Children()) as children, closing(Srun(children, options, launch)) as srun:
        while not srun.has_ended:
            nodes.update(srun.hear(1))
    if len(nodes) < count:
        if isinstance(failure := srun.failure(had_begun=False), Lost):
            raise UsageError(f"job {job} has no stacks any more: {failure.reason}.")
        raise failure
    return [nodes[number] for number in sorted(nodes)]


def _first_processes() -> list[int]:
    """Return the job's processes on this node that no other of them started."""
    place = {name: os.environ[name] for name in ("SLURM_JOB_ID", "SLURMD_NODENAME")}
    steps = {}
    for pid in map(int, filter(str.isdigit, processes.listing("/proc"))):
        own = variables_of(pid)
        if place.items() <= own.items() and own.get("SLURM_STEP_ID") != os.environ["SLURM_STEP_ID"]:
            steps[pid] = own.get("SLURM_STEP_ID")
    first = [pid for pid in steps if processes.parent_of(pid) not in steps]
    # A batch script that only waits for its srun says nothing.
    return [pid for pid in first if not _waits_for_srun(pid)]


def _waits_for_srun(pid: int) -> bool:
    family = (pid, *processes.descendants(pid))
    programs = {processes.read(f"/proc/{each}/comm").strip() for each in family}
    return b"srun" in programs and not any(name.startswith(b"python") for name in programs)


def _describe_node(roots: Sequence[int], thorough: bool) -> Facts:
    node: Facts = {"name": os.environ["SLURMD_NODENAME"], "processes": []}
    if not roots or not (job := inspect(roots, thorough)).processes:
        return node
    variables = variables_of(roots[-1])
    nodes, tasks = (variables.get(f"SLURM_STEP_NUM_{what}") for what in ("NODES", "TASKS"))
    flags = [f"--srun=--nodes {nodes} --ntasks {tasks}"] if nodes and tasks else []
    # Only here are the job's secrets known.
    hidden = (
        p | {"command": redact(os.fsdecode(p["command"])).encode(errors="replace")}
        for p in job.processes
    )
    return node | {
        "processes": list(hidden),
        "gpu_lines": job.gpu_lines,
        "state": job.state.value,
        "refusal": how_to_allow(job.refused[0], roots[-1]) if job.refused else None,
        "command": next_command(job, roots[-1], flags),
    }


if __name__ == "__main__":
    described = _describe_node(_first_processes(), "full" in sys.argv)
    lines.say(int(os.environ["SLURM_PROCID"]), described)
