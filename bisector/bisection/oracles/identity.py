"""Whether two failures are one bug, by what is stable. Repeats show what is not."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from bisector.model import Signature

# Two values in one environment may be two flaky bugs. Three are noise.
NOISY_VALUES = 3
_MARKS = {
    "code": "with error code {}",
    "test": "in the test {}",
    "calls": "called from `{}`",
    "output": "after printing `{}`",
}
_WORD = re.compile(r"\w+|\W")


class Identity:
    def __init__(self) -> None:
        self._noisy: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._shapes: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)

    def learn(self, repeats: Iterable[Signature]) -> None:
        """From failures in one environment."""
        groups: dict[tuple[str, str], list[Signature]] = defaultdict(list)
        for signature in repeats:
            groups[signature.kind, signature.place].append(signature)
        for key, alike in groups.items():
            for mark in (*_MARKS, "owner"):
                if len({getattr(signature, mark) for signature in alike}) >= NOISY_VALUES:
                    self._noisy[key].add(mark)
            messages = list(dict.fromkeys(signature.detail for signature in alike))
            if len(messages) >= NOISY_VALUES and not self._one_message(key, *messages):
                shape = _shape(messages)
                self._shapes[key]["\0".join(shape)] = shape

    def is_noisy(self, signature: Signature, mark: str) -> bool:
        return mark in self._noisy[signature.kind, signature.place]

    def same(self, one: Signature, other: Signature) -> bool:
        if is_near(one, other) and self._one_message(
            (one.kind, one.place), one.detail, other.detail
        ):
            return not any(self.differences(one, other))
        return one.matches(other) and not any(self.differences(one, other))

    def differences(self, ours: Signature, other: Signature) -> Iterator[str]:
        """How the other differs, beyond its title. A mark that either lacks says nothing."""
        if (
            ours.place == other.place
            and not self.is_noisy(ours, "owner")
            and _two_owners(ours, other)
        ):
            yield f"in {other.owner.replace(':', '.').strip('.')}"
        for mark, words in _MARKS.items():
            mine, theirs = getattr(ours, mark), getattr(other, mark)
            if mine and theirs and mine != theirs and not self.is_noisy(ours, mark):
                if mark == "calls":
                    # One may have gone deeper into the case's own functions than the other.
                    theirs = next((b for a, b in zip(mine, theirs, strict=False) if a != b), None)
                if theirs:
                    yield words.format(theirs)

    def _one_message(self, key: tuple[str, str], *messages: str) -> bool:
        shapes = self._shapes[key].values()
        return len(set(messages)) == 1 or any(all(_fits(m, s) for m in messages) for s in shapes)


def is_near(one: Signature, other: Signature) -> bool:
    """They may yet turn out to be one bug."""
    return (one.kind, one.place) == (other.kind, other.place)


def _two_owners(one: Signature, other: Signature) -> bool:
    """Rather than one function, which a release moved."""
    if not one.owner or not other.owner or one.owner == other.owner:
        return False
    if other.owner in (one.namesakes or ()) or one.owner in (other.namesakes or ()):
        return True
    ours, theirs = (re.split(r"[.:]", s.owner.replace("_", "")) for s in (one, other))
    unrivalled = one.namesakes is not None and other.namesakes is not None
    return ours[0] != theirs[0] or not (unrivalled or ours[-2:] == theirs[-2:])


def _shape(messages: list[str]) -> list[str]:
    """The stretches that all share, in order. Anything may stand between them."""
    shared = ["\1", *_WORD.findall(messages[0]), "\2"]
    for message in messages[1:]:
        words = ["\1", *_WORD.findall(message), "\2"]
        blocks = SequenceMatcher(None, shared, words, autojunk=False).get_matching_blocks()
        shared = [word for a, _, size in blocks if size for word in (*shared[a : a + size], "\0")]
    return "".join(shared).split("\0")


def _fits(message: str, shape: list[str]) -> bool:
    rest = f"\1{message}\2"
    for stretch in filter(None, shape):
        _, found, rest = rest.partition(stretch)
        if not found:
            return False
    return True
