"""Defines a hold: a package that stays short of its first bad release."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from packaging.version import Version

from bisector.packages.conda.specs import has_build
from bisector.upgrading.bench import Attempt
from bisector.upgrading.regressions import Regression


@dataclass(eq=False)
class Hold:
    name: str
    good: Version | None  # None if no earlier release could be tried
    bad: Version
    regressions: list[Regression] = field(default_factory=list)
    obstacle: str | None = None  # in place of regressions: why the bad release does not install
    may_be_needless: bool = False  # so the suite is tried without it, once the others are known
    is_unproven: bool = False  # the suite needs it, but fresh trials do not bear out its release
    sides: tuple[Attempt, Attempt] | None = None  # for its proof, if only an override parts them

    @property
    def is_downward(self) -> bool:
        """Say whether it keeps the package from going back, as another's upgrade may make it."""
        return bool(self.good and self.bad < self.good)

    @property
    def pin(self) -> str:
        if has_build(self.good) and self.good and self.good.public == self.bad.public:
            return f"{self.name}=={self.good}"  # no range parts two builds
        return f"{self.name}{'>' if self.is_downward else '<'}{self.bad.public}"

    @property
    def title(self) -> str:
        return f"{self.name} {self.bad}"


def tightest(holds: Iterable[Hold]) -> list[Hold]:
    """Return the one hold of each package that makes its others say nothing more."""
    chosen: dict[tuple[str, bool], Hold] = {}
    for hold in sorted(holds, key=lambda each: each.bad):
        if hold.is_downward or (hold.name, False) not in chosen:
            chosen[hold.name, hold.is_downward] = hold
    return [chosen[key] for key in sorted(chosen)]


def pins_of(holds: Iterable[Hold]) -> list[str]:
    return [hold.pin for hold in tightest(holds)]
