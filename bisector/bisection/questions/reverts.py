"""Reads from a repository's log which later commits may have taken a commit back."""

import re
from collections.abc import Iterator, Sequence

from bisector.bisection.questions.history import Edit, History

_REVERTING = re.compile(
    r"\b(?:revert|undo|roll(?:s|ed)?[ -]?back|back(?:s|ed)?[ -]?out)", re.IGNORECASE
)
_HASH = re.compile(r"\b[0-9a-f]{7,64}\b")
_NUMBER = re.compile(r"[#!]\d+")  # of a pull request
_MOST_COMPARED = 200


def stated_reverts(history: History, line: Sequence[str], guilty: Sequence[str]) -> Iterator[str]:
    """Yield the commits of a line that bring a message which says that it reverts `guilty` ones."""
    start, end = line.index(guilty[0]), line.index(guilty[-1])
    own = history.messages(line[start - 1], line[end])
    for commit, message in history.messages(line[end], line[-1]).items():
        if _REVERTING.search(message) and any(_names(message, *each) for each in own.items()):
            merged_by = {commit, *history.descendants(commit, line[-1])}
            yield next(each for each in line[end + 1 :] if each in merged_by)


def reverts(history: History, line: Sequence[str], guilty: Sequence[str]) -> Iterator[str]:
    """Yield the commits of a line that may revert `guilty` ones, the likeliest first.

    First come those whose message says so, and then those whose edit looks like the opposite.
    """
    yield from stated_reverts(history, line, guilty)
    start, end = line.index(guilty[0]), line.index(guilty[-1])
    later = line[end + 1 :]
    files = history.changed_files(line[start - 1 :])
    touched = {file for commit in guilty for file in files.get(commit, ()) if file}
    before = dict(zip(later, line[end:], strict=False))
    near = [commit for commit in later if touched.intersection(files.get(commit, ()))]
    pairs = [(line[start - 1], line[end]), *((before[c], c) for c in near[:_MOST_COMPARED])]
    edits = history.edits(pairs, sorted(touched)) if near else {}
    for commit in near:
        if any(
            _is_opposite(edit, edits.get(commit, {}).get(file, Edit()))
            for file, edit in edits.get(line[end], {}).items()
        ):
            yield commit


def _names(message: str, commit: str, its_message: str) -> bool:
    """Say whether a message names a commit: by its hash, its subject or its pull request."""
    subject = its_message.partition("\n")[0]
    numbers = set(_NUMBER.findall(subject))
    title = re.sub(r"\s*\([#!]\d+\)$", "", subject)
    return (
        any(map(commit.startswith, _HASH.findall(message)))
        or not numbers.isdisjoint(_NUMBER.findall(message))
        or bool(title and re.search(rf"(?<!\w){re.escape(title)}(?!\w)", message))
    )


def _is_opposite(edit: Edit, later: Edit) -> bool:
    """Say whether a later edit of a file takes out what was put in, and puts back what was not."""
    if edit.added and edit.removed:
        return bool(edit.added & later.removed and edit.removed & later.added)
    undone = (edit.added & later.removed) | (edit.removed & later.added)
    return 2 * len(undone) > len(edit.added | edit.removed)
