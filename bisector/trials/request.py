"""What a supervisor is asked to do for one trial."""

import getpass
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from bisector.backends import accelerators
from bisector.backends.accelerators import Device
from bisector.backends.base import Confinement, Facts
from bisector.environments import supervision
from bisector.environments.builder import Builder, Ready
from bisector.model import Cell
from bisector.text import note_credentials

_PLUGIN = "_bisector.pytest_plugin"
_OURS = re.compile(r"\$(?:(BISECTOR_\w+)|\{(BISECTOR_\w+)\})")


def passed_on(cell: Cell) -> dict[str, str]:
    return {name: os.environ[name] for name in cell.case.pass_env if name in os.environ}


def case_variables(
    cell: Cell, ready: Ready, local: bool, devices: Sequence[Device]
) -> dict[str, str | None]:
    """Everything that the case sees. The host's other variables would change results."""
    env: dict[str, str | None] = {
        "LANG": "C.UTF-8",
        "USER": _user() if local else "bisector",
        "VIRTUAL_ENV": ready.folder,
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "BISECTOR_CODE": ready.code,
        "BISECTOR_DEVICE": "cuda" if cell.platform.accelerator else "cpu",
        "BISECTOR_SOURCE_DIR": ready.source,
    }
    if local:
        env |= {"PATH": os.environ.get("PATH"), **accelerators.visibility(devices)}
        if devices or ready.borrowed:  # drivers and vendors' builds are often found through it
            env["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH")
    for name, value in (passed_on(cell) | cell.env).items():
        note_credentials(name, value or "")
        env[name] = value and _expand(value, env)
    env["PYTEST_PLUGINS"] = ",".join(filter(None, [_PLUGIN, env.get("PYTEST_PLUGINS")]))
    return env


def _user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "bisector"


def _expand(text: str, env: dict[str, str | None]) -> str:
    """There is no shell to do it."""
    return _OURS.sub(lambda found: env.get(found[1] or found[2]) or found[0], text)


def make_request(
    cell: Cell, builder: Builder, ready: Ready, devices: Sequence[Device], leases: ExitStack
) -> tuple[Facts, Confinement]:
    case, local = cell.case, not builder.backend.contains_trials
    env = case_variables(cell, ready, local, devices)
    data = {name: builder.uv.share(Path(path), leases) for name, path in case.data.items()}
    request = {
        "command": [_expand(word, env) for word in case.command],
        "files": [(file.path, file.content, file.executable) for file in case.files],
        "data": data,
        "env": env,
        "environment": ready.folder,
        "host_tools": supervision.host_tools(
            builder.cache, ready.python, ready.code, env.get("PATH") or "", leases
        ),
        "read_only": [builder.backend.root, *data.values(), *ready.borrowed],
        "sandbox": local and os.environ.get("BISECTOR_ISOLATE") != "0",
        "contained": not local,
        "temp": (os.environ.get("TMPDIR") if local else None) or "/tmp",
        "timeout": case.timeout,
        "idle_timeout": case.idle_timeout,
        "memory": case.memory,
        "devices": accelerators.DEVICE_FILES[devices[0].accelerator] if devices else (),
        "artifacts": list(case.artifacts),
    }
    own = {"LANG": "C.UTF-8"}
    if local and (libraries := os.environ.get("LD_LIBRARY_PATH")):
        own["LD_LIBRARY_PATH"] = libraries  # the interpreter itself may need it
    return request, Confinement(tuple(devices), case.network, case.memory, own)
