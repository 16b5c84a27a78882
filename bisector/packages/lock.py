"""An exact set of packages, which can be compared and mixed with another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import lru_cache

from packaging.version import Version

from bisector.model import Indexes
from bisector.packages.requirement import exact_version, name_of, parse
from bisector.text import redact

SYSTEM_REMARK = "the system's"


class Origin(Enum):
    INDEX = "an index"
    ADDRESS = "a URL, a repository or a folder"
    BUILT = "its sdist, compiled against the other packages"
    SYSTEM = "the Python that the environment borrows from"


@dataclass(frozen=True)
class Pin:
    name: str  # normalised
    line: str  # a requirement, and a remark if it is not simply downloaded
    version: Version | None
    origin: Origin = Origin.INDEX

    @staticmethod
    def parse(line: str) -> "Pin":
        requirement, _, remark = line.partition("  # ")
        origin = Origin.ADDRESS if "@ " in requirement else Origin.BUILT if remark else Origin.INDEX
        origin = Origin.SYSTEM if remark == SYSTEM_REMARK else origin
        return Pin(name_of(line), line, exact_version(requirement), origin)

    @property
    def requirement(self) -> str:
        return self.line.partition("  # ")[0]

    @property
    def label(self) -> str:
        """Its version, or else where it comes from."""
        parsed = None if self.version else parse(self.requirement)
        return redact(str(self.version or (parsed and (parsed.url or parsed.specifier)) or "any"))

    def same(self, other: "Pin | None") -> bool:
        return bool(other and (self.version or self) == (other.version or other))


@dataclass(frozen=True)
class Lock:
    pins: Mapping[str, Pin] = field(default_factory=dict)
    indexes: Indexes = Indexes()
    lost: Mapping[str, str] = field(default_factory=dict)  # what cannot be reproduced: its place
    undated: tuple[str, ...] = ()  # chosen with no regard to a date, for lack of upload times

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(text: str) -> "Lock":
        """From the text that uv resolves to, and that results store."""
        return Lock({pin.name: pin for pin in map(Pin.parse, filter(None, text.splitlines()))})

    @property
    def requirements(self) -> tuple[str, ...]:
        return tuple(sorted(pin.requirement for pin in self.pins.values()))

    def label(self, name: str) -> str | None:
        return self.pins[name].label if name in self.pins else None

    def released(self) -> "Lock":
        """Without what a recipe borrows or takes from an address, which it will again."""
        kept = Origin.INDEX, Origin.BUILT
        return self.without(name for name, pin in self.pins.items() if pin.origin not in kept)

    def without(self, names: Iterable[str]) -> "Lock":
        return self.taking(Lock(), names)

    def diff(self, other: "Lock") -> list[str]:
        """The names of the packages that moved, came or went."""
        kept = {name for name, pin in self.pins.items() if pin.same(other.pins.get(name))}
        return sorted({*self.pins, *other.pins} - kept)

    def taking(self, other: "Lock", names: Iterable[str]) -> "Lock":
        """With these packages as the other lock has them, or lacks them."""
        taken = set(names)
        pins = {name: pin for name, pin in self.pins.items() if name not in taken}
        return replace(self, pins=pins | {n: pin for n, pin in other.pins.items() if n in taken})
