"""Reads one requirement."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.packages.conda.specs import conda_version, spec_of
from bisector.packages.versions import as_pep440, as_version


def name_of(requirement: str) -> str:
    if spec := spec_of(requirement):
        return spec.name
    found = re.match(r"[A-Za-z0-9][\w.-]*", requirement)
    return canonicalize_name(found[0]) if found else ""


def parse(requirement: str) -> Requirement | None:
    with suppress(InvalidRequirement):
        return Requirement(requirement)
    return None


def exact_version(requirement: str) -> Version | None:
    if spec := spec_of(requirement):
        return spec.version
    parsed = parse(requirement)
    exact = [s.version for s in parsed.specifier if s.operator in ("==", "===")] if parsed else []
    return as_pep440(exact[0]) if exact else None


def is_exact(requirement: str) -> bool:
    """Say whether a requirement leaves no choice: it names one version, or an address."""
    parsed = parse(requirement)
    return bool(parsed and (parsed.url or exact_version(requirement)))


def with_extras(name: str, extras: Collection[str]) -> str:
    return f"{name}[{','.join(sorted(extras))}]" if extras else name


def git_address(url: str, ref: str | None, subdirectory: str | None = None) -> str:
    """Return a repository's address in the form that a requirement takes."""
    url = re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", url.removeprefix("git+"))
    at = f"@{ref}" if ref else ""
    below = f"#subdirectory={subdirectory}" if subdirectory else ""
    return f"git+{url}{at}{below}"


def satisfied(requirement: str, installed: Mapping[str, str]) -> bool:
    if spec := spec_of(requirement):
        return spec.name in installed and spec.allows(conda_version(installed[spec.name]))
    parsed, version = parse(requirement), as_version(installed.get(name_of(requirement), ""))
    return bool(parsed and version and not parsed.url and parsed.specifier.contains(version, True))


@lru_cache(maxsize=4096)
def holds(marker: str, python: str) -> bool:
    """Say whether a marker holds on this machine. A Python with no patch number means its last."""
    major, minor, patch = [*python.split("."), "99"][:3]
    full = f"{major}.{minor}.{patch}"
    versions = {"python_full_version": full, "implementation_version": full}
    return Marker(marker).evaluate({**versions, "python_version": f"{major}.{minor}"})
