"""Lists the releases of a package that the indexes hold."""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.errors import InfrastructureError
from bisector.hiding.replace import redact
from bisector.model import Indexes, OwnIndex
from bisector.packages.conda.specs import ANY_CHANNEL, CondaVersion, Spec, spec_of
from bisector.packages.pages import File, NotAListing, read_page
from bisector.packages.settings import address_of, options_of, user_settings, without_logins
from bisector.packages.versions import as_pep440
from bisector.paths import cache_dir, write_whole
from bisector.text import count, digest

if TYPE_CHECKING:
    from bisector.packages.conda.channels import Channels

_NO_INDEX = "none"  # for a package that comes from a page or folder of files alone
_SDIST = re.compile(r"(.+?)-(\d[^-]*(?:-\w+)?)\.(?:tar\.gz|zip|tar\.bz2|tgz)")


@dataclass(frozen=True)
class Release:
    version: Version
    files: tuple[File, ...]

    @property
    def plain(self) -> Version:
        """Return the version without a build's label, such as +cu118."""
        return Version(self.version.public)

    @property
    def yanked(self) -> bool:
        return bool(self.files) and all(file.yanked for file in self.files)

    @property
    def uploads(self) -> list[datetime]:
        """Return the upload times, oldest first. A nightly with none is dated by its name."""
        times = sorted(moment for file in self.files if (moment := _moment(file.uploaded)))
        day = _moment(f"{str(self.version.dev)[:8]}T23:59:59") if self.version.dev else None
        return times or ([day] if day else [])

    @property
    def date(self) -> str | None:
        return next((moment.date().isoformat() for moment in self.uploads), None)

    @property
    def cutoff(self) -> datetime | None:
        """Return the moment just after its first week's last upload. Later wheels do not count."""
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


def describe(indexes: Indexes, package: str = "") -> str:
    if spec := spec_of(package):
        return "any channel" if spec.channel == ANY_CHANNEL else redact(spec.channel)
    used = user_settings().apply(indexes)
    if own := [each.url for each in used.assigned if each.package == canonicalize_name(package)]:
        return redact(" or ".join(own))
    default = [] if used.no_index else [used.index_url or "the default index"]
    places = " or ".join((*used.extra_index_urls, *default, *used.find_links))
    if used.no_index:
        return redact(f"{places or 'any find-links page'} (no-index is set, as by PIP_NO_INDEX)")
    return redact(places)


