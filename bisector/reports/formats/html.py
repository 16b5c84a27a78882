"""Render the report as one HTML file that needs no network.

The template draws everything but a cell's details, which the page's script fills in from data.
"""

import base64
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from itertools import groupby
from typing import Any

import jinja2
from markupsafe import Markup, escape

from bisector import __version__
from bisector.findings import Evidence, Finding, Stage
from bisector.outcomes import signature_of
from bisector.reports.formats.detail import cell_facts
from bisector.reports.inert import excerpt, few_lines, inert_json, inert_markup
from bisector.reports.logs import log_excerpts
from bisector.reports.stacks import readable
from bisector.reports.view.answers import trials_text
from bisector.reports.view.entries import Entry
from bisector.reports.view.values import chart
from bisector.reports.view.view import CONTROL, NOT_RUN, View, moment
from bisector.results.summary import percent
from bisector.text import count, one_line, printable, short

MOST_LISTED = 200
ALL_STACKS = 8_000_000
GLYPHS = {"pass": "✓", "hang": "◔", "crash": "✗", "broken": "⚠", "skipped": "○", NOT_RUN: "…"}


@dataclass(frozen=True)
class Stop:
    """In the drawing of a search, a stop is one candidate or a stretch of untried candidates."""

    first: Evidence
    last: Evidence
    size: int = 1
    role: str = ""


def render_html(view: View) -> str:
    tried = [
        Entry(((run, number),))
        for run in view.runs
        for number, stored in enumerate(run.cells)
        if stored.searched and stored.trials
    ]
    entries = [*view.entries, *tried]
    assets = files("bisector.reports.formats") / "templates"
    style, script = ((assets / f"report.{kind}").read_text("utf-8") for kind in ("css", "js"))
    templates = jinja2.Environment(
        autoescape=True,
        finalize=_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"moment": moment, "percent": percent, "few_lines": few_lines}
    templates.filters |= {"readable": readable, "short": short}
    templates.filters |= {"counted": count, "trials_text": trials_text, "one_line": one_line}
    data = json.dumps(_details(view, entries), separators=(",", ":"))
    page = templates.from_string((assets / "report.html").read_text("utf-8"))
    return page.render(
        view=view,
        tried=tried,
        index={entry: at for at, entry in enumerate(entries)},
        changed={change.entry: change for change in view.changes},
        stops=_stops,
        chart=chart,
        glyphs=GLYPHS,
        control=CONTROL,
        most=MOST_LISTED,
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        data=Markup(inert_json(data).replace("<", "\\u003c")),
        # Should escaping ever fail, the browser still runs nothing else and fetches nothing.
        policy=Markup(
            f"default-src 'none'; img-src data:; style-src '{_hash(style)}'; "
            f"script-src '{_hash(script)}'; base-uri 'none'; form-action 'none'"
        ),
    )


def _details(view: View, entries: list[Entry]) -> dict[str, Any]:
    """Build the data for the page's script.

    Cells refer to their texts by number, because thousands share one lock or one stack.
    """
    texts: dict[str, int] = {}

    def kept(text: str | None) -> int | None:
        return None if text is None else texts.setdefault(text, len(texts))

    logs = log_excerpts(entries)
    changes = {change.entry: change for change in view.changes}
    stacks = {same[0].stack for entry in entries for same in entry.summary.failures}
    share = max(2_000, min(100_000, ALL_STACKS // max(1, len(stacks))))
    shortened = {stack: excerpt(readable(stack or ""), share) for stack in stacks}
    cells = []
    for entry in entries:
        summary, environment = entry.summary, entry.environment
        facts = cell_facts(entry, summary.trial)
        if change := changes.get(entry):
            facts[1:1] = [("change", change.kind.value), *change.facts[1:]]
        stored = f"cell {entry.number} of {entry.run.path.name}"
        cells.append(
            {
                "title": one_line(f"{entry.cell.case.name} ({entry.label})", 500),
                "outcome": summary.outcome or NOT_RUN,
                "letters": [view.letter(same[0]) for same in summary.failures],
                "changed": entry in changes,
                "facts": [[kept(name), kept(text)] for name, text in (*facts, ("stored", stored))],
                "stacks": [
                    [kept(signature_of(same[0]).title), kept(shortened[same[0].stack])]
                    for same in summary.failures[:5]
                ],
                "log": kept(logs.get(entry)),
                "lock": kept(environment.lock if environment else None),
                "command": kept(entry.command),
            }
        )
    return {"cells": cells, "texts": [printable(text) for text in texts], "grid": len(view.entries)}


def _stops(finding: Finding, stage: Stage) -> Iterator[Stop]:
    roles = dict.fromkeys(finding.suspects[:MOST_LISTED], "suspect")
    for role in ("last_good", "last_bad", "first_bad", "first_fixed"):
        if label := getattr(finding, role):
            roles[label] = role.replace("_", " ")

    def notable(candidate: Evidence) -> bool:
        return bool(trials_text(candidate)) or candidate.label in roles

    for shown, group in groupby(stage.candidates, notable):
        candidates = list(group)
        if shown or len(candidates) < 3:
            yield from (Stop(c, c, role=roles.get(c.label, "")) for c in candidates)
        else:
            yield Stop(candidates[0], candidates[-1], len(candidates))


def _text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _escaped(value)
    return value


@lru_cache(maxsize=1024)
def _escaped(text: str) -> Markup:
    return Markup(inert_markup(str(escape(printable(text)))))


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
