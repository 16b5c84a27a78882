"""Reads the options of srun, and what the user's shell says of an allocation."""

import os
import re
import shlex

# The tool talks with the tasks through their standard streams, and gives them one command.
_TAKEN = re.compile(r"-[oei].*|-u|--(output|error|input|pty|unbuffered|multi-prog)(=.*)?|:")
_GPUS = re.compile(r"(?:^|\s)(?:-G|--gpus)|--(?:gres|tres-per-task)[= ]\S*(?:gpu|mps|shard)")
_PASSED = re.compile(r"(SLURMD?|SRUN|SPANK|_SLURM_SPANK|KRB5)\w*|PATH|HOME|USER|LD_LIBRARY_PATH")
# The first would change the streams. The second belong to a step that the tool itself runs in.
_NOT_PASSED = re.compile(
    r"SLURM_STD(IN|OUT|ERR)MODE|SLURM_UNBUFFEREDIO|SRUN_(INPUT|OUTPUT|ERROR)"
    r"|SLURM_EXPORT_ENV|SRUN_EXPORT_ENV|SLURM_(CPU|MEM)_BIND\w*|SLURM_PTY\w*"
)
# Slurm gives each task its own.
OF_A_TASK = re.compile(r"(SLURMD?|SRUN|PMIX?)_\w+|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL")
_SPECIAL_STEPS = 2**32 - 16  # from here on, the ids are those of a batch script or a shell


def words_of(options: str) -> list[str]:
    """Split the options as a shell would. Raise `ValueError` for one that a trial cannot have."""
    try:
        words = shlex.split(options)
    except ValueError as error:
        raise ValueError(f"srun's options have a fault: {str(error).lower()}") from error
    if words and not words[0].startswith("-"):
        raise ValueError(f"give only srun's options, such as '--nodes 2', and not '{words[0]}'")
    if taken := next(filter(_TAKEN.fullmatch, words), None):
        raise ValueError(
            f"leave out '{taken}', since bisector starts the tasks and keeps their output"
        )
    return words


def checked_options(options: str) -> str:
    words_of(options)
    return options


def asks_for_gpus(options: str) -> bool:
    """Say whether the tasks get GPUs, by these options or from the allocation."""
    given = any(name.startswith(("SLURM_GPUS", "SLURM_JOB_GPUS")) for name in os.environ)
    return given or bool(_GPUS.search(options))


def client_variables() -> dict[str, str]:
    """Return the variables that Slurm's commands run with."""
    passed = filter(_PASSED.fullmatch, os.environ)
    return {name: os.environ[name] for name in passed if not _NOT_PASSED.fullmatch(name)}


def in_allocation() -> bool:
    return "SLURM_JOB_ID" in os.environ


def in_step() -> bool:
    """Say whether the tool runs in a step, as under `srun --pty`, which holds the job's cores."""
    step = os.environ.get("SLURM_STEP_ID", "")
    return in_allocation() and step.isdecimal() and int(step) < _SPECIAL_STEPS


def allocated_cores() -> int | None:
    """Return how many of this machine's cores the allocation has, if the tool runs in one."""
    cores = os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(1, int(cores)) if cores.isdecimal() else None
