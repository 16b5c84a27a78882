"""Progress, on standard error: a line for each event, and on a terminal a live one below."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bisector.progress import Lines
from bisector.reports.inert import inert


def display() -> Lines:
    if sys.stderr.isatty():
        return _Terminal()
    return Lines(lambda line: print(inert(line), file=sys.stderr, flush=True))


class _Terminal(Lines):
    is_live = True

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        def status() -> Text:
            return Text(inert("\n".join(self.status())), "dim", no_wrap=True, overflow="ellipsis")

        console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=False)
        super().__init__(lambda line: console.print(inert(line), soft_wrap=True))
        self._live = Live(
            console=console,
            get_renderable=status,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._live.stop()
        yield
        self._live.start()

    def close(self) -> None:
        super().close()
        self._live.stop()
