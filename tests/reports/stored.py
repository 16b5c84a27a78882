"""Runs for the tests, written by the real store."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from bisector.findings import Commit, Evidence, Finding, Stage
from bisector.model import Case, CaseFile, Cell, Environment, Platform, Recipe
from bisector.outcomes import Machine, Outcome, Result, Signature, Trial
from bisector.reports.view.view import View, build_view
from bisector.results.runs import Run, read_run
from bisector.results.store import RunInfo, RunWriter
from bisector.text import digest

MACHINE = Machine("m1", "alpha", "Linux 6.1 x86_64", "Some CPU", 8, 16 << 30)
CUDA = Platform("cu117", "cuda")
RELEASES = ["1.0.0", "1.0.1", "1.0.4", "1.1.0", "1.1.1", "1.1.2", "1.1.3"]
STACK = """Traceback (most recent call last):
  File "case.py", line 9, in <module>
    main()
  File "lib/graph.py", line 120, in adj
    return self.matrix(fmt=fmt)
TypeError: matrix() got an unexpected keyword argument 'fmt'"""
HOSTILE = (
    "<script>alert(1)</script></script><img src=x onerror=alert(2)> [bold red]rich[/] [/oops] "
    "\x1b[31mred\x1b[0m \x1b]0;title\x07 nul\x00 ]]> <!-- | `` ``` @octocat "
    "![a](http://127.0.0.1:9/a)"
    "\n::error::boom\n  ::stop-commands::x\r::warning::w\nsee ##[error]boom ##vso[task.x]"
    "\n```\n# end"
)
_ids = count()


def cell(case: str = "adj", lib: str = "1.0", env: Any = None, **more: Any) -> Cell:
    script = CaseFile(f"{case}.py", b"import lib\n")
    made = Case(case, ("python", script.path), (script,), accelerator=more.pop("needs", None))
    return Cell(
        more.pop("spec", made),
        more.pop("platform", Platform()),
        more.pop("recipe", Recipe(("3.11",), (f"lib=={lib}",))),
        {"lib": lib, **more.pop("packages", {})},
        env=env or {},
        env_axes=tuple(env or ()),
        **more,
    )


def trial(outcome: str = "pass", title: str | None = None, **more: Any) -> Trial:
    if outcome in ("hang", "crash"):
        title = title or ("hang in wait (sleeping)" if outcome == "hang" else "TypeError in adj")
        kind = title.split()[0]
        more = {"signature": Signature(title, kind, title), "stack": STACK} | more
        more = ({"exception": kind} if outcome == "crash" else {}) | more
    more = {"seconds": 1.25, "backend": "local"} | more
    return Trial(f"t{next(_ids)}", Outcome(outcome), "2030-01-01T00:00:00+00:00", **more)


def trials(*outcomes: str) -> list[Trial]:
    return [trial(outcome) for outcome in outcomes]


def write_run(
    parent: Path,
    cells: Iterable[tuple[Cell, Sequence[Trial]]],
    *,
    day: int = 1,
    log: str = "some output\n",
    installed: dict[str, str] | None = None,
    lock: str | None = None,
    python: str = "3.11.7",
    provider: str = "installed",
    cutoff: str | None = None,
    machine: Machine = MACHINE,
    findings: Sequence[Finding] = (),
    searched: bool = False,
    **info: Any,
) -> Run:
    info = {"kind": "run", "matrix": "matrices/lib.yaml", "state": "finished"} | info
    writer = RunWriter(RunInfo(started=f"2030-01-{day:02}T03:00:00.000000+00:00", **info), parent)
    listed = list(cells)
    numbers = writer.add_cells([made for made, _ in listed], searched=searched)
    for number, (made, own) in zip(numbers, listed, strict=True):
        packages = made.packages | (installed or {})
        text = "".join(f"{name}=={version}\n" for name, version in packages.items())
        text = text if lock is None else lock
        environment = Environment(
            digest(text, python), python, provider, packages, text, cutoff=cutoff
        )
        for each in own:
            built = environment if each.outcome.ran else None
            each = replace(each, environment=built and built.key, machine=machine.id)
            writer.add_trial(number, Result(each, log, environment=built, machine=machine))
    for finding in findings:
        writer.add_finding(finding)
    return read_run(writer.path)


def typical_cells() -> list[tuple[Cell, list[Trial]]]:
    """A regression, a fix, a flaky hang, a control, a broken release and a skipped platform."""
    cells = []
    for platform in (Platform(), CUDA):
        for at, lib in enumerate(RELEASES):
            own = {"platform": platform, "packages": {"base": "1.13.1"}}
            own["yanked"] = ("lib",) if lib == "1.1.1" else ()
            message = "TypeError in adj: matrix() got an unexpected keyword argument 'fmt'"
            made = [
                (
                    cell("adj_scipy_fmt", lib, **own),
                    [trial("crash", message) if at > 2 else trial()],
                ),
                (
                    cell("subgraph_keeps_ids", lib, **own),
                    [trial("crash", "KeyError in subgraph") if at < 5 else trial()],
                ),
                (cell("loader_fork", lib, needs="cuda", **own), trials("pass")),
            ]
            for workers in "01":
                hangs = 3 if workers == "1" and at > 4 else 0
                outcomes = ["pass"] * (10 - hangs) + ["hang"] * hangs
                made.append((cell("sampler", lib, {"WORKERS": workers}, **own), trials(*outcomes)))
            if platform is CUDA:
                made = [(c, [trial("skipped", reason="no CUDA device")]) for c, _ in made]
            elif lib == "1.0.1":
                made = [(c, [trial("broken", reason="lib 1.0.1 has no wheel")]) for c, _ in made]
            cells += made
    return cells


FINDING = Finding(
    "found",
    case="adj_scipy_fmt",
    subject="lib",
    signature="TypeError in adj",
    stack=STACK,
    log="logs/00002.log",
    last_good="1.0.4",
    first_bad="1.1.0",
    commit=Commit("62b5f50a5c" * 4, "Rename the argument", "A. Author", "2023-03-01T10:00:00Z"),
    confidence=0.9996,
    failure_rate=1.0,
    trials=9,
    reused_trials=2,
    environments=4,
    differences=("numpy 1.24.2 -> 1.24.3",),
    notes=("The boundary environments differ in more than lib.",),
    stages=(
        Stage(
            "Releases of lib",
            (
                Evidence("1.0.0", "2023-01-30", passes=1),
                Evidence("1.0.1", "2023-02-21", other="broken: no wheel"),
                Evidence("1.0.4", "2023-07-17", passes=4),
                Evidence("1.1.0", "2023-05-05T08:00:00Z", failures=3),
                Evidence("1.1.1", "2023-06-27", yanked=True),
                Evidence("1.1.2", "2023-08-15"),
                Evidence("1.1.3", "2023-12-11", failures=1),
            ),
            0.9996,
        ),
    ),
    held="base 1.13.1, python 3.11, cpu",
    command="bisector bisect --case adj_scipy_fmt",
)


def hostile_view(parent: Path) -> View:
    """Hostile text in every place that a case, a matrix or a repository can put it."""
    case = Case(HOSTILE, ("python",), description=HOSTILE, link="javascript:alert(3)")
    made = [cell(spec=case, lib=lib, env={"MODE": HOSTILE}) for lib in ("1.0", "1.1")]
    crash = trial("crash", HOSTILE, stack=HOSTILE, warnings=(HOSTILE,), gpu=HOSTILE)
    texts = dict.fromkeys(("case", "signature", "stack", "first_bad", "held", "command"), HOSTILE)
    finding = replace(
        FINDING,
        commit=Commit("0" * 40, HOSTILE, HOSTILE, "2030-01-01", (HOSTILE,), HOSTILE),
        stages=(Stage(HOSTILE, (Evidence(HOSTILE, other=HOSTILE),)),),
        notes=(HOSTILE, "::error::x", "# heading"),
        **texts,
    )
    before = write_run(parent, [(each, trials("pass")) for each in made])
    cells = [(made[0], [crash]), (made[1], [trial("broken", reason=HOSTILE)])]
    info = {"matrix": HOSTILE, "state": "failed", "error": HOSTILE}
    run = write_run(parent, cells, day=2, log=HOSTILE, lock=HOSTILE, findings=[finding], **info)
    return build_view([run], before, [before])
