"""Run the case in a fresh folder under its limits, and say how it ended.

This file is copied into an exported folder, so it keeps to the standard library of Python 3.6.
"""

import argparse
import glob
import os
import re
import resource
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

HERE = os.path.dirname(os.path.abspath(__file__))
HANG, CANNOT_RUN = 124, 125

REFERENCE = re.compile(rb"\*\*\*env\.(\w+)\*\*\*")


def fill(path: str) -> None:
    """Put the caller's values in the place of a file's references to variables."""
    with open(path, "rb") as file:
        content = file.read()
    with open(path, "wb") as file:
        file.write(REFERENCE.sub(lambda m: os.environb.get(m.group(1), m.group(0)), content))


def family(case: int, mark: bytes) -> "list[int]":
    """List the case's processes. Workers may leave the process group, but they inherit `mark`."""
    found = [case]
    for path in glob.glob("/proc/[0-9]*/environ"):
        with suppress(OSError), open(path, "rb") as file:
            if mark in file.read().split(b"\0"):
                found.append(int(path.split("/")[2]))
    return sorted(set(found))


def memory(pid: int) -> int:
    # Forked workers share pages, which their resident sizes would count many times.
    with suppress(OSError), open(f"/proc/{pid}/smaps_rollup") as file:
        return sum(int(line.split()[1]) * 1024 for line in file if line.startswith("Pss:"))
    return 0


def relay(pipe: int, seconds: float) -> bool:
    if not select.select([pipe], [], [], seconds)[0]:
        return False
    data = os.read(pipe, 2**20)
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
    return bool(data)


def wait(
    case: "subprocess.Popen[bytes]", pipe: int, mark: bytes, limits: argparse.Namespace
) -> "tuple[int, str]":
    start = spoke = time.monotonic()
    while case.poll() is None:
        heard = relay(pipe, 0.1)
        now = time.monotonic()
        spoke = now if heard else spoke
        if case.poll() is not None:
            break
        if limits.memory and sum(map(memory, family(case.pid, mark))) > limits.memory:
            return 128 + signal.SIGKILL, "crash: out of memory"
        if now - start >= limits.timeout:
            return HANG, f"hang: still running after {limits.timeout:g} s"
        if limits.idle_timeout and now - spoke >= limits.idle_timeout:
            return HANG, f"hang: no output for {limits.idle_timeout:g} s"
    if case.returncode < 0:
        names = {-number.value: number.name for number in signal.Signals}
        return 128 - case.returncode, f"crash: {names.get(case.returncode, 'a signal')}"
    if case.returncode in (HANG, CANNOT_RUN):
        return 1, f"crash: exit code {case.returncode}"
    return case.returncode, f"crash: exit code {case.returncode}" if case.returncode else "pass"


def tests_and_history(parent: str, names: "list[str]") -> "list[str]":
    """List what is not taken from a commit, since the case brings its own tests."""
    own = {".git", "test", "tests", "conftest.py"}
    modules = [name for name in names if name.endswith(".py")]
    tests = [name for name in modules if name.startswith("test_") or name.endswith("_test.py")]
    return [*own.intersection(names), *tests]


def trial(root: str, options: argparse.Namespace) -> "tuple[int, str]":
    folder, home = os.path.join(root, "case"), os.path.join(root, "home")
    if options.tree:
        shutil.copytree(options.tree, folder, symlinks=True, ignore=tests_and_history)
    for parent, _, names in os.walk(os.path.join(HERE, "case")):
        target = os.path.join(root, os.path.relpath(parent, HERE))
        os.makedirs(target, exist_ok=True)
        for name in names:
            shutil.copy2(os.path.join(parent, name), target)
    for name in options.fill:
        fill(os.path.join(folder, name))
    # git and some archives drop an empty folder.
    os.makedirs(folder, exist_ok=True)
    os.mkdir(home)
    for name in options.data:
        os.symlink(os.path.join(HERE, "data", name), os.path.join(folder, options.workdir, name))
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env.update(HOME=home, REPRO_TRIAL=root, PYTHONUNBUFFERED="1", PYTHONFAULTHANDLER="1")
    env.update(setting.split("=", 1) for setting in options.env)
    env = {name: value for name, value in env.items() if name not in options.unset}
    env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + env.get("PATH", os.defpath)
    mark = os.fsencode(f"REPRO_TRIAL={root}")
    reader, writer = os.pipe()
    case = subprocess.Popen(
        options.command,
        cwd=os.path.join(folder, options.workdir),
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=writer,
        stderr=writer,
        start_new_session=True,
    )
    try:
        status, verdict = wait(case, reader, mark, options)
        if status == HANG:
            print("\nStopping the case with SIGABRT, which makes Python print stacks.", flush=True)
            for pid in family(case.pid, mark):
                with suppress(OSError):
                    os.kill(pid, signal.SIGABRT)
                time.sleep(0.3)
                relay(reader, 0)
        return status, verdict
    finally:
        for pid in [-case.pid, *family(case.pid, mark)]:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        relay(reader, 0)
        os.close(reader)
        os.close(writer)


def main() -> int:
    parser = argparse.ArgumentParser(prog="run.sh")
    parser.add_argument("--timeout", type=float, required=True, metavar="SECONDS")
    parser.add_argument("--idle-timeout", type=float, metavar="SECONDS")
    parser.add_argument("--workdir", default="", help="where the command starts, below case/")
    parser.add_argument("--tree", help="a commit's files, over which case/ is laid")
    parser.add_argument("--memory", type=int, metavar="BYTES")
    parser.add_argument("--repeat", type=int, default=1, help="stops at the first failure")
    for name in ("env", "unset", "data", "fill"):
        parser.add_argument(f"--{name}", action="append", default=[])
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = 0
    for number in range(1, options.repeat + 1):
        root = tempfile.mkdtemp()
        try:
            status, verdict = trial(root, options)
        except OSError as error:
            status, verdict = CANNOT_RUN, f"cannot run: {error}"
        except KeyboardInterrupt:
            status, verdict = 130, "interrupted"
        finally:
            shutil.rmtree(root, ignore_errors=True)
        print(f"Trial {number} of {options.repeat}: {verdict}", flush=True)
        if status:
            break
    return status


if __name__ == "__main__":
    sys.exit(main())
