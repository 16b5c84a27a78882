"""From `bisect`'s flags to the matrix that it searches."""

import os
import re
from dataclasses import replace
from pathlib import Path

from bisector.backends.gpus.devices import VENDORS
from bisector.bisection.question import Question
from bisector.commands.inherited import inherited
from bisector.commands.requests import BisectRequest, CaseRequest
from bisector.commands.session import with_image, with_srun
from bisector.commands.values import parsed
from bisector.errors import UsageError
from bisector.matrix.axes import with_python
from bisector.matrix.file.load import Matrix, find_case, load_matrix, matrix_for
from bisector.matrix.file.schema import CaseSection, Layer, check_requirement
from bisector.matrix.subject import MatrixSubject
from bisector.paths import project_parts


def find_matrix(request: BisectRequest) -> tuple[Matrix, str]:
    """Return the matrix that has the case, or one that is made for it, and the case's name."""
    case, matrix, command = request.case, request.matrix, list(request.command)
    if request.symptom == "broken" and not (command or case or matrix):
        command = ["install"]  # it is never run, and only names the case
    if case and command:
        raise UsageError(
            f"give --case or a command after --, not both. '{command[0]}' was taken for a command."
        )
    loaded = load_matrix(matrix) if matrix else None
    is_script = case and (os.path.isfile(case) or "/" in case or case.endswith((".py", ".ipynb")))
    if command or (is_script and not (loaded and case in loaded.spec.cases)):
        runs_script = command[1:] and "python" in command[0] and command[1].endswith(".py")
        name = Path(case or command[1 if runs_script else 0]).stem or "command"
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


def with_flags(matrix: Matrix, case: str, request: BisectRequest, question: Question) -> Matrix:
    """Return the matrix with what the flags and the user's shell add."""
    if not matrix.document.root.line and not request.scheduler:
        listed = (side.values for side in (question.good_vars, question.bad_vars) if side)
        own = inherited(os.environ, request.in_container, but=set(request.env).union(*listed))
        request = request.model_copy(update={"pass_env": (*request.pass_env, *own)})
    requirements = list(request.requirements)
    if question.package and question.kind not in ("releases", "commits", "pythons"):
        requirements.append(parsed("--package", check_requirement, question.package) or "")
    if request.python:
        matrix = with_python(matrix, [_whole(request.python)])
    if request.deps:
        matrix = matrix.changed(deps=request.deps)
    matrix = matrix.changed(cases={case: _with_settings(matrix.spec.cases[case], request)})
    last = Layer.model_construct(
        env={name: [value] for name, value in request.env.items()},
        requirements=list(map(_whole, requirements)),
        index_url=request.index_url and _place(request.index_url),
        extra_index_urls=list(map(_place, request.extra_index_url)),
        find_links=list(map(_place, request.find_links)),
    )
    image = question.images[0] if question.images else request.image
    return with_image(with_srun(replace(matrix, last=last), request.srun), image, request.build_arg)


def _with_settings(section: CaseSection, request: CaseRequest) -> CaseSection:
    """Flags replace a case's single values and add to its lists. Their paths start from here."""
    settings = {
        "project": request.project and _here(request.project),
        "files": [*section.files, *map(_here, request.file)],
        "data": section.data | {name: _here(path) for name, path in request.data.items()},
        "pass_env": [*section.pass_env, *request.pass_env],
        "artifacts": [*section.artifacts, *request.artifact],
        "caches": [*section.caches, *request.caches],
        "timeout": request.timeout,
        "idle_timeout": request.idle_timeout,
        "memory": request.memory,
        "repeat": request.repeat,
        "network": request.network,
        "gpus": request.gpus,
        "share_gpu": request.share_gpu,
    }
    return section.model_copy(update={key: value for key, value in settings.items() if value})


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
