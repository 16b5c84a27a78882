"""Check that a trial tested what it was meant to. One that did not is no evidence in a search."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from bisector.backends.base import Facts, text
from bisector.model import Overlay
from bisector.outcomes import Outcome, Trial, signature_of
from bisector.text import one_line
from bisector.trials.diagnosis.frames import frames_in
from bisector.trials.diagnosis.suites import Suite

CANNOT_TEST = 125  # as in `git bisect run`
_PYTEST_USAGE = 4
_NO_TESTS = 5  # from pytest, and from unittest since Python 3.12


@dataclass(frozen=True)
class Installed:
    folder: str
    modules: Mapping[str, Collection[str]]  # the names that each package is imported by
    subjects: Collection[str]  # the packages whose versions are being compared
    source: str | None = None  # a commit's checkout, which is as good as its wheel
    built: Collection[str] = ()  # the packages that came from a commit


def check_tested(trial: Trial, facts: Facts, log: str, installed: Installed) -> Trial:
    notes: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for kind, content in facts["notes"].items():
        notes[kind] = [line.partition(" ")[::2] for line in text(content).splitlines()]
    suite = Suite(facts)
    imported, hidden = _imports(notes["imports"], installed, facts["folder"])
    status = (facts["status"] or 0) >> 8
    # A library may well call one of the system's programs. A script's own line is the test.
    reached = not imported.isdisjoint(installed.subjects) or not installed.subjects
    tools = [name for by_python, name in notes["tools"] if by_python == "0" or not reached]
    untested = misuse = None
    if status == CANNOT_TEST:
        untested = f"exit code {CANNOT_TEST} means that it cannot be tested"
    elif hidden:
        untested = misuse = hidden
    elif tools:
        untested = (
            f"it ran the machine's own '{tools[0]}', which does not see the environment. Add it "
            "to the requirements or, if it is no part of the test, call it by its whole path"
        )
    elif suite.is_pytest and status in (_PYTEST_USAGE, _NO_TESTS):
        said = re.findall(r"(?m)^(?:ERROR:|\S+: error:) (?!usage:)(.*)", log)
        cause = trial.signature.title if trial.exception and trial.signature else "".join(said[:1])
        refused = f"pytest cannot start: {cause}" if cause else "pytest refuses its arguments"
        misuse = refused if status == _PYTEST_USAGE else "pytest finds no test to run"
        untested = None if trial.exception else misuse
    elif (trial.outcome is Outcome.PASS or status == _NO_TESTS) and not suite.has_results:
        if suite.has_skips:
            untested = "every test was skipped, or expected to fail"
        elif suite.is_unittest:
            untested = "unittest finds no test to run"
    warnings = [one_line(untested, 300)] if untested and status != CANNOT_TEST else []
    tops = {top for package in installed.built for top in installed.modules.get(package, ())}
    loaded = set(text(facts["notes"].get("modules", b"")).split() if tops else ())
    return replace(
        trial,
        implicated=_implicated(trial, installed),
        loaded=tuple(sorted(name for name in loaded if name.partition(".")[0] in tops)),
        untested=untested and one_line(untested, 300),
        misuse=misuse and one_line(misuse, 300),
        warnings=(*warnings, *trial.warnings),
        not_imported=tuple(sorted(set(installed.subjects) - imported)),
        imported=tuple(sorted(imported)),
        watched=tuple(text(facts["notes"].get("watched", b"")).splitlines()),
    )


def check_binaries(trial: Trial, facts: Facts, over: Overlay) -> Trial:
    """Check that a commit's files used the wheel's binaries, and did not fall back on Python.

    A process says what it loaded as it exits. Of one that was killed, nothing is known.
    """
    said = text(facts["notes"].get("binaries", b"")).split()
    if not said or trial.signal or trial.outcome is Outcome.HANG:
        return trial
    loaded = {name for name in said if name.partition("/")[0] in over.roots}
    lacking = [name for name in over.loads if name not in loaded]
    untested = (
        f"it did not load {' or '.join(lacking[:3])} of {over.requirement}" if lacking else None
    )
    return replace(trial, binaries=tuple(sorted(loaded)), untested=trial.untested or untested)


def _implicated(trial: Trial, installed: Installed) -> tuple[str, ...]:
    if not trial.signature:
        return ()
    quoted = re.findall(r"'(\w+)[\w.]*'", trial.signature.title)
    frames = frames_in(trial.stack or "")[::-1]
    frames.sort(key=lambda frame: frame.function != signature_of(trial).place)
    stacked = re.findall(r"-packages/(\w+)", "\n".join(frame.file for frame in frames))
    owners = defaultdict(list)
    for package, tops in installed.modules.items():
        for top in tops:
            owners[top].append(package)
    # A failed import is the fault of the module that it names, rather than of the importer.
    names = (
        quoted + stacked
        if re.search("Import|Module|module '", trial.signature.title)
        else stacked + quoted
    )
    return tuple(dict.fromkeys(package for name in names for package in owners.get(name, ())))


def _imports(
    seen: list[tuple[str, str]], installed: Installed, work: str
) -> tuple[set[str], str | None]:
    """Return the packages imported from the environment, and a message if a subject was hidden."""
    ours = tuple(f"{folder}/" for folder in (installed.folder, installed.source) if folder)
    inside = {name for name, origin in seen if not origin or origin.startswith(ours)}
    outside = {name: origin for name, origin in seen if origin and not origin.startswith(ours)}
    imported = {
        package for package, names in installed.modules.items() if inside.intersection(names)
    }
    for package in sorted(installed.subjects):
        names = installed.modules.get(package, ())
        # Some wheels bring a stray `tests`, which the case's own may hide at no cost.
        main = [
            name for name in names if name.lower() == package.replace("-", "_") or len(names) == 1
        ]
        for name in filter(outside.__contains__, main if package in imported else main or names):
            file = outside[name].removeprefix(f"{work}/")
            return imported, f"{file} hides the installed {package}, so no version of it is tested"
    return imported, None
