"""Turns a case's section into a `Case`, with its command and the content of its files."""

import glob
import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from bisector.errors import UsageError, did_you_mean
from bisector.ignored import ignored_by_git
from bisector.matrix.file import notebooks
from bisector.matrix.file.document import Document, Place
from bisector.matrix.file.interpreter import redirected
from bisector.matrix.file.project import Project, read_project
from bisector.matrix.file.pytest_setup import find_setup, pytest_arguments
from bisector.matrix.file.schema import CaseSection, check_requirement
from bisector.model import Case, CaseFile
from bisector.packages.projects import Pyproject, Table, script_metadata
from bisector.paths import own_files, project_parts, tree_stamp

MOST_BYTES = 256 * 2**20  # of one case's files, which are copied for every trial
_SHELL_WORDS = {"|", "||", "&&", ";", ">", ">>", "<", "2>&1"}


@dataclass(frozen=True)
class LoadedCase:
    case: Case
    # From the script's PEP 723 block, a notebook's install lines or the project.
    dependencies: tuple[str, ...] = ()
    requires_python: str | None = None
    tools: tuple[str, ...] = ()  # what runs it, such as pytest and its plugins
    project: Project | None = None
    script: Pyproject | None = None  # its PEP 723 block, for its sources and indexes


def existing(document: Document, place: Place, folder: Path, name: str, noun: str) -> Path:
    path = Path(os.path.normpath(folder / os.path.expanduser(name)))
    if not os.path.exists(path):
        near = [p.name for p in path.parent.iterdir()] if os.path.isdir(path.parent) else []
        advice = did_you_mean(path.name, near) if near else ""
        advice = advice if advice.startswith("Did") else "Correct the path."
        base = " Paths start from the matrix's folder." if document.root.line else ""
        raise document.error(place, f"the {noun} '{name}' does not exist.{base} {advice}")
    return path


def read_file(document: Document, place: Place, path: Path, name: str) -> CaseFile:
    try:
        return CaseFile(name, path.read_bytes(), os.access(path, os.X_OK), str(path.absolute()))
    except OSError as error:
        raise document.error(
            place, f"cannot read {path}: {error.strerror}. Name a file."
        ) from error


def load_case(
    document: Document,
    folder: Path,
    name: str,
    section: CaseSection,
    typed: bool = False,
    whole_folder: bool = False,
    keeps_command: bool = False,
) -> LoadedCase:
    """Load a case. One `typed` on the command line starts in `folder`, even within a project.

    It sees the `whole_folder` if so asked. Unless it `keeps_command`, one that names another Python
    is pointed at the environment's.
    """
    place = ("cases", name)
    project = None
    if section.project:
        project = _project(document, (*place, "project"), folder, section.project)
    elif whole_folder:
        # Nothing of it is installed, but its packages still come from its own indexes.
        here = read_project(folder, "")
        project = Project(folder, declared=here.declared if here else None)
    start = (
        project.root if project and not (typed and folder.is_relative_to(project.root)) else folder
    )
    listed = [
        os.path.join(folder, pattern) if start != folder else pattern for pattern in section.files
    ]
    paths = _listed_files(document, (*place, "files"), start, listed)
    root, tools = project.root if project else start, []
    if section.script:
        script = existing(document, (*place, "script"), folder, section.script, "script")
        own = (
            os.path.relpath(script, start)
            if project and script.is_relative_to(root)
            else script.name
        )
        target = next((target for target, path in paths.items() if path == script), own)
        paths[target] = script
        if script.suffix == ".sh" and not keeps_command:
            _redirected(document, (*place, "script"), ["bash", section.script], folder)
        runner = "bash" if script.suffix == ".sh" else "python"
        command = [runner, f"./{target}" if target.startswith("-") else target]
    else:
        command = _split(document, (*place, "command"), section.command or "")
        if not keeps_command:
            command = _redirected(document, (*place, "command"), command, start)
        if (arguments := pytest_arguments(command)) is not None:
            setup = find_setup(start, arguments)
            tools = [*setup.tools, *(project.test_requirements if project else ())]
            if not project:
                root = setup.root
                paths = {os.path.relpath(path, start): path for path in setup.files} | paths
        inside = root if project or arguments is not None else start
        command = [
            _bring(word, number, start, inside, paths, section)
            for number, word in enumerate(command)
        ]
    if sum(path.stat().st_size for path in paths.values()) > MOST_BYTES:
        message = f"the case's files are past the limit of {MOST_BYTES >> 20} MB."
        raise document.error(
            (*place, "files"), f"{message} Put large ones under 'data', or use 'project'."
        )
    workdir = os.path.relpath(start, root) if start != root else ""
    files = {
        t: read_file(document, place, path, os.path.normpath(os.path.join(workdir, t)))
        for t, path in sorted(paths.items())
    }
    words = [*listed, *(word.partition("::")[0] for word in command)]
    one_by_one = {Path(os.path.normpath(start / os.path.expanduser(word))) for word in words}
    unnamed = {t: path for t, path in paths.items() if path not in one_by_one and t not in words}
    ignored = ignored_by_git(unnamed.values())
    files |= {t: replace(files[t], ignored=True) for t, p in unnamed.items() if p in ignored}
    data = {
        key: str(existing(document, (*place, "data", key), folder, path, "data"))
        for key, path in section.data.items()
    }
    if clash := data.keys() & {target.partition("/")[0] for target in files}:
        raise document.error((*place, "data"), f"'{min(clash)}' is also a file. Rename the data.")
    # A script that is named by its whole path is carried as a copy.
    named = (f".named/{os.path.basename(w)}" if os.path.isabs(w) else w for w in command[:2])
    main = next((word for word in named if word in files), None)
    metadata = _metadata(document, (*place, "script"), files[main]) if main else {}
    dependencies = tuple(metadata.get("dependencies", ()))
    requires_python = str(metadata.get("requires-python", "")) or None
    declared = None
    if main and metadata.get("tool"):
        declared = Pyproject.of_script(paths[main].parent, metadata)
    if section.script and section.script.endswith(".ipynb"):
        try:
            notebook = notebooks.read_notebook(files[target].content)
        except ValueError as error:
            raise document.error((*place, "script"), f"{section.script}: {error}.") from error
        files[target] = replace(files[target], content=notebook.content)
        files[notebooks.RUNNER] = notebooks.runner(os.path.join(workdir, notebooks.RUNNER))
        command.insert(1, notebooks.RUNNER)
        dependencies, tools = notebook.requirements, ["ipython"]
    shared = CaseSection.model_fields.keys() & Case.__dataclass_fields__.keys()
    settings = {
        key: getattr(section, key)
        for key in shared - {"command", "files", "data", "pass_env", "project"}
    }
    settings["artifacts"] = tuple(section.artifacts)
    settings["caches"] = None if "off" in section.caches else tuple(section.caches)
    case = Case(name, tuple(command), tuple(files.values()), data, workdir=workdir, **settings)
    if project:
        stamp = tree_stamp(root, whole_folder)
        case = replace(case, project=str(root), project_stamp=stamp, whole_folder=whole_folder)
        requires_python = ",".join(filter(None, [requires_python, project.requires_python])) or None
    return LoadedCase(
        case, dependencies, requires_python, tuple(dict.fromkeys(tools)), project, declared
    )


