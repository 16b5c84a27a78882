"""Reads a conda package's requirement, such as `conda-forge::libsqlite==3.49.1=hee588c1_1`.

Such a line may stand wherever one of pip's does. Its name is `conda::libsqlite` whatever the
channel, since an environment holds one package of a name. As a channel, `conda` means any that is
in use. rattler is imported only when it is needed, so that it costs other users nothing.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from packaging.version import Version

ANY_CHANNEL = "conda"
PREFIX = f"{ANY_CHANNEL}::"
PYTHON = f"{PREFIX}python"
IF_INSTALLED = "if it is installed"  # the remark on a limit that needs no package
_LINE = re.compile(r"([^\s\[=<>]+)::(\w[\w.-]*)(.*)")
_EXACT = re.compile(r"==([\w.+!]+)(?:=([\w.+]+))?")


class CondaVersion(Version):
    """A version, perhaps with its build, in conda's order. With no build, it precedes its builds.

    To PEP 440's ranges it is its leading numbers.
    """

    def __init__(self, text: str) -> None:
        import rattler

        self._text, _, self.build = text.partition("=")
        numbers = re.match(r"(?:\d+!)?\d+(?:\.\d+)*", self._text)
        super().__init__(numbers[0] if numbers else "0")
        counts = [int(word) for word in self.build.split("_") if word.isdecimal()]
        self.build_number = counts[-1] if counts else 0
        self._order = rattler.Version(self._text), bool(self.build), self.build_number, self.build

    def __str__(self) -> str:
        return f"{self._text}={self.build}" if self.build else self._text

    def __reduce__(self) -> tuple[Any, ...]:
        return CondaVersion, (str(self),)

    @property
    def public(self) -> str:
        return self._text

    @property
    def is_prerelease(self) -> bool:
        return bool(re.search(r"(?:a|b|rc)\d|dev|alpha|beta", self._text))

    @property
    def variant(self) -> frozenset[str]:
        """Return the build's words that are no hash or number, such as `openblas` or `py311`."""
        words = re.findall(r"[a-z]+\d*", re.sub(r"h[0-9a-f]{7}", "_", self.build))
        return frozenset(words)

    def _compare(self, other: Version) -> int:
        theirs = (other if isinstance(other, CondaVersion) else conda_version(str(other)))._order
        return 0 if self._order == theirs else -1 if self._order < theirs else 1

    def __hash__(self) -> int:
        return hash(self.build) if self.build else super().__hash__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self._compare(other) == 0

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: Any) -> bool:
        return self._compare(other) < 0

    def __le__(self, other: Any) -> bool:
        return self._compare(other) <= 0

    def __gt__(self, other: Any) -> bool:
        return self._compare(other) > 0

    def __ge__(self, other: Any) -> bool:
        return self._compare(other) >= 0


@lru_cache(maxsize=2**16)
def conda_version(text: str) -> CondaVersion:
    """Read `VERSION` or `VERSION=BUILD`. Raise `ValueError` if conda would not."""
    from rattler.exceptions import InvalidVersionError

    try:
        return CondaVersion(text)
    except InvalidVersionError as error:
        raise ValueError(f"'{text}' is not a version of conda's") from error


def has_build(version: Version | None) -> bool:
    return isinstance(version, CondaVersion) and bool(version.build)


@dataclass(frozen=True)
class Spec:
    channel: str
    package: str  # without the channel
    limit: str  # what follows the name, such as "=1.24" or " >=3.9,<4.0a0"

    def __str__(self) -> str:
        return f"{self.package}{self.limit}"

    @property
    def name(self) -> str:
        return PREFIX + self.package

    @property
    def line(self) -> str:
        return f"{self.channel}::{self}"

    @property
    def version(self) -> CondaVersion | None:
        """Return the one version that it allows, with the build if it names one."""
        found = _EXACT.fullmatch(self.limit)
        return conda_version("=".join(filter(None, found.groups()))) if found else None

    @property
    def match(self) -> Any:
        """Return rattler's reading of it. Raise `ValueError` if there is none."""
        return _match_spec(str(self))

    def allows(self, version: Version) -> bool:
        return _allows(self, str(version))

    def normalised(self) -> "Spec":
        """Spell an exact version in the one way that `version` reads."""
        match = self.match
        exact = "=".join(str(part) for part in (match.version, match.build) if part)
        is_exact = _EXACT.fullmatch(exact) and "[" not in self.limit
        return Spec(self.channel, self.package, exact) if is_exact else self


@lru_cache(maxsize=2**16)
def spec_of(line: str) -> Spec | None:
    """Read a requirement if it is one of conda's."""
    found = _LINE.fullmatch(line.partition("  # ")[0]) if "::" in line else None
    return Spec(found[1], found[2].lower(), found[3]) if found else None


def is_conda(line: str) -> bool:
    return spec_of(line) is not None


def dependency(text: str) -> Spec:
    """Read one of a record's `depends` or `constrains`, or a line of an `environment.yml`."""
    if spec := spec_of(text) or spec_of(PREFIX + text):
        return spec
    raise ValueError(f"'{text}' is not one of conda's packages")


@lru_cache(maxsize=2**14)
def _match_spec(text: str) -> Any:
    import rattler
    from rattler.exceptions import InvalidMatchSpecError

    try:
        return rattler.MatchSpec(text)
    except InvalidMatchSpecError as error:
        raise ValueError(f"'{text}' is not a requirement that conda reads") from error


@lru_cache(maxsize=2**16)
def _allows(spec: Spec, text: str) -> bool:
    import rattler

    version = conda_version(text)
    record = rattler.PackageRecord(
        spec.package,
        version.public,
        rattler.BuildString(version.build or "0"),
        version.build_number,
        "noarch",
    )
    return bool(spec.match.matches(record))
