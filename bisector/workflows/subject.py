"""From `bisect`'s flags to the matrix that it searches."""

import os
import re
from dataclasses import replace
from pathlib import Path

from bisector.backends.accelerators import VENDORS
from bisector.bisection.question import Question
from bisector.errors import UsageError
from bisector.matrix.axes import with_python
from bisector.matrix.file.load import Matrix, find_case, load_matrix, matrix_for
from bisector.matrix.file.schema import (
    Layer,
    check_deps,
    check_python,
    check_requirement,
    parse_duration,
)
from bisector.matrix.subject import MatrixSubject
from bisector.workflows.options import BisectOptions, parsed, text, texts
from bisector.workflows.session import with_image


def _find_matrix(case: str | None, matrix: str | None, command: list[str]) -> tuple[Matrix, str]:
    if case and command:
        raise UsageError(
            f"give --case or a command after --, not both. '{command[0]}' was taken for a command."
        )
    loaded = load_matrix(matrix) if matrix else None
    is_script = case and (os.path.isfile(case) or "/" in case or case.endswith(".py"))
    if command or (is_script and not (loaded and case in loaded.spec.cases)):
        name = Path(case or command[0]).stem or "command"
        own = matrix_for({"script": case} if case else {"command": command}, name)
        if not loaded:
            return own, name
        # The matrix gives the rest. Its paths start elsewhere, so the script's must be whole.
        section = own.spec.cases[name]
        section = section.model_copy(update={"script": case and os.path.abspath(case)})
        return loaded.changed(cases={name: section}), name
    if loaded and not case and len(loaded.spec.cases) == 1:
        case = next(iter(loaded.spec.cases))
    if not case:
        raise UsageError("say what to run: --case NAME, --case SCRIPT, or a command after --.")
    loaded = loaded or load_matrix(find_case(case))
    return loaded, loaded.select("case", [case])[0]


def _whole(text: str) -> str:
    """A path on the command line starts from here, not from the matrix."""
    option, path = re.fullmatch(r"(?s)(-[rec]\s*|)(.*)", text).groups()  # type: ignore[union-attr]
    is_path = option or path.startswith((".", "~")) or ("/" in path and os.path.exists(path))
    return f"{option}{os.path.abspath(os.path.expanduser(path))}" if is_path else text


def _place(text: str) -> str:
    return text if "://" in text else os.path.abspath(text)


def matrix_of(options: BisectOptions, question: Question) -> tuple[Matrix, str]:
    """The matrix with what the flags add, and the name of the case in it."""
    matrix, case = _find_matrix(text(options.case), text(options.matrix), texts(options.command))
    requirements = texts(options.requirements)
    if question.package and question.kind in ("dates", "freezes", "images"):
        requirements.append(question.package)
    for requirement in requirements:
        parsed("--with", check_requirement, requirement)
    if chosen := parsed("--python", check_python, options.python):
        matrix = with_python(matrix, [_whole(chosen)])
    if when := parsed("--deps", check_deps, options.deps):
        matrix = matrix.changed(deps=when)
    section = matrix.spec.cases[case]
    changes = {
        "timeout": parsed("--timeout", parse_duration, options.timeout) or section.timeout,
        "files": [*section.files, *map(os.path.abspath, texts(options.file))],
    }
    matrix = matrix.changed(cases={case: section.model_copy(update=changes)})
    last = Layer.model_construct(
        requirements=list(map(_whole, requirements)),
        index_url=options.index_url and _place(options.index_url),
        extra_index_urls=list(map(_place, options.extra_index_url)),
        find_links=list(map(_place, texts(options.find_links))),
    )
    image = question.images[0] if question.images else options.image
    return with_image(replace(matrix, last=last), image, texts(options.build_arg)), case


def control_caveat(subject: MatrixSubject) -> str | None:
    needed = subject.case.accelerator
    if not needed or not subject.is_control:
        return None
    here = f"a {subject.accelerator} GPU" if subject.accelerator else "a CPU"
    cause = f": {subject.missing.partition(': ')[2] or subject.missing}" if subject.missing else ""
    runtime = needed.upper().replace("ROCM", "ROCm")
    return (
        f"{subject.case.name} needs {runtime}, on an {VENDORS[needed]} GPU{cause}. "
        f"It runs here only as a control: a pass on {here} says nothing about the GPU bug."
    )
