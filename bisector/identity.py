"""Whether two failures are the same bug. Grids, baselines, searches and `shrink` all ask here.

`same_title` is the basic rule. A search has repeated trials to learn from, so `Identity` adds to it
the parts of a signature that tell two bugs of one title apart, unless repeats show them to vary.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher

from bisector.outcomes import Signature, Trial, signature_of

# Two values in one environment may be two flaky bugs. Three are noise.
NOISY_VALUES = 3
_MARKS = {
    "code": "with error code {}",
    "test": "in the test {}",
    "calls": "called from `{}`",
    "output": "after printing `{}`",
}
_WORD = re.compile(r"\w+|\W")


def same_title(one: Signature, other: Signature) -> bool:
    """Say whether two failures read alike, allowing for a release that moved one into a helper."""
    if one.title == other.title:
        return True
    if (one.kind, one.detail) != (other.kind, other.detail):
        return False
    return any(
        outer.place != "<module>" and outer.place in inner.path[-3:]
        for outer, inner in ((one, other), (other, one))
    )


def by_bug(
    trials: Iterable[Trial], same: Callable[[Signature, Signature], bool] | None = None
) -> dict[Signature, list[Trial]]:
    """Group the failed trials under the first signature of each bug, in their order."""
    groups: dict[Signature, list[Trial]] = {}
    alike: dict[object, list[Signature]] = defaultdict(list)
    for trial in trials:
        if trial.failed:
            signature = signature_of(trial)
            near = alike[signature.kind, None if same else signature.detail]
            known = next((k for k in near if (same or same_title)(k, signature)), None)
            if not known:
                near.append(signature)
            groups.setdefault(known or signature, []).append(trial)
    return groups


class Identity:
    """Compares failures, leaving out the parts that were seen to vary within one environment."""

    def __init__(self) -> None:
        self._noisy: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._shapes: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)

    def learn(self, repeats: Iterable[Signature]) -> None:
        """Learn which parts vary, from failures in one environment."""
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
        """Say whether both are one bug."""
        if one.kind == other.kind == "hang" and one.is_test_timeout != other.is_test_timeout:
            # Only the test is known of a hang that pytest-timeout ended.
            return one.test == other.test
        key = one.kind, one.place
        one_message = same_place(one, other) and self._one_message(key, one.detail, other.detail)
        return (one_message or same_title(one, other)) and not any(self.differences(one, other))

    def differs_only_in_wording(self, one: Signature, other: Signature) -> bool:
        """Say whether the type, the place and the error codes agree, whatever the messages say."""
        same_codes = one.code == other.code or self.is_noisy(one, "code")
        return (
            bool(one.place)
            and same_place(one, other)
            and same_codes
            and not any(self.differences(one, other))
        )

    def differences(self, ours: Signature, other: Signature) -> Iterator[str]:
        """Describe how the other differs beyond its title. A part that either lacks is ignored."""
        if (
            ours.place == other.place
            and not self.is_noisy(ours, "owner")
            and _two_owners(ours, other)
        ):
            yield f"in {other.owner.replace(':', '.').strip('.')}"
        for mark, words in _MARKS.items():
            mine, theirs = getattr(ours, mark), getattr(other, mark)
            if mark == "test" and ours.position and ours.position == other.position:
                continue  # a release renamed the test's parameters
            if mine and theirs and mine != theirs and not self.is_noisy(ours, mark):
                if mark == "calls":
                    # One may have gone deeper into the case's own functions than the other.
                    theirs = next((b for a, b in zip(mine, theirs, strict=False) if a != b), None)
                if theirs:
                    yield words.format(theirs)

    def _one_message(self, key: tuple[str, str], *messages: str) -> bool:
        shapes = self._shapes[key].values()
        return len(set(messages)) == 1 or any(all(_fits(m, s) for m in messages) for s in shapes)


def same_place(one: Signature, other: Signature) -> bool:
    """Say whether both are of one type and in one function, and so may yet prove to be one bug."""
    return (one.kind, one.place) == (other.kind, other.place)


def _two_owners(one: Signature, other: Signature) -> bool:
    """Say whether these are two functions of one name, and not one that a release moved."""
    if not one.owner or not other.owner or one.owner == other.owner:
        return False
    if other.owner in (one.namesakes or ()) or one.owner in (other.namesakes or ()):
        return True
    ours, theirs = (re.split(r"[.:]", s.owner.replace("_", "")) for s in (one, other))
    unrivalled = one.namesakes is not None and other.namesakes is not None
    return ours[0] != theirs[0] or not (unrivalled or ours[-2:] == theirs[-2:])


def _shape(messages: list[str]) -> list[str]:
    """Return the stretches of text that all share, in order. Anything may stand between them."""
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
