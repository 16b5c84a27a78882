"""`bisector bisect`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bisector.bisection.advice import IF_BROKEN
from bisector.bisection.answer import answer
from bisector.bisection.bisector import Bisector, Effort
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.finding import finding
from bisector.bisection.question import Question
from bisector.bisection.search.step import Status
from bisector.bisection.symptoms.base import Oracle
from bisector.bisection.symptoms.choice import oracle_for
from bisector.commands.gpus import with_gpus
from bisector.commands.own_environment import interpreter_of, with_own_environment
from bisector.commands.requests import BisectRequest
from bisector.commands.session import working
from bisector.commands.subject import control_caveat, find_matrix, with_flags
from bisector.decoding import decoded
from bisector.errors import InfrastructureError, UsageError
from bisector.matrix.axes import Axes
from bisector.matrix.subject import MatrixSubject
from bisector.outcomes import Outcome
from bisector.paths import read_limited
from bisector.reports.view.view import View, build_view
from bisector.trials.confinement import ConfinedExecutor, Consent
from bisector.trials.installs import Installs

if TYPE_CHECKING:
    from bisector.variables import Variables


def run_bisection(request: BisectRequest, oracle: Oracle | None = None) -> View:
    matrix, name = find_matrix(request)
    symptom, question = request.hunted(), _question(request)
    has_matrix = bool(matrix.document.root.line)
    is_bare = question.is_bare and not request.project and not has_matrix
    # A program with arguments or a configuration mostly has its modules and data beside it.
    is_in_place = question.changes_the_case and not (
        request.project or has_matrix or request.scheduler
    )
    matrix = replace(
        matrix, whole_folder=is_bare or is_in_place, searches_images=bool(question.images)
    )
    if question.configs:
        question = replace(question, folder=Path.cwd() if matrix.typed == name else matrix.folder)
    question = with_own_environment(question, request, has_matrix)
    if question.original and not question.good_env and not request.python:
        request = request.model_copy(update={"python": interpreter_of(question.original)})
    effort = Effort(request.confidence, request.max_trials, reuse=not request.fresh)
    if question.kind == "images":
        if request.backend == "local":
            raise UsageError("--images needs Docker or Apptainer. Leave out --backend local.")
        if request.backend == "auto":
            request = request.model_copy(update={"backend": "container"})
    oracle = oracle or oracle_for(symptom)
    with working("bisect", request) as session:
        executor, listener = session.executor, session.listener
        if oracle.installs:
            executor = Installs(executor, question.package)
        if question.has_settings:
            consent = Consent("a mixture of settings", listener, request.allow, request.yes)
            executor = ConfinedExecutor(executor, consent, lambda cell: cell.confined)
        if question.bad_env:
            from bisector.commands.ends import with_projects

            request = with_projects(request, question, listener)
        matrix = with_flags(matrix, name, request, question)
        matrix = with_gpus(matrix, name, request, listener)
        axes = Axes(matrix, [name], request.platform, request.set, session.listings, executor)
        subject = MatrixSubject(axes)
        if caveat := control_caveat(subject):
            listener.note(caveat)
        document = matrix.document
        with session.recording(matrix=document.name if document.root.line else None) as writer:
            # A later search looks for stored trials by this, which no mixture's case may equal.
            writer.update(cases=(subject.case.identity,))
            bisector = Bisector(subject, oracle, effort, executor, writer, listener)
            so_far: list[Conclusion] = []
            try:
                so_far.append(answer(question, bisector, so_far.append))
            except KeyboardInterrupt:
                so_far.append(_interrupted(so_far, question, bisector))
                raise
            finally:
                if so_far:
                    told = so_far[-1].noting(*filter(None, [caveat]), *session.listings.remarks[:5])
                    command = shlex.join(["bisector", *session.words])
                    writer.add_finding(finding(told, bisector, symptom, command))
    view = build_view([writer.run])
    first = next((trial for stored in writer.cells for trial in stored.trials), None)
    if first and not bisector.log.observations:
        advice = f"\n{IF_BROKEN}" if first.outcome is Outcome.BROKEN and not oracle.installs else ""
        error = InfrastructureError(
            f"no candidate could run. The first says: {first.reason}\n"
            f"log: {bisector.log.storage.log_path(first)}{advice}"
        )
        vars(error)["view"] = view
        raise error
    return view


def _interrupted(so_far: list[Conclusion], question: Question, bisector: Bisector) -> Conclusion:
    """Return the last conclusion, with the search that was under way and how to go on."""
    best = bisector.best_so_far()
    if so_far:
        told = so_far[-1].noting(*(caveat.text for caveat in best.caveats))
    else:
        best = best.undecided() if best.status is Status.NOT_REPRODUCED else best
        told = Conclusion(question.kind, question.package or "", best)
    reuses = bisector.effort.reuse and not bisector.oracle.relative
    kept = "builds and trials" if reuses else "builds"
    return told.noting(f"To go on, run the same command again. It keeps its {kept}.")


def _question(request: BisectRequest) -> Question:
    question = Question(
        package=request.package,
        good=request.good,
        bad=request.bad,
        versions=request.versions,
        commits=request.commits,
        repo=request.repo,
        subdirectory=request.subdirectory,
        build=request.build,
        good_date=request.good_date,
        bad_date=request.bad_date,
        good_vars=_variables(request.good_vars),
        bad_vars=_variables(request.bad_vars),
        images=request.images,
    )
    if any(
        given is not None
        for given in (request.good_args, request.bad_args, request.good_config, request.bad_config)
    ):
        from bisector.commands.settings import with_arguments_and_configs

        question = with_arguments_and_configs(question, request)
    if request.good_env is None and request.bad_env is None:
        return question
    from bisector.commands.ends import open_end

    good, bad = (open_end(typed, request.project) for typed in (request.good_env, request.bad_env))
    return replace(question, good_env=good, bad_env=bad)


def _variables(typed: str | None) -> "Variables | None":
    if typed is None:
        return None
    from bisector.variables import MOST_BYTES, read_variables

    content = read_limited(Path(typed).expanduser(), typed, MOST_BYTES)
    # A variable's value is bytes, and the case gets them as they are.
    return read_variables(decoded(content, typed, "surrogateescape"), typed)
