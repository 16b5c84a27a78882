"""Reads clues to the cause from a failure: files, names and packages."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath

from bisector.bisection.search.prior import Nearness
from bisector.outcomes import Trial, signature_of
from bisector.packages.conda.specs import is_conda
from bisector.packages.requirement import name_of
from bisector.trials.diagnosis.frames import frames_in

_MOST_TEXT, _MOST_NAMES = 200_000, 3
_PATH = re.compile(r"(?<![\w./+-])[\w./+-]+\.\w+")
_NOT_CODE = re.compile(
    r"(?i)(?:^|/)(?:docs?|tests?|examples?|benchmarks?|tutorials?|notes|news|\.[^/]+)/"
    r"|(?:^|/)(?:test_[^/]*|conftest\.py|changelog|license|authors|\.[^/]*)$"
    r"|\.(?:md|rst|png|jpg|svg|ipynb)$"
)


def is_code(file: str) -> bool:
    """Say whether a repository's file may go into its package, as docs and tests do not."""
    return not _NOT_CODE.search(file)


class _Files:
    """Matches a repository's files with the paths that an environment has them under."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for path in paths:
            inside = path.rpartition("-packages/")[2].lstrip("./")
            self._by_name[path.rpartition("/")[2]].add(f"/{inside}")

    def __contains__(self, file: str) -> bool:
        known = self._by_name.get(file.rpartition("/")[2], ())
        return any(f"/{file}".endswith(path) or path.endswith(f"/{file}") for path in known)


class Clues:
    def __init__(self, failed: Trial, others: Sequence[Trial] = ()) -> None:
        """Collect the clues from a failed trial.

        The `others` show what the case loads, since a crash may have cut the loading short.
        """
        signature, stack = signature_of(failed), (failed.stack or "")[:_MOST_TEXT]
        named = _PATH.findall(f"{signature.title}\n{stack}")
        self._at_failure = _Files(f.file for f in frames_in(stack) if f.function == signature.place)
        self._on_stack = _Files([*named, *_modules(re.findall(r"'([\w.]+)'", signature.title))])
        self._loaded = _Files(_modules({name for t in (failed, *others) for name in t.loaded}))
        self._implicated = [*failed.implicated, *map(name_of, re.findall(r"\w+", signature.title))]
        self._imported = {name for trial in (failed, *others) for name in trial.imported}
        # Such as a missing attribute. A change that adds or removes one is as near as can be.
        quoted = re.findall(r"'([A-Za-z_]\w{3,80})'", signature.title)
        self.names = tuple(dict.fromkeys(quoted[::-1]))[:_MOST_NAMES]

    def of_files(self, files: Iterable[str]) -> Nearness:
        return max(map(self._of_file, files), default=Nearness.UNRELATED)

    def _of_file(self, file: str) -> Nearness:
        if file in self._at_failure:
            return Nearness.AT_FAILURE
        if file in self._on_stack:
            return Nearness.ON_STACK
        if file in self._loaded or str(PurePosixPath(file).with_suffix(".py")) in self._loaded:
            return Nearness.LOADED
        return Nearness.CODE if is_code(file) else Nearness.UNRELATED

    def of_packages(self, names: Collection[str]) -> dict[str, Nearness]:
        """Rate how near each package is to the failure, and put the likeliest first."""
        stacked = [name for name in self._implicated if name in names]
        levels = (
            (Nearness.AT_FAILURE, stacked[:1]),
            (Nearness.ON_STACK, stacked),
            (Nearness.LOADED, filter(self._imported.__contains__, names)),
            (Nearness.CODE, filter(is_conda, names)),  # a native library is loaded unseen
            (Nearness.UNRELATED, names),
        )
        found: dict[str, Nearness] = {}
        for level, members in levels:
            found |= {name: level for name in members if name not in found}
        return found


def _modules(names: Iterable[str]) -> list[str]:
    return [name.replace(".", "/") + end for name in names for end in (".py", "/__init__.py")]
