"""What a bisection is asked, and which kind of search answers it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from bisector.bisection.advice import IF_BROKEN, ends_broken, likely_cause, unlike_at_home
from bisector.bisection.boundary import Topic
from bisector.bisection.candidates import Subject
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.driver import Driver, misuse
from bisector.bisection.kinds.crossing import cross, with_todays_dependencies
from bisector.bisection.kinds.dates import Day, search_dates
from bisector.bisection.kinds.ends.search import search_ends
from bisector.bisection.kinds.releases import search_releases
from bisector.bisection.kinds.scan import scan_versions
from bisector.bisection.search.step import Status
from bisector.errors import UsageError
from bisector.model import Source
from bisector.packages.ends.entries import Given
from bisector.packages.requirement import name_of

if TYPE_CHECKING:
    from bisector.bisection.kinds.history import History

Keep = Callable[[Conclusion], object]


@dataclass(frozen=True)
class Question:
    package: str | None = None
    good: str | None = None
    bad: str | None = None
    versions: str | None = None
    commits: bool = False
    repo: str | None = None
    subdirectory: str | None = None
    build: str | None = None
    good_date: Day | None = None
    bad_date: Day | None = None
    good_env: Given | None = None
    bad_env: Given | None = None
    images: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        """Raises for a question that mixes two kinds, or lacks half of one."""
        ends = self.good is not None or self.bad is not None
        asked = {
            "dates": self.good_date or self.bad_date,
            "freezes": self.good_env or self.bad_env,
            "images": self.images,
            "versions": ends or self.versions or self.commits or self.repo,
        }
        kinds = [kind for kind, given in asked.items() if given]
        if len(kinds) > 1 or (ends and self.versions):
            raise UsageError(
                "these flags ask for two kinds of search. Give only one of --good and --bad, "
                "--versions, the dates, the environments, or --images."
            )
        if asked["dates"] and not self.good_date:
            raise UsageError("--bad-date needs --good-date, a day on which the case worked.")
        if asked["freezes"] and not (self.good_env and self.bad_env):
            raise UsageError("--good-env and --bad-env go together. Give both.")
        if len(self.images) != len(set(self.images)) or len(self.images) == 1:
            raise UsageError("--images needs two or more different images, oldest first: A,B,C.")
        if self.repo and not self.commits:
            if self.good is None:
                raise UsageError(
                    "--repo needs --good REF. To search releases first, add --commits."
                )
            return "commits"
        if kinds and kinds != ["versions"]:
            return kinds[0]
        return "pythons" if (self.package or "").lower() == "python" else "releases"


def answer(question: Question, subject: Subject, driver: Driver, keep: Keep) -> Conclusion:
    """`keep` is given each stage's answer, in case a later stage cannot finish."""
    conclusion = _search(question, subject, driver, keep)
    ends = [reading.failures for reading in conclusion.boundary.readings.values()]
    if conclusion.boundary.status is Status.ALWAYS_BAD and all(
        end and end[-1].misuse for end in ends
    ):
        raise misuse(ends[-1][-1])
    return conclusion.noting(*_advice(conclusion, question, subject), topic=Topic.ADVICE)


def _search(question: Question, subject: Subject, driver: Driver, keep: Keep) -> Conclusion:
    kind, package = question.kind, question.package or next(iter(subject.packages), None)
    if kind == "dates":
        assert question.good_date
        return search_dates(
            driver, subject, question.good_date, question.bad_date or Day(datetime.now(UTC))
        )
    if kind == "freezes":
        assert question.good_env and question.bad_env
        return search_ends(driver, subject, question.good_env, question.bad_env)
    if kind in ("images", "pythons"):
        from bisector.bisection.kinds.runtimes import search_images, search_pythons

        if kind == "images":
            return search_images(driver, subject, question.images)
        return search_pythons(driver, subject, question.good, question.bad)
    if kind == "commits":
        return _checked(driver, subject, _search_commits(question, subject, driver), keep)
    if not package:
        raise UsageError(
            "there is nothing to search. Give --package with --good and --bad or --versions; or "
            "--repo, --good-date, --good-env or --images."
        )
    source = _source(question, subject, package)
    history = (
        _history(driver, source.repository) if question.commits and source.repository else None
    )
    # Releases, once or both ways; then commits, and those of a merged branch.
    driver.expect(1 + bool(question.versions) + 2 * question.commits)
    if question.versions:
        conclusion = scan_versions(driver, subject, package, question.versions)
    else:
        boundary = search_releases(driver, subject, package, question.good, question.bad)
        conclusion = Conclusion("releases", package, boundary)
    conclusion = _checked(driver, subject, conclusion, keep)
    if not question.commits:
        return conclusion
    from bisector.bisection.kinds.release_commits import to_commit

    keep(conclusion.noting("The search stopped before it had found the commit."))
    return to_commit(driver, conclusion, source, history)


