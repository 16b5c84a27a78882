"""Which GPUs the flags ask for, and whether they are there."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bisector.backends.gpus.access import hides_all, survey
from bisector.backends.gpus.devices import VENDORS
from bisector.backends.slurm.options import asks_for_gpus
from bisector.commands.requests import BisectRequest, CaseRequest, Request
from bisector.errors import InfrastructureError, UsageError
from bisector.matrix.file.load import Matrix
from bisector.progress import Listener


def check_devices(matrix: Matrix, request: Request) -> None:
    """On a machine with no GPU, a matrix's GPU platforms are skipped, and say why."""
    if not (chosen := request.devices) or request.scheduler:
        return
    if matrix.srun_options():
        raise UsageError("--devices would be ignored under srun. Ask for GPUs in its options.")
    wanted = {section.accelerator for section in matrix.sections.values()} - {None}
    surveys = [survey(vendor, range(1024)) for vendor in VENDORS if vendor in wanted or not wanted]
    present = sorted({device.index for found in surveys for device in found.devices})
    if (missing := set(chosen) - set(present)) and (present or not wanted):
        here = (
            f"The GPUs here are {', '.join(map(str, present))}"
            if present
            else f"There is {surveys[0].trouble}"
        )
        raise UsageError(f"--devices: no GPU {min(missing)}. {here}. See `bisector doctor`.")
    if not wanted:
        raise UsageError(
            "--devices would be ignored, since no platform has an 'accelerator'. Leave it out."
        )


def with_gpus(matrix: Matrix, case: str, request: CaseRequest, listener: Listener) -> Matrix:
    asked, has_file = request.accelerator, bool(matrix.document.root.line)
    srun = matrix.srun_options([case])
    is_here = not request.scheduler and not srun
    if isinstance(request, BisectRequest) and request.match:  # it may ask for just that failure
        matrix = replace(matrix, skips_unfit_builds=False)
    if matrix.spec.platforms and has_file and asked not in (None, "auto"):
        kept = {n: s for n, s in matrix.sections.items() if (s.accelerator or "cpu") == asked}
        if not kept and len(matrix.sections) > 1:
            raise UsageError(
                f"--accelerator {asked}: {matrix.document.name} has no such platform. Add one."
            )
        if kept:
            check_devices(matrix := matrix.changed(platforms=kept), request)
            return matrix
    elif has_file and (asked is None or any(s.accelerator for s in matrix.sections.values())):
        if (needed := matrix.spec.cases[case].accelerator) and is_here:
            platforms = request.platform or matrix.sections
            usable = {matrix.sections[p].accelerator for p in platforms if p in matrix.sections}
            _require_working_drivers([needed] if needed in usable else [])
        check_devices(matrix, request)
        return matrix
    chosen = request.devices
    vendor = asked if asked in VENDORS else None
    if asked in (None, "auto") and is_here:
        vendor = _vendor_here(chosen)
    elif asked in (None, "auto") and any(map(asks_for_gpus, srun)):
        vendor = "rocm" if survey("rocm").devices else "cuda"  # a login node may have neither
    callers = asked != "cpu" and not chosen and request.gpus is None
    if request.gpus and asked in (None, "auto") and not srun:
        present = len(survey(vendor, chosen).devices) if vendor else 0
        if present < matrix.spec.cases[case].gpus:
            listener.note(
                f"--gpus {request.gpus}: the case runs with the {present} that there are."
            )
            fewer = matrix.spec.cases[case].model_copy(update={"gpus": max(present, 1)})
            matrix = matrix.changed(cases={case: fewer})
    [(name, section)] = list(matrix.sections.items())[:1]
    only = {
        name if has_file else vendor or "cpu": section.model_copy(update={"accelerator": vendor})
    }
    matrix = replace(
        matrix.changed(platforms=only),
        callers_gpus=callers,
        optional_gpu=asked not in VENDORS,
        skips_unfit_builds=False,
    )
    check_devices(matrix, request)
    return matrix


def _vendor_here(chosen: Sequence[int] | None) -> str | None:
    for vendor in VENDORS:
        if survey(vendor, chosen and range(1024)).devices:
            return vendor
    _require_working_drivers(VENDORS)
    return None


def _require_working_drivers(vendors: Iterable[str]) -> None:
    """Stop if a driver is broken, since a search on the CPU would answer another question."""
    for vendor in vendors:
        found = survey(vendor)
        if found.is_broken and not hides_all(vendor):
            raise InfrastructureError(
                f"{found.trouble}. Mend the driver, which may take a restart; or search without "
                "the GPU, with --accelerator cpu."
            )
