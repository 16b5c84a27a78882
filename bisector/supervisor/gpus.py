"""Query a GPU's driver. A stuck driver never answers, so every query has a time limit."""

import os
import select
import subprocess
import time

PATIENCE = 5.0
_PAUSE = 0.2


def ask(command: "list[str]", patience: float = PATIENCE) -> "bytes | None":
    """Return what the command prints, or None if it does not end in time."""
    job = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert job.stdout
    said, end = bytearray(), time.monotonic() + patience
    with job.stdout:
        while select.select([job.stdout], [], [], max(0.0, end - time.monotonic()))[0]:
            part = os.read(job.stdout.fileno(), 2**16)
            if not part:
                return bytes(said)
            said += part
    # No wait: a process inside a stuck driver outlives SIGKILL.
    job.kill()
    return None


def sample(command: "list[str]", times: int) -> "list[bytes | None]":
    """Run the command so many times and return its outputs, stopping at the first timeout."""
    answers: list[bytes | None] = []
    while command and len(answers) < times and None not in answers:
        time.sleep(_PAUSE if answers else 0)
        try:
            answers.append(ask(command))
        except OSError as error:
            return [str(error).encode()]
    return answers
