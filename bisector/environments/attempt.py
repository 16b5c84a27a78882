"""Installs a recipe as on a new machine, to learn whether it installs and with what tools."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from packaging.version import Version

from bisector.backends.base import Completed
from bisector.environments.install import install_command, not_installed
from bisector.environments.interpreters import Interpreter
from bisector.environments.resolve import Resolution, date_flags
from bisector.environments.source.wheels import Wheel
from bisector.environments.uv import Uv, broken
from bisector.errors import Broken
from bisector.hiding.replace import redact
from bisector.model import Environment, Indexes, Recipe
from bisector.packages.compatibility import WHEEL, support
from bisector.packages.index import Listings, find_release
from bisector.packages.lock import TOOL_REMARK, Lock, Pin
from bisector.packages.requirement import exact_version, name_of
from bisector.packages.versions import as_pep440
from bisector.text import digest

_DEBUG = re.compile(r"(?m)^DEBUG .*\n?")
_PINNED = re.compile(r"`([\w.-]+)==([^`\s]+)`")


@dataclass(frozen=True)
class Attempt:
    environment: Environment  # as far as it got, with the build tools among its packages
    log: str
    failure: str | None = None


class _Anew(Uv):
    """Runs uv with an empty cache, and records the build tools that it installs."""

    def __init__(self, uv: Uv, listings: Listings, recipe: Recipe, leases: ExitStack) -> None:
        super().__init__(uv.backend, listings)
        self.attempt = os.urandom(4).hex()
        self.folder = self.cache.scratch(leases)
        self.cache_folder = f"{self.folder}/cache"
        self.tools: dict[str, set[Version]] = defaultdict(set)
        self.backend.write(self.folder, {"tools.txt": "\n".join(("#", *recipe.building)).encode()})

    def variables(self) -> dict[str, str]:
        own = {"UV_BUILD_CONSTRAINT": f"{self.folder}/tools.txt", "RUST_LOG": "uv_dispatch=debug"}
        return super().variables() | own

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        timeout: float | None = None,
        indexes: Indexes | None = None,
    ) -> Completed:
        done = super().run(command, env, cwd, timeout, indexes)
        for line in re.findall(r"(?m)^DEBUG Installing .*", done.stderr):
            for name, text in _PINNED.findall(line):
                self.tools[name_of(name)].update(filter(None, [as_pep440(text)]))
        return replace(done, stderr=_DEBUG.sub("", done.stderr))


def attempt_install(
    shared: Uv,
    listings: Listings,
    recipe: Recipe,
    python: Interpreter,
    resolve: Callable[[ExitStack, Uv], tuple[Resolution, list[Wheel]]],
) -> Attempt:
    lines = [line for line in (*recipe.requirements, *recipe.pins) if exact_version(line)]
    failure, cutoff = None, recipe.cutoff
    with ExitStack() as leases:
        uv = _Anew(shared, listings, recipe, leases)
        try:
            resolution, wheels = resolve(leases, uv)
            built, cutoff = {wheel.name: wheel.lock_line for wheel in wheels}, resolution.cutoff
            lines = [built.get(name_of(line), line) for line in resolution.lines]
            log = _install(shared, uv, listings, recipe, python, resolution, leases)
        except Broken as error:
            failure, log = error.reason, error.log or f"{error.reason}\n"
            # What it was building is known, even if the resolver got no further.
            lines += map("==".join, _PINNED.findall(failure)[:1])
            lines += [f"{line}  # {TOOL_REMARK}" for line in recipe.building]
    # Two packages may each need their own version of a tool.
    lines += [
        f"{name}{'<' if len(versions) > 1 else '='}={max(versions)}  # {TOOL_REMARK}"
        for name, versions in uv.tools.items()
        if versions
    ]
    lock = Lock().plus(map(Pin.parse, lines))
    lock = lock.without(
        p.name for p in lock.pins.values() if p.requirement in recipe.pins and p.name != p.package
    )
    text = redact("".join(f"{line}\n" for line in sorted(pin.line for pin in lock.pins.values())))
    environment = Environment(
        digest(text, python, shared.backend.toolchain, "attempt"),
        python.version,
        python.provider,
        {name: pin.label for name, pin in sorted(lock.pins.items())},
        text,
        shared.backend.image,
        shared.backend.image_digest,
        cutoff,
    )
    return Attempt(
        environment, f"{log}\n[built with: {', '.join(lock.tools) or 'nothing'}]\n", failure
    )


def _install(
    shared: Uv,
    anew: _Anew,
    listings: Listings,
    recipe: Recipe,
    python: Interpreter,
    resolution: Resolution,
    leases: ExitStack,
) -> str:
    """Install the resolved packages into a scratch environment, and return the log.

    Wheels come from the shared cache, since downloading them again would show nothing.
    """

    def has_wheel(line: str) -> bool:
        version = exact_version(line)
        listed = listings.releases(name_of(line), recipe.indexes, [version]) if version else []
        release = version and find_release(listed, version)
        return bool(release and support(release, Version(python.version).minor) == WHEEL)

    venv, log = f"{anew.folder}/venv", ""
    if not (done := shared(["venv", "--no-project", "--python", python.path, venv])).ok:
        raise broken("making the environment", done)
    wheels = [line for line in resolution.lines if has_wheel(line)]
    rest = [line for line in resolution.lines if line not in wheels]
    for uv, lines in ((anew, rest), (shared, wheels)):
        if lines:
            command, env = install_command(shared, venv, recipe, resolution, lines, leases)
            command += date_flags(resolution.cutoff, resolution.exempt)
            done = uv(command, env, indexes=recipe.indexes)
            if not done.ok:
                raise not_installed(done)
            log += done.log
    return log
