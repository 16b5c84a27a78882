"""The checks of `bisector doctor` that concern Slurm, Apptainer and a shared file system."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bisector.backends.apptainer.program import find_program
from bisector.backends.slurm.srun import ask
from bisector.commands.checks import Check
from bisector.errors import Unavailable
from bisector.paths import cache_dir
from bisector.supervisor.processes import read
from bisector.text import count, one_line

_SHARED = re.compile(r"nfs\d?|lustre|gpfs|beegfs|ceph|cifs|smb3|panfs|wekafs|virtiofs|fuse\..*")
_LOCAL_LOCKS = re.compile(r"localflock|noflock|nolock|local_lock=(all|flock)")


def check_cluster() -> Iterator[Check]:
    yield _apptainer()
    if not shutil.which("srun"):
        yield Check("slurm", "note", "srun is not on the PATH", "Only --srun needs it.")
        return
    done = ask("sinfo", "--noheader", "--Node", "--format=%N")
    if done.returncode:
        found = f"the controller does not answer: {one_line(done.stderr, 150)}"
        yield Check("slurm", "note", found, "Only --srun needs it. Check that `sinfo` works.")
        return
    version, nodes = ask("srun", "--version").stdout.strip(), set(done.stdout.split())
    yield Check("slurm", "ok", f"{version}, with {count(len(nodes), 'node')}")
    yield check_sharing(cache_dir(), read("/proc/self/mounts").decode(errors="replace"))


def check_sharing(cache: Path, mounts: str) -> Check:
    """Judge the cache's file system by the mount table."""
    rows = [line.replace("\\040", "\0").split() for line in mounts.splitlines()]
    holding = [row for row in rows if cache.is_relative_to(row[1].replace("\0", " "))]
    _, _, kind, options, *_ = max(reversed(holding), key=lambda row: len(row[1]))
    if not _SHARED.fullmatch(kind):
        remedy = "For --srun, set BISECTOR_CACHE_DIR to a folder that the nodes share."
        return Check("slurm", "note", f"the cache is on {kind}, which nodes seldom share", remedy)
    if local := next(filter(_LOCAL_LOCKS.fullmatch, options.split(",")), None):
        remedy = "Use this cache from one machine at a time. Trials may run on any node."
        return Check("slurm", "note", f"the cache's locks stay on one machine ({local})", remedy)
    return Check("slurm", "ok", f"the cache is on {kind}")


def _apptainer() -> Check:
    try:
        program = find_program()
    except Unavailable as error:
        return Check("apptainer", "note", error.cause, "Only --backend apptainer needs it.")
    done = subprocess.run([program, "--version"], capture_output=True, text=True)
    if done.returncode:
        return Check("apptainer", "note", f"it does not start: {one_line(done.stderr, 150)}")
    settings = subprocess.run([program, "buildcfg"], capture_output=True, text=True).stdout
    has_namespaces = read("/proc/sys/user/max_user_namespaces").strip() != b"0"
    if not has_namespaces and "APPTAINER_SUID_INSTALL=1" not in settings:
        remedy = "Ask for user namespaces, or for Apptainer's setuid build."
        return Check("apptainer", "note", "it may not start a container here", remedy)
    return Check("apptainer", "ok", done.stdout.strip())
