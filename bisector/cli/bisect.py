"""`bisector bisect`."""

import re
import shlex
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bisector.cli import options as shared
from bisector.errors import InfrastructureError, UsageError
from bisector.workflows.session import recording, require_linux, show_run, with_image, working


class Symptom(StrEnum):
    HANG = "hang"
    CRASH = "crash"


def _text(metavar: str, help: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.MULTILINE)
    except re.error as error:
        raise ValueError(
            f"'{text}' is not a regular expression ({error}). Escape ( [ * + with \\"
        ) from None


def bisect(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="A command, in place of --case."),
    ] = None,
    case: Annotated[
        str | None, _text("NAME|SCRIPT", "A case under matrices/, or a script.")
    ] = None,
    matrix: Annotated[str | None, _text("FILE", "The matrix that has the case.")] = None,
    package: Annotated[str | None, _text("NAME", "The package to search, or python.")] = None,
    good: Annotated[
        str | None, _text("VERSION|REF", "An end that works. If the newer, find the fix.")
    ] = None,
    bad: Annotated[str | None, _text("VERSION|REF", "An end that fails.")] = None,
    versions: Annotated[
        str | None, _text("RANGE", "Releases to look in, when no end is known.")
    ] = None,
    commits: Annotated[
        bool, typer.Option("--commits", help="Go on from the release to the commit.")
    ] = False,
    repo: Annotated[
        str | None, _text("PATH|URL", "The repository whose commits to search.")
    ] = None,
    subdirectory: Annotated[
        str | None, _text("PATH", "Where the project is in the repository.")
    ] = None,
    build: Annotated[
        str | None, _text("COMMAND", "Leaves a commit's wheel in $BISECTOR_WHEEL_DIR.")
    ] = None,
    good_date: Annotated[str | None, _text("DATE", "A day whose dependencies work.")] = None,
    bad_date: Annotated[
        str | None, _text("DATE", "A day whose dependencies fail. By default today.")
    ] = None,
    good_env: Annotated[
        Path | None, _text("FILE", "`pip freeze` of an environment that works.")
    ] = None,
    bad_env: Annotated[Path | None, _text("FILE", "`pip freeze` of one that fails.")] = None,
    images: Annotated[str | None, _text("A,B,C", "Images to search, oldest first.")] = None,
    symptom: Annotated[Symptom | None, typer.Option(help="Hunt only this kind of failure.")] = None,
    match: Annotated[
        str | None, _text("REGEX", "Hunt only a failure whose signature or log matches.")
    ] = None,
    requirements: Annotated[
        list[str] | None, _text("REQUIREMENT", "Install this too. Repeatable.", "--with")
    ] = None,
    files: Annotated[
        list[str] | None, _text("PATH", "Copy this into the trial's folder. Repeatable.", "--file")
    ] = None,
    python: Annotated[str | None, _text("X", "A version, a path, auto or system.")] = None,
    deps: Annotated[str | None, _text("WHEN", "release-date, latest or a date.")] = None,
    timeout: Annotated[str | None, _text("TIME", "The limit for one trial, such as 30s.")] = None,
    index_url: Annotated[str | None, _text("URL", "The package index.")] = None,
    extra_index_url: Annotated[
        list[str] | None, _text("URL", "An index to try first. Repeatable.")
    ] = None,
    find_links: Annotated[
        list[str] | None, _text("URL", "A page or folder of wheels. Repeatable.")
    ] = None,
    confidence: Annotated[float, typer.Option(help="How sure the answer must be.")] = 0.99,
    max_trials: Annotated[
        int, typer.Option(min=1, metavar="N", help="Give up after this many trials.")
    ] = 1000,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Reuse no trial of an earlier run.")
    ] = False,
    platforms: shared.Platforms = None,
    settings: shared.Settings = None,
    backend: shared.Backend = shared.BackendName.AUTO,
    image: shared.ImageName = None,
    build_args: shared.BuildArgs = None,
    pull: shared.Pull = shared.PullPolicy.MISSING,
    devices: shared.Devices = None,
    jobs: shared.Jobs = None,
    disk_budget: shared.DiskBudget = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
) -> None:
    """Find the first bad release, commit, dependency, Python or image."""
    require_linux()
    from bisector.bisection.driver import Driver
    from bisector.bisection.findings import noted
    from bisector.bisection.oracles.failure import Wanted
    from bisector.bisection.question import Question, answer
    from bisector.bisection.sampler import Rules, Sampler
    from bisector.matrix.axes import Axes
    from bisector.matrix.file.schema import parse_moment
    from bisector.matrix.subject import MatrixSubject
    from bisector.workflows import subject as flags

    if not 0.5 <= confidence < 1:
        raise UsageError(
            f"--confidence {confidence:g}: give a number from 0.5 to below 1, such as 0.99."
        )
    dates = [
        shared.parsed(f"--{n}-date", parse_moment, d)
        for n, d in (("good", good_date), ("bad", bad_date))
    ]
    listed = tuple(filter(None, map(str.strip, (images or "").split(","))))
    question = Question(
        package,
        good,
        bad,
        versions,
        commits,
        repo,
        subdirectory,
        build,
        dates[0],
        dates[1],
        good_env,
        bad_env,
        listed,
    )
    if question.kind == "images" and backend is shared.BackendName.LOCAL:
        raise UsageError("--images needs Docker. Leave out --backend local.")
    options = shared.runner_options(
        "docker" if listed else backend, pull, devices, jobs, disk_budget
    )
    wanted = Wanted(symptom and symptom.value, shared.parsed("--match", _pattern, match))
    rules = Rules(wanted, confidence, max_trials, reuse=not fresh)
    loaded, name = flags.find_matrix(case, matrix, command)
    if package and question.kind in ("dates", "freezes", "images"):
        requirements = [*(requirements or ()), package]
    indexes = index_url, extra_index_url or [], find_links or []
    loaded = flags.adjusted(
        loaded, name, requirements or [], files or [], python, deps, timeout, indexes
    )
    loaded = with_image(loaded, listed[0] if listed else image, build_args)
    with working(options, scheduler, searching=True) as (executor, listings, display):
        subject = MatrixSubject(
            Axes(loaded, [name], platforms or [], settings or [], listings, executor)
        )
        caveat = flags.control_caveat(subject)
        if caveat:
            display.note(caveat)
        with recording(
            "bisect",
            as_json,
            display,
            matrix=loaded.document.name if loaded.document.root.line else None,
        ) as writer:
            sampler = Sampler(subject.case, rules, executor, writer, display)
            finding = answer(question, subject, Driver(sampler))
            again = shlex.join(["bisector", *(word for word in sys.argv[1:] if word != "--json")])
            finding = replace(noted(finding, *filter(None, [caveat])), command=again)
            writer.add_finding(finding)
    show_run(writer.run, None, as_json)
    reasons = [trial.reason for stored in writer.cells for trial in stored.trials]
    if reasons and not finding.trials:
        raise InfrastructureError(f"no candidate could run. The first says: {reasons[0]}")
    if finding.status not in ("found", "range"):
        raise typer.Exit(1)
