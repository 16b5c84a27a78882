"""`bisector upgrade`."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from bisector.bisection.bisector import Bisector, Effort
from bisector.bisection.loop import OutOfTrials
from bisector.bisection.question import Question
from bisector.bisection.symptoms.failure import FailureOracle
from bisector.commands.ends import open_end, with_projects
from bisector.commands.gpus import with_gpus
from bisector.commands.requests import BisectRequest, UpgradeRequest
from bisector.commands.session import Session, working
from bisector.commands.subject import find_matrix, with_flags
from bisector.errors import CannotRun, InfrastructureError
from bisector.matrix.axes import Axes
from bisector.matrix.file.load import Matrix
from bisector.matrix.subject import MatrixSubject
from bisector.packages.ends.entries import Given
from bisector.packages.ends.shapes import read_end
from bisector.packages.projects import Files, Pyproject
from bisector.packages.requirement import name_of
from bisector.reports.view.view import View, build_view
from bisector.results.store import RunWriter
from bisector.text import count
from bisector.upgrades import RECORD, Breakage, Upgrade
from bisector.upgrading.answer import answer, findings_of
from bisector.upgrading.bench import Bench, Undecided
from bisector.upgrading.plan import Plan, plan
from bisector.upgrading.probing import Prober
from bisector.upgrading.project.allowed import source_of
from bisector.upgrading.project.conda import CondaKeeper
from bisector.upgrading.project.keepers import LOCKS, ConstraintsFile, Keeper, find_lock
from bisector.upgrading.project.uv_project import UvProject
from bisector.upgrading.search import Upgrader

_GO_ON = "To go on, run the same command again. It keeps its builds and trials."


def run_upgrade(request: UpgradeRequest) -> View:
    typed = request.good_env or os.path.relpath(find_lock(_start(request)))
    good, bad = open_end(typed, request.project), open_end(request.bad_env, request.project)
    assert good
    keeper = _keeper(good, request)
    with working("upgrade", request) as session:
        matrix, name = _matrix(request, good, bad, session)
        axes = Axes(
            matrix, [name], request.platform, request.set, session.listings, session.executor
        )
        subject, loaded = MatrixSubject(axes), matrix.cases[name]
        effort = Effort(max_trials=request.max_trials, reuse=not request.fresh)
        with session.recording() as writer:
            bisector = Bisector(
                subject, FailureOracle(), effort, session.executor, writer, session.listener
            )
            try:
                planned = plan(
                    bisector, good, bad, keeper, loaded.project.declared if loaded.project else None
                )
            except CannotRun as error:
                raise InfrastructureError(
                    f"{good.name} cannot be installed: {error.reason}. Name its Python with "
                    "--python, or give another --good-env."
                ) from error
            section = matrix.spec.cases[name]
            timeout = subject.case.timeout if "timeout" in section.model_fields_set else None
            bench = Bench(bisector.loop, timeout)
            _upgrade(request, planned, bench, keeper, session, writer)
    return build_view([writer.run])


def _upgrade(
    request: UpgradeRequest,
    planned: Plan,
    bench: Bench,
    keeper: Keeper,
    session: Session,
    writer: RunWriter,
) -> None:
    """Search, store the answer however the search ends, and write it into the project if asked."""
    prober = Prober(planned.space, bench, set(map(name_of, keeper.holds)))
    good = bench.attempt(planned.space.good, planned.good, "the good end")
    upgrader = Upgrader(prober, good, planned.newest, planned.good.case.repeat)
    stopped: list[str] = []
    try:
        upgrader.run()
    except Undecided as reason:
        stopped.append(str(reason))
    except OutOfTrials:
        stopped.append(f"The limit of {count(request.max_trials, 'trial')} was reached. {_GO_ON}")
    except KeyboardInterrupt:
        stopped.append(_GO_ON)
        raise
    finally:
        told = answer(upgrader, prober)
        told = replace(
            told,
            notes=(*stopped, *told.notes, *planned.notes, *session.listings.remarks[:5]),
            command=shlex.join(["bisector", *session.words]),
        )
        writer.add_record(RECORD, told)
    for finding in findings_of(upgrader):
        writer.add_finding(finding)
    if upgrader.final and told.status != "inconclusive":
        reasons = {pin: _reason(told, pin) for pin in told.pins}
        written = keeper.write(reasons, upgrader.final.lock) if request.write else []
        still_held = set(map(name_of, told.pins))
        told = replace(
            told,
            lifted=tuple(hold for hold in keeper.holds if name_of(hold) not in still_held),
            written=tuple(written),
            apply=tuple(keeper.commands(told.pins, request.write)),
        )
        writer.add_record(RECORD, told)


def _reason(upgrade: Upgrade, pin: str) -> str:
    """Say in one line why a package is held. It is the same from one run to the next."""
    failure: Breakage = next(each for each in upgrade.failures if each.pin == pin)
    release, tests = failure.causes[0].bad, failure.tests
    if not tests:
        return f"{release} fails with {failure.signature}"
    more = f" and {count(len(tests) - 1, 'more test')}" if tests[1:] else ""
    return f"{release} breaks {tests[0]}{more}"


def _start(request: UpgradeRequest) -> Path:
    return Path(os.path.expanduser((request.project or ".").partition("[")[0])).absolute()


def _keeper(good: Given, request: UpgradeRequest) -> Keeper:
    listing = read_end(good)
    shape = listing.shape
    if listing.conda:
        return CondaKeeper(shape)
    if shape == "uv.lock" and good.path.name == shape and good.path.is_file():
        places = {
            "UV_DEFAULT_INDEX": request.index_url,
            "UV_INDEX": " ".join(request.extra_index_url),
            "UV_FIND_LINKS": ",".join(request.find_links),
        }
        return UvProject(good, {name: value for name, value in places.items() if value})
    if shape in LOCKS and shape != "uv.lock":
        return Keeper(shape)
    is_file = good.path.is_file() and good.folder.is_relative_to(Path.cwd())
    is_above = Path.cwd().is_relative_to(good.folder) and not request.good_env
    folder = good.folder if is_file or is_above else Path.cwd()
    return ConstraintsFile(folder, good.path.name, source_of(good))


def _matrix(
    request: UpgradeRequest, good: Given, bad: Given | None, session: Session
) -> tuple[Matrix, str]:
    """Return the case as `bisect` would run it between two environments, in the user's project."""
    shared = BisectRequest.model_fields.keys() & UpgradeRequest.model_fields.keys()
    asked = BisectRequest.model_construct(**{name: getattr(request, name) for name in shared})
    matrix, name = find_matrix(asked)
    question = Question(good_env=good, bad_env=bad or good)
    asked = with_projects(asked, question, session.listener)
    has_matrix = bool(matrix.document.root.line)
    if not asked.project and not has_matrix:
        here = Pyproject.at(Files(), Path.cwd() if request.good_env else good.folder.resolve())
        if here.builds or here.dependencies(()):
            asked = asked.model_copy(update={"project": str(here.folder)})
        else:
            matrix = replace(matrix, whole_folder=True)
    if not asked.python and not has_matrix and not read_end(good).python:
        asked = asked.model_copy(update={"python": _python_of(good.folder / ".venv")})
    matrix = with_flags(matrix, name, asked, question)
    return with_gpus(matrix, name, asked, session.listener), name


def _python_of(environment: Path) -> str | None:
    settings = Files().read(environment / "pyvenv.cfg") or ""
    found = re.search(r"(?m)^version(?:_info)? *= *(3\.\d+)", settings)
    return found[1] if found else None
