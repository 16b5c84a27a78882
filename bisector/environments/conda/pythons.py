"""Gets Pythons from conda-forge, the only source of 3.6 and 3.7. It works behind a mirror too."""

import re
from contextlib import suppress

from packaging.version import Version

from bisector.backends.base import Backend
from bisector.environments.conda.prefixes import Prefixes
from bisector.environments.conda.solve import Solver
from bisector.errors import Broken, InfrastructureError
from bisector.model import Recipe
from bisector.packages.conda.channels import Build, Channels, Unreachable
from bisector.packages.conda.settings import FORGE
from bisector.packages.conda.specs import Spec

_OTHER_KINDS = re.compile(r"pypy|graalpy|debug|cp\d+t")


def versions() -> list[Version]:
    """Return the final releases of CPython 3 on offer, oldest first."""
    return sorted({Version(build.version.public) for build in _builds(Channels())})


def install(request: str, folder: str, backend: Backend, channels: Channels) -> None:
    """Fill a folder with a Python. Raise LookupError if there is none."""
    prefixes = Prefixes(backend, channels)
    builds = [b for b in _builds(channels) if f"{b.version.public}.".startswith(f"{request}.")]
    for build in reversed(builds[-3:]):
        with suppress(Broken):
            recipe = Recipe((), requirements=(build.spec.line,), deps="latest")
            solution = Solver(channels, recipe, prefixes.machine).solve(None)
            return prefixes.install(solution.builds, folder)
    raise LookupError(request)


def _builds(channels: Channels) -> list[Build]:
    try:
        if not (builds := channels.builds(Spec(FORGE, "python", ""), ())):
            raise Unreachable(f"the channel {FORGE} lists none.")
    except Unreachable as error:
        raise InfrastructureError(
            f"cannot get a Python: {error} Or set BISECTOR_CONDA_MIRROR, or install that Python "
            "yourself."
        ) from error
    return [
        build
        for build in builds
        if re.fullmatch(r"3\.[\d.]+", build.version.public)
        and not _OTHER_KINDS.search(build.version.build)
    ]
