"""What `workaround` is asked to do. Each field is both a Python keyword and a flag."""

import os
import re
from typing import Annotated

from pydantic import PlainValidator

from bisector.commands import values as v
from bisector.commands.requests import CaseRequest
from bisector.flags import Flag, Group
from bisector.text import note_credentials

_MOST_GUESSES = 1000


def _guesses(value: object) -> tuple[tuple[str, str | None], ...]:
    """Read NAME=VALUE pairs. Unlike `--env`, this may give one name several values."""
    guesses = []
    for name, items in v.pairs_of(value, "NAME=VALUE, or as NAME=null to unset it"):
        if re.search(r"[=\s\0]", name):
            raise ValueError(f"'{name}' is not the name of a variable")
        for item in v.items_of(items):
            text = os.fsdecode(item) if isinstance(item, os.PathLike) else str(item)
            note_credentials(name, text)
            guesses.append((name, None if item in (None, "null") else text))
    if len(guesses) > _MOST_GUESSES:
        raise ValueError(f"it takes at most {_MOST_GUESSES:,} guesses")
    return tuple(guesses)


class WorkaroundRequest(CaseRequest):
    run: Annotated[
        v.Text | None,
        Flag(
            Group.RUN,
            "[RUN]",
            "A run whose failure to work around. With no case, the latest.",
            spelled=("run",),
        ),
    ] = None
    cell: Annotated[
        v.Text | None, Flag(Group.RUN, "CELL", "In that run: a failure's letter or a cell.")
    ] = None
    bad_env: Annotated[
        v.Text | None,
        Flag(
            Group.INSTALL,
            "FILE|FOLDER|REV:PATH",
            "What fails: a lock, a listing, a log or an environment.",
        ),
    ] = None
    guesses: Annotated[
        tuple[tuple[str, str | None], ...],
        PlainValidator(_guesses),
        Flag(Group.SEARCH, "NAME=VALUE", "Try this variable first.", many=True, spelled=("--try",)),
    ] = ()
    try_args: Annotated[
        v.Texts, Flag(Group.SEARCH, "TEXT", "Try the command with these words added.", many=True)
    ] = ()
    catalogue: Annotated[
        v.Texts,
        Flag(
            Group.SEARCH,
            "FILE",
            "More variables to try, in TOML.",
            many=True,
            variable="BISECTOR_CATALOGUE",
        ),
    ] = ()
    symptom: Annotated[
        str | None,
        PlainValidator(v.choice("hang", "crash", "broken", "slower", "memory", "output")),
        Flag(Group.JUDGE, "hang|crash|broken", "What to cure. Others need a run of bisect."),
    ] = None
    match: Annotated[
        v.Pattern | None,
        Flag(Group.JUDGE, "REGEX", "Cure only a failure whose signature or log matches."),
    ] = None
    budget: Annotated[
        v.Seconds, Flag(Group.EFFORT, "TIME", "Stop after this long, in seconds or with a unit.")
    ] = 600
