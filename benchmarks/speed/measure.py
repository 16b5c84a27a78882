"""Timing work, and printing each figure beside its target."""

import subprocess
import time
from contextlib import suppress

import psutil

MISSES = []


def seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def seconds_and_megabytes(tool, *words):
    """Of one command. The memory is the peak resident size of the largest of its processes."""
    started, peak = time.perf_counter(), 0
    process = tool.start(*words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            family = psutil.Process(process.pid)
            for each in (family, *family.children(recursive=True)):
                with open(f"/proc/{each.pid}/status") as status:
                    peak = max(peak, int(status.read().split("VmHWM:")[1].split()[0]))
        time.sleep(0.2)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1024


def show(label, value, unit="", *, at_most=None, at_least=None):
    missed = (at_most is not None and value > at_most) or (at_least and value < at_least)
    target = "" if at_most is None else f"at most {at_most:g}"
    target += f"at least {at_least:g}" if at_least else ""
    line = f"  {label:<54}{value:9.2f} {unit:<7}{target}{'  MISSED' if missed else ''}"
    print(line.rstrip(), flush=True)
    if missed:
        MISSES.append(label)
