"""Reads and writes the settings that git takes from variables, as CI gives it a login."""

import os
from collections.abc import Sequence

from bisector.errors import UsageError
from bisector.text import keep_secret, note_credentials


def users_git_settings() -> list[tuple[str, str]]:
    """Return the settings that the user's `GIT_CONFIG_COUNT` counts."""
    count = os.environ.get("GIT_CONFIG_COUNT", "").strip() or "0"
    if not count.isdecimal() or len(count) > 9:
        raise UsageError("GIT_CONFIG_COUNT is not a number. Correct it, or unset it.")
    settings = []
    for number in range(int(count)):
        names = f"GIT_CONFIG_KEY_{number}", f"GIT_CONFIG_VALUE_{number}"
        if missing := [name for name in names if name not in os.environ]:
            raise UsageError(
                f"GIT_CONFIG_COUNT is {count}, but {missing[0]} is not set. Set it, or lower the "
                "count."
            )
        key, value = (os.environ[name] for name in names)
        note_credentials("", f"{key} {value}")
        if key.lower().endswith(".extraheader"):
            keep_secret(value.rpartition(" ")[2])
        settings.append((key, value))
    return settings


def git_variables(settings: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return the variables that give git these settings. Of two for one key, the later counts."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))} if settings else {}
    for number, (key, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
