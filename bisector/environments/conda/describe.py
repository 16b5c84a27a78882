"""Adds conda's packages to the description of an environment."""

from collections.abc import Mapping
from dataclasses import replace

from bisector.environments.conda.solve import Solution
from bisector.hiding.replace import redact
from bisector.model import Environment
from bisector.packages.conda.specs import IF_INSTALLED, PREFIX


def with_conda(
    environment: Environment, solution: Solution, modules: Mapping[str, list[str]]
) -> Environment:
    """`environment` describes what uv installed. `modules` has each conda package's."""
    builds = solution.builds
    requires = {
        PREFIX + build.package: [
            *(spec.line for spec in build.depends),
            *(f"{spec.line}  # {IF_INSTALLED}" for spec in build.constrains),
        ]
        for build in builds
    }
    return replace(
        environment,
        packages=solution.packages | environment.packages,
        lock=redact("".join(f"{line}\n" for line in solution.lines)) + environment.lock,
        requires=requires | environment.requires,
        modules={PREFIX + name: own for name, own in modules.items() if own} | environment.modules,
        conda_files=tuple(redact(build.file) for build in builds),
    )
