"""The tracer takes `FOLDER PID LOOK...`, where FOLDER holds pystack. It is run as text, alone.

Each look prints one report, and a form feed ends it:

- `native`: every thread, with native frames.
- `python`: Python frames alone, which is quick.
- `number`: the process's rank or worker number, if a local variable has it. No other is printed.
"""

import contextlib
import io
import re
import sys
import time

_FLAGS = {"native": ["--native-all"], "python": [], "number": ["--locals"]}


def _look(pid: str, look: str) -> str:
    from pystack.__main__ import main

    sys.argv[1:] = ["remote", "--no-color", *_FLAGS[look], pid]
    said = io.StringIO()
    with (
        contextlib.redirect_stdout(said),
        contextlib.redirect_stderr(said),
        contextlib.suppress(SystemExit),
    ):
        try:
            main()
        except Exception as error:
            print(error)
    report = said.getvalue()
    if look != "number":
        return report
    # A worker is given its number. Its parent may hold that of the worker it waits for.
    given = "".join(m[2] for m in re.finditer(r"(?m)^( +)Arguments:\n((?:\1 .*\n)*)", report))
    found = [f"worker {n}" for n in re.findall(r"(?m)^ +worker_id: (\d{1,6})$", given)]
    found += [f"rank {n}" for n in re.findall(r"(?m)^ +(?:global_)?rank: (\d{1,6})$", report)]
    return f"Known as {found[0]}\n" if found else ""


if __name__ == "__main__":
    folder, target, *looks = sys.argv[1:]
    sys.path.append(folder)
    for number, each in enumerate(looks):
        if number > 0:
            time.sleep(0.01)  # so that a loop moves on
        print(_look(target, each), end="\f", flush=True)
