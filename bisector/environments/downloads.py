"""Makes processes take turns at the first download of a package.

From an index that sends no caching headers, as many mirrors do, uv processes that want one wheel
at the same moment each fetch and keep a copy of their own. For a framework that is gigabytes a job.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bisector.environments.cache import locked
from bisector.text import digest


@contextmanager
def first_downloads(catalog: Path, pins: Iterable[str], python: str) -> Iterator[None]:
    """Wait for any process that is fetching one of these pins, then lock those not yet fetched."""
    marks: dict[str, list[Path]] = {}
    for pin in pins:
        key = digest(pin, python)
        # At most 256 locks, so that a long freeze file cannot use up the open files.
        marks.setdefault(key[:2], []).append(catalog / "downloaded" / key)
    with ExitStack() as held:
        for lock, group in sorted(marks.items()):
            if not all(map(Path.exists, group)):
                with ExitStack() as turn:
                    turn.enter_context(locked(catalog / "downloading" / lock))
                    if not all(map(Path.exists, group)):
                        held.push(turn.pop_all())
        yield
        with suppress(FileNotFoundError):
            (catalog / "downloaded").mkdir(exist_ok=True)
            for group in marks.values():
                for mark in group:
                    mark.touch()


def forget_downloads(catalog: Path) -> None:
    shutil.rmtree(catalog / "downloaded", ignore_errors=True)