class Listings:
    """Reads the indexes.

    Each page is fetched once, so that one command sees one state of an index.
    """

    def __init__(
        self, default_index: Callable[[], str], tell: Callable[[str], object] = lambda text: None
    ) -> None:
        self.remarks: list[str] = []  # what narrowed a range, each told as it was met
        self.default_index = default_index
        self._tell = tell
        self._pages: dict[str, list[File] | InfrastructureError | None] = {}
        self._other_pages: dict[str, NotAListing] = {}  # these count as empty, where pip goes on
        self._releases: dict[tuple[str, Indexes], list[Release]] = {}
        self._from_disk: dict[tuple[str, Indexes], list[Release]] = {}
        self._ranges: dict[tuple[str, Indexes], list[Release]] = {}
        self._locks: dict[object, threading.Lock] = defaultdict(threading.Lock)

    def releases(self, name: str, indexes: Indexes, exact: Sequence[Version] = ()) -> list[Release]:
        """Return the releases, oldest first.

        If only `exact` ones are wanted, a cached list may do.
        """
        if spec := spec_of(name):
            return self._of_conda(spec, indexes)
        name, indexes = canonicalize_name(name), self._for(name, indexes)
        if exact:
            known = [] if (name, indexes) in self._releases else self._remembered(name, indexes)
            if all(find_release(known, version) for version in exact):
                return known
            return self.current(name, indexes, exact)
        if (name, indexes) not in self._ranges:
            seen, hidden = self.current(name, indexes), _group(name, self._hidden(name, indexes))
            versions = {release.version for release in seen}
            plain = {release.plain for release in seen}
            if lost := [r for r in hidden if r.plain not in plain and not r.version.is_prerelease]:
                self._remark(
                    f"{redact(self._holders(name, indexes)[-1])} hides "
                    f"{count(len(lost), 'release')} "
                    f"of {name} that a later index has, the newest {lost[-1].version}. To use "
                    "those too, set UV_INDEX_STRATEGY=unsafe-best-match."
                )
            builds = [r.version for r in hidden if r.version.local and r.plain in versions]
            self._ranges[name, indexes] = self.current(name, indexes, builds)
        return self._ranges[name, indexes]

    @cached_property
    def conda(self) -> "Channels":
        from bisector.packages.conda.channels import Channels

        return Channels(self._remark)

    def _of_conda(self, spec: Spec, indexes: Indexes) -> list[Release]:
        from bisector.packages.conda.releases import releases_of

        if (key := (spec.line, Indexes(channels=indexes.channels))) not in self._ranges:
            builds = self.conda.builds(spec, self.conda.in_use(indexes.channels))
            self._ranges[key] = releases_of(builds)
        return self._ranges[key]

    def current(self, name: str, indexes: Indexes, exact: Sequence[Version] = ()) -> list[Release]:
        """Return the releases as the indexes have them now.

        An `exact` build, such as 1.0+cpu, is never hidden by an earlier index.
        """
        name, indexes = canonicalize_name(name), self._for(name, indexes)
        found = self._current(name, indexes, exact)
        pages = [_page_of(url, name, indexes) for url in self._order(indexes)]
        for page in (*pages, *indexes.find_links):
            if error := self._other_pages.get(page):
                # What is missing may well be behind that page.
                if not found or not all(find_release(found, version) for version in exact):
                    raise error
                if not exact:
                    self._remark(f"{redact(page)} lists no files, so nothing came from it.")
        return found

    def _current(self, name: str, indexes: Indexes, exact: Sequence[Version]) -> list[Release]:
        with self._locks[name, indexes]:
            if (name, indexes) not in self._releases:
                holders = self._holders(name, indexes)
                files = [file for url in holders for file in self._of(url, name, indexes)]
                files = self._dated(name, indexes, [*files, *self._on_links(name, indexes)])
                self._releases[name, indexes] = _group(name, files)
                # Without addresses, which may hold credentials.
                rows = [[f.name, "", f.uploaded, f.yanked, f.requires_python] for f in files]
                write_whole(_kept(name, indexes), json.dumps(rows))
            seen = self._releases[name, indexes]
        if not (wanted := {v for v in exact if v.local and not find_release(seen, v)}):
            return seen
        hidden = _group(name, self._hidden(name, indexes))
        builds = [file for release in hidden if release.version in wanted for file in release.files]
        files = [*(file for release in seen for file in release.files), *builds]
        return _group(name, self._dated(name, indexes, files))

    def beyond_first(
        self, name: str, indexes: Indexes, exact: Sequence[Version] = ()
    ) -> list[File]:
        """Return the files that count, but that uv misses if it stops at the first index.

        That is the first index that has the package.
        """
        if self.own_indexes(name, indexes):
            return []
        indexes = self._for(name, indexes)
        holders = self._holders(name, indexes)
        first = [file for url in holders[:1] for file in self._of(url, name, indexes)]
        found = {file.name for file in (*first, *self.linked(name, indexes))}
        releases = self.current(name, indexes, exact)
        return [file for release in releases for file in release.files if file.name not in found]

    def linked(self, name: str, indexes: Indexes) -> list[File]:
        """Return the package's files on the find-links pages and the flat indexes."""
        indexes = self._for(name, indexes)
        flat = [url for url in indexes.urls if options_of(url, indexes).flat]
        files = [file for url in flat for file in self._of(url, name, indexes)]
        return [*files, *self._on_links(name, indexes)]

    def _on_links(self, name: str, indexes: Indexes) -> list[File]:
        pages = (self._page(page) or () for page in indexes.find_links)
        return [file for page in pages for file in page if _parts(file.name)[0] == name]

    def missing(self, indexes: Indexes) -> list[str]:
        """Return the find-links pages that do not exist."""
        return [p for p in user_settings().apply(indexes).find_links if self._page(p) is None]

    def own_indexes(self, name: str, indexes: Indexes) -> list[OwnIndex]:
        """Return the only indexes that the package may come from, if it has such."""
        name, found = canonicalize_name(name), dict[str, OwnIndex]()
        if not any(own.package == name for own in indexes.assigned):
            return []
        used = user_settings().apply(indexes)
        for own in (own for own in used.assigned if own.package == name):
            # The public index stands for the default one, which may be a mirror of it.
            if used.index_url and address_of(own.url) == address_of(self.default_index()):
                own = replace(own, url=used.index_url)
            found.setdefault(address_of(own.url), own)
        return list(found.values())

    def implied(self, locked: Indexes, used: Indexes) -> Indexes:
        """Return what a lock says of indexes that holds anyway: that the default one is used."""
        usual = {address_of(self.default_index())}
        applied = user_settings().apply(used)
        default = address_of(applied.index_url or self.default_index())
        if not applied.extra_index_urls and not applied.find_links:
            usual.add(default)
        elsewhere = {
            own.package
            for own in (*used.assigned, *locked.assigned)
            if address_of(own.url) not in usual
        }
        extras = (url for url in locked.extra_index_urls if address_of(url) in {*usual, default})
        assigned = (own for own in locked.assigned if own.package not in elsewhere)
        return Indexes(extra_index_urls=tuple(extras), assigned=tuple(assigned))

    def _for(self, name: str, indexes: Indexes) -> Indexes:
        """Return the indexes in which to look for one package."""
        if not (own := self.own_indexes(name, indexes)):
            return replace(user_settings().apply(indexes), assigned=())
        urls = tuple(each.url for each in own if not each.flat)
        links = tuple(each.url for each in own if each.flat)
        default, extras = urls[-1] if urls else _NO_INDEX, urls[:-1]
        return Indexes(default, extras, links, extras, options=indexes.options)

    def _order(self, indexes: Indexes) -> list[str]:
        if indexes.index_url == _NO_INDEX:
            return []
        if indexes.no_index:
            return list(indexes.extra_index_urls)
        return [*indexes.extra_index_urls, indexes.index_url or self.default_index()]

    def _holders(self, name: str, indexes: Indexes) -> list[str]:
        """Return the indexes whose files count.

        As in uv, the first with a package hides the rest.
        """
        holders = []
        for url in self._order(indexes):
            hides = url not in indexes.merged and not user_settings().merges_all
            if self._of(url, name, indexes):
                holders.append(url)
                if hides:
                    break
            error = self._other_pages.get(_page_of(url, name, indexes))
            if error and (hides or url not in indexes.extra_index_urls):
                raise error
        return holders

    def _hidden(self, name: str, indexes: Indexes) -> list[File]:
        order, holders = self._order(indexes), self._holders(name, indexes)
        later = order[order.index(holders[-1]) + 1 :] if holders else []
        return self._elsewhere(name, later, indexes)

    def _elsewhere(self, name: str, urls: Sequence[str], indexes: Indexes) -> list[File]:
        """Return the package's files on these indexes, skipping any index that does not answer.

        Nothing is installed from these, so such a failure need not stop the work.
        """
        files = []
        for url in urls:
            with suppress(InfrastructureError):
                files += self._of(url, name, indexes)
        return files

    def _dated(self, name: str, indexes: Indexes, files: list[File]) -> list[File]:
        """Fill in missing upload times from the same file elsewhere, or from a build's release."""
        if all(file.uploaded for file in files):
            return files
        own = Indexes() if indexes.no_index else user_settings().indexes
        urls = [*self._order(indexes), *own.extra_index_urls, *filter(None, [own.index_url])]
        elsewhere = self._elsewhere(name, list(dict.fromkeys(urls)), indexes)
        others = [file for file in elsewhere if file.uploaded]
        same = {file.name: file for file in others}
        days = {r.version: timestamp(r.uploads[0]) for r in _group(name, others) if r.uploads}

        def time_of(file: File) -> str | None:
            version, twin = as_pep440(_parts(file.name)[1]), same.get(file.name)
            if twin and (twin.sha256 == file.sha256 or not twin.sha256 or not file.sha256):
                return twin.uploaded
            return days.get(Version(version.public)) if version and version.local else None

        return [file if file.uploaded else replace(file, uploaded=time_of(file)) for file in files]

    def _of(self, index: str, name: str, indexes: Indexes) -> list[File]:
        options, page = options_of(index, indexes), _page_of(index, name, indexes)
        if options.flat:
            return [file for file in self._page(page) or () if _parts(file.name)[0] == name]
        return self._page(page, options.ignored_codes) or []

    def _page(self, url: str, ignored: Collection[int] = ()) -> list[File] | None:
        with self._locks[url]:
            if url not in self._pages:
                try:
                    self._pages[url] = read_page(url, ignored)
                except NotAListing as error:
                    self._pages[url], self._other_pages[url] = [], error
                except InfrastructureError as error:
                    self._pages[url] = error
            if isinstance(page := self._pages[url], InfrastructureError):
                raise page
            return page

    def _remembered(self, name: str, indexes: Indexes) -> list[Release]:
        """Return the releases as an earlier command saw them, or none."""
        if (name, indexes) not in self._from_disk:
            try:
                files = [File(*row) for row in json.loads(_kept(name, indexes).read_bytes())]
                self._from_disk[name, indexes] = _group(name, files)
            except (OSError, ValueError, TypeError):
                return []
        return self._from_disk[name, indexes]

    def _remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)
            self._tell(text)


