"""Decide which variables a case gets, and which of its caller's are withheld."""

import fnmatch
import getpass
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from bisector.backends.gpus import access
from bisector.backends.gpus.devices import Device
from bisector.backends.slurm.options import OF_A_TASK
from bisector.environments.builder import Ready
from bisector.hiding.known import known
from bisector.model import Case, CaseFile, Cell
from bisector.results.hidden import note_cell

_PLUGIN = "_bisector.pytest_plugin"
_OURS = re.compile(r"\$(?:(BISECTOR_\w+)|\{(BISECTOR_\w+)\})")
_PROXIES = [
    spelled
    for kind in ("http", "https", "all", "no")
    for spelled in (f"{kind}_proxy", f"{kind.upper()}_PROXY")
]
_CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)
# Libraries ask for these in every run, to learn about the terminal and the desktop.
_AMBIENT = re.compile(
    r"(HOME|TMPDIR|TEMP|TMP|PATH|PWD|OLDPWD|SHELL|SHLVL|_|LOGNAME|USERNAME|HOSTNAME|LANGUAGE|COLUMNS|LINES"
    r"|TERM\w*|\w*COLOR\w*|LC_\w+|XDG_\w+|BISECTOR_\w+|PAGER|EDITOR|VISUAL|PYTHON(UNBUFFERED|DONTWRITEBYTECODE))"
)
# The interpreter, the loader and native libraries read these, where no hook can see it.
_READ_UNSEEN = re.compile(
    r"(PYTHON|LD_|MALLOC_|(OMP|KMP|MKL|OPENBLAS|NCCL|GLOO|CUDA|CUBLAS|CUDNN|HSA|HIP|MIOPEN)_)\w+"
)


def matching(patterns: Iterable[str]) -> dict[str, str]:
    names = list(os.environ)
    return {n: os.environ[n] for pattern in patterns for n in fnmatch.filter(names, pattern)}


def passed_on(cell: Cell) -> dict[str, str]:
    visible = access.callers_visibility() if cell.platform.callers_gpus else {}
    return _without_slurms(cell, visible | matching(cell.case.pass_env))


def _without_slurms(cell: Cell, variables: dict[str, str]) -> dict[str, str]:
    """Leave out what srun gives each task. The caller's would be those of another process."""
    if cell.srun is None:
        return variables
    return {name: value for name, value in variables.items() if not OF_A_TASK.fullmatch(name)}


def case_variables(
    cell: Cell, ready: Ready, devices: Sequence[Device], share: Callable[[Path], str] | None
) -> dict[str, str | None]:
    """Return every variable that the case sees. `share` takes a file into its container, if any."""
    env: dict[str, str | None] = {
        "LANG": "C.UTF-8",
        "USER": "bisector" if share else _user(),
        "VIRTUAL_ENV": ready.folder,
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "BISECTOR_CODE": ready.code,
        "BISECTOR_DEVICE": "cuda" if cell.platform.accelerator else "cpu",
        "BISECTOR_SOURCE_DIR": ready.source,
    }
    given: dict[str, str | None] = {}
    if not share:
        env["PATH"] = os.environ.get("PATH")
        if not cell.platform.callers_gpus and (cell.srun is None or not devices):
            env |= access.visibility(devices)
        if devices or ready.borrowed:  # drivers and vendors' builds are often found through it
            env["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH")
        given |= matching([*_PROXIES, *_CERTIFICATES])
    elif cell.case.network:
        given |= matching(_PROXIES)
        files = {name: Path(path) for name, path in matching(_CERTIFICATES).items()}
        given |= {name: share(path) for name, path in files.items() if path.is_file()}
    # A container has only the GPUs that the caller sees, and numbers them afresh.
    given |= _without_slurms(cell, matching(cell.case.pass_env)) if share else passed_on(cell)
    known().note_variables({name: value for name, value in given.items() if value})
    note_cell(cell)
    if ready.activation:
        env, given = _activated(env, given, ready.activation)
    for name, value in (given | cell.env).items():
        env[name] = value and expand(value, env)
    env["PYTEST_PLUGINS"] = ",".join(filter(None, [_PLUGIN, env.get("PYTEST_PLUGINS")]))
    return env


def _activated(
    own: dict[str, str | None], given: dict[str, str | None], activation: dict[str, str]
) -> tuple[dict[str, str | None], dict[str, str | None]]:
    """Return the trial's own and its given variables, after a conda environment is activated.

    What led into the user's environment leads into this one, or its libraries would be the user's.
    """
    theirs, prefix = os.environ.get("CONDA_PREFIX"), activation["CONDA_PREFIX"]
    if theirs:
        inside = re.compile(re.escape(theirs) + r"(?![\w.-])")
        own, given = (
            {name: value and inside.sub(lambda _: prefix, value) for name, value in each.items()}
            for each in (own, given)
        )
    before, after = own | given, dict[str, str | None](activation)
    for name in (name for name in activation if name.endswith("PATH")):
        after[name] = ":".join(filter(None, [activation[name], before.get(name)])) or None
    if "PATH" not in before:
        del after["PATH"]  # the image's stays
    return own | {"VIRTUAL_ENV": None}, given | after


def withheld(case: Case, given: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
    """List the caller's variables that the case did not get but may have wanted.

    Those that it asked for come first, then those that native code may read unobserved.
    """
    names = [n for n in sorted(os.environ) if n not in given and not _AMBIENT.fullmatch(n)]
    mentioned = _mentioned(case.command, case.files)
    wanted = [name for name in names if name in mentioned] + [
        name for name in names if name in asked
    ]
    return tuple(dict.fromkeys([*wanted, *filter(_READ_UNSEEN.fullmatch, names)]))


@lru_cache(maxsize=64)
def _mentioned(command: tuple[str, ...], files: tuple[CaseFile, ...]) -> set[str]:
    """Return the variables that the command and shell scripts name. A shell reads them unseen."""
    scripts = [
        f.content.decode("utf-8", "replace")
        for f in files
        if f.path.endswith(".sh") or f.content[:2] == b"#!"
    ]
    return set(re.findall(r"\$\{?(\w+)", " ".join([*command, *scripts])))


def _user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "bisector"


def expand(text: str, env: dict[str, str | None]) -> str:
    """Expand the BISECTOR_ variables in a text, since no shell is there to do it."""
    return _OURS.sub(lambda found: env.get(found[1] or found[2]) or found[0], text)
