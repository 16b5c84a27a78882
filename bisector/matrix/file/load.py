"""Loads a matrix, checks it and reads its files, before any index is asked."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from bisector.backends.apptainer.program import image_name
from bisector.errors import UsageError, did_you_mean
from bisector.matrix.file.cases import LoadedCase, existing, load_case, read_file
from bisector.matrix.file.document import Document, read_document
from bisector.matrix.file.requirements import Gathered, gather
from bisector.matrix.file.schema import Layer, MatrixFile, PlatformSection
from bisector.matrix.file.validate import check, layers, validate
from bisector.model import Image, Platform, Source
from bisector.packages.web import local_repository
from bisector.text import note_credentials

FOLDER = Path("matrices")


@dataclass(frozen=True)
class Matrix:
    document: Document
    folder: Path  # its paths start here
    spec: MatrixFile
    last: Layer = field(default_factory=Layer)  # what flags add, after everything in the file
    typed: str | None = None  # the case that was given on the command line
    callers_gpus: bool = False  # these three are as a `Platform` has them
    optional_gpu: bool = False
    skips_unfit_builds: bool = True
    whole_folder: bool = False  # the typed case sees all of the current folder
    searches_images: bool = False

    @cached_property
    def cases(self) -> dict[str, LoadedCase]:
        return {
            name: load_case(
                self.document,
                Path.cwd() if name == self.typed else self.folder,
                name,
                section,
                name == self.typed,
                self.whole_folder,
                self._tests_given_pythons,
            )
            for name, section in self.spec.cases.items()
        }

    @property
    def _tests_given_pythons(self) -> bool:
        """Say whether Pythons that are already installed are under test, so a case may name one."""
        pythons = (python for section in self.sections.values() for python in section.python or ())
        return self.searches_images or "system" in (*self.spec.python, *pythons)

    @cached_property
    def project_needs(self) -> dict[str, Gathered]:
        """Return, for each case, what its project needs if that is not a package."""
        projects = {name: loaded.project for name, loaded in self.cases.items() if loaded.project}
        return {
            name: gather(
                self.document, ("cases", name, "project"), project.root, list(project.requirements)
            )
            for name, project in projects.items()
        }

    @cached_property
    def sections(self) -> dict[str, PlatformSection]:
        return self.spec.platforms or {"cpu": PlatformSection()}

    @cached_property
    def platforms(self) -> dict[str, Platform]:
        return {name: self._platform(name, section) for name, section in self.sections.items()}

    @cached_property
    def wanted(self) -> dict[int, Gathered]:
        """Return each layer's requirements, by the layer's `id`."""
        placed = [*layers(self.spec), ((), self.last), *(((), s) for s in self.sections.values())]
        for _, layer in placed:
            for name, values in layer.env.items():
                for value in filter(None, values):
                    note_credentials(name, value)
        return {
            id(layer): gather(
                self.document, (*place, "requirements"), self.folder, layer.requirements
            )
            for place, layer in reversed(placed)
        }

    def source(self, package: str) -> Source:
        name = canonicalize_name(package)
        for key, section in self.spec.sources.items():
            if canonicalize_name(key) == name:
                place = ("sources", key, "requirements")
                tools = gather(self.document, place, self.folder, section.requirements)
                repository = section.repository and os.path.expandvars(section.repository)
                if repository and (path := local_repository(repository)):
                    repository = os.path.normpath(self.folder / path.expanduser())
                for variable, value in {**section.env, "": repository or ""}.items():
                    note_credentials(variable, value)
                fields = section.model_dump()
                fields["requirements"] = tuple(tools.requirements)
                fields |= {"repository": repository, "subdirectory": section.subdirectory or ""}
                return Source(name, **fields)
        return Source(name)

    def select(self, kind: str, names: list[str]) -> list[str]:
        """Return the named cases or platforms in the matrix's order, or all if none is named."""
        known = list(self.spec.cases if kind == "case" else self.sections)
        for name in names:
            if name not in known:
                where = self.document.name
                raise UsageError(f"no {kind} '{name}' in {where}. {did_you_mean(name, known)}")
        return [name for name in known if name in names or not names]

    def srun_options(self, cases: Collection[str] = ()) -> list[str]:
        """List the options of every srun that these cases, or all, may run under."""
        own = [section for name, section in self.spec.cases.items() if name in cases or not cases]
        given = [*(each.srun for each in own), *(each.srun for each in self.sections.values())]
        return [options for options in given if options is not None]

    def changed(self, **changes: Any) -> "Matrix":
        return replace(self, spec=self.spec.model_copy(update=changes))

    def _platform(self, name: str, section: PlatformSection) -> Platform:
        place = ("platforms", name)

        def path_of(key: str, noun: str) -> Path:
            return existing(self.document, (*place, key), self.folder, getattr(section, key), noun)

        image = Image(image_name(section.image, self.folder)) if section.image else None
        if section.dockerfile:
            path = path_of("dockerfile", "Dockerfile")
            content = read_file(self.document, (*place, "dockerfile"), path, path.name).content
            context = path_of("context", "context") if section.context else path.parent
            for argument, value in section.build_args.items():
                note_credentials(argument, value)
            text = content.decode("utf-8-sig", "replace")
            image = Image(None, text, str(context), section.build_args, str(path))
        probe = None
        if section.probe:
            path = path_of("probe", "probe")
            probe = read_file(self.document, (*place, "probe"), path, path.name)
        gpus = self.callers_gpus, self.optional_gpu, self.skips_unfit_builds
        return Platform(
            name, section.accelerator, image, section.needs_image, probe, *gpus, section.srun
        )


def load_matrix(name: str) -> Matrix:
    path = Path(name).expanduser()
    if not path.exists():
        known = [str(file) for file in _matrix_files()]
        advice = did_you_mean(name, known) if known else "Write one with `bisector init`."
        raise UsageError(f"there is no matrix at {name}. {advice}")
    document = read_document(path, name)
    matrix = Matrix(document, path.resolve().parent, validate(document))
    # Every mistake in the file shows now, whichever cells are then chosen.
    _ = matrix.cases, matrix.platforms, matrix.wanted
    return matrix


def matrix_for(case: dict[str, Any], name: str) -> Matrix:
    """Build the matrix of one script or command that was given on the command line."""
    document = Document("the command line")
    return Matrix(document, Path.cwd(), check(document, {"cases": {name: case}}), typed=name)


def _matrix_files() -> list[Path]:
    return sorted(p for p in FOLDER.glob("**/*") if p.suffix in (".yaml", ".yml", ".json"))


def find_case(case: str) -> str:
    """Return the one matrix under `matrices/` that has this case."""
    known: dict[str, list[str]] = {}
    unread = []
    for path in _matrix_files():
        try:
            root = read_document(path, str(path)).root.value
        except UsageError as error:
            unread.append(f"\nNot searched: {error}")
            continue
        cases = root["cases"].value if isinstance(root, dict) and "cases" in root else None
        for name in cases if isinstance(cases, dict) else ():
            known.setdefault(name, []).append(str(path))
    if case not in known:
        advice = did_you_mean(case, known) if known else "Give a script's path, or --matrix."
        raise UsageError(
            f"no script '{case}', and no such case in {FOLDER}/. {advice}{''.join(unread)}"
        )
    if len(known[case]) > 1:
        raise UsageError(f"'{case}' is in {' and '.join(known[case])}. Choose one with --matrix.")
    return known[case][0]
