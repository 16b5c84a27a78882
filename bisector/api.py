"""The public Python interface. `docs/api.md` describes it."""

import inspect
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bisector.commands.requests import BisectRequest, Request, RunRequest, UpgradeRequest
from bisector.commands.workaround_request import WorkaroundRequest
from bisector.errors import InfrastructureError, UsageError, require_linux

if TYPE_CHECKING:
    from bisector.reports.formats.plan import DryRun
    from bisector.reports.view.view import View

__all__ = [
    "BisectResult",
    "InfrastructureError",
    "RunResult",
    "UpgradeResult",
    "UsageError",
    "WorkaroundResult",
    "bisect",
    "load",
    "run",
    "upgrade",
    "workaround",
]
Given = TypeVar("Given", bound=Request)
Made = TypeVar("Made", bound="_Result")


class Fields(dict[str, Any]):
    """A JSON object whose fields are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class CellResult(Fields):
    case: str
    packages: dict[str, str]
    python: str | None
    platform: str
    env: dict[str, str | None]
    outcome: str | None
    signature: str | None
    signal: str | None
    exception: str | None
    exit_code: int | None
    stack: str | None
    seconds: float | None
    cpu_seconds: float | None
    peak_memory: int | None
    log: str | None
    counts: dict[str, int]


class _Result:
    """Its attributes are the fields of the JSON document."""

    schema: int
    run: str
    complete: bool

    def __init__(self, view: "View | DryRun") -> None:
        self._view = view

    @cached_property
    def _json(self) -> str:
        from bisector.reports.formats.json_report import render_json

        return render_json(self._view)

    @cached_property
    def _fields(self) -> Any:
        return json.loads(self._json, object_hook=CellResult)

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        return dict(json.loads(self._json))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fields, name)

    def __dir__(self) -> list[str]:
        return [*self._fields, "to_dict"]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Result) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} {self._fields.get('summary') or self._fields.get('counts')}>"
        )


class RunResult(_Result):
    cells: list[CellResult]
    counts: dict[str, int]
    failures: list[Fields]
    changes: list[Fields]
    findings: list[Fields]
    tripped: bool = False  # a `fail_on` condition holds


class BisectResult(_Result):
    status: str
    summary: str
    signature: str | None
    last_good: str | None
    first_bad: str | None
    first_fixed: str | None
    suspects: list[str]
    commit: str | None
    suspect_commits: list[str]
    compiles: int
    causes: list[Fields]
    pins: list[str] | None
    other_failures: list[Fields]
    culprits: list[Fields]
    steps: list[Fields]
    proof: Fields | None
    confidence: float | None
    failure_rate: float | None
    trials: int
    environments: int
    notes: list[str]


class WorkaroundResult(_Result):
    summary: str
    signature: str | None
    workarounds: list[Fields]
    stopped: str | None
    trials: int
    environments: int


class UpgradeResult(_Result):
    status: str
    summary: str
    versions: dict[str, str]
    pins: list[str]
    lock: str | None
    failures: list[Fields]
    unexplained: list[Fields]
    already_failing: list[str]
    flaky: list[str]
    newly_skipped: list[str]
    lifted: list[str]
    written: list[str]
    trials: int
    environments: int
    notes: list[str]


AnyResult = RunResult | BisectResult | UpgradeResult | WorkaroundResult


def _taking(kind: type[Given]) -> Callable[[Callable[[Given], Made]], Callable[..., Made]]:
    """Give a function the keywords that the command line has as flags."""
    keyword, either = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(name, either)
        if field.is_required()
        else inspect.Parameter(name, keyword, default=field.default)
        for name, field in kind.model_fields.items()
        if name != "words"
    ]
    signature = inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))

    def decorate(function: Callable[[Given], Made]) -> Callable[..., Made]:
        def call(*arguments: Any, **keywords: Any) -> Made:
            require_linux()
            given = signature.bind(*arguments, **keywords).arguments
            try:
                return function(kind.of(given))
            except (InfrastructureError, UsageError, KeyboardInterrupt) as error:
                view = vars(error).pop("view", None)
                vars(error)["result"] = view and _result(view)
                raise

        call.__name__ = call.__qualname__ = function.__name__
        call.__doc__ = function.__doc__
        returns = function.__annotations__["return"]
        vars(call)["__signature__"] = signature.replace(return_annotation=returns)
        return call

    return decorate


@_taking(RunRequest)
def run(request: RunRequest) -> RunResult:
    """Run every cell of a matrix, and show the grid."""
    from bisector.commands.run import run_matrix

    view, tripped = run_matrix(request)
    result = RunResult(view)
    result.tripped = tripped
    return result


@_taking(BisectRequest)
def bisect(request: BisectRequest) -> BisectResult:
    """Find the release, commit, dependency, Python, image or setting that causes a failure."""
    from bisector.commands.bisect import run_bisection

    return BisectResult(run_bisection(request))


@_taking(WorkaroundRequest)
def workaround(request: WorkaroundRequest) -> WorkaroundResult:
    """Find and prove a release, a variable or an argument with which a failing case works."""
    from bisector.commands.workaround import find_workarounds

    return WorkaroundResult(find_workarounds(request))


@_taking(UpgradeRequest)
def upgrade(request: UpgradeRequest) -> UpgradeResult:
    """Find the newest lock that passes, and the cause of each failure that holds it back."""
    from bisector.commands.upgrade import run_upgrade

    return UpgradeResult(run_upgrade(request))


def load(run: str | Path | None = None) -> AnyResult:
    """Open a stored run by its folder or its name, or else the latest."""
    from bisector.commands.baseline import stored_view

    return _result(stored_view([str(run or "latest")]))


def _result(view: "View") -> AnyResult:
    if view.runs[0].info.kind == "workaround":
        return WorkaroundResult(view)
    if view.upgrade:
        return UpgradeResult(view)
    return BisectResult(view) if view.runs[0].info.kind == "bisect" else RunResult(view)
