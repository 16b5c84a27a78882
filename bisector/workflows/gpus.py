"""Which GPUs the flags ask for, and whether they are there."""

from dataclasses import replace

from bisector.backends.gpus.access import survey
from bisector.backends.gpus.devices import VENDORS
from bisector.errors import UsageError
from bisector.matrix.file.load import Matrix
from bisector.progress import Listener
from bisector.workflows.options import BisectOptions, Options, parsed


def chosen_devices(options: Options) -> tuple[int, ...] | None:
    def numbers(text: str) -> tuple[int, ...]:
        words = text.replace(",", " ").split()
        if not words or not all(word.isdecimal() and len(word) < 6 for word in words):
            raise ValueError(f"'{text}' is not a list of GPU numbers. Write it as 0,1")
        return tuple(map(int, words))

    return parsed("--devices", numbers, options.devices)


def check_devices(matrix: Matrix, options: Options) -> None:
    """On a machine with no card, a matrix's GPU platforms are skipped, and say why."""
    if not (chosen := chosen_devices(options)) or options.scheduler:
        return
    wanted = {section.accelerator for section in matrix.sections.values()} - {None}
    surveys = [survey(vendor, range(1024)) for vendor in VENDORS if vendor in wanted or not wanted]
    present = sorted({device.index for found in surveys for device in found.devices})
    if (missing := set(chosen) - set(present)) and (present or not wanted):
        here = (
            f"The cards here are {', '.join(map(str, present))}"
            if present
            else f"There is {surveys[0].trouble}"
        )
        raise UsageError(f"--devices: no GPU {min(missing)}. {here}. See `bisector doctor`.")
    if not wanted:
        raise UsageError(
            "--devices would be ignored, since no platform has an 'accelerator'. Leave it out."
        )


def with_gpus(matrix: Matrix, case: str, options: BisectOptions, listener: Listener) -> Matrix:
    asked, has_file = options.accelerator, bool(matrix.document.root.line)
    if matrix.spec.platforms and has_file and asked not in (None, "auto"):
        kept = {n: s for n, s in matrix.sections.items() if (s.accelerator or "cpu") == asked}
        if not kept and len(matrix.sections) > 1:
            raise UsageError(
                f"--accelerator {asked}: {matrix.document.name} has no such platform. Add one."
            )
        if kept:
            check_devices(matrix := matrix.changed(platforms=kept), options)
            return matrix
    elif has_file and (asked is None or any(s.accelerator for s in matrix.sections.values())):
        check_devices(matrix, options)
        return matrix
    chosen = chosen_devices(options)
    vendor = asked if asked in VENDORS else None
    if asked in (None, "auto") and not options.scheduler:
        vendor = next(
            (name for name in VENDORS if survey(name, chosen and range(1024)).devices), None
        )
    callers = asked != "cpu" and not chosen and options.gpus is None
    if options.gpus and asked in (None, "auto"):
        cards = len(survey(vendor, chosen).devices) if vendor else 0
        if cards < matrix.spec.cases[case].gpus:
            listener.note(f"--gpus {options.gpus}: the case runs with the {cards} that there are.")
            fewer = matrix.spec.cases[case].model_copy(update={"gpus": max(cards, 1)})
            matrix = matrix.changed(cases={case: fewer})
    [(name, section)] = list(matrix.sections.items())[:1]
    platforms = {
        name if has_file else vendor or "cpu": section.model_copy(update={"accelerator": vendor})
    }
    matrix = replace(
        matrix.changed(platforms=platforms), callers_gpus=callers, optional_gpu=asked not in VENDORS
    )
    check_devices(matrix, options)
    return matrix
