"""Work out what a stored cell needs to run elsewhere, and what cannot be taken along."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from bisector.backends.apptainer.program import is_image_path
from bisector.environments.worktree import cases_files
from bisector.errors import UsageError
from bisector.hiding.harmless import is_secret_name
from bisector.hiding.known import is_made_up
from bisector.hiding.references import HIDDEN, REFERENCE, reference
from bisector.hiding.replace import bytes_with_references, redact_for_store, without_login
from bisector.ignored import ignored_by_git
from bisector.model import CaseFile, Cell, Environment, OwnIndex, Source
from bisector.outcomes import Trial
from bisector.packages.conda.settings import public_server
from bisector.packages.conda.specs import is_conda
from bisector.packages.lock import NO_PACKAGE_REMARK, Origin, Pin, lock_of
from bisector.packages.requirement import name_of
from bisector.paths import project_files, tree_stamp
from bisector.reports.export.modules import local_modules
from bisector.reports.view.entries import Entry
from bisector.results.hidden import (
    hidden_cell,
    needed_by_files,
    note_file,
    variables_in,
    variables_in_file,
    with_texts,
)
from bisector.text import count, names

SOURCE_DIR = re.compile(r"\$BISECTOR_SOURCE_DIR\b|\$\{BISECTOR_SOURCE_DIR\}")
MOST_REPEATS = 1000
MOST_PROJECT_BYTES = 500 * 2**20
_ON_THIS_MACHINE = re.compile(
    r"(?:git\+)?(?:file:|/|\.|\w+://(?:localhost|127\.[\d.]+|\[::1])[:/])"
)


@dataclass(frozen=True)
class Build:
    """This package is compiled, not installed from the lock."""

    source: Source
    pin: Pin | None

    @property
    def repository(self) -> str | None:
        if not self.source.commit:
            return None
        if found := re.search(r" @ git\+(\S+)@\w+", self.pin.line if self.pin else ""):
            return found[1]
        return self.source.repository and without_login(self.source.repository)


@dataclass(frozen=True)
class Plan:
    entry: Entry
    trial: Trial
    environment: Environment
    suffix: str = ""  # of its files' names, where two sides share a folder

    @cached_property
    def cell(self) -> Cell:
        """Return the cell, hidden once more: this shell may hold secrets that are new."""
        return hidden_cell(self.entry.cell)

    @property
    def python(self) -> str:
        return re.sub(r"[^\w.+]", "", self.environment.python)

    @property
    def minor(self) -> str:
        return ".".join(self.python.split(".")[:2])

    @property
    def exact_python(self) -> bool:
        return self.cell.python == self.python

    @property
    def system(self) -> bool:
        return self.environment.provider == "system"

    @property
    def cutoff(self) -> str | None:
        return self.environment.cutoff

    @cached_property
    def lock(self) -> str:
        lines = self.as_listed(self.environment.lock).splitlines(keepends=True)
        lock = "".join(
            line for line in lines if NO_PACKAGE_REMARK not in line and not is_conda(line.strip())
        )
        # Editable, so that compiled parts are built where the case will import them from.
        return lock.replace(self.project.line, "-e ./case") if self.project else lock

    @cached_property
    def conda_list(self) -> str:
        """Return conda's builds as its explicit list has them, or "" if there are none."""
        if not (files := self.environment.conda_files):
            return ""
        urls = (file if "://" in file else f"{public_server()}/{file}" for file in files)
        return self.as_listed("".join(f"{line}\n" for line in ("@EXPLICIT", *urls)))

    @staticmethod
    def as_listed(lines: str) -> str:
        """Return requirements as their file has them, where uv fills in a `${VARIABLE}`."""
        return REFERENCE.sub(r"${\1}", without_login(redact_for_store(lines)))

    @cached_property
    def _pins(self) -> dict[str, Pin]:
        pins = lock_of(self.environment).pins
        return {n: Pin.parse(without_login(redact_for_store(p.line))) for n, p in pins.items()}

    @cached_property
    def project(self) -> Pin | None:
        """Return the pin of the case's project, if it was installed from an existing tree."""
        root = self.cell.case.project
        pins = self._pins.values() if root and os.path.isdir(root) else ()
        return next((pin for pin in pins if pin.line.endswith(Path(root or "").as_uri())), None)

    @property
    def _is_plain_folder(self) -> bool:
        """Say whether the case ran in a folder that is no project, and so may hold anything."""
        return self.cell.case.whole_folder and not self.project

    @cached_property
    def files(self) -> dict[str, CaseFile]:
        """Return what case/ holds, by path, with references in the place of secrets."""
        root = Path(self.entry.cell.case.project or "")
        paths = {name: root / name for name in self._project_files if name not in self.ignored}
        if sum(path.lstat().st_size for path in paths.values()) > MOST_PROJECT_BYTES:
            raise UsageError(
                f"the project at {root} is over the limit of {MOST_PROJECT_BYTES >> 20} MB. "
                "Run `bisector shrink` first, or have git ignore its large files."
            )
        try:
            # A link may lead out of the project, to something that is not meant to be published.
            contents = {
                name: path.read_bytes()
                for name, path in paths.items()
                if path.is_file() and path.resolve().is_relative_to(root.resolve())
            }
        except OSError as error:
            raise UsageError(
                f"cannot read {error.filename}: {error.strerror}. Have git ignore it."
            ) from error
        for name, content in contents.items():
            note_file(name, content)
        files = {
            name: CaseFile(name, bytes_with_references(content), os.access(paths[name], os.X_OK))
            for name, content in contents.items()
        }
        return files | {file.path: file for file in self.cell.case.files if not file.ignored}

    @cached_property
    def ignored(self) -> list[str]:
        """List the files that are left out because git ignores them."""
        case = self.cell.case
        paths = {name: Path(case.project or "", name).resolve() for name in self._project_files}
        ignored = ignored_by_git(paths.values())
        own = {name: path in ignored for name, path in paths.items()}
        own |= {file.path: file.ignored for file in case.files}
        return sorted(name for name, is_ignored in own.items() if is_ignored)

    @cached_property
    def to_fill(self) -> dict[str, list[str]]:
        """Return the variables that each file refers to, for the files that refer to any."""
        found = {path: variables_in_file(file.content) for path, file in self.files.items()}
        return {path: own for path, own in found.items() if own}

    @cached_property
    def _project_files(self) -> list[str]:
        """List the project's files, except a package that would hide the version under test."""
        root = self.cell.case.project
        if not root or not os.path.isdir(root):
            return []
        if self._is_plain_folder:
            return local_modules(self.cell.case, Path(root))
        if self.tree:
            return cases_files(Path(root), self.tree.source)
        tested = {*map(name_of, self.cell.packages), *(s.package for s in self.cell.recipe.sources)}
        modules = {name.replace("-", "_") for name in tested}
        modules |= {name.partition(".")[0] for name in self.trial.loaded}
        hiding = re.compile(
            rf"(?i)(?:src/|lib/|python/)?(?:{'|'.join(map(re.escape, modules))})(?:/|\.py$)"
        )
        return [
            name for name in project_files(Path(root)) if self.project or not hiding.match(name)
        ]

    @cached_property
    def builds(self) -> list[Build]:
        sources = (s for s in self.cell.recipe.sources if not (s.wheel_index and s.commit))
        return [
            Build(s, self._pins.get(name_of(s.over.requirement) if s.over else s.package))
            for s in sources
        ]

    @property
    def tree(self) -> Build | None:
        """Return the commit whose files the case runs in, if it ran in a commit's."""
        in_project = self.builds if self.cell.case.project else ()
        return next((build for build in in_project if build.source.is_project), None)

    @property
    def is_package(self) -> bool:
        """Say whether the commit was installed. If not, the case only runs in its files."""
        return NO_PACKAGE_REMARK not in self.environment.lock

    @property
    def _own_indexes(self) -> tuple[OwnIndex, ...]:
        return with_texts(self.environment.own_indexes, redact_for_store)

    @property
    def own_indexes(self) -> list[tuple[list[str], list[str]]]:
        """List uv's flags for each index that serves only its own packages, with those."""
        served: dict[tuple[str, bool], list[str]] = {}
        for own in self._own_indexes:
            served.setdefault((own.url, own.flat), []).append(self._pins[own.package].requirement)
        return [
            (["--no-index", f"--find-links={url}"] if flat else [f"--default-index={url}"], pins)
            for (url, flat), pins in served.items()
        ]

    @property
    def installed_again(self) -> list[str]:
        """List the requirements to install once more, in order, so that the same files win."""
        overlapping = [name for group in self.environment.overlaps for name in group[1:]]
        last = list(map(name_of, self.cell.recipe.installed_last))
        names = [*(name for name in overlapping if name not in last), *last]
        apart = {self.project, *(build.pin for build in self.builds)}
        pins = [self._pins[name] for name in names if name in self._pins]
        return [pin.requirement for pin in pins if pin not in apart]

    def flags_for(self, requirement: str) -> list[str]:
        """Return the flags that choose a requirement's own index, if it has one."""
        return next((flags for flags, pins in self.own_indexes if requirement in pins), [])

    def tools(self, source: Source) -> list[str]:
        """List the packages that are installed only for this build."""
        basics = set() if source.isolated else {"setuptools", "wheel"}
        missing = sorted(basics.difference(self.environment.packages))
        return [*missing, *map(without_login, source.requirements)]

    @property
    def checkout(self) -> Build | None:
        """Return the build whose checkout the case finds in BISECTOR_SOURCE_DIR."""
        return next((build for build in self.builds if build.repository), None)

    @property
    def variables(self) -> dict[str, str | None]:
        device = "cuda" if self.cell.platform.accelerator else "cpu"
        own = {
            name: value
            for name, value in self.cell.env.items()
            if value != reference(name) and not _lacks_a_reference(value)
        }
        return {"BISECTOR_DEVICE": device, **own}

    @cached_property
    def needed(self) -> list[str]:
        """List the variables that whoever runs the case must set."""
        env = self.cell.env
        needed = [name for name, value in env.items() if _lacks_a_reference(value)]
        needed += variables_in([env, self.cell.case.command])
        kept = tuple(file for file in self.cell.case.files if not file.ignored)
        needed += needed_by_files(replace(self.cell.case, files=kept))
        needed += [name for own in self.to_fill.values() for name in own if not is_made_up(name)]
        words = [*self.cell.case.command, *filter(None, env.values())]
        if not self.checkout and any(map(SOURCE_DIR.search, words)):
            needed.append("BISECTOR_SOURCE_DIR")
        return list(dict.fromkeys(needed))

    @cached_property
    def perhaps_needed(self) -> list[str]:
        """List the variables that the case may do without: it had them, but may not read them."""
        passed = [name[1:] for name in self.trial.inputs if name[0] == "$"]
        in_files = [name for own in self.to_fill.values() for name in own]
        code = b" ".join(file.content for file in self.files.values() if file.path.endswith(".py"))
        read = [n for n in passed if re.search(rb"[\"']%b[\"']" % re.escape(n.encode()), code)]
        every = [*filter(is_secret_name, passed), *read, *in_files]
        return [name for name in dict.fromkeys(every) if name not in self.needed]

    @cached_property
    def needed_to_install(self) -> list[str]:
        lines = [pin.line for pin in self._pins.values()]
        sources = [(b.repository, b.source.env, b.source.build) for b in self.builds]
        tools = [build.source.requirements for build in self.builds]
        return variables_in([self._urls, lines, sources, tools])

    @property
    def repeat(self) -> int:
        """Return how many trials it takes to see a flaky failure 99 times in 100."""
        summary = self.entry.summary
        if not summary.flaky:
            return 1
        needed = math.log(0.01) / math.log(summary.passed / summary.ran)
        return min(MOST_REPEATS, max(summary.ran, math.ceil(needed)))

    @cached_property
    def limits(self) -> list[str]:
        """Return sentences on what the folder alone does not reproduce."""
        return [*self._local_things(), *self._left_out(), *self._surroundings()]

    def _local_things(self) -> Iterator[str]:
        cloned = {build.pin: build for build in self.builds if build.repository}
        places = {build.source.package: build.repository or "" for build in cloned.values()}
        for pin in self._pins.values():
            if pin.origin is Origin.ADDRESS and pin not in cloned and pin != self.project:
                places[pin.name] = pin.label
        for name, place in places.items():
            if _ON_THIS_MACHINE.match(place):
                yield (
                    f"{name} came from {place}, which exists only on the original machine, so it "
                    "cannot be reproduced elsewhere or in Docker until that is replaced."
                )
        for url in self._urls:
            if _ON_THIS_MACHINE.match(url):
                yield (
                    f"Packages came from {without_login(url)}, which only the original machine "
                    "can reach. Elsewhere, change it in run.sh."
                )

    @property
    def _urls(self) -> list[str]:
        used = replace(self.cell.recipe.indexes, assigned=self._own_indexes)
        return used.urls

    def _left_out(self) -> Iterator[str]:
        case, recipe = self.cell.case, self.cell.recipe
        settings = [*recipe.indexes.urls, self.environment.lock]
        for source in recipe.sources:
            settings += [source.repository or "", *source.env.values()]
        if any(map(_lacks_a_reference, settings)):
            yield "Installing needs credentials, which are left out. uv reads them from ~/.netrc."
        inputs = [*(word.encode() for word in case.command), *(f.content for f in case.files)]
        altered = self.entry.cell.case.identity not in self.entry.run.info.cases
        is_filled = self.to_fill or variables_in(case)
        if altered and not is_filled and any(HIDDEN.encode() in text for text in inputs):
            yield f"Credentials in the case's files or command are replaced by {HIDDEN}."
        if needed := list(dict.fromkeys([*self.needed_to_install, *self.needed])):
            yield f"Set {' and '.join(needed)} before running it: no value is included."
        if self.to_fill:
            yield (
                f"Secrets in {names(list(self.to_fill))} are replaced by references to variables, "
                "which run.sh fills in from your shell."
            )
        if self.ignored:
            yield (
                f"Left out, since git ignores them: {names(self.ignored)}. If the case needs one, "
                "copy it into case/, or name it by itself with --file or under 'files'."
            )
        if case.project and not os.path.isdir(case.project):
            yield "The case's project is no longer where it ran, so its files are not included."
        elif self._is_plain_folder:
            yield (
                "Of the folder that the case ran in, case/ holds only its script and the modules "
                "that it imports. Add any other file that it reads."
            )
        elif case.project:
            changed = tree_stamp(Path(case.project), case.whole_folder) != case.project_stamp
            remark = ", which have changed since the run" if changed else ""
            held = "tests and uncommitted files" if self.tree else "files"
            yield (
                f"case/ holds the project's {held}{remark}. "
                "Look through them before you publish the folder."
            )
        if case.pass_env:
            yield f"The case saw the original machine's {', '.join(case.pass_env)}, if set."
        for name in case.data:
            yield f"The data '{name}' is not included. Put it, or a link to it, at data/{name}."

    def _surroundings(self) -> Iterator[str]:
        platform, image = self.cell.platform, self.cell.platform.image
        if self.cell.srun is not None:
            yield (
                f"It ran as every task of `srun {self.cell.srun}`. In a folder that the nodes "
                "share, run `sh run.sh --setup` once, and then `sh run.sh` under that srun."
            )
        if image and is_image_path(image.name or ""):
            yield "It ran in an Apptainer image. For the Dockerfile, give --build-arg BASE_IMAGE."
        if platform.accelerator:
            yield f"It needs {count(self.cell.case.gpus, platform.accelerator.upper() + ' GPU')}."
        if self.environment.image and (platform.needs_image or self.system):
            yield "It depends on its image, so use the Dockerfile: run.sh alone may pass."
        elif self.system:
            yield "It used the packages of the machine's own Python, which are not installed."
        if image and re.search(r"(?im)^\s*(COPY|ADD)\s+(?!--from)", image.dockerfile or ""):
            yield "The platform's Dockerfile copies files that are not included. Add them here."
        if image and (hidden := variables_in([image.dockerfile, image.build_args])):
            yield f"The platform's image was built with {names(hidden)}: no value is included."
        if self.minor in ("3.6", "3.7") and not self.system and not self.conda_list:
            yield f"uv cannot download Python {self.minor}. Install it, and set PYTHON to its path."


def _lacks_a_reference(value: str | None) -> bool:
    """Say whether something was hidden in a value that no variable can put back."""
    return HIDDEN in REFERENCE.sub("", value or "")
