"""Render the report as JUnit XML, with a suite for each case and a test for each cell."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from bisector.outcomes import signature_of
from bisector.reports.formats.detail import cell_facts
from bisector.reports.inert import excerpt, inert_markup
from bisector.reports.logs import log_excerpts
from bisector.reports.view.answers import Answer
from bisector.reports.view.changes import Shift
from bisector.reports.view.cures import CureReport
from bisector.reports.view.entries import Entry
from bisector.reports.view.upgrade import UpgradeAnswer
from bisector.reports.view.view import CONTROL, NOT_RUN, View
from bisector.text import one_line, printable

STACK_CHARACTERS = 8_000


def render_junit(view: View) -> str:
    suites: dict[str, list[Element]] = defaultdict(list)
    logs = log_excerpts([entry for entry in view.entries if entry.summary.outcome != "pass"])
    changes = {change.entry: change for change in view.changes}
    for entry in view.entries:
        suites[entry.cell.case.name].append(_cell(entry, logs.get(entry), changes.get(entry)))
    if view.upgrade:
        suites["upgrade"] = list(_upgrade(view.upgrade))
    for answer in () if view.upgrade else view.answers:
        suites["bisection"].append(_answer(answer))
    for report in view.workarounds:
        suites["workaround"].append(_workarounds(report))
    if view.gaps:
        # Without this, a run that stopped early or lacks a shard could read as green.
        test = _test("bisector", "the run is complete", 0)
        _add(test, "error", message=" ".join(view.gaps), type="incomplete")
        suites["bisector"].append(test)

    everything = [test for tests in suites.values() for test in tests]
    root = Element("testsuites", _totals(everything, skipped=False), name=one_line(view.title))
    for name, tests in suites.items():
        suite = _add(root, "testsuite", name=name, timestamp=view.started[:19])
        suite.attrib |= _totals(tests, skipped=True)
        suite.extend(tests)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{inert_markup(tostring(root, "unicode"))}\n'


def _cell(entry: Entry, log: str | None, change: Shift | None) -> Element:
    cell, trial = entry.cell, entry.summary.trial
    seconds = sum(each.seconds for each in entry.trials)
    label = f"{entry.label} (control)" if cell.control else entry.label
    test = _test(cell.case.name, label, seconds)
    if trial is None:
        _add(test, "skipped", message=NOT_RUN)
    elif trial.outcome.failed:
        facts = cell_facts(entry, trial)
        if change:
            facts.append((change.kind.value, f"was {change.was}"))
        if entry.command:
            facts.append(("repeat", entry.command))
        lines = [f"{name}: {one_line(text, 1000)}" for name, text in facts]
        body = "\n".join([*lines, "", excerpt(trial.stack or "", STACK_CHARACTERS)])
        _add(test, "failure", body, message=signature_of(trial).title, type=trial.outcome.value)
    elif trial.outcome == "broken":
        _add(test, "error", message=trial.reason or "broken", type="broken")
    elif trial.outcome == "skipped":
        _add(test, "skipped", message=trial.reason or "skipped")
    elif cell.control:
        log = CONTROL
    if log:
        _add(test, "system-out", log)
    if entry.without_image:
        _add(test, "system-err", f"warning: {entry.without_image}")
    return test


def _answer(answer: Answer) -> Element:
    finding = answer.finding
    test = _test("bisection", f"{finding.case} over {finding.subject or finding.kind}", 0)
    lines = [f"{name}: {text}" for name, text in answer.facts]
    stack = excerpt(finding.stack or "", STACK_CHARACTERS)
    body = "\n".join([answer.headline, *lines, *answer.notes, finding.command, stack])
    if finding.status in ("found", "range", "always_bad"):
        _add(test, "failure", body, message=answer.headline, type=finding.status)
    else:
        _add(test, "skipped", message=answer.headline)
        _add(test, "system-out", body)
    return test


def _workarounds(report: CureReport) -> Element:
    test = _test("workaround", report.record.case, 0)
    facts = [*report.facts, *((action, own[0][1]) for action, own in report.cures)]
    body = "\n".join([report.headline, *map(": ".join, facts), *report.record.notes])
    if not report.cures:
        _add(test, "failure", message=report.headline, type="no workaround")
    _add(test, "system-out", body)
    return test


def _upgrade(answer: UpgradeAnswer) -> Iterator[Element]:
    """Yield a failed test for each hold, and one test for the upgrade as a whole."""
    for failure in answer.record.failures:
        test = _test("upgrade", f"{failure.causes[0].name} {failure.causes[0].bad}", 0)
        lines = [*(f"{name}: {text}" for name, text in answer.facts(failure)), *failure.tests]
        _add(test, "failure", "\n".join(lines), message=failure.signature, type="held_back")
        yield test
    test, body = _test("upgrade", "the newest lock that passes", 0), "\n".join(answer.notes)
    if answer.record.status == "inconclusive":
        _add(test, "error", body, message=answer.headline, type="inconclusive")
    else:
        _add(test, "system-out", f"{answer.headline}\n{body}")
    yield test


def _test(case: str, name: str, seconds: float) -> Element:
    return Element(
        "testcase", classname=one_line(case), name=one_line(name, 500), time=f"{seconds:.3f}"
    )


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    child = SubElement(
        parent, tag, {key: one_line(value, 1000) for key, value in attributes.items()}
    )
    child.text = printable(text) or None
    return child


def _totals(tests: list[Element], skipped: bool) -> dict[str, str]:
    tags = {"failures": "failure", "errors": "error"} | ({"skipped": "skipped"} if skipped else {})
    totals = {name: str(sum(t.find(tag) is not None for t in tests)) for name, tag in tags.items()}
    seconds = sum(float(test.attrib["time"]) for test in tests)
    return {"tests": str(len(tests)), **totals, "time": f"{seconds:.3f}"}
