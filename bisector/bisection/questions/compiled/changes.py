"""Sorts a repository's commits by what they change: the wheel's Python files, or its binaries."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import Flag, auto

from bisector.bisection.clues import Clues, is_code
from bisector.bisection.questions.compiled.wheels import ReleasedWheel
from bisector.bisection.questions.history import History
from bisector.outcomes import Trial, signature_of
from bisector.packages.layout import NATIVE_SOURCE, name_in_wheel
from bisector.trials.diagnosis.frames import frames_in

_MOST_NAMES = 4
# A wheel may ship the scripts that wrote its native code.
_GENERATOR = re.compile(r"gen/|codegen|(?:^|[/_])(?:gen|generate|build|setup|templates?)[/_.]")


class Part(Flag):
    PYTHON = auto()
    COMPILED = auto()  # or how it is built


class Changes:
    def __init__(self, history: History, wheels: Collection[ReleasedWheel]) -> None:
        self._history = history
        self._roots = {top: root for wheel in wheels for top, root in wheel.roots.items()}
        self._shipped = {name for wheel in wheels for name in wheel.files.blobs}
        self._tracked = {path for wheel in wheels for path in history.tree(wheel.commit)}

    def part_of(self, path: str) -> Part:
        """Say what a file goes into. What is not known to be Python or idle counts as compiled."""
        name = name_in_wheel(path, self._roots)
        # A script that lies in the package but not in its wheel belongs to the build.
        is_shipped = name in self._shipped or (path.endswith(".py") and path not in self._tracked)
        if name and is_shipped and not NATIVE_SOURCE.search(name):
            return Part.PYTHON | Part.COMPILED if _GENERATOR.search(name) else Part.PYTHON
        return Part.COMPILED if is_code(path) else Part(0)

    def touching(self, part: Part) -> Callable[[Sequence[str]], list[str]]:
        """Return a function that gives those commits of a line which change this part."""

        def chosen(line: Sequence[str]) -> list[str]:
            files = self._history.changed_files(line)
            return [commit for commit in line[1:] if self._touch(files.get(commit, ()), part)]

        return chosen

    def differ(self, one: str, other: str, part: Part) -> bool:
        return one != other and bool(self.touching(part)([one, other]))

    def _touch(self, files: Iterable[str], part: Part) -> bool:
        return any(self.part_of(file) & part for file in files if file)


def likeliest_first(
    history: History, line: Sequence[str], commits: Sequence[str], failure: Trial | None
) -> list[str]:
    """Order some commits of a line by how near their changes are to the failure's frames."""
    if not failure:
        return list(commits)
    clues, signature = Clues(failure), signature_of(failure)
    native = [f.function for f in frames_in(failure.stack or "") if not f.file.endswith(".py")]
    called = re.findall(r"(\w{4,})\(", " ".join(signature.calls[-1:]))
    words = [
        re.split(r"\W+", name.partition("(")[0].rpartition("::")[2])[0] for name in native[::-1]
    ]
    names = [word for word in dict.fromkeys([*words, *called, *clues.names]) if len(word) > 3]
    naming = [history.touching(line, name) for name in names[:_MOST_NAMES]]
    files = history.changed_files(line)

    def nearness(commit: str) -> tuple[object, ...]:
        own = [file for file in files.get(commit, ()) if file]
        has_source = any(map(NATIVE_SOURCE.search, own))
        return clues.of_files(own), sum(commit in each for each in naming), has_source

    return sorted(commits, key=nearness, reverse=True)
