"""Compares two outputs, ignoring what was seen to vary between runs of one environment."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from difflib import SequenceMatcher
from functools import cached_property, lru_cache

# A time of day is one word, so that seeing its seconds vary covers its minutes too.
_WORD = re.compile(r"((?:\d{4}-\d\d-\d\dT)?\d\d?:\d\d:\d\d(?:[.,]\d+)?|[\w.+-]+|\S)")
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,4})?")
# Within a word, as in "0.25s", but not as part of a version or an address.
_INNER_NUMBER = re.compile(r"(?<!\d)(?<!\d\.)(\d+\.\d+(?:[eE][-+]?\d{1,4})?)(?!\.?\d)")
_MOST_ALIGNED = 2000
_BLANK = "(an empty line)"


@dataclass(frozen=True)
class PrintedOutput:
    text: str
    versions: Mapping[str, str]  # of the environment's packages

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


@dataclass(frozen=True)
class Difference:
    """Holds a line of the good end and that of another run. An absent one is empty."""

    before: str
    after: str
    changed: tuple[str, ...] = field(compare=False)  # its parts, without those that vary anyway


@dataclass
class _Varying:
    """Says which parts of one line vary."""

    places: set[int] = field(default_factory=set)
    # If even their number varies, only so many at the start and at the end are compared.
    steady_ends: tuple[int, int] | None = None


@lru_cache(maxsize=2**14)
def _parts(line: str) -> tuple[str, ...]:
    """Split a line into its spaces, at the even places, and its words, at the odd ones."""
    return tuple(_WORD.split(line))


@lru_cache(maxsize=2**14)
def _shape(line: str) -> str:
    """Return a line without its numbers and paths, so that lines of one kind have one shape."""
    pieces = ("0" if "/" in piece else piece for piece in line.split())
    words = _WORD.findall(" ".join(pieces))
    return " ".join("#" if re.search(r"\d", word) else word for word in words)


class Reference:
    """Holds what several runs of the good end agree on."""

    def __init__(self, runs: Sequence[PrintedOutput], tolerance: float) -> None:
        self._first, self._tolerance = runs[0], Decimal(tolerance)
        self._not_versions: set[tuple[int, int]] = set()
        self._coming_and_going: set[str] = set()
        self._unordered: set[str] = set()
        if len({len(run.lines) for run in runs}) > 1:
            counts = [Counter(map(_shape, run.lines)) for run in runs]
            shapes = {shape for own in counts for shape in own}
            self._coming_and_going = {s for s in shapes if len({c[s] for c in counts}) > 1}
        self._varying = self._learn(runs)
        # Lines may only have changed places, as those of several processes do.
        kept = [self._kept(run) for run in runs]
        self._unordered = {_shape(lines[at]) for at in self._varying for lines in kept}
        if self._unordered and _size(in_order := self._learn(runs)) < _size(self._varying):
            self._varying = in_order
        else:
            self._unordered = set()
        self._lines = self._kept(runs[0])

    @property
    def ignored(self) -> list[str]:
        """Return the lines that vary, wholly or in part."""
        unsteady = self._coming_and_going
        coming = [line for line in self._first.lines if unsteady and _shape(line) in unsteady]
        return [*(self._lines[at] for at in sorted(self._varying)), *coming]

    @property
    def is_all_noise(self) -> bool:
        return all(at in self._varying for at, line in enumerate(self._lines) if line.strip())

    def _kept(self, run: PrintedOutput) -> list[str]:
        """Return the lines to compare: those with a steady order, and then the others sorted."""
        if not self._coming_and_going and not self._unordered:
            return run.lines
        shaped = [(_shape(line), line) for line in run.lines]
        shaped = [each for each in shaped if each[0] not in self._coming_and_going]
        ordered = [each for each in shaped if each[0] not in self._unordered]
        unordered = sorted(each for each in shaped if each[0] in self._unordered)
        return [line for _, line in ordered + unordered]

    def _learn(self, runs: Sequence[PrintedOutput]) -> dict[int, _Varying]:
        found: dict[int, _Varying] = {}
        first = self._kept(runs[0])
        for run in runs[1:]:
            for at, (line, other) in enumerate(zip(first, self._kept(run), strict=True)):
                if line == other:
                    continue
                ours, theirs = _parts(line), _parts(other)
                varying = found.get(at, _Varying())
                if len(ours) == len(theirs):
                    pairs = enumerate(zip(ours, theirs, strict=True))
                    varying.places.update(n for n, (a, b) in pairs if not self._is_close(a, b))
                else:
                    start, end = varying.steady_ends or (len(ours), len(ours))
                    varying.steady_ends = (
                        min(start, _steady_start(ours, theirs)),
                        min(end, _steady_start(ours[::-1], theirs[::-1])),
                    )
                if varying.places or varying.steady_ends:
                    found[at] = varying
        return found

    def _is_close(self, one: str, other: str) -> bool:
        """Say whether two words are the same, but for numbers that differ within the tolerance."""
        if one == other or not self._tolerance:
            return one == other
        numbers = [one.rstrip("."), other.rstrip(".")]
        if all(map(_NUMBER.fullmatch, numbers)):
            return self._is_within_tolerance(*numbers)
        ours, theirs = _INNER_NUMBER.split(one), _INNER_NUMBER.split(other)
        pairs = zip(ours[1::2], theirs[1::2], strict=True)
        return ours[::2] == theirs[::2] and all(self._is_within_tolerance(*p) for p in pairs)

    def _is_within_tolerance(self, one: str, other: str) -> bool:
        a, b = Decimal(one), Decimal(other)
        return abs(a - b) <= self._tolerance * max(abs(a), abs(b))

    def _versions_in(self, one: str, other: str, run: PrintedOutput) -> Iterator[tuple[str, bool]]:
        """Yield each package whose version is in one word, and whether the other follows it."""
        for name, version in self._first.versions.items():
            old, new = (text.partition("+")[0] for text in (version, run.versions.get(name, "")))
            if old in one and new:
                whole = rf"(?<!\d)(?<!\d\.){re.escape(old)}(?!\.?\d)"
                if re.search(whole, one):
                    yield name, re.sub(whole, new, one.split("+")[0]) == other.split("+")[0]

    def learn_versions(self, run: PrintedOutput) -> bool:
        """Note the numbers that only look like a version at the good end. Return True if any.

        A case that prints a package's version would differ at every release, so such a word is no
        change. But a number that fails to follow the version in any run is a result.
        """
        known, lines = len(self._not_versions), self._kept(run)
        if len(lines) != len(self._lines):
            return False
        for at, (line, other) in enumerate(zip(self._lines, lines, strict=True)):
            if not any(version in line for version in self._plain_versions):
                continue
            ours, theirs = _parts(line), _parts(other)
            for place in range(1, len(ours), 2) if len(ours) == len(theirs) else ():
                versions = dict(self._versions_in(ours[place], theirs[place], run))
                labelled = any(word in line.lower() for word in ("version", *versions))
                if versions and not labelled and not any(versions.values()):
                    self._not_versions.add((at, place))
        return len(self._not_versions) > known

    @cached_property
    def _plain_versions(self) -> set[str]:
        return set(filter(_NUMBER.fullmatch, self._first.versions.values()))

    def _is_version(self, place: tuple[int, int], one: str, other: str, run: PrintedOutput) -> bool:
        follows = (follows for _, follows in self._versions_in(one, other, run))
        return place not in self._not_versions and any(follows)

    def _compare(self, at: int, line: str, run: PrintedOutput) -> tuple[list[str], list[str], bool]:
        """Return a line's changed words and spaces, and if a tolerated number changed its width."""
        ours, theirs = _parts(self._lines[at]), _parts(line)
        varying = self._varying.get(at, _Varying())
        if varying.steady_ends:
            start, end = varying.steady_ends
            places = [*range(start), *range(-end, 0)] if len(theirs) >= max(start, end) else None
        else:
            places = list(range(len(ours))) if len(ours) == len(theirs) else None
        if places is None:
            return [line], [], False
        words, spaces, padded, is_resized = [], {}, set[int](), False
        for place in places:
            one, other, own = ours[place], theirs[place], place % len(ours)
            if one == other:
                continue
            if own % 2 == 0:
                spaces[own] = other
                continue
            is_close = self._is_close(one, other)
            if not (
                is_close or own in varying.places or self._is_version((at, own), one, other, run)
            ):
                words.append(f"{own} {other}")
            elif len(one) != len(other):
                padded |= {own - 1, own + 1}
                is_resized = is_resized or is_close
        excused = padded | varying.places
        return words, [f"{n} {s}" for n, s in spaces.items() if n not in excused], is_resized

    def differences(self, run: PrintedOutput) -> list[Difference]:
        """Return the lines in which this run differs from the good end."""
        own, lines = self._lines, self._kept(run)
        found: list[tuple[Difference, bool]] = []  # each with whether only its spaces changed
        is_realigned = False
        for a, b in _aligned(own, lines):
            before, after = own[a] if a >= 0 else "", lines[b] if b >= 0 else ""
            shown = [line or _BLANK if at >= 0 else "" for at, line in ((a, before), (b, after))]
            if a < 0 or b < 0:
                found.append((Difference(shown[0], shown[1], tuple(shown)), False))
            elif before != after:
                words, spaces, is_resized = self._compare(a, after, run)
                is_realigned = is_realigned or is_resized
                if words or spaces:
                    changed = str(a), *words, *spaces
                    found.append((Difference(shown[0], shown[1], changed), not words))
        # One longer number makes an array or a table pad all its columns anew.
        return [each for each, only_spaces in found if not (only_spaces and is_realigned)]


def _steady_start(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """Count the parts that two lines start with alike, without the space after the last word."""
    pairs = enumerate(zip(ours, theirs, strict=False))
    alike = next((at for at, (a, b) in pairs if a != b), min(len(ours), len(theirs)))
    return alike - alike % 2


def _size(varying: Mapping[int, _Varying]) -> int:
    return sum(len(each.places) + (100 if each.steady_ends else 0) for each in varying.values())


def _aligned(ones: list[str], others: list[str]) -> Iterator[tuple[int, int]]:
    """Pair the lines that go together, with -1 for no partner. Long outputs are paired in order."""
    blocks = [(0, len(ones), 0, len(others))]
    if len(ones) != len(others) and max(len(ones), len(others)) <= _MOST_ALIGNED:
        matcher = SequenceMatcher(None, list(map(_shape, ones)), list(map(_shape, others)))
        blocks = [block[1:] for block in matcher.get_opcodes()]
    for a, a_end, b, b_end in blocks:
        for n in range(max(a_end - a, b_end - b)):
            yield a + n if a + n < a_end else -1, b + n if b + n < b_end else -1