def _history(driver: Driver, repository: str) -> "History":
    from bisector.bisection.kinds.history import History

    with driver.sampler.listener.working("fetching the repository"):
        return History(repository)


def _checked(driver: Driver, subject: Subject, conclusion: Conclusion, keep: Keep) -> Conclusion:
    """With the package's dependencies ruled out, or blamed."""
    keep(conclusion.noting("The search stopped before it had ruled out the dependencies."))
    if conclusion.boundary.status is not Status.NOT_REPRODUCED:
        return cross(driver, subject, conclusion)
    if (
        subject.deps
        or subject.is_control
        or not driver.sampler.trials_left
        or not any(reading.passes for reading in conclusion.boundary.readings.values())
    ):
        return conclusion
    return with_todays_dependencies(driver, subject, conclusion)


def _source(question: Question, subject: Subject, package: str | None) -> Source:
    source = subject.source(package.partition("[")[0]) if package else Source("")
    return replace(
        source,
        repository=question.repo or source.repository,
        subdirectory=question.subdirectory or source.subdirectory,
        build=question.build or source.build,
    )


def _search_commits(question: Question, subject: Subject, driver: Driver) -> Conclusion:
    from bisector.bisection.kinds.commits import CommitSearch
    from bisector.bisection.kinds.history import check_ref

    assert question.repo and question.good is not None
    refs = question.good, "HEAD" if question.bad is None else question.bad
    for ref in refs:
        check_ref(ref)
    history = _history(driver, question.repo)
    good, bad = map(history.resolve, refs)
    driver.expect(2 if history.has_merges(good, bad) else 1)

    def of(package: str | None) -> CommitSearch:
        source = _source(question, subject, package)
        return CommitSearch(driver, history, subject.cell(without=package), source)

    # The repository may be one of the matrix's packages, or a project that uses them all.
    package, axes = question.package, {name_of(name): name for name in subject.packages}
    if not package and axes:
        if declared := history.project_names(bad):
            package = next((axes[name] for name in axes if name in declared), None)
        else:
            described = (n for n in axes.values() if subject.source(n) != Source(name_of(n)))
            package = next(described, None) or axes.get(of(None).built_name(bad) or "")
    search = of(package)
    return Conclusion("commits", search.source.package, search.between(good, bad))


def _advice(conclusion: Conclusion, question: Question, subject: Subject) -> Iterator[str]:
    boundary = conclusion.boundary
    if not boundary.located:
        yield from unlike_at_home(boundary)
        yield from [IF_BROKEN] * ends_broken(boundary)
    if cause := likely_cause(boundary, subject.case) if not boundary.located else None:
        yield cause
    elif boundary.status is Status.ALWAYS_BAD:
        yield "Give a good end from before the failure, or search something else that changed."
    elif (
        boundary.status is Status.NOT_REPRODUCED
        and conclusion.kind == "releases"
        and not subject.is_control
    ):
        ideas = ["--versions RANGE, for a failure that came and went between the ends"] * (
            not question.versions
        )
        other = "release-date" if subject.deps == "latest" else "latest"
        ideas += [f"--deps {other}, in case a dependency matters"]
        yield f"Try {'; or '.join(ideas)}."
