"""Offers a conda package's builds as releases, so that every search can walk along them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from packaging.version import Version

from bisector.packages.conda.channels import Build
from bisector.packages.conda.specs import CondaVersion, conda_version
from bisector.packages.index import Release, timestamp
from bisector.packages.pages import File

_MINORS = range(6, 20)


@dataclass(frozen=True)
class CondaRelease(Release):
    """Stands for one build, or for a version with whichever of its builds fits."""

    builds: tuple[Build, ...] = field(default=(), compare=False)

    @property
    def plain(self) -> Version:
        return conda_version(self.version.public)


def releases_of(builds: Sequence[Build]) -> list[Release]:
    """Return each version, followed by each of its builds."""
    found: list[Release] = []
    for version, same in groupby(builds, lambda build: conda_version(build.version.public)):
        own = tuple({build.version: build for build in reversed(list(same))}.values())[::-1]
        files = tuple(map(_file, own))
        found.append(CondaRelease(version, files, own))
        found += [CondaRelease(b.version, (f,), (b,)) for b, f in zip(own, files, strict=True)]
    return found


def _file(build: Build) -> File:
    limits = [spec for spec in build.depends if spec.package == "python"]
    barred = [
        minor
        for minor in _MINORS
        if not all(
            any(spec.allows(conda_version(f"3.{minor}.{patch}=0_cpython")) for patch in (0, 99))
            for spec in limits
        )
    ]
    uploaded = timestamp(build.uploaded) if build.uploaded else None
    pythons = ",".join(f"!=3.{minor}.*" for minor in barred)
    return File(f"{build.package}-{build.version}.conda", "", uploaded, requires_python=pythons)


def of_one_variant(releases: Sequence[Release], ends: Sequence[CondaVersion]) -> list[Release]:
    """Return one build for each version and build number: the one that is most like the ends.

    A build of a rival variant, as `mkl` is to `openblas`, is never among them. The last end counts
    where the two differ.
    """
    builds = [(r.version, r) for r in releases if isinstance(r.version, CondaVersion)]
    if not any(end.build for end in ends):
        return [release for version, release in builds if not version.build]
    groups, of_version = defaultdict(list), defaultdict(list)
    for version, release in builds:
        if version.build:
            of_version[version.public].append(version.variant)
            groups[version.public, version.build_number].append((version, release))
    own = frozenset().union(*(end.variant for end in ends))
    shared = own.intersection(*(end.variant for end in ends))
    # These words tell one version's builds apart. A preferred variant has its own build numbers.
    telling = {
        word
        for same in of_version.values()
        for word in frozenset().union(*same) - same[0].intersection(*same)
    }
    chosen = []
    for same in groups.values():
        version, release = max(
            same,
            key=lambda each: (
                each[0] in ends,
                -len(each[0].variant ^ ends[-1].variant),
                -len(each[0].variant - own),
            ),
        )
        is_rival = (shared & telling) - version.variant and (version.variant - own) & telling
        if not is_rival:
            chosen.append(release)
    return chosen
