"""Selects the part of a log that `--match` reads: what happened, not what was named or quoted."""

import re

from bisector.outcomes import Trial
from bisector.trials.diagnosis.suites import test_key

_QUOTED = re.compile(
    # Below a frame of Python's or pystack's, also behind a launcher's prefix; and below a warning.
    r'(?m)^((.{0,40}?)(?:\(Python\) )?File ".*", line \d+.*\n)'
    r'(?:\2 {2,}(?!File "|\(C\) |\(Python\) )\S.*\n)+'
    r"|^(\S+:\d+: \w+: .*\n)  \S.*\n"
)
_PYTEST_FAILURES = re.compile(
    r"(?ms)^(?:_+ .{1,500}? _+|(?:_ ){5,}_ ?)$.*?(?=^-+ Captured |^=+ |\Z)"
)
_PYTEST_SOURCE = re.compile(r"(?m)^(?:>   |    ).*\n")
_DID_NOT_FAIL = re.compile(
    r"::\S.* (?:PASSED|SKIPPED|XFAIL|XPASS)\b"
    r"|^(?:\[gw\d+\] (?:\[.{4}\] )?)?(?:PASSED|SKIPPED|XFAIL|XPASS) "
    r"| \.\.\. (?:ok|skipped\b.*|expected failure)$"
)
_TEST_ID = re.compile(r"[\w./-]{1,300}::\S+")


def telling_part(log: str, trial: Trial) -> str:
    log = _QUOTED.sub(lambda found: found[1] or found[3], log + "\n")
    if trial.signature and trial.signature.test:
        log = _PYTEST_FAILURES.sub(lambda part: _PYTEST_SOURCE.sub("", part[0]), log)
    passed = set(trial.passed_tests.split())

    def telling(line: str) -> str:
        if _DID_NOT_FAIL.search(line[:2000]):
            return ""
        return (
            _TEST_ID.sub(lambda t: "" if test_key(t[0]).strip() in passed else t[0], line)
            if "::" in line
            else line
        )

    return "\n".join(map(telling, log.splitlines()))
