"""From `bisect`'s flags to the matrix that it searches."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bisector.backends.gpus.devices import VENDORS
from bisector.bisection.question import Question
from bisector.environments.source.wheels import project_parts
from bisector.errors import UsageError
from bisector.matrix.axes import with_python
from bisector.matrix.file.load import Matrix, find_case, load_matrix, matrix_for
from bisector.matrix.file.schema import (
    CaseSection,
    Layer,
    check_deps,
    check_python,
    check_requirement,
)
from bisector.matrix.file.settings import by_key
from bisector.matrix.file.validate import first_fault
from bisector.matrix.subject import MatrixSubject
from bisector.workflows.options import BisectOptions, parsed, text, texts
from bisector.workflows.session import with_image


def _find_matrix(case: str | None, matrix: str | None, command: list[str]) -> tuple[Matrix, str]:
    if case and command:
        raise UsageError(
            f"give --case or a command after --, not both. '{command[0]}' was taken for a command."
        )
    loaded = load_matrix(matrix) if matrix else None
    is_script = case and (os.path.isfile(case) or "/" in case or case.endswith((".py", ".ipynb")))
    if command or (is_script and not (loaded and case in loaded.spec.cases)):
        name = Path(case or command[0]).stem or "command"
        own = matrix_for({"script": case} if case else {"command": command}, name)
        if not loaded:
            return own, name
        return replace(loaded.changed(cases=own.spec.cases), typed=name), name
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
    command = texts(options.command)
    if options.symptom == "broken" and not (command or options.case or options.matrix):
        command = ["install"]  # it is never run, and only names the case
    matrix, case = _find_matrix(text(options.case), text(options.matrix), command)
    requirements = texts(options.requirements)
    if question.package and question.kind in ("dates", "freezes", "images"):
        requirements.append(question.package)
    for requirement in requirements:
        parsed("--with", check_requirement, requirement)
    if chosen := parsed("--python", check_python, options.python):
        matrix = with_python(matrix, [_whole(chosen)])
    if when := parsed("--deps", check_deps, options.deps):
        matrix = matrix.changed(deps=when)
    section, given = matrix.spec.cases[case], _case_settings(options)
    changes = {key: getattr(given, key) for key in given.model_fields_set - {"script", "env"}}
    for key, value in changes.items():
        if isinstance(value, list | dict):  # flags add to these
            before = getattr(section, key)
            changes[key] = before + value if isinstance(value, list) else before | value
    matrix = matrix.changed(cases={case: section.model_copy(update=changes)})
    last = Layer.model_construct(
        env=given.env,
        requirements=list(map(_whole, requirements)),
        index_url=options.index_url and _place(options.index_url),
        extra_index_urls=list(map(_place, options.extra_index_url)),
        find_links=list(map(_place, texts(options.find_links))),
    )
    image = question.images[0] if question.images else options.image
    return with_image(replace(matrix, last=last), image, texts(options.build_arg)), case


def _case_settings(options: BisectOptions) -> CaseSection:
    """Checked as a matrix's are, and with paths that start from here."""
    given: dict[str, Any] = {"script": "unused"}
    for key, (field, described) in by_key().items():
        value, spelled = getattr(options, field), described.names(field)[0]
        if described.metavar.startswith("NAME="):
            for pair in value:
                if not all(pair.partition("=")[:2]):
                    way_out = " To pass on your own, use --pass-env." * (key == "env")
                    raise UsageError(f"{spelled} {pair}: write it as {described.metavar}.{way_out}")
            value = dict(pair.split("=", 1) for pair in value)
        if key == "env":
            value = {name: None if text == "null" else text for name, text in value.items()}
        elif key == "data":
            value = {name: path and _here(path) for name, path in value.items()}
        elif key in ("files", "project") and value:
            value = list(map(_here, value)) if described.many else _here(value)
        if value:
            given[key.replace("_", "-")] = list(value) if isinstance(value, tuple) else value
    try:
        return CaseSection.model_validate(given)
    except ValidationError as error:
        place, cause = first_fault(error)
        field, described = by_key()[str(place[0]).replace("-", "_")]
        raise UsageError(f"{described.names(field)[0]}: {cause}.") from error


def _here(text: str) -> str:
    path, extras = project_parts(text) if "*" not in text else (text, "")
    return os.path.abspath(os.path.expanduser(path)) + extras


def control_caveat(subject: MatrixSubject) -> str | None:
    needed = subject.case.accelerator
    if not needed or not subject.is_control:
        return None
    here = f"a {subject.accelerator} GPU" if subject.accelerator else "a CPU"
    cause = f": {subject.missing.partition(': ')[2] or subject.missing}" if subject.missing else ""
    runtime = needed.upper().replace("ROCM", "ROCm")
    return (
        f"{subject.case.name} needs {runtime}, on an {VENDORS[needed]} GPU{cause}. "
        f"The bug cannot show here: the case runs only as a control, and a pass on {here} says "
        "nothing about it."
    )
