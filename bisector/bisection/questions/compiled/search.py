"""Crosses the two ends to learn where the cause lies, and searches the commits accordingly.

To cross them is to try each end's Python files over the other end's binaries. A mixture that fails
in another way, or that does not load the binaries, is no evidence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from itertools import product, starmap

from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.questions.commit_search import CommitSearch
from bisector.bisection.questions.compiled.changes import Changes, Part, likeliest_first
from bisector.bisection.questions.compiled.wheels import ReleasedWheel
from bisector.bisection.search.step import Status
from bisector.identity import same_title
from bisector.outcomes import Trial, signature_of
from bisector.text import count, names, one_line, short
from bisector.trials.diagnosis.frames import frames_in
from bisector.trials.diagnosis.signatures import MODULE

_MOST_DESCRIBED = 5


class _Seen(Enum):
    GOOD = "passes"
    BAD = "shows the failure"
    NOTHING = "gives no evidence"


class CompiledSearch:
    def __init__(
        self,
        search: CommitSearch,
        commits: tuple[str, str],
        wheels: tuple[ReleasedWheel, ReleasedWheel],
        fix: bool,
    ) -> None:
        """Both pairs have the good end first. The wheels are the nearest to the commits."""
        self._search, self._bisector, self._history = search, search.bisector, search.history
        self._good, self._bad = commits
        self._good_wheel, self._bad_wheel = wheels
        self._fix = fix
        self._changes = Changes(search.history, wheels)
        self._loads: Sequence[str] = ()
        self._failure: Trial | None = None
        search.settle(self._good if fix else self._bad)

    def run(self) -> Boundary:
        good_wheel, bad_wheel = self._good_wheel, self._bad_wheel
        good = self._mixture(self._good, good_wheel)
        self._bisector.announce([good, self._mixture(self._bad, bad_wheel)])
        bad, is_true = self._bad_end()
        ends = self._bisector.boundary_among_mixtures("the ends, over their wheels", [good, bad])
        if not ends.located:
            return self._by_building(
                Part.PYTHON | Part.COMPILED,
                f"Each over its own wheel ({self._wheels}), the two ends do not show the change.",
            )
        self._learn(good, bad)
        over_good = self._between(good, self._mixture(self._bad, good_wheel), bad)
        over_bad = self._between(good, self._mixture(self._good, bad_wheel), bad)
        if over_good is _Seen.BAD:
            found = self._in_python(good_wheel)
            if over_bad is _Seen.BAD:
                found = found.noting(f"The binaries of {bad_wheel.title} fail by themselves too.")
            return found if is_true else self._unanchored(found, good_wheel)
        if over_bad is _Seen.BAD and is_true:
            return self._by_building(Part.COMPILED, "The cause is in compiled code.", True)
        if over_bad is _Seen.GOOD and self._runs_as_the_bad_end(bad):
            is_native = self._failure and self._failure.signal
            if not self._compiled() or (over_good is _Seen.NOTHING and not is_native):
                found = self._in_python(bad_wheel, is_crossed=False)
                return found if is_true else self._unanchored(found, bad_wheel)
        said = "The failure needs the bad end's compiled code, and may need its Python files too."
        needs_binaries = is_true and (over_good, over_bad) != (_Seen.NOTHING, _Seen.NOTHING)
        if not needs_binaries:
            said = "Neither end's Python files work over the other's binaries."
        return self._by_building(Part.PYTHON | Part.COMPILED, said, needs_binaries)

    # Crossing

    def _over(self, wheel: ReleasedWheel) -> CommitSearch:
        source = replace(self._search.source, over=wheel.overlay(self._loads))
        return replace(self._search, source=source, relevant=self._changes.touching(Part.PYTHON))

    def _mixture(self, commit: str, wheel: ReleasedWheel) -> Candidate:
        title = f"the Python files of {short(commit)} over {wheel.title}"
        return self._over(wheel).candidate(commit).labelled(title, title)

    def _runs(self, candidate: Candidate) -> bool:
        self._bisector.try_once(candidate)
        return bool(self._bisector.record(candidate).trials)

    def _runs_as_the_bad_end(self, bad: Candidate) -> bool:
        mixture = self._mixture(self._bad, self._bad_wheel)
        good = self._mixture(self._good, self._good_wheel)
        return self._between(good, mixture, bad) is _Seen.BAD

    def _bad_end(self) -> tuple[Candidate, bool]:
        """Return what stands for the bad commit, and whether its failure is surely the user's."""
        wheel, oracle = self._bad_wheel, self._bisector.oracle
        bad = self._mixture(self._bad, wheel)
        if oracle.described or oracle.relative or self._bad == wheel.commit:
            return bad, True
        if self._may_refuse_its_binaries(bad):
            if self._fails_as_released(other := self._mixture(self._bad, self._good_wheel)):
                return other, True
        elif self._has_all_that_the_bad_end_needs(wheel):
            return bad, True
        if self._runs(built := self._search.candidate(self._bad)):
            return built.labelled("the bad end"), True
        return bad, False

    def _has_all_that_the_bad_end_needs(self, wheel: ReleasedWheel) -> bool:
        is_later = self._history.is_ancestor(self._bad, wheel.commit)
        return is_later or not self._changes.differ(wheel.commit, self._bad, Part.COMPILED)

    def _may_refuse_its_binaries(self, mixture: Candidate) -> bool:
        """Say whether it fails at import as no release does. Some packages check their binaries."""
        stacks = [frames_in(trial.stack or "") for trial in self._failures(mixture)]
        frames = [frame for stack in stacks for frame in stack if frame.function == MODULE]
        is_at_import = any("-packages/" in frame.file for frame in frames)
        return is_at_import and not self._fails_as_released(mixture)

    def _fails_as_released(self, mixture: Candidate) -> bool:
        released = self._mixture(self._bad_wheel.commit, self._bad_wheel)
        own, real = (map(signature_of, self._failures(each)) for each in (mixture, released))
        return any(starmap(same_title, product(own, real)))

    def _failures(self, candidate: Candidate) -> list[Trial]:
        self._bisector.try_once(candidate)
        return [trial for trial in self._bisector.record(candidate).trials if trial.failed]

    def _learn(self, good: Candidate, bad: Candidate) -> None:
        """Note the failure, and the binaries that both ends load."""
        trials = [trial for end in (good, bad) for trial in self._bisector.record(end).trials]
        loaded = [set(trial.binaries) for trial in trials if trial.binaries is not None]
        self._loads = sorted(set.intersection(*loaded)) if loaded else ()
        self._failure = next(iter(self._bisector.read(bad).failures), None)

    def _between(self, good: Candidate, mixture: Candidate, bad: Candidate) -> _Seen:
        if mixture in (good, bad):
            return _Seen.GOOD if mixture == good else _Seen.BAD
        found = self._bisector.boundary_among_mixtures(mixture.label, [good, mixture, bad])
        seen = _Seen.NOTHING
        if found.status is Status.FOUND:
            seen = _Seen.BAD if found.bad == mixture else _Seen.GOOD
        self._bisector.listener.note(f"With {mixture.label}, the case {seen.value}.")
        return seen

    @property
    def _wheels(self) -> str:
        return " and ".join(dict.fromkeys([self._good_wheel.title, self._bad_wheel.title]))

    # Searching

    def _line(self) -> list[str]:
        return [commit for commit, _ in self._search.line(self._good, self._bad, self._fix)]

    def _compiled(self) -> list[str]:
        return self._changes.touching(Part.COMPILED)(self._line())

    def _in_python(self, wheel: ReleasedWheel, is_crossed: bool = True) -> Boundary:
        found = self._over(wheel).between(self._good, self._bad, self._fix)
        notes = [
            f"Nothing was compiled for it: each commit's Python files ran over the binaries of "
            f"{wheel.title}, on both sides of the proof."
        ]
        if found.located and not is_crossed:
            found, more = self._checked_over_the_other(found, wheel)
            notes += more
        elif found.status is Status.RANGE and wheel is not self._bad_wheel:
            # The commits that could not be tested may need the newer binaries.
            again = self._over(self._bad_wheel).between(self._good, self._bad, self._fix)
            if again.found and again.found in found.suspects:
                return again.noting(notes[0].replace(wheel.title, self._bad_wheel.title))
        return found.noting(*notes) if found.located else found

    def _checked_over_the_other(
        self, found: Boundary, wheel: ReleasedWheel
    ) -> tuple[Boundary, list[str]]:
        """Say what is still open about a commit that was only seen to fail over later binaries."""
        line, commit = self._line(), found.suspects[-1]
        if commit not in line or not found.good or not found.bad:
            return found, []
        beyond = line[: line.index(commit)] if self._fix else line[line.index(commit) :]
        if not (later := self._changes.touching(Part.COMPILED)(beyond)):
            return found, []
        mixture = self._mixture(found.bad.label, self._good_wheel)
        if self._between(found.good, mixture, found.bad) is _Seen.BAD:
            return found, []
        return found, [
            f"It could not be tried over the binaries of {self._good_wheel.title}. So the failure "
            f"may also need one of the {count(len(later), 'commit')} between it and {wheel.title} "
            f"that change compiled code: {names([short(each) for each in later])}."
        ]

    def _unanchored(self, found: Boundary, wheel: ReleasedWheel) -> Boundary:
        """Withdraw a commit whose failure may only be that it needs later binaries."""
        if not found.located or not found.example:
            return found
        title = self._bisector.oracle.title(found.example[0])
        said = (
            f"Over {wheel.title}, it fails from {short(found.suspects[0])} on, with: {title}. "
            "The bad end does not build, so that may only be for lack of its own binaries. If it "
            "is your failure, name it with --match. Or give --build."
        )
        suspects = tuple(dict.fromkeys([*found.suspects, *self._compiled()]))
        return replace(found.withdrawn(said), suspect_commits=suspects)

    def _by_building(self, part: Part, why: str, needs_binaries: bool = False) -> Boundary:
        """Build the commits that change this part. The failure may be known to need binaries."""
        self._bisector.listener.note(f"{why} So commits have to be built.")
        source = replace(self._search.source, needs_binaries=needs_binaries)
        search = replace(self._search, source=source, relevant=self._changes.touching(part))
        found, line = search.between(self._good, self._bad, self._fix), self._line()
        if self._failure and found.status in (Status.NOT_REPRODUCED, Status.ALWAYS_BAD):
            found = found.withdrawn(
                "The two ends differ over their wheels, and not when they are built here. So the "
                "releases were built in another way: give that with --build."
            )
            found = replace(found, suspect_commits=tuple(self._changes.touching(part)(line)))
        if found.found or not found.suspect_commits:
            return found.noting(why) if found.located else found
        unbuilt = found.suspect_commits
        if not found.located and self._failure and (needs_binaries or self._failure.signal):
            unbuilt = tuple(self._compiled()) or unbuilt
        ranked = likeliest_first(self._history, line, unbuilt, self._failure)
        return replace(found, suspect_commits=tuple(ranked)).noting(why, *self._described(ranked))

    def _described(self, commits: Sequence[str]) -> Iterator[str]:
        shown = [
            f"{short(commit)} ({one_line(self._history.subject(commit), 70)})"
            for commit in commits[:_MOST_DESCRIBED]
        ]
        rest = len(commits) - len(shown)
        more = f"; and {rest} more, in `suspect_commits`" if rest else ""
        yield f"The suspects, the likeliest first: {'; '.join(shown)}{more}."
