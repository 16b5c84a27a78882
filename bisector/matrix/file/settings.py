"""A case's settings, which are keys in a matrix and flags of `bisect`.

Each is named and described here, and its values are checked by the matrix's schema.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from bisector.flags import Flag, flag

GROUP = "How the case runs"


def _setting(key: str, metavar: str, help: str, default: object = None) -> Any:
    return flag(GROUP, metavar, help, default, key=key)


@dataclass(kw_only=True)
class CaseSettings:
    project: str | Path | None = _setting(
        "project", "PATH", "Run in a copy of this working tree, with the project installed."
    )
    file: Sequence[str | Path] | Path = _setting(
        "files", "PATH", "A file or folder to copy into the trial's folder.", ()
    )
    data: Sequence[str] | Mapping[str, str | Path] = _setting(
        "data", "NAME=PATH", "Large, read-only data, by its name in the trial's folder.", ()
    )
    env: Sequence[str] | Mapping[str, object] = _setting(
        "env", "NAME=VALUE", "A variable for the case; null unsets it.", ()
    )
    pass_env: Sequence[str] = _setting(
        "pass_env", "NAME|PATTERN", "Variables of the host that the case may see, such as HF_*.", ()
    )
    artifact: Sequence[str] = _setting("artifacts", "PATTERN", "Files to keep with the result.", ())
    timeout: str | float | None = _setting("timeout", "TIME", "The wall limit for one trial.")
    idle_timeout: str | float | None = _setting(
        "idle_timeout", "TIME", "This long without output is a hang."
    )
    memory: str | None = _setting("memory", "SIZE", "The limit on resident memory.")
    repeat: int | None = _setting(
        "repeat",
        "N",
        "Trials for each cell; in a search, the fewest passes that rule a failure out.",
    )
    network: bool = _setting("network", "", "Give the case a network in its container.")
    caches: Sequence[str] = _setting(
        "caches",
        "FOLDER|off",
        "Another folder of HOME to keep between trials, or off to keep none.",
        (),
    )
    gpus: int | None = _setting("gpus", "N", "How many GPUs a trial takes.")
    share_gpu: bool = _setting("share_gpu", "", "Let other such trials use the same GPU meanwhile.")


def by_key() -> dict[str, tuple[str, Flag]]:
    """Each key's field and flag."""
    return {f.metadata["flag"].key: (f.name, f.metadata["flag"]) for f in fields(CaseSettings)}
