"""Turns what a user's environment held into what installs here, and reports each difference."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from packaging.version import Version

from bisector.model import Indexes
from bisector.packages.compatibility import installable, usable_here
from bisector.packages.index import Listings, Release, find_release
from bisector.packages.lock import Lock, Lost, Origin, Pin
from bisector.packages.settings import user_settings, without_logins
from bisector.text import names
from bisector.threads import run_all

_LOOKUPS = 8  # at once
# How a module's name, or a wheel's in a bug report, usually differs from the index's.
_RENAMINGS = (
    (r"^python-|^py-?", ""),
    (r"^sk", "scikit-"),
    (r"^", "python-"),
    (r"^", "py"),
)


def indexes_for(own: Indexes, ends: Sequence[Lock], listings: Listings) -> Indexes:
    """Return the user's indexes plus those that the ends name. The user's own login is kept."""

    def address(url: str) -> str:
        return (without_logins(Indexes(url)).index_url or "").rstrip("/")

    used = user_settings().apply(own)
    default = used.index_url or listings.default_index()
    known = {address(url): url for url in (*used.extra_index_urls, default)}
    indexes = own
    for end in ends:
        named = end.indexes.each(lambda url: known.get(address(url), url))
        # The public index stands for the default one, which may be a mirror of it.
        usual = address(default), address(listings.default_index())
        extras = tuple(url for url in named.extra_index_urls if address(url) not in usual)
        indexes = indexes.plus(replace(named, extra_index_urls=extras))
    added = tuple(url for url in indexes.extra_index_urls if url not in own.extra_index_urls)
    pins = [pin for end in ends if added for pin in end.pins.values()]
    if None in Catalogue(listings, indexes, pins).found.values():
        # A lock takes each package from its own index, so none hides another.
        return indexes.plus(Indexes(merged=added))
    return indexes


class Catalogue:
    """Looks up the release on the index for each of some pins."""

    def __init__(self, listings: Listings, indexes: Indexes, pins: Iterable[Pin]) -> None:
        self.listings, self.indexes = listings, indexes
        self.found: dict[Pin, tuple[str, Release] | None] = {}
        wanted = dict.fromkeys(
            pin for pin in pins if pin.version and pin.origin is not Origin.CONDA
        )
        run_all([partial(self._look_up, pin) for pin in wanted], _LOOKUPS)

    def _look_up(self, pin: Pin) -> None:
        assert pin.version
        aliased = _RENAMINGS if pin.origin is Origin.ALIAS else ()
        spellings = dict.fromkeys([pin.name, *(re.sub(*rule, pin.name) for rule in aliased)])
        versions = dict.fromkeys([pin.version, Version(pin.version.public)])
        self.found[pin] = next(
            (
                (name, release)
                for name in filter(None, spellings)
                for version in versions
                if (
                    release := find_release(
                        self.listings.releases(name, self.indexes, [version]), version
                    )
                )
            ),
            None,
        )

    def releases(self, lock: Lock) -> list[Release]:
        return [found[1] for pin in lock.pins.values() if (found := self.found.get(pin))]

    def has(self, name: str) -> bool:
        return bool(name and any(map(installable, self.listings.releases(name, self.indexes))))


class Copier:
    def __init__(self, catalogue: Catalogue, builds: Callable[[Pin], bool]) -> None:
        """Set up the copying. `builds` tests whether a release can be built here."""
        self._catalogue = catalogue
        self._builds = builds
        self._said: dict[str, dict[str, None]] = defaultdict(dict)

    @property
    def notes(self) -> Iterator[str]:
        return (f"{text}: {names(list(items), 12)}." for text, items in self._said.items())

    def say(self, text: str, item: str) -> None:
        self._said[text][item] = None

    def copy(self, end: Lock, other: Lock) -> Lock:
        """Return the end with its packages named as on the index.

        A package that the index lacks is recorded as lost, if that could matter.
        """
        pins: dict[str, Pin] = {}
        lost = list(end.lost)
        for pin in sorted(end.pins.values(), key=lambda pin: pin.origin is Origin.INDEX):
            if not pin.version or pin.origin is Origin.CONDA:
                pins[pin.name] = pin
            elif not (found := self._catalogue.found[pin]):
                if pin.same(other.pins.get(pin.name)):
                    self.say("Left out, as the index does not have it", pin.requirement)
                else:
                    lost.append(Lost(pin.name, pin.requirement, "not on the index"))
            elif self._is_foreign(found[1], pin):
                self.say("Left out, as it is for another system", pin.name)
            else:
                copied = self._from_index(pin, *found)
                pins[copied.name] = copied
        return replace(end, pins=pins, lost=tuple(lost))

    def _from_index(self, pin: Pin, name: str, release: Release) -> Pin:
        assert pin.version
        stand_in = pin.version.local and release.version != pin.version
        if stand_in:
            self.say(
                "The index lacks these builds, so the plain release stands in; add theirs with "
                "--extra-index-url",
                pin.requirement,
            )
        if pin.origin is Origin.INDEX and not stand_in:
            return pin
        return Pin.parse(f"{name}=={release.version if stand_in else pin.version}")

    def _is_foreign(self, release: Release, pin: Pin) -> bool:
        """Say whether the release is only for another system.

        If all its wheels are for other systems, only building its sdist can tell.
        """
        wheels = [file for file in release.files if file.name.endswith(".whl")]
        elsewhere = wheels and not any(usable_here(w) or "linux" in w.name for w in wheels)
        return not installable(release) or bool(elsewhere and not self._builds(pin))