def _page_of(index: str, name: str, indexes: Indexes) -> str:
    return index if options_of(index, indexes).flat else f"{index.rstrip('/')}/{name}/"


def _kept(name: str, indexes: Indexes) -> Path:
    return (
        cache_dir()
        / "listings"
        / f"{name}-{digest(without_logins(indexes), user_settings().strategy)}.json"
    )


def find_release(releases: Sequence[Release], version: Version) -> Release | None:
    """Find a version's release. With no local part, it also matches builds such as 1.0+cu117."""
    same = [release for release in releases if release.version == version]
    builds = (release for release in releases if release.plain == version)
    return same[0] if same else next(builds, None)


def of_the_kind(releases: Sequence[Release], *ends: Version) -> list[Release]:
    """Return the releases that are builds of the same kind as the last end, such as +cu118."""
    if conda := [end for end in ends if isinstance(end, CondaVersion)]:
        from bisector.packages.conda.releases import of_one_variant

        return of_one_variant(releases, conda)
    return [release for release in releases if release.version.local == ends[-1].local]


def nearest_unyanked(releases: Sequence[Release], start: Release, away_from: Release) -> Release:
    """Return `start`, or if it is yanked, the next beyond it that an installer would take."""
    if not start.yanked:
        return start
    if start.version < away_from.version:
        beyond = [release for release in reversed(releases) if release.version < start.version]
    else:
        beyond = [release for release in releases if release.version > start.version]
    return next((r for r in beyond if not r.yanked and not r.version.is_prerelease), start)


@lru_cache(maxsize=2**16)
def _parts(file: str) -> tuple[str, str]:
    """Return the package and the version in a file's name."""
    sdist = _SDIST.fullmatch(file)
    parts = file.split("-") if file.endswith(".whl") else sdist and sdist.groups()
    return (canonicalize_name(parts[0]), parts[1]) if parts and len(parts) > 1 else ("", "")


def _group(name: str, files: Sequence[File]) -> list[Release]:
    found: dict[Version, list[File]] = defaultdict(list)
    for file in files:
        package, text = _parts(file.name)
        if package == name and (version := as_pep440(text)):
            found[version].append(file)
    return [Release(version, tuple(found[version])) for version in sorted(found)]
