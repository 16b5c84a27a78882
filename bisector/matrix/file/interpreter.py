"""Makes a command run each candidate's Python, where it names another one."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bisector.errors import UsageError
from bisector.supervisor.host_tools import is_foreign

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
# These choose an environment of their own, and then run the rest of the command in it.
_MANAGERS = {"uv", "poetry", "pdm", "pipenv", "hatch", "pixi", "conda", "mamba", "micromamba"}
_OWN_ENVIRONMENTS = {"tox", "nox", "uvx", "pipx"}
# These run the rest of the command as it is.
_WRAPPERS = {"env", "nice", "nohup", "taskset", "numactl", "timeout", "time", "stdbuf", "xvfb-run"}
_WRAPPERS |= {"mpirun", "mpiexec", "srun", "gdb", "valgrind", "strace", "horovodrun"}
_SHELLS = {"sh", "bash", "dash", "zsh"}
_IN_A_SHELL_LINE = re.compile(
    r"(?m)^[^#\n]*?((?<![\w$/{}.-])[\w./~-]*/bin/(?:python[\d.]*|activate)\b(?!-)"
    r"|\b(?:conda|mamba|micromamba) activate\b|\b(?:uv|poetry|pdm|pipenv|hatch|pixi|conda) run\b)"
)


@dataclass(frozen=True)
class Redirected:
    command: tuple[str, ...]
    environment: Path | None = None  # the one that the command named


def redirected(command: Sequence[str], start: Path) -> Redirected:
    """Return the command as a trial must run it. One that cannot be made to do so is refused.

    Its paths lead from `start`.
    """
    words, environment = list(command), None
    if not words:
        return Redirected(())
    program = os.path.basename(words[0])
    if program in _OWN_ENVIRONMENTS:
        raise _refusal(f"{program} makes environments of its own", "Give the command that it runs")
    if program in _MANAGERS and words[1:2] == ["run"]:
        if not words[2:] or words[2].startswith("-"):
            raise _refusal(
                f"`{program} run` chooses its own environment", "Give only the command that it runs"
            )
        words = ["python", *words[2:]] if words[2].endswith(".py") else words[2:]
        own = start / ".venv"
        return Redirected(redirected(words, start).command, own if is_environment(own) else None)
    if program in _SHELLS or program.endswith(".sh"):
        _check_shell(words, start)
    for position, word in enumerate(words if program in _WRAPPERS else words[:1]):
        folder, name = os.path.split(os.path.expanduser(word))
        prefix = Path(os.path.normpath(start / folder / ".."))
        if _PYTHON.fullmatch(name):
            words[position] = "python" if folder or name != "python3" else name
        elif folder and is_environment(prefix) and is_foreign(str(start / folder / name)):
            words[position] = name
        else:
            continue
        environment = prefix if folder and is_environment(prefix) else None
        break
    return Redirected(tuple(words), environment)


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def _check_shell(words: Sequence[str], start: Path) -> None:
    """Refuse a shell line or script that leaves the environment, since it cannot be rewritten."""
    script = next((w for w in words if w.endswith(".sh") and os.path.isfile(start / w)), None)
    text = (start / script).read_text(errors="replace") if script else "\n".join(words[1:])
    if found := _IN_A_SHELL_LINE.search(text):
        line = text.count("\n", 0, found.end()) + 1
        place = f"{script}:{line}" if script else "the command"
        raise _refusal(
            f"{place} has `{found[1]}`, which chooses another Python",
            "Take that out, and call plain `python`",
        )


def _refusal(cause: str, way_out: str) -> UsageError:
    return UsageError(
        f"{cause}, so no candidate would be tested. {way_out}: each trial has its own environment "
        "first on its PATH."
    )
