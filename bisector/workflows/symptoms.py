"""From the flags that say what counts as the failure, to an oracle and the driver that suits it."""

import math
import re
from collections.abc import Callable

from bisector.bisection.driver import Driver
from bisector.bisection.measuring import MeasuringDriver
from bisector.bisection.oracles.base import Oracle
from bisector.bisection.oracles.failure import FailureOracle
from bisector.bisection.oracles.measures import Measure, Memory, Metric, Time
from bisector.bisection.oracles.output import OutputOracle
from bisector.bisection.outputs import OutputDriver
from bisector.bisection.sampler import Sampler
from bisector.errors import UsageError
from bisector.workflows.options import BisectOptions, parsed

_COMPARISONS: dict[str, Callable[[float | None], Oracle]] = {
    "slower": Time,
    "memory": Memory,
    "output": OutputOracle,
}


def oracle_for(options: BisectOptions) -> Oracle:
    symptom, match = options.symptom, parsed("--match", _pattern, options.match)
    metric = parsed("--metric", _pattern, options.metric)
    tolerance = parsed("--tolerance", _tolerance, options.tolerance)
    if not metric and symptom not in _COMPARISONS:
        if tolerance is not None:
            raise UsageError("--tolerance needs --metric, or --symptom slower, memory or output.")
        return FailureOracle(symptom, match)
    if match or (metric and symptom):
        raise UsageError(
            "these flags hunt two things. Give only one of --metric, --match, and --symptom "
            "slower, memory or output."
        )
    if symptom == "slower" and options.scheduler:
        raise UsageError("times from two workers cannot be compared. Leave out --scheduler.")
    return Metric(metric, tolerance) if metric else _COMPARISONS[str(symptom)](tolerance)


def driver_for(sampler: Sampler) -> Driver:
    kinds = {Measure: MeasuringDriver, OutputOracle: OutputDriver, Oracle: Driver}
    return next(kinds[kind] for kind in kinds if isinstance(sampler.oracle, kind))(sampler)


def _tolerance(text: str) -> float:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f"'{text}' is not a relative change, such as 1e-3 or 5%")
    return value


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.MULTILINE)
    except re.error as error:
        raise ValueError(
            f"'{text}' is not a regular expression ({error}). Escape ( [ * + with \\"
        ) from None
