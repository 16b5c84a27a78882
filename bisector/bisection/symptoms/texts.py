"""Compares two outputs, ignoring what varies between runs of one environment."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import SequenceMatcher
from functools import cached_property

# These may stand still for a few runs, or differ by environment alone.
_ALWAYS_VARYING = re.compile(
    r"/\S*/environments/\w+-\w+|\b0x[0-9a-f]{8,}\b"
    r"|(?:\b\d{4}-\d\d-\d\d[T ])?\b\d\d:\d\d:\d\d(?:[.,]\d+)?"
)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?"
_WORD = re.compile(rf"{_NUMBER}(?![\w.+])|[\w./+-]+|\S")
_MOST_ALIGNED = 2000
Words = tuple[str, ...]


@dataclass(frozen=True)
class PrintedOutput:
    text: str
    versions: Mapping[str, str]  # of the environment's packages

    @cached_property
    def lines(self) -> list[tuple[Words, str]]:
        """Return each line as words, and as it was printed."""
        printed = self.text.splitlines()
        return [(tuple(_WORD.findall(_ALWAYS_VARYING.sub("*", line))), line) for line in printed]


def _shape(line: Words) -> Words:
    return tuple("#" if re.search(r"[\d/]", word) else word for word in line)


class Reference:
    """Holds what several runs of the good end agree on."""

    def __init__(self, runs: Sequence[PrintedOutput], tolerance: float) -> None:
        self._first, self._tolerance = runs[0], Decimal(tolerance)
        counts = [Counter(_shape(line) for line, _ in run.lines) for run in runs]
        uneven = len({len(run.lines) for run in runs}) > 1
        self._coming_and_going = {
            shape
            for own in counts
            for shape in own
            if uneven and len({c[shape] for c in counts}) > 1
        }
        self._sorted = False
        self._varying = self._differing(runs)
        self._sorted = True
        in_order = self._differing(runs)
        self._sorted = sum(map(len, in_order.values())) < sum(map(len, self._varying.values()))
        self._varying = in_order if self._sorted else self._varying
        self._lines = self._kept(runs[0])

    @property
    def ignored(self) -> list[str]:
        """Return the lines that vary, wholly or in part."""
        unsteady = [
            text for line, text in self._first.lines if _shape(line) in self._coming_and_going
        ]
        return [*(self._lines[at][1] for at in sorted(self._varying)), *unsteady]

    @property
    def is_all_noise(self) -> bool:
        return all(at in self._varying for at, (line, _) in enumerate(self._lines) if line)

    def _kept(self, run: PrintedOutput) -> list[tuple[Words, str]]:
        unsteady = self._coming_and_going
        lines = [each for each in run.lines if not unsteady or _shape(each[0]) not in unsteady]
        return sorted(lines, key=lambda each: (_shape(each[0]), each[0])) if self._sorted else lines

    def _differing(self, runs: Sequence[PrintedOutput]) -> dict[int, set[int]]:
        """Return the places of the words that vary, by line. -1 stands for the whole line."""
        found: dict[int, set[int]] = {}
        first = self._kept(runs[0])
        for run in runs[1:]:
            for at, ((one, _), (other, _)) in enumerate(zip(first, self._kept(run), strict=True)):
                if one != other:
                    found.setdefault(at, set()).update(self._words(one, other, run))
        return {at: places for at, places in found.items() if places}

    def _words(self, one: Words, other: Words, run: PrintedOutput) -> Iterator[int]:
        if len(one) != len(other):
            yield from range(-1, len(one))
            return
        for at, (a, b) in enumerate(zip(one, other, strict=True)):
            if a != b and not self._is_close(a, b) and not self._is_version(a, b, run):
                yield at

    def _is_close(self, one: str, other: str) -> bool:
        if not (re.fullmatch(_NUMBER, one) and re.fullmatch(_NUMBER, other)):
            return False
        a, b = Decimal(one), Decimal(other)
        return abs(a - b) <= self._tolerance * max(abs(a), abs(b))

    def _is_version(self, one: str, other: str, run: PrintedOutput) -> bool:
        """Say whether the two words are one package's version in each of the two runs.

        A case that prints a package's version would otherwise differ at every release.
        """
        named = (
            name
            for name, version in self._first.versions.items()
            if version == one.partition("+")[0]
        )
        return any(
            run.versions.get(name, "").partition("+")[0] == other.partition("+")[0]
            for name in named
        )

    def _same(self, at: int, line: Words, run: PrintedOutput) -> bool:
        own, varying = self._lines[at][0], self._varying.get(at, set())
        return own == line or -1 in varying or varying.issuperset(self._words(own, line, run))

    def differences(self, run: PrintedOutput) -> list[tuple[str, str]]:
        """Return the lines of the good end and of this run that differ. An absent one is empty."""
        own, lines = self._lines, self._kept(run)
        if len(own) == len(lines):
            pairs = list(zip(range(len(own)), range(len(own)), strict=True))
        else:
            pairs = _aligned([_shape(line) for line, _ in own], [_shape(line) for line, _ in lines])
        return [
            (own[a][1] if a >= 0 else "", lines[b][1] if b >= 0 else "")
            for a, b in pairs
            if a < 0 or b < 0 or not self._same(a, lines[b][0], run)
        ]


def _aligned(ones: list[Words], others: list[Words]) -> list[tuple[int, int]]:
    """Pair the lines that go together, with -1 for no partner. Long outputs are paired in order."""
    blocks = [(0, len(ones), 0, len(others))]
    if max(len(ones), len(others)) <= _MOST_ALIGNED:
        blocks = [block[1:] for block in SequenceMatcher(None, ones, others).get_opcodes()]
    return [
        (a + n if a + n < a_end else -1, b + n if b + n < b_end else -1)
        for a, a_end, b, b_end in blocks
        for n in range(max(a_end - a, b_end - b))
    ]
