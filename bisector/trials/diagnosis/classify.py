"""Turn a supervisor's raw facts into an outcome. It is pure, so recorded facts can test it."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from bisector.backends.base import Facts, text
from bisector.model import Case
from bisector.outcomes import TEST_TIMEOUT, Outcome, Signature, Trial
from bisector.text import one_line, printable, size_text
from bisector.trials.diagnosis import crashes, hangs, peers
from bisector.trials.diagnosis.signatures import Code
from bisector.trials.diagnosis.stack_text import describe_processes
from bisector.trials.diagnosis.suites import Suite

OUT_OF_MEMORY = Signature("out of memory", "out of memory")
_MOST_WARNINGS = 10
_STACK_CHARACTERS = 200_000
# What CUDA, HIP and their libraries say when a wheel and a GPU cannot work together.
_UNUSABLE_GPU = re.compile(
    r"no kernel image is available|hipErrorNoBinaryForGpu|invalid device function"
    r"|not compiled with CUDA|driver version is insufficient|driver on your system is too old"
    r"|no (?:CUDA|ROCm)-capable device|No (?:CUDA|HIP) GPUs are available|Found no NVIDIA driver",
    re.IGNORECASE,
)


def classify(
    blank: Trial, case: Case, facts: Facts, log: str, gpu_lines: Sequence[str] = ()
) -> Trial:
    """Fill in the trial's outcome from the facts. `gpu_lines` says what the GPUs were doing."""
    trial = replace(blank, seconds=facts["seconds"], longest_silence=facts["silence"])
    if facts["start_error"]:
        reason = f"cannot run '{case.command[0]}': {text(facts['start_error'])}"
        advice = "Add what provides it to the requirements"
        return replace(trial, outcome=Outcome.BROKEN, reason=one_line(f"{reason}. {advice}"))
    if facts["limit"] == "starved":
        reason = "the machine was too busy to tell a hang from a slow trial"
        return replace(trial, outcome=Outcome.SKIPPED, reason=reason)
    trial = replace(trial, cpu_seconds=facts.get("cpu"), peak_memory=facts.get("together"))
    trial = replace(trial, starved_seconds=facts.get("lost", 0.0))
    files = {os.path.relpath(f"/{f.path}", f"/{case.workdir}"): f.content for f in case.files}
    code = Code(facts["stdlib"], facts["folder"], files, facts.get("places", {}))
    suite = Suite(facts)
    failures = suite.attributed(crashes.recorded_failures(facts["records"], code), facts["pid"])
    beside = failures  # those that did not decide the outcome
    stack = describe_processes(facts["processes"], code, gpu_lines)
    status = None if facts["status"] is None else os.waitstatus_to_exitcode(facts["status"])
    over = case.memory and (facts["limit"] == "memory" or facts["peak"] > case.memory)
    if over or (status == -9 and facts.get("oom_killed")):
        limit = (
            f"the limit of {size_text(case.memory)}"
            if case.memory and over
            else "the machine's memory"
        )
        trial = replace(trial, outcome=Outcome.CRASH, signature=OUT_OF_MEMORY, out_of_memory=True)
        trial = replace(trial, reason=f"out of memory: it went past {limit}")
    elif status is None or facts["unkillable"]:
        signature = hangs.sign_hang(facts["processes"], code)
        trial = replace(
            trial, outcome=Outcome.HANG, signature=signature, reason=_limit(case, facts)
        )
        trial = replace(trial, stuck=bool(facts["unkillable"]))
        stack += "".join(f"\nEarlier, in process {f.pid}:\n{f.stack}" for f in failures[:5])
    elif status or any(failure.kind == "test" for failure in failures):
        # A suite may exit 0 after a failure, as when it ran the test again.
        cause = suite.within_test(crashes.find_cause(facts["pid"], status, failures, log, code))
        trial = replace(trial, outcome=Outcome.CRASH, signature=cause.signature)
        trial = replace(trial, signal=cause.signal, exception=cause.exception)
        trial, stack = replace(trial, exit_code=cause.exit_code), cause.stack
        stack = "\n".join([stack.rstrip(), *gpu_lines])
        if cause.signature.is_test_timeout:
            reason = one_line(f"{cause.signature.test} was {TEST_TIMEOUT}")
            trial = replace(trial, outcome=Outcome.HANG, reason=reason)
        beside = []
    trial = suite.add_to(trial, failures)
    waiting = facts.get("waiting", [])
    ranks = [each.sentence for each in peers.compare(waiting, code, peers.names_of(waiting))]
    stack = "\n".join([*facts.get("lead", ()), *(f"meanwhile, {s}" for s in ranks[:1]), stack])
    warnings = [*blank.warnings, *crashes.side_failures(beside, log, code)]
    warnings += [f"the artifact {name} is too large to keep" for name in facts["large_artifacts"]]
    return replace(
        trial,
        stack=printable(stack[:_STACK_CHARACTERS]).strip() or None,
        warnings=tuple(dict.fromkeys(map(one_line, warnings)))[:_MOST_WARNINGS],
    )


def _limit(case: Case, facts: Facts) -> str:
    if facts["unkillable"]:
        return "SIGKILL did not end it, as happens when a driver is stuck"
    if facts["limit"] == "idle":
        return f"no output for {case.idle_timeout:.3g} s"
    return f"still running after {case.timeout:.4g} s"


def on_gpu(trial: Trial, used: bool, may_be_unfit: bool) -> Trial:
    """Mark a trial as skipped if it passed without opening the GPU, or its build cannot use it."""
    reason = unusable = None
    if trial.outcome is Outcome.PASS and not used:
        reason = "the case passed without using the GPU, which says nothing about it"
    elif trial.outcome is Outcome.CRASH and may_be_unfit and trial.signature:
        unusable = _UNUSABLE_GPU.search(trial.signature.title)
        reason = unusable and f"this build cannot use the GPU: {trial.signature.title}"
    if reason:
        causes = {"signature": None, "signal": None, "exception": None, "exit_code": None}
        trial = replace(trial, unsupported=bool(unusable))
        return replace(trial, outcome=Outcome.SKIPPED, reason=reason, **causes)  # type: ignore[arg-type]
    return trial
