"""`bisector bisect`."""

import shlex

from bisector.bisection.advice import IF_BROKEN
from bisector.bisection.conclusion import NO_ANSWER, Conclusion, finding
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.dates import Day
from bisector.bisection.oracles.base import Oracle
from bisector.bisection.question import Question, answer
from bisector.bisection.sampler import Rules, Sampler
from bisector.errors import InfrastructureError, UsageError
from bisector.matrix.axes import Axes
from bisector.matrix.file.schema import parse_moment
from bisector.matrix.subject import MatrixSubject
from bisector.model import Outcome
from bisector.reports.view.view import View, build_view
from bisector.trials.installs import Installs
from bisector.workflows.ends import add_projects, open_end
from bisector.workflows.gpus import with_gpus
from bisector.workflows.options import BisectOptions, parsed, text, texts
from bisector.workflows.session import working
from bisector.workflows.subject import control_caveat, matrix_of
from bisector.workflows.symptoms import driver_for, oracle_for


def run_bisection(options: BisectOptions, oracle: Oracle | None = None) -> View:
    confidence = parsed("--confidence", _confidence, options.confidence)
    most = options.number("max_trials")
    assert confidence and most
    rules, question = Rules(confidence, most, reuse=not options.fresh), _question(options)
    if question.kind == "images":
        if options.backend == "local":
            raise UsageError("--images needs Docker. Leave out --backend local.")
        options.backend = "docker"
    oracle = oracle or oracle_for(options)
    with working("bisect", options) as session:
        executor, listener = session.executor, session.listener
        if oracle.installs:
            executor = Installs(executor, question.package)
        add_projects(options, question, listener)
        matrix, name = matrix_of(options, question)
        matrix = with_gpus(matrix, name, options, listener)
        axes = Axes(
            matrix, [name], options.platform, texts(options.set), session.listings, executor
        )
        subject = MatrixSubject(axes)
        if caveat := control_caveat(subject):
            listener.note(caveat)
        document = matrix.document
        with session.recording(matrix=document.name if document.root.line else None) as writer:
            driver = driver_for(Sampler(subject.case, oracle, rules, executor, writer, listener))
            stages: list[Conclusion] = []
            try:
                stages.append(answer(question, subject, driver, stages.append))
            except KeyboardInterrupt:
                stages.append(_interrupted(stages, question, driver))
                raise
            finally:
                for conclusion in stages[-1:]:
                    told = conclusion.noting(*filter(None, [caveat]), *session.listings.remarks[:5])
                    writer.add_finding(
                        finding(told, driver, shlex.join(["bisector", *session.words]))
                    )
    view = build_view([writer.run])
    first = next((trial for stored in writer.cells for trial in stored.trials), None)
    if first and not driver.sampler.trials:
        log = driver.sampler.log_path(first)
        advice = f"\n{IF_BROKEN}" * (first.outcome is Outcome.BROKEN and not oracle.installs)
        error = InfrastructureError(
            f"no candidate could run. The first says: {first.reason}\nlog: {log}{advice}"
        )
        vars(error)["view"] = view
        raise error
    return view


def _interrupted(stages: list[Conclusion], question: Question, driver: Driver) -> Conclusion:
    """The last answer if there is one, with the search that was under way, and how to go on."""
    standing = driver.interrupt() or NO_ANSWER
    told = Conclusion(question.kind, question.package or "", standing)
    told = stages[-1].noting(*(caveat.text for caveat in standing.caveats)) if stages else told
    rules = driver.sampler.rules
    kept = "builds and trials" if rules.reuse and not driver.oracle.relative else "builds"
    return told.noting(f"To go on, run the same command again. It keeps its {kept}.")


def _question(options: BisectOptions) -> Question:
    return Question(
        options.package,
        options.good,
        options.bad,
        options.versions,
        options.commits,
        text(options.repo),
        options.subdirectory,
        options.build,
        parsed("--good-date", _day, options.good_date),
        parsed("--bad-date", _day, options.bad_date),
        open_end(text(options.good_env), options),
        open_end(text(options.bad_env), options),
        tuple(filter(None, map(str.strip, str(options.images or "").split(",")))),
    )


def _day(text: str) -> Day:
    return Day(parse_moment(text), whole=len(text) <= len("2024-01-31"))


def _confidence(text: str) -> float:
    if not 0.5 <= float(text) < 1:
        raise ValueError(f"'{text}' is not a number from 0.5 to below 1, such as 0.99")
    return float(text)