def _redirected(document: Document, place: Place, command: list[str], start: Path) -> list[str]:
    try:
        return list(redirected(command, start).command)
    except UsageError as error:
        raise document.error(place, str(error)) from error


def _project(document: Document, place: Place, folder: Path, text: str) -> Project:
    path, extras = project_parts(text)
    root = existing(document, place, folder, str(path), "project")
    if project := read_project(root, extras):
        return project
    raise document.error(
        place,
        f"{root} is not a project's folder: it has no pyproject.toml, setup.py or "
        "requirements.txt. "
        "Give the project's top, or copy loose files with --file or 'files'.",
    )


def _listed_files(
    document: Document, place: Place, folder: Path, names: list[str]
) -> dict[str, Path]:
    """Return the listed files by their paths in the trial's folder.

    Each keeps its path from the matrix's folder, or only its name if it is outside.
    """
    paths: dict[str, Path] = {}
    for pattern in names:
        for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)) or [pattern]:
            path = existing(document, place, folder, name, "file")
            inside = path.is_relative_to(folder)
            top = path.relative_to(folder) if inside else Path(path.name)
            top = Path() if folder.is_relative_to(path) else top
            for below in own_files(path) if path.is_dir() else [""]:
                if paths.setdefault(str(top / below), path / below) != path / below:
                    message = (
                        f"two files would both be '{top / below}'. List their folders instead."
                    )
                    raise document.error(place, message)
    return paths


def _split(document: Document, place: Place, command: str | list[str]) -> list[str]:
    if isinstance(command, list):
        return command
    try:
        words, typed = shlex.split(command), shlex.split(command, posix=False)
    except ValueError as error:
        try:
            words = typed = shlex.split(command)
        except ValueError:
            message = f"the command cannot be split: {error}. Close the quote, or write a list."
            raise document.error(place, message) from error
    if not words:
        raise document.error(place, "the command is empty. Give it a program to run.")
    if _SHELL_WORDS.intersection(typed) or re.match(r"\w+=", words[0]):
        message = "the command runs without a shell. Put variables under 'env', or write"
        raise document.error(place, f'{message} [sh, -c, "..."].')
    return words


def _bring(
    word: str, position: int, folder: Path, root: Path, paths: dict[str, Path], case: CaseSection
) -> str:
    """Add a script that the command names to `paths`, and return the word to use for it.

    The user need not list the script: it is copied anyway, so that it counts as part of the case.
    """
    name, colons, test = word.partition("::")
    path = Path(os.path.normpath(folder / name))
    program = position == 0 and name.startswith(".")
    if not (program or name.endswith((".py", ".sh"))) or not os.path.isfile(path):
        return word
    if name.partition("/")[0] in case.data:
        return word
    if os.path.isabs(name) and not (case.project and path.is_relative_to(root)):
        # It runs where it is, beside whatever it imports. The copy makes an edit a new case.
        paths.setdefault(f".named/{path.name}", path)
        return word
    inside = os.path.relpath(path, folder) if path.is_relative_to(root) else path.name
    target = next((target for target, known in paths.items() if known == path), inside)
    paths[target] = path
    return ("./" if program else "") + target + colons + test


def _metadata(document: Document, place: Place, script: CaseFile) -> Table:
    """Return a script's PEP 723 block, with its dependencies checked."""
    try:
        metadata = script_metadata(script.content.decode("utf-8-sig", "replace"))
        dependencies = metadata.get("dependencies", [])
        if not isinstance(dependencies, list):
            raise ValueError("'dependencies' must be a list")
        checked = tuple(check_requirement(str(line)) for line in dependencies)
    except ValueError as error:
        message = f"the '# /// script' block of {script.path} is not valid: {error}. Correct it."
        raise document.error(place, message) from error
    return {**metadata, "dependencies": checked}
