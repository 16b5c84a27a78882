"""Holds all that a bisection has concluded, before it becomes a stored `Finding`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bisector.bisection.boundary import NO_ANSWER, Boundary, Caveat, Episode, Topic
from bisector.bisection.candidates import Candidate, Suspect
from bisector.bisection.explain import Explanation
from bisector.bisection.undo import Undone
from bisector.findings import Commit, Window


@dataclass(frozen=True)
class Conclusion:
    kind: str
    subject: str = ""
    # Among the versions that the user asked about. None if the question was of two environments.
    boundary: Boundary | None = None
    went: Boundary | None = None  # the fix, if `boundary` is where the failure came
    searched: Suspect | None = None  # what those are versions of
    bad_end: Candidate | None = None  # where the causes are undone; by default, the boundary
    explanation: Explanation | None = None
    undone: Undone = field(default_factory=Undone)
    commit: Commit | None = None  # within the release
    suspect_commits: tuple[str, ...] = ()  # likewise
    windows: tuple[Window, ...] = ()
    caveats: tuple[Caveat, ...] = ()

    def noting(self, *texts: str, topic: Topic = Topic.LIMIT) -> "Conclusion":
        return replace(self, caveats=(*self.caveats, *(Caveat(text, topic) for text in texts)))

    @property
    def lead(self) -> Boundary:
        """Return the boundary whose trials describe the failure."""
        return self.boundary or (self.explanation.proof if self.explanation else NO_ANSWER)

    @property
    def two_sided(self) -> Boundary | None:
        """Return the boundary to look inside: where the failure came, or else where it went."""
        return next((b for b in (self.boundary, self.went) if b and b.good and b.bad), None)


def concluded(kind: str, subject: str, searched: Suspect | None, boundary: Boundary) -> Conclusion:
    """Return the conclusion of a search between two ends."""
    ran = [candidate for candidate, reading in boundary.readings.items() if reading.judged]
    return Conclusion(kind, subject, boundary, searched=searched, bad_end=ran[-1] if ran else None)


def scanned(kind: str, subject: str, searched: Suspect, episodes: Sequence[Episode]) -> Conclusion:
    """Return the conclusion of a scan, which describes the chief of its episodes."""
    windows = tuple(
        Window(
            episode.title,
            episode.came.good.label if episode.came.good else None,
            episode.came.found,
            episode.went.found if episode.went else None,
        )
        for episode in episodes
        if episode.title
    )
    chief = next(episode for episode in episodes if episode.is_chief)
    return Conclusion(kind, subject, chief.came, chief.went, searched, windows=windows)
