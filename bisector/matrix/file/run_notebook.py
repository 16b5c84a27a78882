"""Runs a notebook's code cells in IPython, and stops at the first that shows a traceback.

It is copied beside the notebook, and runs on the case's own Python, from 3.6 on.
"""

import json
import sys

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

# Compiled under each cell's name, which so stands in every stack.
_RUN_CELL = """
def run_cell(shell, source, errors):
    result = shell.run_cell(source, store_history=True)
    errors.extend(filter(None, [result.error_before_exec, result.error_in_exec]))
    if errors:
        raise errors[0]
"""


def main() -> None:
    errors: "list[BaseException]" = []

    class Shell(InteractiveShell):  # type: ignore[misc]
        def showtraceback(
            self,
            exc_tuple: "tuple[type, BaseException, object] | None" = None,
            *_: object,
            **__: object,
        ) -> None:
            # Under %time some releases show an exception, and then report success.
            error = (exc_tuple or sys.exc_info())[1]
            if error:
                errors.append(error)

        def showsyntaxerror(self, *_: object, **__: object) -> None:
            self.showtraceback()

        def enable_gui(self, gui: object = None) -> None:
            """Do nothing. %matplotlib asks for an event loop, but there is no window."""

    with open(sys.argv[1], encoding="utf-8") as file:
        cells = [cell for cell in json.load(file)["cells"] if cell["cell_type"] == "code"]
    hook, sys.argv, sys.path[0] = sys.excepthook, sys.argv[1:], ""
    shell = Shell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    sys.excepthook = hook
    for number, cell in enumerate(cells, 1):
        tags, space = cell["metadata"].get("tags", ()), {}  # type: ignore[var-annotated]
        exec(compile(_RUN_CELL, "<cell %d>" % number, "exec"), space)
        try:
            if "skip-execution" not in tags:
                space["run_cell"](shell, "".join(cell["source"]), errors)
        except Exception:
            if "raises-exception" not in tags:
                raise
            del errors[:]


if __name__ == "__main__":
    main()
