"""Parses the ways to say which releases are meant."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from bisector.packages.conda.specs import CondaVersion, conda_version

# A version with its build, or one such as 1.1.1w.
_OF_CONDA = re.compile(r"\d[\w.+!]*=[\w.+]+|\d+(?:\.\d+)*[c-w]")


@dataclass(frozen=True)
class Selector:
    """Selects releases by a PEP 440 range, a version, `1.0.x`, `latest` or `latest 3`."""

    text: str
    specifiers: SpecifierSet
    exact: Version | None = None
    latest: int = 0

    @staticmethod
    @cache
    def parse(text: str) -> "Selector":
        plain = text.strip().lower()
        if found := re.fullmatch(r"latest(?:\s+([1-9]\d*))?", plain):
            return Selector(text, SpecifierSet(), latest=int(found[1] or 1))
        if plain in ("*", "all"):
            return Selector(text, SpecifierSet())
        if found := re.fullmatch(r"(?:==\s*)?v?(\d+(?:\.\d+)*)(?:\.[x*])+", plain):
            return Selector(text, SpecifierSet(f"=={found[1]}.*"))
        if _OF_CONDA.fullmatch(own := text.strip().removeprefix("==")):
            return Selector(text, SpecifierSet(), exact=conda_version(own))
        if exact := as_version(plain.removeprefix("==")):
            return Selector(text, SpecifierSet(f"=={exact}"), exact=exact)
        try:
            if plain:
                return Selector(text, SpecifierSet(plain))
        except InvalidSpecifier:
            pass
        raise ValueError(
            f"'{text}' is not a version or a range. Write 1.2.3, 1.2.x, \">=1.0,<1.2\" or latest 3"
        )

    def contains(self, version: Version) -> bool:
        if isinstance(self.exact, CondaVersion):
            return version == self.exact
        return self.specifiers.contains(version, prereleases=True)

    def select(self, versions: Iterable[Version]) -> list[Version]:
        """Return the matching versions, oldest first. Pre-releases come only if one is named."""
        named = any(
            (version := as_version(specifier.version)) and version.is_prerelease
            for specifier in self.specifiers
        )
        chosen = sorted(v for v in versions if self.contains(v) and (named or not v.is_prerelease))
        return chosen[-self.latest :]


def nearest(selector: Selector, versions: Sequence[Version]) -> str:
    """List the releases on either side of where a selector points."""
    named = (as_version(specifier.version.removesuffix(".*")) for specifier in selector.specifiers)
    position = bisect_left(versions, min(filter(None, named), default=versions[-1]))
    start = max(0, min(position - 2, len(versions) - 4))
    return ", ".join(map(str, versions[start : start + 4]))


def version_of(text: str) -> Version:
    """Read a version that is known to be one, of pip's or of conda's."""
    return as_version(text) or conda_version(text)


@cache
def as_version(text: str) -> Version | None:
    """Read what may be a version of pip's or of conda's."""
    try:
        return conda_version(text) if _OF_CONDA.fullmatch(text) else as_pep440(text)
    except ValueError:
        return None


@cache
def as_pep440(text: str) -> Version | None:
    """Read a version of pip's. An index may list old ones, such as 2013d, that only conda takes."""
    try:
        return Version(text)
    except ValueError:
        return None
