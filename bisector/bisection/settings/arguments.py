"""Divides the words of a command line into arguments, each of which can change by itself.

Only the program knows which options take a value, so this goes by convention. A wrong guess makes a
mixture that the program rejects, which is evidence for neither side.
"""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import zip_longest

from bisector.errors import UsageError

MOST_WORDS = 2000
_NUMBER = re.compile(r"[-+]?\.?\d[\d.,_:eE+-]*|-inf")
# Such as --lr=0.1, -j4, and Hydra's +model.depth=3.
_WITH_VALUE = re.compile(r"(?s)(--?[^\s=]+|[+~]{0,2}[A-Za-z_][\w./@-]*)=(.*)|(-[A-Za-z])(\d+)")
_POSITIONAL = "argument"


@dataclass(frozen=True)
class Argument:
    """An option with its values, a `name=value` word, or a positional word."""

    name: str  # such as "--workers", or "argument 2"
    words: tuple[str, ...]  # as they were typed
    values: tuple[str, ...] = ()
    key: str = ""  # its name, with a number if the option is repeated
    position: int = 0  # it comes after those with a lower one


def split_words(text: str, flag: str) -> list[str]:
    """Split a text as a shell would, but expand nothing. An error names the `flag`."""
    try:
        words = shlex.split(re.sub(r"\\\r?\n", "", text))
    except ValueError as error:
        raise UsageError(
            f"{flag} cannot be split into words: {str(error).lower()}. Close the quote, or remove "
            "the last backslash."
        ) from error
    if len(words) > MOST_WORDS:
        raise UsageError(
            f"{flag} is over the limit of {MOST_WORDS:,} words. Put those that never change in the "
            "command."
        )
    return words


def paired(good: Sequence[str], bad: Sequence[str]) -> tuple[list[Argument], list[Argument]]:
    """Return each side's arguments. Those that stand for each other share a key and a position."""
    alone = {*_standing_alone(good), *_standing_alone(bad)}
    before, after = _keyed(list(_grouped(good, alone)), list(_grouped(bad, alone)))
    order, at = [argument.key for argument in after], 0
    for argument in before:
        if argument.key not in order:
            order.insert(at, argument.key)
        at = max(at, order.index(argument.key) + 1)
    # `--lr=1` and `--lr 1` are one value, so both sides spell it as the bad one does.
    spelled = {(argument.key, argument.values): argument for argument in after}
    before = [spelled.get((argument.key, argument.values), argument) for argument in before]
    positions = {key: position for position, key in enumerate(order)}
    return (
        [replace(argument, position=positions[argument.key]) for argument in before],
        [replace(argument, position=positions[argument.key]) for argument in after],
    )


def _is_option(word: str) -> bool:
    return bool(re.fullmatch(r"(?s)-[^\s=]+(=.*)?", word)) and not _NUMBER.fullmatch(word)


def _single(word: str) -> Argument:
    if found := _WITH_VALUE.fullmatch(word):
        name, value = (part for part in found.groups() if part is not None)
        return Argument(name, (word,), (value,))
    return Argument(word, (word,)) if _is_option(word) else Argument(_POSITIONAL, (word,), (word,))


def _stem(word: str) -> str:
    return word.partition("=")[0]


def _standing_alone(words: Sequence[str]) -> Iterator[str]:
    """Yield the words that are plainly no option's value, and so are none on the other side."""
    for argument in _grouped(words, ()):
        if not _is_option(word := argument.words[0]) and not _NUMBER.fullmatch(word):
            yield _stem(word)


def _grouped(words: Sequence[str], alone: Collection[str]) -> Iterator[Argument]:
    current: Argument | None = None
    for word in words:
        if current and _stem(word) not in alone and _takes(current, word):
            current = Argument(current.name, (*current.words, word), (*current.values, word))
            continue
        if current:
            yield current
        current = _single(word)
    if current:
        yield current


def _takes(argument: Argument, word: str) -> bool:
    """Say whether a word is a value of the argument before it. Several values are of one sort."""
    if _is_option(word) or argument.words[0] != argument.name:
        return False
    if argument.name == "--" or not _is_option(argument.name):
        return False
    if not argument.values:
        return True
    return not _WITH_VALUE.fullmatch(word) and _sort(word) == _sort(argument.values[0])


def _sort(word: str) -> str:
    if _NUMBER.fullmatch(word):
        return "number"
    return "path" if re.search(r"/|\.[A-Za-z]\w*$", word) else "word"


def _keyed(good: list[Argument], bad: list[Argument]) -> tuple[list[Argument], list[Argument]]:
    """Give a key to each argument. Where a name is repeated, its uses are matched up in order."""
    sides = [*good], [*bad]
    for name in dict.fromkeys(argument.name for argument in (*good, *bad)):
        places = [[at for at, each in enumerate(side) if each.name == name] for side in (good, bad)]
        pairs = list(_matched([good[at] for at in places[0]], [bad[at] for at in places[1]]))
        for number, pair in enumerate(pairs, 1):
            shown = f"{name} {number}" if name == _POSITIONAL else name
            key = f"{name} ({number})" if len(pairs) > 1 and shown == name else shown
            for side, own, index in zip(sides, places, pair, strict=True):
                if index is not None:
                    side[own[index]] = replace(side[own[index]], name=shown, key=key)
    return sides


def _matched(good: list[Argument], bad: list[Argument]) -> Iterator[tuple[int | None, int | None]]:
    """Yield the indexes of the uses that stand for each other. None means that a side has none."""
    stems = [[tuple(map(_stem, argument.values)) for argument in side] for side in (good, bad)]
    if len(good) == len(bad) and good[0].name == _POSITIONAL:
        stems = [[()] * len(good)] * 2  # their places say what they mean
    for _, *ends in SequenceMatcher(None, stems[0], stems[1], autojunk=False).get_opcodes():
        yield from zip_longest(range(*ends[:2]), range(*ends[2:]))
