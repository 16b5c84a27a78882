"""Checks that the ends of a search among settings behave as the user's own runs do.

Mixtures run confined, with their words in one order and their configuration written anew. So do the
search's ends, or the proof's sides would differ in more than the causes. Any of that may change
what the case does, and then an answer would not be about the user's failure.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import NO_ANSWER
from bisector.bisection.candidates import Candidate
from bisector.bisection.comparison import Comparison, shared_failures
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.evidence import Record
from bisector.bisection.loop import OutOfTrials
from bisector.bisection.questions.ends.settings import Ends
from bisector.text import names

# What a trial has to be allowed, by the first word of what it tried. The rest is about files.
_ALLOWANCES = {"connect": "network", "signal": "processes", "list": "processes"}


def beside_typed(
    bisector: Bisector, kind: str, ends: Ends, search: Callable[[], Conclusion]
) -> Conclusion:
    """Return the search's conclusion, unless one of its ends is untrue to the user's own."""
    if bisector.oracle.installs:
        return search()
    good, bad = (_End(bisector, *sides) for sides in zip(ends.typed, ends.searched, strict=True))
    bisector.try_once(good.searched, bad.searched)
    with suppress(OutOfTrials):
        for end in (good, bad):
            must_pass = end is good or bisector.oracle.relative
            if end.has_failed(must_pass) and bisector.loop.run(end.comparison.differ_at_once()):
                return end.untrue(kind).noting(*ends.notes)
    conclusion = search()
    try:
        is_true = bad.confirms(conclusion)
    except OutOfTrials:
        is_true = None
    if is_true is None:
        why = bad.comparison.why_no_evidence or "needs more trials than are left"
        return conclusion.noting(f"The answer was not checked at your own bad end, which {why}.")
    return conclusion if is_true else bad.untrue(kind, conclusion).noting(*ends.notes)


class _End:
    def __init__(self, bisector: Bisector, typed: Candidate, searched: Candidate) -> None:
        self._bisector, self._side = bisector, typed.as_typed
        title, own = f"the {self._side} end", f"the {self._side} end as you run it"
        self.searched, self._typed = searched.labelled(title, title), typed.labelled(own, own)
        self._ours, self._theirs = map(bisector.record, (self.searched, self._typed))
        self.comparison = Comparison(bisector, self._typed, self.searched, any_failure=True)

    def has_failed(self, must_pass: bool) -> bool:
        """Say whether it has failed in a way that the search itself may have brought about."""
        failed = [trial for trial in self._ours.trials if trial.failed]
        return self._ours is not self._theirs and any(must_pass or t.attempts for t in failed)

    def confirms(self, conclusion: Conclusion) -> bool | None:
        """Say whether the user's own end shows the failure that was explained."""
        if self._ours is self._theirs:
            return True
        is_true, proof = self.comparison.confirms(conclusion), self._proof(conclusion)
        held = [trial for trial in proof.trials if trial.failed and trial.attempts] if proof else []
        if is_true and held and not self._bisector.oracle.relative:
            # `--symptom crash` takes any crash, even one that only the confinement brings about.
            return bool(shared_failures(self._bisector.read(self._typed).failures, held))
        return is_true

    def _proof(self, conclusion: Conclusion | None) -> Record | None:
        side = conclusion.lead.bad if conclusion and conclusion.lead.located else None
        return self._bisector.record(side) if side else None

    def untrue(self, kind: str, conclusion: Conclusion | None = None) -> Conclusion:
        """Return a conclusion with no answer, which says how the two were run differently."""
        read, did = self._bisector.read, self.comparison.did
        ours = self._proof(conclusion) or self._ours
        said = f"The {self._side} end behaves otherwise in the search than as you run it"
        if any(trial.failed for record in (self._theirs, ours) for trial in record.trials):
            said += f": yours {did(self._theirs)}, and the search's {did(ours)}"
        readings = {side: read(side) for side in (self.searched, self._typed)}
        boundary = replace(NO_ANSWER, readings=readings)
        reasons = self._reasons([attempt for trial in ours.trials for attempt in trial.attempts])
        return Conclusion(kind, boundary=boundary.noting(f"{said}.", *reasons))

    def _reasons(self, attempts: Sequence[str]) -> Iterator[str]:
        ours, theirs = self._ours.cell, self._theirs.cell
        assert ours and theirs
        if tried := list(dict.fromkeys(attempts)):
            needs = dict.fromkeys(_ALLOWANCES.get(each.split()[0], "files") for each in tried)
            flags = " ".join(f"--allow {need}" for need in needs)
            yield (
                f"Mixtures of settings run confined, and the case tried to {names(tried, 3)}. If "
                f"every mixture may do that, give {flags}."
            )
            return
        if ours.case.command != theirs.case.command:
            yield (
                "Every mixture has its arguments in the order and spelling of --bad-args. If those "
                "matter, put the words that they matter for in the command."
            )
        if ours.case.files != theirs.case.files:
            yield (
                "Every mixture is written anew, in the bad file's order and encoding, without "
                "comments or repeated keys. Look at how the two files differ in those."
            )
        if ours.confined:
            yield (
                "Mixtures of settings run confined. If the case needs a server, another process or "
                "a folder to write in, give --allow network, --allow processes or --allow files."
            )
