"""`bisector workaround`."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bisector.bisection.log import RunStorage, TrialLog
from bisector.bisection.loop import OutOfTrials, TrialLoop
from bisector.bisection.settings.arguments import split_words
from bisector.clock import budget_clock
from bisector.commands.failures import TypedFailure, names_a_case, stored_failure
from bisector.commands.session import Session, working
from bisector.commands.workaround_request import WorkaroundRequest
from bisector.errors import InfrastructureError, UsageError
from bisector.reports.view.cures import announcement
from bisector.reports.view.view import View, build_view
from bisector.results.store import RunWriter
from bisector.text import count, duration
from bisector.trials.confinement import Consent
from bisector.trials.installs import Installs
from bisector.workarounds.catalogue import load_catalogue
from bisector.workarounds.confined import ConfinedWhereAsked
from bisector.workarounds.judges.base import Judge, what_it_does
from bisector.workarounds.record import RECORD, Cure, Setting, Workarounds
from bisector.workarounds.remedies import Remedy
from bisector.workarounds.search import CureSearch, Wishes
from bisector.workarounds.start import Start, first_that_shows, judges_for


def find_workarounds(request: WorkaroundRequest) -> View:
    deadline = budget_clock.now() + request.budget
    wishes = Wishes(load_catalogue(request.catalogue), list(_remedies(request)))
    typed = start = None
    if names_a_case(request):
        typed = TypedFailure(request)
    else:
        start, pair = stored_failure(request)
        if request.backend == "auto" and pair.trial and pair.trial.backend:
            request = request.model_copy(update={"backend": pair.trial.backend})
    with working("workaround", request) as session, session.recording() as writer:
        start = typed.start(session, writer, deadline) if typed else start
        assert start
        _Work(request, start, session, writer, deadline).run(replace(wishes, blamed=start.blamed))
    return build_view([writer.run])


def _remedies(request: WorkaroundRequest) -> Iterator[Remedy]:
    for name, value in dict.fromkeys(request.guesses):
        yield Remedy.of([Setting("variable", name, value)])
    for text in dict.fromkeys(request.try_args):
        if not (words := split_words(text, "--try-args")):
            raise UsageError("--try-args is empty. Give it words, such as '--workers 0'.")
        yield Remedy.of_words(words)


class _Work:
    """Runs one search, and stores its answer after each cure and however it ends."""

    def __init__(
        self,
        request: WorkaroundRequest,
        start: Start,
        session: Session,
        writer: RunWriter,
        deadline: float,
    ) -> None:
        self._budget, self._start = request.budget, start
        self._session, self._writer = session, writer
        executor, listener = session.executor, session.listener
        executor.announce(start.cells[:1])
        if start.symptom.kind == "broken":
            executor = Installs(executor, next(iter(start.blamed), None))
        consent = Consent("a guessed variable or argument", listener, request.allow, request.yes)
        log = TrialLog(
            ConfinedWhereAsked(executor, consent),
            RunStorage(writer),
            listener,
            overlaps=False,
            pools_identical_builds=False,
        )
        self._loop = TrialLoop(log, deadline=deadline)
        self._judges = judges_for(start, self._loop)
        self._search: CureSearch | None = None

    def run(self, wishes: Wishes) -> None:
        stopped, listener = None, self._session.listener
        try:
            if judge := self._loop.run(first_that_shows(self._judges)):
                listener.note(f"Looking for a way around: {judge.title}")
                self._search = CureSearch(
                    judge, wishes, self._session.listings, listener, self._announce
                )
                self._loop.run(self._search.run())
            elif not self._loop.log.observations:
                raise self._cannot_run()
        except OutOfTrials:
            stopped = "budget"
        except KeyboardInterrupt:
            stopped = "interrupted"
            raise
        finally:
            self._store(stopped)

    def _announce(self, cure: Cure) -> None:
        self._store(None)
        self._session.listener.note(announcement(cure))

    def _cannot_run(self) -> InfrastructureError:
        record = self._judges[0].good or self._judges[0].bench.uncured
        logs = [self._loop.log.storage.log_path(seen.trial) for seen in record.seen[-1:]]
        return InfrastructureError(
            f"the case cannot run: {record.obstacle}\nlog: {''.join(logs)}\n"
            "If the install is what fails, add --symptom broken."
        )

    def _store(self, stopped: str | None) -> None:
        start, search, log = self._start, self._search, self._loop.log
        judge = next((judge for judge in self._judges if judge.example), None)
        notes = [*start.notes, *(search.notes() if search else ())]
        if not judge:
            notes += _why_not_shown(self._judges)
        elif judge is not self._judges[0]:
            notes.append("It fails with today's dependencies, and not with those of the pins' day.")
        if stopped == "budget":
            notes.append(
                f"The budget of {duration(self._budget)} ran out. A larger --budget may find more."
            )
        record = Workarounds(
            case=start.cells[0].case.name,
            signature=judge.title if judge else None,
            cures=tuple(search.cures() if search else ()),
            stopped=stopped,
            tried=tuple(search.tried() if search else ()),
            notes=tuple(dict.fromkeys(notes)),
            trials=sum(len(stored.trials) for stored in self._writer.cells),
            environments=len(log.environments),
            cell=judge.bench.uncured.number if judge else None,
            log=judge.example.log if judge and judge.example else None,
            origin=start.origin,
            symptom=start.symptom,
            command=shlex.join(["bisector", *self._session.words]),
        )
        self._writer.add_record(RECORD, record)


def _why_not_shown(judges: Sequence[Judge]) -> Iterator[str]:
    record, good = judges[0].bench.uncured, judges[0].good
    if good and good.seen and not all(trial.outcome == "pass" for trial in good.trials[-1:]):
        yield f"The good side {what_it_does(good)}, so there is nothing to compare with."
    elif trials := sum(len(judge.bench.uncured.trials) for judge in judges):
        yield (
            f"The symptom did not show in {count(trials, 'trial')}. In the last, the case "
            f"{what_it_does(record)}. Give the environment in which it fails, with --bad-env or "
            "by activating it."
        )
