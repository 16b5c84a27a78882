"""From `workaround`'s flags, or from a stored run, to the failure that is worked around."""

from dataclasses import replace

from bisector.bisection.bisector import Bisector, Effort
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.original import beside_original
from bisector.bisection.question import Question
from bisector.bisection.questions.ends.locks import described_end
from bisector.bisection.questions.releases import named_release
from bisector.bisection.symptoms.choice import oracle_for
from bisector.commands.ends import open_end, with_projects
from bisector.commands.gpus import with_gpus
from bisector.commands.own_environment import interpreter_of, with_own_environment
from bisector.commands.requests import BisectRequest, CaseRequest, Request
from bisector.commands.session import Session
from bisector.commands.stored import revived
from bisector.commands.subject import control_caveat, find_matrix, with_flags
from bisector.commands.workaround_request import WorkaroundRequest
from bisector.errors import NotShown, UsageError
from bisector.findings import Symptom
from bisector.matrix.axes import Axes
from bisector.matrix.subject import MatrixSubject
from bisector.model import Cell
from bisector.outcomes import signature_of
from bisector.packages.conda.specs import PREFIX
from bisector.packages.ends.shapes import read_end
from bisector.packages.lock import Pin
from bisector.packages.requirement import exact_version, name_of, parse, satisfied
from bisector.reports.view.cures import stored_workarounds
from bisector.reports.view.entries import Entry
from bisector.reports.view.pairs import Pair, pair_of
from bisector.reports.view.select import pick
from bisector.reports.view.view import build_view
from bisector.results.runs import Run, find_run, read_run
from bisector.results.store import RunWriter
from bisector.trials.executor import under_srun
from bisector.workarounds.record import Origin
from bisector.workarounds.start import Start

_NEEDS_A_GOOD_SIDE = (
    "a slowdown, a leak or a changed result shows only beside a good side. Find one with `bisector "
    "bisect --symptom {}`, and then run `bisector workaround`."
)
# A stored run has settled all that the other flags of a case say.
_FOR_A_STORED_RUN = {
    *("pull", "devices", "jobs", "disk_budget", "scheduler", "backend", "progress", "words"),
    *("allow", "yes", "timeout", "idle_timeout", "srun"),
}


def names_a_case(request: WorkaroundRequest) -> bool:
    installs = request.symptom == "broken" and (request.requirements or request.bad_env)
    return bool(request.case or request.command or request.matrix or installs)


# A case that the flags describe


class TypedFailure:
    """Reads the flags as `bisect` does, so that both commands run a case alike."""

    def __init__(self, asked: WorkaroundRequest) -> None:
        if asked.run or asked.cell:
            raise UsageError(
                f"give a run or a case, not both. '{asked.run or asked.cell}' was taken for a "
                "run's. A command goes after --."
            )
        shared = (*CaseRequest.model_fields, "symptom", "match")
        request = BisectRequest.model_construct(**{name: getattr(asked, name) for name in shared})
        self._symptom = request.hunted()
        if oracle_for(self._symptom).relative:
            raise UsageError(_NEEDS_A_GOOD_SIDE.format(self._symptom.kind))
        matrix, self._name = find_matrix(request)
        has_matrix = bool(matrix.document.root.line)
        question = Question(bad_env=open_end(asked.bad_env, request.project))
        if question.bad_env or not (request.deps or request.python or request.symptom == "broken"):
            own = with_own_environment(question, request, has_matrix)
            question = own if question.bad_env or _holds(own, request) else question
        if question.original and not request.python:
            request = request.model_copy(update={"python": interpreter_of(question.original)})
        is_bare = bool(question.original) and not (asked.bad_env or request.project)
        self._matrix = replace(matrix, whole_folder=is_bare)
        self._request, self._question = request, question

    def start(self, session: Session, writer: RunWriter, deadline: float) -> Start:
        request, question, listener = self._request, self._question, session.listener
        if question.bad_env:
            request = with_projects(request, question, listener)
        matrix = with_flags(self._matrix, self._name, request, question)
        matrix = with_gpus(matrix, self._name, request, listener)
        subject = MatrixSubject(
            Axes(
                matrix,
                [self._name],
                request.platform,
                request.set,
                session.listings,
                session.executor,
            )
        )
        notes = list(filter(None, [control_caveat(subject)]))
        pinned = [name_of(line) for line in request.requirements if exact_version(line)]
        if not question.bad_env:
            return Start(_pinned_cells(subject), self._symptom, blamed=pinned, notes=notes)
        effort = Effort(reuse=False, deadline=deadline)
        oracle = oracle_for(self._symptom)
        bisector = Bisector(subject, oracle, effort, session.executor, writer, listener)
        copy, uncopied = described_end(bisector, question.bad_env)
        told = beside_original(bisector, question, copy, lambda: Conclusion(question.kind), ())
        if told.lead.readings:  # the copy is untrue
            raise NotShown(" ".join([*(caveat.text for caveat in told.lead.caveats), *uncopied]))
        notes += [*uncopied, *(caveat.text for caveat in told.caveats)]
        return Start([bisector.factors.cell(copy)], self._symptom, blamed=pinned, notes=notes)


