"""Defines an exact set of packages, which can be compared and mixed with another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import lru_cache
from pathlib import Path

from packaging.version import Version

from bisector.hiding.known import known
from bisector.hiding.references import filled, referenced
from bisector.hiding.replace import redact
from bisector.model import Environment, Indexes
from bisector.packages.conda.specs import Spec, is_conda, spec_of
from bisector.packages.requirement import exact_version, name_of, parse

SYSTEM_REMARK = "the system's"
TOOL_REMARK = "to build with"
NO_PACKAGE_REMARK = "no package: the case runs in its files"
PYTHON = "python"
_TOOL = " (build)"


class Origin(Enum):
    INDEX = "an index"
    ADDRESS = "a URL, a repository or a folder"
    BUILT = "its sdist, compiled against the other packages"
    SYSTEM = "the Python that the environment borrows from"
    TOOL = "an index, only to build another package with"
    PYTHON = "wherever interpreters come from"
    CONDA = "a conda channel"
    ALIAS = "an index, perhaps under another name"


_REMARKS = {"": Origin.INDEX, SYSTEM_REMARK: Origin.SYSTEM, TOOL_REMARK: Origin.TOOL}


@dataclass(frozen=True)
class Pin:
    name: str  # normalised; a build tool's is marked, since the package may be installed too
    line: str  # a requirement, and a remark if it is not simply downloaded
    version: Version | None
    origin: Origin = Origin.INDEX

    @staticmethod
    @lru_cache(maxsize=2**14)
    def parse(line: str) -> "Pin":
        requirement, _, remark = line.partition("  # ")
        name, origin = name_of(line), _REMARKS.get(remark, Origin.BUILT)
        origin = Origin.ADDRESS if "@ " in requirement else origin
        origin = Origin.CONDA if is_conda(line) else origin
        origin = Origin.PYTHON if name == PYTHON else origin
        if origin is Origin.TOOL:
            name += _TOOL
        return Pin(name, line, exact_version(requirement), origin)

    @property
    def package(self) -> str:
        """Return the name by which it is asked for, which has a conda package's channel."""
        if spec := spec_of(self.line):
            return f"{spec.channel}::{spec.package}"
        return self.name.removesuffix(_TOOL)

    def at(self, version: Version | str) -> "Pin":
        remark = f"  # {TOOL_REMARK}" if self.origin is Origin.TOOL else ""
        return Pin.parse(f"{self.package}=={version}{remark}")

    @property
    def requirement(self) -> str:
        return self.line.partition("  # ")[0]

    @property
    def label(self) -> str:
        """Return the pin's version, or else where it comes from."""
        parsed = None if self.version else parse(self.requirement)
        return redact(str(self.version or (parsed and (parsed.url or parsed.specifier)) or "any"))

    def same(self, other: "Pin | None") -> bool:
        return bool(other and (self.version or self) == (other.version or other))


@dataclass(frozen=True)
class Lost:
    """Describes a package that was installed at a version that is unknown or unavailable."""

    name: str  # a guess, if the line has none
    line: str
    place: str
    released: bool = False  # a distribution built it, so the index may have it


@dataclass(frozen=True)
class Lock:
    pins: Mapping[str, Pin] = field(default_factory=dict)
    indexes: Indexes = Indexes()
    undated: tuple[str, ...] = ()  # chosen with no regard to a date, for lack of upload times
    python: str | None = None  # such as "3.11" or "3.11.7"
    # The rest is what a user's description of an environment may say.
    shape: str = ""  # such as "conda list"
    partial: bool = False  # this shape lists only some packages
    lost: tuple[Lost, ...] = ()
    conda_hashes: Mapping[str, str] = field(default_factory=dict)
    requires_python: str | None = None
    project: Path | None = None  # whose lock it is
    folders: tuple[Path, ...] = ()  # other projects that are installed from a folder
    hashes: tuple[str, ...] = ()  # as a recipe has them
    unhashed: tuple[str, ...] = ()  # the packages whose hashes are all of files for other machines

    @staticmethod
    def of(lines: Iterable[str]) -> "Lock":
        """Make a lock from requirements, such as those that uv resolves to."""
        return Lock({pin.name: pin for pin in map(Pin.parse, filter(None, lines))})

    @property
    def requirements(self) -> tuple[str, ...]:
        """Return the requirements that are installed into the environment, without build tools."""
        own = (pin for pin in self.pins.values() if pin.origin not in (Origin.TOOL, Origin.PYTHON))
        return tuple(sorted(pin.requirement for pin in own))

    @property
    def conda(self) -> list[Spec]:
        return [spec for pin in self.pins.values() if (spec := spec_of(pin.line))]

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(sorted(p.requirement for p in self.pins.values() if p.origin is Origin.TOOL))

    def plus(self, pins: Iterable[Pin]) -> "Lock":
        return replace(self, pins={**self.pins, **{pin.name: pin for pin in pins}})

    def label(self, name: str) -> str | None:
        return self.pins[name].label if name in self.pins else None

    def released(self) -> "Lock":
        """Return the lock without the packages that are borrowed or come from an address.

        The recipe will supply those again.
        """
        kept = Origin.INDEX, Origin.BUILT, Origin.TOOL, Origin.CONDA
        return self.without(name for name, pin in self.pins.items() if pin.origin not in kept)

    def without(self, names: Iterable[str]) -> "Lock":
        return self.taking(Lock(), names)

    def diff(self, other: "Lock") -> list[str]:
        """Return the names of the packages that changed, were added or were removed."""
        kept = {name for name, pin in self.pins.items() if pin.same(other.pins.get(name))}
        return sorted({*self.pins, *other.pins} - kept)

    def taking(self, other: "Lock", names: Iterable[str]) -> "Lock":
        """Return a copy in which these packages are as the other lock has them, or lacks them."""
        taken = set(names)
        pins = {name: pin for name, pin in self.pins.items() if name not in taken}
        return replace(self, pins=pins | {n: pin for n, pin in other.pins.items() if n in taken})


def lock_of(environment: Environment) -> Lock:
    """Return the packages that an environment holds. Nothing else reads its stored lock."""
    lock = environment.lock
    lock = filled(lock, known().values()) if referenced(lock) else lock
    return replace(Lock.of(lock.splitlines()), python=environment.python)
