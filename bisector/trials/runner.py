"""Run trials on this machine, locally or in its Docker engine."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from bisector.backends.base import Facts, text
from bisector.backends.choice import Backends
from bisector.backends.gpus.access import build_variables
from bisector.backends.gpus.devices import Device
from bisector.backends.slurm.options import allocated_cores
from bisector.environments import supervision
from bisector.environments.builder import Builder, Ready
from bisector.environments.tracer import tracer_command
from bisector.errors import (
    Broken,
    CannotRun,
    InfrastructureError,
    NotYet,
    Skipped,
    Unsupported,
    disk_full,
)
from bisector.model import Cell, Recipe
from bisector.outcomes import Outcome, Result, Trial
from bisector.packages.index import Listings
from bisector.packages.lock import Lock
from bisector.paths import content_stamp
from bisector.progress import Listener
from bisector.results.store import now
from bisector.text import count, digest
from bisector.trials.caches import FreshCaches
from bisector.trials.diagnosis.classify import classify, on_gpu
from bisector.trials.diagnosis.suites import Suite
from bisector.trials.diagnosis.tested import Installed, check_binaries, check_tested
from bisector.trials.executor import STDERR_MARK, STEPS, UNCONFINED, Limits, Prepared, Setup
from bisector.trials.gpus import Probes
from bisector.trials.interference import Stops, disk_was_full, lacked_memory
from bisector.trials.machine import cores, this_machine
from bisector.trials.request import make_request, subjects
from bisector.trials.sites import Here, Site
from bisector.trials.slots import Gpus, Ports, Turns
from bisector.trials.variables import matching, passed_on, withheld

# Time lost to other work is added to a limit, up to this many times the limit.
_PATIENCE, _PATIENCE_ALONE = 4, 12
# That correction misses caches and memory bandwidth, so it is trusted only while it is small.
_STARVED_SHARE = 0.15
_MOST_ATTEMPTS = 50
_INTERRUPTED = "Interrupted system call"


class _Discarded(Exception):
    """The trial says nothing, since its environment was spoiled or deleted, or it was stopped."""


def not_run(error: CannotRun, backend: str | None = None) -> Result:
    outcome = Outcome.BROKEN if isinstance(error, Broken) else Outcome.SKIPPED
    trial = Trial(os.urandom(8).hex(), outcome, now(), reason=error.reason, backend=backend)
    trial = replace(trial, unsupported=isinstance(error, Unsupported))
    return Result(trial, error.log or f"{error.reason}\n")


def _about(cell: Cell) -> str:
    return ", ".join(f"{name} {version}" for name, version in cell.packages.items())


class Runner:
    def __init__(self, options: Setup, listings: Listings, listener: Listener) -> None:
        self.width = options.jobs or cores()
        if (most := allocated_cores()) and self.width > most:
            listener.note(f"The allocation has {count(most, 'core')} here, which limits --jobs.")
            self.width = most
        self.looks_ahead = options.disk_budget is None
        self.gpus = Gpus(options.devices)
        self._here = Here(self.gpus)
        self._nodes: Site | None = None
        self._options = options
        self._listings = listings
        self._listener = listener
        self._backends = Backends(options.backend, options.pull, listener, not options.dry_run)
        self._turns = Turns()
        self._ports = Ports()
        self._stops = Stops()
        self._fresh = FreshCaches()
        self._builders: dict[object, Builder] = {}
        self._tracers: dict[Builder, list[str]] = {}
        self._probes = Probes()
        self._targets = cache(
            lambda vendor: build_variables(vendor, self.gpus.survey(vendor).devices)
        )
        self._stamps: dict[str, str] = {}
        self._locks: dict[object, threading.Lock] = defaultdict(threading.Lock)

    def obstacle(self, cell: Cell) -> str | None:
        try:
            self._site(cell).check(cell)
            if cell.platform.needs_image:
                with suppress(NotYet):
                    self._backends.choose(cell.platform, cell.srun is not None)
        except Skipped as error:
            return error.reason
        return None

    def announce(self, cells: Iterable[Cell]) -> None:
        cells = list(cells)
        for pattern in dict.fromkeys(name for cell in cells for name in cell.case.pass_env):
            if not matching([pattern]):
                self._listener.note(f"pass-env {pattern} matches no variable here.")
        for cell in {
            (id(cell.platform), cell.case.gpus, cell.srun): cell for cell in cells
        }.values():
            with suppress(Skipped):
                self.builder(cell)

    def builder(self, cell: Cell) -> Builder:
        self._site(cell).check(cell)
        backend = self._backends.choose(cell.platform, cell.srun is not None)
        with self._locks[backend]:
            if backend not in self._builders:
                budget = self._options.disk_budget
                self._builders[backend] = Builder(
                    backend, self._listings, self._listener, budget, self._turns.turn
                )
            return self._builders[backend]

    def is_built(self, cell: Cell) -> bool:
        with suppress(Skipped, NotYet):
            return self.builder(cell).is_built(self._recipe(cell))
        return False

    def resolve(self, cell: Cell) -> Lock:
        resolution = self.builder(cell).resolve(self._recipe(cell))
        lock = Lock.of(resolution.lines)
        return replace(lock, undated=resolution.undated, python=resolution.python)

    def install(self, cell: Cell) -> Result:
        from bisector.trials.installs import installed

        builder, start, started = self.builder(cell), time.monotonic(), now()
        attempt = builder.attempt(self._recipe(cell))
        trial = Trial(os.urandom(8).hex(), Outcome.PASS, started, time.monotonic() - start)
        return installed(attempt, replace(trial, backend=builder.backend.name))

    def prepare(self, cell: Cell) -> Prepared:
        with self.builder(cell).prepare(self._recipe(cell), _about(cell)) as ready:
            return Prepared(ready.environment, self._sample(cell, ready), ready.folder)

    def run(self, cell: Cell, cut: Limits | None = None) -> Result:
        builder = None
        try:
            builder = self.builder(cell)
            cell = replace(cell, case=self._fresh.claim(cell.case, builder.cache))
            alone = self._ports.needs_alone(cell.case)
            warnings: tuple[str, ...] = ()
            for _ in range(_MOST_ATTEMPTS):
                try:
                    result, disturbed = self._attempt(cell, builder, cut, alone)
                except _Discarded as reason:
                    warnings += reason.args
                    continue
                if alone or not disturbed:
                    trial = replace(result.trial, warnings=result.trial.warnings + warnings)
                    return replace(result, trial=trial)
                alone = True
            raise InfrastructureError(
                "environments keep vanishing or changing during trials. Set BISECTOR_CACHE_DIR to "
                "a folder that nothing else cleans."
            )
        except CannotRun as error:
            return not_run(error, builder.backend.name if builder else None)

    def kind(self, cell: Cell) -> str:
        """Describe what two machines must have in common for their trials to be compared."""
        machine, backend = this_machine(), self.builder(cell).backend.name
        gpus = [f"{name}, driver {driver}" for name, driver in self._here.gpu_models(cell)]
        return "; ".join([machine.cpu, machine.system, *gpus, f"the {backend} backend"])

    def close(self) -> None:
        if self._nodes:
            self._nodes.close()
        self._fresh.close()
        self._backends.close()
        for builder in self._builders.values():
            builder.lasting.close()

    def _recipe(self, cell: Cell) -> Recipe:
        """Return the cell's recipe.

        A build in a container sees no GPU, so variables are added to tell it which there are.
        """
        recipe, vendor = cell.recipe, cell.platform.accelerator
        if not (vendor and recipe.sources and self.builder(cell).backend.contains_trials):
            return recipe
        targets = self._targets(vendor)
        return replace(
            recipe, sources=tuple(replace(s, env=targets | s.env) for s in recipe.sources)
        )

    def _site(self, cell: Cell) -> Site:
        if cell.srun is None:
            return self._here
        from bisector.trials.nodes import Nodes

        with self._locks[Nodes]:
            self._nodes = self._nodes or Nodes(self._options.jobs, self._listener)
            return self._nodes

    def _attempt(
        self, cell: Cell, builder: Builder, cut: Limits | None, alone: bool
    ) -> tuple[Result, bool]:
        """Run one trial. Return its result, and whether other work may have caused it."""
        case = cell.case
        with (
            builder.prepare(self._recipe(cell), _about(cell)) as ready,
            self._site(cell).take(cell) as devices,
        ):
            runtime = self._probes.check(
                cell,
                ready.environment.key,
                devices,
                lambda probe, device: self._supervise(probe, builder, ready, [device], True)[0],
            )
            limited = (
                replace(case, timeout=cut.timeout, idle_timeout=cut.idle_timeout) if cut else case
            )
            with self._turns.turn(alone) as turn:
                if builder.is_discarded(ready):
                    raise _Discarded
                clashes, began = self._ports.clashes, time.monotonic()
                result, facts = self._supervise(
                    replace(cell, case=limited),
                    builder,
                    ready,
                    devices,
                    alone,
                    hurried=bool(cut and cut.timeout < case.timeout),
                    cut=cut,
                )
                if turn.shared and builder.backend.runs_here:
                    self._ports.notice(case, result.log)
                spoiled = facts.get("fingerprint", ready.fingerprint) != ready.fingerprint
                # Only from outside can a sandboxed trial's environment change.
                lost = (spoiled and facts["sandboxed"]) or builder.is_discarded(ready)
                if spoiled:
                    builder.discard(ready)
                if lost and facts["status"] != 0:
                    raise _Discarded
                if by := self._stops.reason_to_retry(case, result.trial, facts, began):
                    raise _Discarded(
                        f"an earlier try was ended by {by}, perhaps from outside, and is not "
                        "counted"
                    )
            sample = self._sample(cell, ready)
            trial = replace(result.trial, sample=cut.sample(sample) if cut else sample)
            trial = replace(trial, runtime=runtime, inputs=self._inputs(cell))
        if devices:
            used = facts["used_device"] or cell.platform.optional_gpu
            may_be_unfit = runtime is None and cell.platform.skips_unfit_builds
            trial = on_gpu(trial, used, may_be_unfit)
        if trial.cached:
            builder.fit_budget()
        if cut and trial.outcome is Outcome.HANG and facts["limit"] and not facts["unkillable"]:
            idle = facts["limit"] == "idle"
            own = (case.idle_timeout or case.timeout) if idle else case.timeout
            early = (cut.idle_timeout or 0 if idle else cut.timeout) < own
            trial = replace(trial, cut_short=early)
        timed_out = trial.outcome is Outcome.HANG and not trial.cut_short
        starved = timed_out and facts["lost"] > _STARVED_SHARE * facts["seconds"]
        clashed = trial.outcome.failed and self._ports.clashes != clashes
        crowded = turn.shared and (starved or clashed or lacked_memory(case, trial, facts))
        # It was still downloading or compiling, and the next trial starts from what it has.
        warming = timed_out and facts["warming"]
        # A signal can interrupt a confined trial's system call while the supervisor looks at it.
        interrupted = cut and cut.confined and trial.failed and _INTERRUPTED in result.log
        disturbed = interrupted or spoiled or facts.get("vanished") or facts["limit"] == "starved"
        return replace(result, trial=trial), bool(disturbed or crowded or warming)

    def _supervise(
        self,
        cell: Cell,
        builder: Builder,
        ready: Ready,
        devices: Sequence[Device],
        alone: bool,
        hurried: bool = False,
        cut: Limits | None = None,
    ) -> tuple[Result, Facts]:
        with self._locks[builder]:
            if builder not in self._tracers:
                self._tracers[builder] = tracer_command(builder)
        blank = Trial(
            os.urandom(8).hex(),
            Outcome.PASS,
            now(),
            environment=ready.environment.key,
            resolved=(ready.environment.cutoff, ready.environment.notes),
            backend=builder.backend.name,
        )
        with ExitStack() as leases:
            request, limits = make_request(cell, builder, ready, devices, leases)
            request["tracer"] = self._tracers[builder]
            request["hurried"] = hurried
            request["measured"] = bool(cut and cut.measured)
            request["stdout_apart"] = bool(cut and cut.stdout_apart)
            request["all_tests"] = bool(cut and cut.all_tests)
            request["metric"] = cut and cut.metric and (cut.metric.pattern, int(cut.metric.flags))
            if cut and cut.confined:
                allowed = cut.allowed | ({"network"} if cell.case.network else set())
                request.update(confined=True, allowed=sorted(allowed), consented=cut.consented)
                limits = replace(limits, network="network" in allowed, is_strict=True)
                if not (limits.network or cut.consented) and (lack := builder.backend.lack):
                    raise Skipped(f"{UNCONFINED} ({lack})")
            if cut and cut.traced:
                request["traced"] = [m for name in cut.traced for m in ready.modules.get(name, ())]
            request["patience"] = _PATIENCE_ALONE if alone else _PATIENCE
            observed = self._site(cell).supervise(cell, builder, ready, request, limits)
        facts, machine = observed.facts, observed.machine
        if lack := facts.get("unconfined"):
            raise Skipped(f"{UNCONFINED} ({lack})")
        log = text(facts["log"])
        log = text(facts["stdout"]) + STDERR_MARK + log if "stdout" in facts else log
        if disk_was_full(facts, log):
            raise disk_full(request["temp"])
        blank = replace(blank, machine=machine.id, **observed.more)
        trial = classify(blank, cell.case, facts, log, observed.gpu_lines)
        asked = text(facts["notes"].get("variables", b"")).split()
        given = [
            name for name, value in request["env"].items() if value is not None or name in cell.env
        ]
        trial = replace(trial, cached=facts["cached"], withheld=withheld(cell.case, given, asked))
        trial = replace(trial, attempts=tuple(map(text, facts.get("attempts", ()))))
        there = Installed(
            ready.folder, ready.modules, subjects(cell, ready), ready.source, ready.built
        )
        trial = check_tested(trial, facts, log, there) if trial.outcome.ran else trial
        for over in (source.over for source in cell.recipe.sources if source.over):
            trial = check_binaries(trial, facts, over)
        if cut and cut.names_tests:
            trial = replace(trial, passed_names=Suite(facts).passed_names())
        if trial.outcome is not Outcome.PASS and not (trial.exception and trial.exception in log):
            told = [trial.signature.title if trial.signature else None, trial.reason]
            log += f"\n[bisector: {'; '.join(filter(None, told))}]\n{trial.stack or ''}\n"
        artifacts = facts["artifacts"]
        if cut and cut.traced:
            artifacts = {**artifacts, STEPS: facts["notes"].get("steps", b"")}
        return Result(trial, log, artifacts, ready.environment, machine), facts

    def _inputs(self, cell: Cell) -> dict[str, str]:
        """Hash the trial's data and passed variables.

        A variable's hash is short, so that a secret cannot be recovered from it.
        """
        for path in cell.case.data.values():
            if path not in self._stamps:
                self._stamps[path] = content_stamp(Path(path))
        data = {f"data {name}": self._stamps[path] for name, path in cell.case.data.items()}
        return data | {f"${name}": digest(value)[:6] for name, value in passed_on(cell).items()}

    def _sample(self, cell: Cell, ready: Ready) -> str:
        hardware = self._site(cell).hardware(cell)
        given = sorted(cell.env.items()), self._inputs(cell), os.environ.get("LD_LIBRARY_PATH")
        return digest(
            ready.environment.key, cell.case.identity, given, hardware, supervision.version()
        )
