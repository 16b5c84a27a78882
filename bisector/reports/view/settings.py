"""Put a cause that is a variable, an argument or a key of a configuration into words."""

from bisector.findings import Cause
from bisector.text import one_line

# For each kind: what an absent one is called, and what makes it absent.
_ABSENCE = {
    "variable": ("unset", "unset"),
    "argument": ("left out", "leave out"),
    "config": ("left out", "remove the key"),
}
SETTING_KINDS = frozenset(_ABSENCE)


def setting_text(cause: Cause, value: str | None) -> str:
    """Return the setting with one of its values, as the user would write it."""
    if value is None:
        return f"{cause.name} being {_ABSENCE[cause.kind][0]}"
    is_apart = cause.kind == "argument" and cause.name.startswith(("-", "argument "))
    return f"{cause.name}{' ' if is_apart else '='}{one_line(value)}".strip()


def change_text(cause: Cause) -> str:
    absent, empty = _ABSENCE[cause.kind][0], "given" if _is_flag(cause) else "empty"
    good, bad = (absent if v is None else one_line(v) or empty for v in (cause.good, cause.bad))
    return f"{cause.name} {good} -> {bad}"


def undoing_text(cause: Cause) -> str:
    if cause.good is None:
        what = setting_text(cause, cause.bad) if _is_flag(cause) else cause.name
        return f"{_ABSENCE[cause.kind][1]} {what}"
    if _is_flag(cause) and (cause.bad is None or not cause.good):
        return f"give {setting_text(cause, cause.good)} again"
    return f"set {cause.name} back to {cause.good or 'nothing'}"


def _is_flag(cause: Cause) -> bool:
    return cause.kind == "argument" and cause.name.startswith("-")
