"""From recorded facts to outcomes and titles, with no process."""

import json

import pytest

from bisector.identity import by_bug
from bisector.matrix.file.schema import parse_size
from bisector.model import Case, CaseFile
from bisector.outcomes import Outcome, Signature, Trial
from bisector.trials.diagnosis.classify import classify
from bisector.trials.diagnosis.signatures import scrub
from tests.support import facts

TITLES = json.loads((facts.FACTS / "titles.json").read_text())


def classified(name, **changes):
    file = CaseFile(f"{name}.py", (facts.SCRIPTS / f"{name}.py").read_bytes())
    memory = facts.EXPECTED[name].get("memory")
    limits = {"timeout": 10, "idle_timeout": 3, "memory": memory and parse_size(memory)}
    recorded = facts.read(name) | changes
    case = Case(name, ("python", file.path), (file,), **limits)
    return classify(
        Trial("", Outcome.PASS, ""), case, recorded, recorded["log"].decode(errors="replace")
    )


@pytest.mark.parametrize("name", facts.EXPECTED)
def test_recorded_facts_give_the_right_outcome_and_title(name):
    trial, expected = classified(name), facts.EXPECTED[name]
    assert trial.outcome == expected["outcome"]
    assert (trial.signature and trial.signature.title) == TITLES.get(name)
    for key in ("signal", "exception", "exit_code"):
        assert getattr(trial, key) == expected.get(key)


def test_a_starved_trial_and_a_missing_program_are_no_failures():
    assert classified("hang_busy_loop", limit="starved").outcome is Outcome.SKIPPED
    assert classified("pass_plain", start_error=b"No such file").outcome is Outcome.BROKEN


@pytest.mark.parametrize(
    ("message", "scrubbed"),
    [
        ("<Net at 0x7f3a2c> has 12 layers", "<Net at ADDR> has N layers"),
        ("no file /home/me/data/train.csv", "no file train.csv"),
        ("[12:30:01] Check failed:\n  size == 3", "Check failed: size == N"),
        (
            "Graph.adj() got an unexpected keyword 'f'. Did you mean 'g'?",
            "adj() got an unexpected keyword 'f'",
        ),
        ("shapes (3, 4) and (5, 6)", "shapes (N) and (N)"),
    ],
)
def test_what_varies_is_scrubbed(message, scrubbed):
    assert scrub(message) == scrubbed


def test_a_bug_that_moved_into_a_helper_is_the_same_bug():
    def failed(place, *callers, detail="'w'"):
        signature = Signature(
            f"KeyError in {place}: {detail}", "KeyError", place, detail, (*callers, place)
        )
        return Trial("", Outcome.CRASH, "", signature=signature)

    old, moved = failed("load"), failed("_read", "load")
    others = [failed("save"), failed("load", detail="'b'")]
    assert list(by_bug([old, *others, moved]).values()) == [
        [old, moved],
        *([each] for each in others),
    ]