def _holds(question: Question, request: BisectRequest) -> bool:
    """Say whether the user's environment has all that `--with` asks for, and so is meant."""
    if not question.bad_env:
        return False
    pins = read_end(question.bad_env).pins.values()
    installed = {pin.name: str(pin.version) for pin in pins if pin.version}
    return all(satisfied(line, installed) for line in request.requirements)


def _pinned_cells(subject: MatrixSubject) -> list[Cell]:
    """Return the cell as of its newest pin's release and, unless the user chose, as of today."""
    asked = subject.cell().recipe.requirements
    exact = {line: version for line in asked if _is_pin(line) and (version := exact_version(line))}
    among = [[named_release(subject, Pin.parse(line).package, str(exact[line]))] for line in exact]
    cell = subject.cell(among=among)
    recipe = cell.recipe
    pins = tuple(line for line in recipe.requirements if line in exact)
    recipe = replace(
        recipe,
        pins=(*recipe.pins, *pins),
        requirements=tuple(line for line in recipe.requirements if line not in pins),
    )
    cell = replace(cell, recipe=recipe)
    if subject.deps or not recipe.pins or recipe.deps != "release-date":
        return [cell]
    return [cell, replace(cell, recipe=replace(recipe, deps="latest", cutoff=None))]


def _is_pin(line: str) -> bool:
    parsed = parse(line)
    return bool(parsed and not parsed.marker and not parsed.url)


# The failure of a stored run


def stored_failure(request: WorkaroundRequest) -> tuple[Start, Pair]:
    _refuse_case_flags(request)
    run = read_run(find_run(request.run))
    earlier = stored_workarounds(run)
    pair = _failing_pair(run, request.cell)
    finding, bad = pair.finding, pair.bad
    symptom = (finding and finding.symptom) or (earlier and earlier.symptom) or Symptom()
    if pair.trial and pair.trial.outcome == "broken":
        symptom = replace(symptom, kind="broken")
    is_relative = oracle_for(symptom).relative
    if is_relative and not pair.good:
        raise UsageError(f"{run.path} has no good side: {_NEEDS_A_GOOD_SIDE.format('...')}")
    if not pair.trial or not (pair.trial.failed or is_relative):
        raise UsageError(
            f"cell {bad.number} of {run.path} has no failure to work around. Choose one that hung "
            "or crashed, with --cell."
        )
    trial = pair.trial
    # The user has the bad end, and not the candidate at which the failure began.
    number = finding.bad_end_cell if finding and not (request.cell or "").isdecimal() else None
    if number is not None and 0 <= number < len(bad.run.cells):
        end = Entry(((bad.run, number),))
        assert finding
        shown = [
            t.showing_title(finding.bad_end_signature or finding.signature) for t in end.trials
        ]
        titles = finding.bad_end_signature, finding.signature
        failed = [t for t in shown if t.failed and signature_of(t).title in titles]
        if failed or (is_relative and end.trials):
            bad, trial = end, next(iter(failed), trial)
    prefixes = {"package": "", "conda": PREFIX}
    found = finding.causes if finding else ()
    causes = [prefixes[cause.kind] + cause.name for cause in found if cause.kind in prefixes]
    start = Start(
        [_with_limits(under_srun(revived(bad), request.srun), request)],
        symptom,
        target=None if is_relative else signature_of(trial),
        good=_with_limits(under_srun(revived(pair.good), request.srun), request)
        if is_relative and pair.good
        else None,
        finding=finding,
        blamed=[*map(name_of, causes), *map(name_of, bad.cell.packages)],
        origin=None if pair.bad.run.info.kind == "workaround" else _origin(pair),
    )
    return start, pair


def _origin(pair: Pair) -> Origin:
    return Origin(pair.bad.run.path.name, pair.bad.number)


def _failing_pair(run: Run, cell: str | None) -> Pair:
    earlier = stored_workarounds(run)
    has_failure = any(finding.log for finding in run.findings) or (earlier and earlier.log)
    chosen = cell
    if cell is None and (run.info.kind == "run" or not has_failure):
        failures = build_view([run]).failures if run.info.kind == "run" else []
        if not failures:
            raise UsageError(
                f"{run.path} has no failure to work around. Give a run in which the case failed, "
                "or give the case with --case or after --."
            )
        if failures[1:]:
            listed = "".join(f"\n  {f.letter}  {f.signature.title}" for f in failures[:26])
            raise UsageError(f"{run.path} has several failures. Choose one with --cell:{listed}")
        chosen = failures[0].letter
    return pair_of(*pick(run, chosen), exactly=bool(cell and cell.isdecimal()))


def _refuse_case_flags(request: WorkaroundRequest) -> None:
    flags = dict(request.flags())
    for name in (*CaseRequest.model_fields, "bad_env", "symptom", "match"):
        field = WorkaroundRequest.model_fields[name]
        is_preset = name in Request.model_fields and name in flags and flags[name].variable
        if (
            name not in _FOR_A_STORED_RUN
            and not is_preset
            and getattr(request, name) != field.default
        ):
            raise UsageError(
                f"{flags[name].names(name)[0]} describes a case, and a stored run has its own. Say "
                "what to run with --case or a command after --, or leave the flag out."
            )


def _with_limits(cell: Cell, request: WorkaroundRequest) -> Cell:
    case = replace(
        cell.case,
        timeout=request.timeout or cell.case.timeout,
        idle_timeout=request.idle_timeout or cell.case.idle_timeout,
    )
    return replace(cell, case=case)
