"""Works out what a project asks for, apart from the versions that its lock happens to have."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from bisector.errors import Broken
from bisector.model import Cell
from bisector.packages import poetry
from bisector.packages.ends.entries import Given
from bisector.packages.lock import Lock, Origin
from bisector.packages.projects import Files, Pyproject, groups_of
from bisector.packages.reqfile import read_requirements
from bisector.packages.requirement import exact_version, name_of, parse, satisfied
from bisector.trials.executor import Executor
from bisector.upgrading.space import versions_of


def freed(cell: Cell, good: Lock, declared: Sequence[str], holds: Collection[str]) -> Cell:
    """Return the cell without the lock's pins and an earlier upgrade's `holds`.

    The `declared` requirements of the packages that the lock has are added.
    """
    recipe, tree = cell.recipe, cell.recipe.from_tree
    own_limits = tuple(line for line in tree.rules.constraints if _plain(line) not in holds)

    def is_listed(line: str) -> bool:
        """Say whether the line came from the project's `requirements.txt`, as a pin."""
        return line in tree.lines and line not in declared and bool(exact_version(line))

    installed = {name: str(version) for name, version in versions_of(good).items()}
    addressed = [pin.requirement for pin in good.pins.values() if pin.origin is Origin.ADDRESS]
    # A group that the lock was not installed with may ask for other versions.
    wanted = [line for line in declared if satisfied(line, installed)]
    kept = [line for line in recipe.requirements if not is_listed(line)]
    recipe = replace(
        recipe,
        requirements=tuple(dict.fromkeys([*kept, *wanted, *addressed])),
        constraints=tuple(
            c for c in recipe.constraints if _plain(c) not in holds and not is_listed(c)
        ),
        from_tree=replace(tree, rules=replace(tree.rules, constraints=own_limits)),
        deps="date" if recipe.deps == "date" else "latest",
    )
    return replace(cell, recipe=recipe)


def wanting(cell: Cell, names: Collection[str]) -> Cell:
    requirements = (*cell.recipe.requirements, *sorted(names))
    return replace(cell, recipe=replace(cell.recipe, requirements=requirements))


def with_orphans(cell: Cell, lock: Lock, executor: Executor) -> Cell:
    """Ask also for the lock's packages that nothing in the cell needs.

    The others stay only while something needs them, as they would in a new lock.
    """
    versions = versions_of(lock)
    limits = (*cell.recipe.constraints, *(f"{name}=={v}" for name, v in versions.items()))
    reached: Collection[str] = ()
    with suppress(Broken):
        pinned = replace(cell, recipe=replace(cell.recipe, constraints=limits))
        reached = executor.resolve(pinned).pins
    return wanting(cell, versions.keys() - reached)


def declared_requirements(given: Given, listing: Lock, project: Pyproject | None) -> list[str]:
    """Return what the files around a lock ask for, and the ranges in the listing itself."""
    ranges = (pin for pin in listing.pins.values() if pin.origin is Origin.INDEX)
    lines = [
        _without_pin(pin.requirement)
        for pin in ranges
        if pin.requirement != _pin(pin.name, pin.version)
    ]
    if source := source_of(given):
        lines += [
            line.text
            for line in read_requirements(
                given.path.with_name(source), lambda p: given.read(p) or ""
            ).lines
            if not line.constraint
        ]
    if project:
        groups = {*given.extras, *project.default_groups}
        if listing.shape != "uv.lock":
            groups |= groups_of(project.config).keys() - _extras(project)
        lines += [*project.dependencies(groups), *_of_other_tools(project)]
    return [line for line in lines if parse(line)]


def source_of(given: Given) -> str | None:
    """Return the name of the file that a requirements file was compiled from, if there is one."""
    name = given.path.with_suffix(".in").name
    return name if given.path.suffix == ".txt" and given.beside(name) else None


def _extras(project: Pyproject) -> set[str]:
    return set(map(name_of, project.config.get("project", {}).get("optional-dependencies", ())))


def _of_other_tools(project: Pyproject) -> Iterator[str]:
    """Yield the requirements that Poetry, PDM and Pipenv keep in tables of their own."""
    pipfile = Files().toml(project.folder / "Pipfile")
    entries = [each[:2] for each in poetry.declared_dependencies(project.config, ())]
    entries += [
        e for key in ("packages", "dev-packages") for e in poetry.entries_of(pipfile.get(key, {}))
    ]
    for name, entry in entries:
        if "version" in entry:
            line, marker = name + poetry.specifier_of(entry["version"]), poetry.marker_of(entry)
            yield f"{line}; {marker}" if marker else line
    for group in project.tool("pdm").get("dev-dependencies", {}).values():
        yield from group


def _pin(name: str, version: object) -> str:
    return f"{name}=={version}"


def _without_pin(line: str) -> str:
    """Free a pin such as `requests[socks]==2.0`, and keep its extras. A range stays as it is."""
    return line.partition("==")[0] if exact_version(line) else line


def _plain(line: str) -> str:
    return str(parse(line) or line)
