"""Makes uv take each package that has an index of its own from that index alone.

uv does that only for the direct dependencies of a pyproject.toml, so one is written for each call.
Until such a package is known to be needed, an empty wheel stands in for it. uv therefore never
looks at a package of the same name on another index, whose build could run a stranger's code.
"""

import io
import json
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.version import Version

from bisector.environments.uv import Uv
from bisector.errors import Broken
from bisector.model import Indexes, OwnIndex
from bisector.packages.compatibility import file_support, support
from bisector.packages.index import Release, describe, find_release, timestamp
from bisector.packages.requirement import exact_version, name_of, parse, with_extras


def empty_wheel(name: str) -> tuple[str, bytes]:
    """Return the file name and the content of a wheel that installs no file."""
    stem, content = f"{name.replace('-', '_')}-0", io.BytesIO()
    texts = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(content, "w") as archive:
        for file, text in texts.items():
            archive.writestr(zipfile.ZipInfo(f"{stem}.dist-info/{file}"), text)
    return f"{stem}-py3-none-any.whl", content.getvalue()


class OwnIndexes:
    def __init__(self, uv: Uv, indexes: Indexes, leases: ExitStack) -> None:
        self._uv = uv
        self._listings = uv.listings
        self._indexes = indexes
        self._leases = leases
        self.names = {own.package for own in indexes.assigned}

    def among(self, lines: Iterable[str]) -> list[str]:
        """Return the requirements that are to come from an index of their own."""
        parsed = ((line, parse(line)) for line in lines if name_of(line) in self.names)
        return [line for line, requirement in parsed if requirement and not requirement.url]

    def index_of(self, line: str, likely: Version | None = None) -> OwnIndex:
        """Return a requirement's index. Of several, it is the last that has the version."""
        offered = self._listings.own_indexes(name_of(line), self._indexes)
        if len(offered) > 1 and (version := exact_version(line) or likely):
            listed = [
                (own, self._listings.releases(own.package, Indexes(assigned=(own,)), [version]))
                for own in offered
            ]
            same = [own for own, releases in listed if any(r.version == version for r in releases)]
            builds = [own for own, releases in listed if find_release(releases, version)]
            offered = same or builds or offered
        return offered[-1]

    def write(
        self, folder: str, lines: Sequence[str], likely: Mapping[str, Version]
    ) -> tuple[list[str], dict[str, str]]:
        """Write a project that needs these. Return its path, if any, and variables with logins.

        The version that a package is `likely` to get decides among its indexes.
        """
        if not lines:
            return [], {}
        chosen = {name_of(line): self.index_of(line, likely.get(name_of(line))) for line in lines}
        places = list(dict.fromkeys((own.url, own.flat) for own in chosen.values()))
        text = ['[project]\nname = "bisector-request"\nversion = "0"']
        text += [f"dependencies = {json.dumps(list(lines))}", "[tool.uv.workspace]"]
        text += ["[tool.uv.sources]"]
        text += [
            f'"{name}" = {{ index = "own{places.index((own.url, own.flat))}" }}'
            for name, own in chosen.items()
        ]
        logins = {}
        for number, (url, flat) in enumerate(places):
            parts = urlsplit(url)
            if parts.username is not None:
                logins[f"UV_INDEX_OWN{number}_USERNAME"] = unquote(parts.username)
                logins[f"UV_INDEX_OWN{number}_PASSWORD"] = unquote(parts.password or "")
            address = self._uv.location(re.sub(r"(?<=://)[^/]*@", "", url), self._leases)
            text += [f'[[tool.uv.index]]\nname = "own{number}"\nurl = {json.dumps(address)}']
            text += [f'explicit = true\nformat = "{"flat" if flat else "simple"}"']
        self._uv.backend.write(folder, {"pyproject.toml": "\n".join(text).encode()})
        return [f"{folder}/pyproject.toml"], logins

    def stand_ins(self, folder: str, names: Iterable[str]) -> list[str]:
        """Write an empty wheel for each package, and return overrides that choose them."""
        wheels = {name: empty_wheel(name) for name in sorted(names)}
        if wheels:
            self._uv.backend.write(folder, dict(wheels.values()))
        return [f"{name} @ {Path(folder, file).as_uri()}" for name, (file, _) in wheels.items()]

    def as_file(
        self, line: str, python: str, cutoff: str | None, likely: Version | None
    ) -> tuple[Version, str]:
        """Turn an override into one that names a file, since uv forgets an override's index."""
        requirement = Requirement(line)
        name, minor = name_of(line), Version(python).minor
        own = Indexes(assigned=(self.index_of(line, likely),))
        allowed = [
            release
            for release in self._listings.current(name, own)
            if requirement.specifier.contains(release.version, True) and support(release, minor)
        ]
        same = [
            release for release in allowed if release.version == (exact_version(line) or likely)
        ]
        usual = same or [release for release in allowed if _is_usual(release, cutoff)]
        if not allowed:
            raise Broken(f"{line} is not on {describe(own, name)} for Python {python}")
        release = (usual or allowed)[-1]
        file = max(release.files, key=lambda file: file_support(file, minor))
        address = self._uv.location(file.url.partition("#")[0], self._leases)
        return release.version, f"{with_extras(name, requirement.extras)} @ {address}"


def _is_usual(release: Release, cutoff: str | None) -> bool:
    """Say whether a resolver would take this release unasked."""
    late = cutoff and release.uploads and timestamp(release.uploads[0]) >= cutoff
    return not (late or release.yanked or release.version.is_prerelease)
