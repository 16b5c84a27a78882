"""What releases of a package the indexes hold."""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.errors import InfrastructureError
from bisector.model import Indexes
from bisector.packages import web
from bisector.packages.settings import user_settings
from bisector.packages.versions import as_version
from bisector.paths import cache_dir, write_whole
from bisector.text import digest, redact

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.2, */*;q=0.1"
_SDIST = re.compile(r"(.+?)-(\d[^-]*(?:-\w+)?)\.(?:tar\.gz|zip|tar\.bz2|tgz)")


@dataclass(frozen=True)
class File:
    name: str
    url: str = ""
    uploaded: str | None = None
    yanked: bool = False
    requires_python: str | None = None


@dataclass(frozen=True)
class Release:
    version: Version
    files: tuple[File, ...]

    @property
    def yanked(self) -> bool:
        return all(file.yanked for file in self.files)

    @property
    def uploads(self) -> list[datetime]:
        """Oldest first. A nightly is dated by its name where the index gives no time."""
        times = sorted(moment for file in self.files if (moment := _moment(file.uploaded)))
        day = _moment(f"{str(self.version.dev)[:8]}T23:59:59") if self.version.dev else None
        return times or ([day] if day else [])

    @property
    def date(self) -> str | None:
        return next((moment.date().isoformat() for moment in self.uploads), None)

    @property
    def cutoff(self) -> datetime | None:
        """Just after its first week of uploads. Wheels added years later do not count."""
        uploads = self.uploads
        week = [moment for moment in uploads if moment - uploads[0] <= timedelta(days=7)]
        return week[-1].replace(microsecond=0) + timedelta(seconds=1) if week else None


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _moment(text: str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def describe(indexes: Indexes) -> str:
    used = user_settings().apply(indexes)
    places = (*used.extra_index_urls, used.index_url or "the default index", *used.find_links)
    return redact(" or ".join(places))


class Listings:
    """Each page is fetched once, so that one command sees one state of the index."""

    def __init__(self, default_index: Callable[[], str]) -> None:
        self._default_index = default_index
        self._pages: dict[str, list[File] | None] = {}
        self._releases: dict[tuple[str, Indexes], list[Release]] = {}
        self._locks: dict[object, threading.Lock] = defaultdict(threading.Lock)

    def releases(self, name: str, indexes: Indexes, exact: Sequence[Version] = ()) -> list[Release]:
        """Oldest first. If only `exact` releases are wanted, an earlier listing may serve."""
        name, indexes = canonicalize_name(name), user_settings().apply(indexes)
        with self._locks[name, indexes]:
            if (name, indexes) not in self._releases:
                kept = cache_dir() / "listings" / f"{name}-{digest(indexes)}.json"
                if exact and (known := _remembered(name, kept, exact)):
                    return known
                files = list(self._files(name, indexes))
                self._releases[name, indexes] = _group(name, files)
                # Without addresses, which may hold credentials.
                rows = [[f.name, "", f.uploaded, f.yanked, f.requires_python] for f in files]
                write_whole(kept, json.dumps(rows))
            return self._releases[name, indexes]

    def _files(self, name: str, indexes: Indexes) -> Iterator[File]:
        # As in uv, the first index that holds a package hides the later ones.
        for index in (*indexes.extra_index_urls, indexes.index_url):
            if files := self._page(f"{(index or self._default_index()).rstrip('/')}/{name}/"):
                yield from files
                break
        for page in indexes.find_links:
            if (files := self._page(page)) is None:
                raise InfrastructureError(
                    f"there is no page or folder at {redact(page)}. Correct find-links."
                )
            yield from files

    def _page(self, url: str) -> list[File] | None:
        with self._locks[url]:
            if url not in self._pages:
                self._pages[url] = _read_page(url)
            return self._pages[url]


def find_release(releases: Sequence[Release], version: Version) -> Release | None:
    """With no local part, a version also stands for builds such as 1.0+cu117."""
    same = [release for release in releases if release.version == version]
    builds = (release for release in releases if Version(release.version.public) == version)
    return same[0] if same else next(builds, None)


def _remembered(name: str, path: Path, exact: Sequence[Version]) -> list[Release] | None:
    with suppress(OSError, ValueError, TypeError):
        releases = _group(name, [File(*row) for row in json.loads(path.read_bytes())])
        if all(find_release(releases, version) for version in exact):
            return releases
    return None


def _group(name: str, files: Sequence[File]) -> list[Release]:
    found: dict[Version, list[File]] = defaultdict(list)
    for file in files:
        sdist = _SDIST.fullmatch(file.name)
        parts = file.name.split("-") if file.name.endswith(".whl") else sdist and sdist.groups()
        named = parts and parts[1:] and canonicalize_name(parts[0]) == name
        if parts and named and (version := as_version(parts[1])):
            found[version].append(file)
    return [Release(version, tuple(found[version])) for version in sorted(found)]


def _read_page(url: str) -> list[File] | None:
    if path := web.local_path(url):
        page = path / "index.html" if path.is_dir() else path
        if page.is_file():
            return _Links(page.absolute().as_uri(), page.read_text("utf-8", "replace")).files
        return (
            [File(f.name, f.absolute().as_uri()) for f in path.iterdir()] if path.is_dir() else None
        )
    if (response := web.get(url, _ACCEPT)) is None:
        return None
    base = web.link_from(url, response.url)
    if "json" not in response.headers.get("Content-Type", ""):
        return _Links(base, response.content.decode("utf-8", "replace")).files
    try:
        return [_from_json(base, file) for file in response.json()["files"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InfrastructureError(
            f"{redact(url)} is not a package index's page. Check the index's address."
        ) from error


def _from_json(base: str, file: dict[str, Any]) -> File:
    facts = file.get("upload-time"), bool(file.get("yanked")), file.get("requires-python")
    return File(file["filename"], web.link_from(base, file["url"]), *facts)


class _Links(HTMLParser):
    def __init__(self, base: str, page: str) -> None:
        super().__init__()
        self.base = base
        self.files: list[File] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        link = dict(attrs)
        if tag == "a" and (target := link.get("href")):
            name = unquote(urlsplit(target).path.rpartition("/")[2])
            facts = link.get("data-upload-time"), "data-yanked" in link
            url = web.link_from(self.base, target)
            self.files.append(File(name, url, *facts, link.get("data-requires-python")))
