"""Defines one line of `bisector doctor`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    name: str
    state: str  # "ok", "note" (something will not be there) or "problem" (nothing will run)
    found: str
    remedy: str | None = None
