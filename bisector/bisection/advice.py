"""Suggests what to try next when a search found no boundary."""

import re
from collections.abc import Iterator

from bisector.bisection.boundary import Boundary
from bisector.bisection.evidence import Verdict
from bisector.bisection.search.step import Status
from bisector.errors import UsageError
from bisector.model import Case
from bisector.outcomes import Outcome, Trial
from bisector.packages.conda.specs import is_conda
from bisector.packages.lock import lock_of
from bisector.text import count, names

IF_BROKEN = "If the install is what broke, add --symptom broken."
# In the order that they are tried on a failure's title, then on the end of its log.
_CAUSES = {
    r"CERTIFICATE_VERIFY_FAILED|SSLError|SSLCertVerification|invalid peer certificate": (
        "The case does not trust a server's certificate. Set SSL_CERT_FILE and REQUESTS_CA_BUNDLE "
        "to a bundle that holds its authority; a case with a network gets both."
    ),
    r"fixture '(\w+)' not found": (
        "pytest does not know the fixture '{}'. Add the plugin that provides it with --with, or "
        "run in your project with --project."
    ),
    r"No module named '?([\w.]+)": (
        "The case imports {}, which no environment has. Add its package with --with; or, if it is "
        "your own code, use --project or --file."
    ),
    r"name resolution|service not known|Network is unreachable|Connect(?:ion)?Error|URLError": (
        "The case cannot reach a server. In a container it needs --network; and a variable that "
        "names a mirror needs --pass-env."
    ),
    r"FileNotFoundError|No such file or directory": (
        "The case misses a file, since each trial starts in a fresh folder. Bring it with --file, "
        "--data or --project."
    ),
    r"^(?:SyntaxError|IndentationError|NameError)\b": (
        "This looks like a fault of the case itself. Correct it."
    ),
}


def misuse(trial: Trial) -> UsageError:
    return UsageError(f"at both ends, {trial.misuse}. Correct the command, or the case's files.")


def likely_cause(boundary: Boundary, case: Case) -> str | None:
    """Guess why both ends fail, or why another failure hides the one that was asked for."""
    readings = list(boundary.readings.values())
    failed = [
        seen
        for r in readings
        for seen, verdict in r.judged
        if verdict in (Verdict.BAD, Verdict.SKIP)
    ]
    if not failed or any(reading.passes for reading in readings) or not failed[-1].trial.signature:
        return None
    trial = failed[-1].trial
    assert trial.signature
    if trial.signature.is_test_timeout:
        return "If a healthy run of the test takes longer, raise pytest-timeout's limit."
    if trial.outcome is Outcome.HANG:
        return f"If a healthy run takes longer than {case.timeout:.4g} s, raise --timeout."
    for text in (trial.signature.title, failed[-1].read_log()[-6000:]):
        for pattern, advice in _CAUSES.items():
            if found := re.search(pattern, text):
                return advice.format(*found.groups())
    return None


def ends_broken(boundary: Boundary) -> bool:
    records = [reading.record for reading in boundary.readings.values()][-1:]
    return any(
        s.trial.outcome is Outcome.BROKEN and not s.trial.ran for r in records for s in r.seen
    )


def _what_was_not_tested(boundary: Boundary) -> Iterator[str]:
    records = [reading.record for reading in boundary.readings.values() if reading.record.trials]
    trials = [trial for record in records for trial in record.trials]
    if not trials:
        return
    imported = {name for trial in trials for name in trial.imported}
    unused = sorted({name for trial in trials for name in trial.not_imported} - imported)
    first, last = (record.environment for record in (records[0], records[-1]))
    is_flat = boundary.status in (Status.NOT_REPRODUCED, Status.ALWAYS_BAD)
    ran_a_case = trials[0].cpu_seconds is not None  # and not only an install
    if is_flat and ran_a_case and not unused and first and last and first.python == last.python:
        changed = lock_of(first).diff(lock_of(last))
        is_native = any(is_conda(name) and name not in last.modules for name in changed)
        unused = sorted(changed) if imported.isdisjoint(changed) and not is_native else []
    if unused:
        yield f"No trial imported {names(unused)}. Check that the case reaches its code."
    passed = set(records[0].trials[-1].passed_tests.split())
    skipped = passed.intersection(records[-1].trials[-1].skipped_tests.split())
    if skipped and boundary.status is Status.NOT_REPRODUCED:
        yield (
            f"The bad end skips, or expects to fail, {count(len(skipped), 'test')} that passed at "
            "the good end. To hunt that, make it fail: give pytest --runxfail, or remove the skip."
        )


def differences_from_a_run_by_hand(boundary: Boundary) -> Iterator[str]:
    """Say how the trials differed from a run by hand, where that could hide or cause a failure."""
    trials = [trial for reading in boundary.readings.values() for trial in reading.record.trials]
    yield from _what_was_not_tested(boundary)
    if withheld := list(dict.fromkeys(name for trial in trials for name in trial.withheld)):
        yield (
            "The case did not get these variables of yours, which it may read: "
            f"{names(withheld, 12)}. "
            f"Give one with --pass-env {withheld[0]}."
        )
