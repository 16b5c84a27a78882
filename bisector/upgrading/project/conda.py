"""Works out what a conda environment asks for, and the commands that move it."""

import shlex
import tomllib
from collections.abc import Iterator, Sequence

from bisector.errors import UsageError
from bisector.packages.conda.specs import PREFIX, PYTHON, spec_of
from bisector.packages.ends.conda_locks import PIXI
from bisector.packages.ends.entries import Given
from bisector.packages.index import Listings
from bisector.packages.lock import Lock
from bisector.upgrading.project.keepers import Keeper


def conda_requirements(given: Given, listing: Lock, good: Lock, listings: Listings) -> list[str]:
    """Return what to ask conda for: the project's limits, and each package that nothing needs.

    The Python keeps its minor version, as it does for any other lock.
    """
    if not good.conda or not (python := good.pins[PYTHON].version):
        return []
    builds = (listings.conda.exactly(spec, ()) for spec in good.conda)
    needed = {spec.name for build in builds if build for spec in build.depends}
    ranges = [spec.line for spec in listing.conda if spec.limit.strip()[:1] in ("<", ">", "!", "~")]
    declared = list(_of_pixi(given)) if listing.shape == PIXI else ranges
    tops = [good.pins[spec.name].package for spec in good.conda if spec.name not in needed]
    return [f"{PYTHON}={python.major}.{python.minor}", *declared, *tops]


def _of_pixi(given: Given) -> Iterator[str]:
    try:
        manifest = tomllib.loads(given.beside("pixi.toml"))
    except ValueError as error:
        raise UsageError(f"the pixi.toml of {given.name}: {error}. Correct it.") from error
    manifest = manifest or given.pyproject().get("tool", {}).get("pixi", {})
    for table, prefix in (("dependencies", PREFIX), ("pypi-dependencies", "")):
        for name, entry in manifest.get(table, {}).items():
            limit = entry if isinstance(entry, str) else entry.get("version", "*")
            yield f"{prefix}{name} {limit}".removesuffix(" *")


class CondaKeeper(Keeper):
    """Gives the commands of pixi, or else of conda."""

    def commands(self, pins: Sequence[str], is_written: bool) -> list[str]:
        specs = [str(spec) for pin in pins if (spec := spec_of(pin))]
        wheels = [pin for pin in pins if not spec_of(pin)]
        if self._shape == PIXI:
            added = [(["pixi", "add"], specs), (["pixi", "add", "--pypi"], wheels)]
            return [*(shlex.join([*start, *own]) for start, own in added if own), "pixi update"]
        pinned = f'printf "%s\\n" {shlex.join(specs)} >> "$CONDA_PREFIX/conda-meta/pinned"'
        commands = [*([pinned] if specs else []), "conda update --all"]
        return commands + [shlex.join(["pip", "install", *wheels])] * bool(wheels)
