"""Chooses the reader for a description. The content decides, since people rename files."""

import json
import re
import tomllib
from dataclasses import replace

from bisector.errors import UsageError
from bisector.packages.ends import conda, lockfiles, logs, poetry_lock, reports, tables, uv_lock
from bisector.packages.ends.conda_locks import read_conda_lock
from bisector.packages.ends.entries import Given
from bisector.packages.ends.folders import read_folder
from bisector.packages.ends.freeze import read_freeze
from bisector.packages.ends.pasted import (
    blocks,
    is_fenced,
    outside_fences,
    python_in,
    without_fences,
)
from bisector.packages.lock import Lock
from bisector.text import note_credentials, one_line

SHAPES = (
    "uv.lock, pylock.toml, poetry.lock, pdm.lock, Pipfile.lock, pixi.lock or conda-lock.yml; the "
    "folder of a virtual or conda environment; "
    "the output of pip freeze, pip list, conda list, conda env export, poetry show, "
    "collect_env or show_versions(); or a log with the install lines of pip or uv"
)
# The surest of its shape first.
_LISTINGS = (
    conda.read_conda_export,
    reports.read_collect_env,
    conda.read_conda_list,
    tables.read_pip_list,
    logs.read_install_log,
    reports.read_show_versions,
    tables.read_rows,
    read_freeze,
)
# Half of a lock, and slow to parse: the wheels for other systems.
_FOREIGN_FILES = re.compile(
    r'(?m)^ +\{ ?(?:url|file) = "[^"\n]*-(?:macosx|win|musllinux|ios|android)[\w.]*\.whl", '
    r"(?:hash|upload)[^\n]*\},?\r?$"
)
_CONFLICT = re.compile(r"(?m)^<{7} ")


def read_end(given: Given, *, may_be_empty: bool = False) -> Lock:
    note_credentials("", given.text)
    if conflict := _CONFLICT.search(given.text):
        line = given.text.count("\n", 0, conflict.start()) + 1
        raise UsageError(f"{given.name}:{line}: this is a conflict of a merge. Resolve it first.")
    try:
        lock = read_folder(given) if not given.text and given.path.is_dir() else _file(given)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError, OSError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise UsageError(
            f"{given.name} is damaged: {one_line(cause, 200)}. Have its tool write it again."
        ) from error
    if not (may_be_empty or lock.pins or lock.lost or lock.project or lock.python):
        raise UsageError(f"{given.name} lists no package. Give {SHAPES}.")
    return lock


def _file(given: Given) -> Lock:
    if not given.text.strip():
        return Lock()
    if not is_fenced(given.text) and (lock := _structured(given)):
        return lock
    parts = blocks(given.text)
    # A log may print Markdown, whose fences do not hold its install lines.
    if is_fenced(given.text) and logs.installs(outside_fences(given.text)):
        parts = [without_fences(given.text)]
    found = [
        lock for part in parts if (lock := _listing(replace(given, text=part), len(parts) > 1))
    ]
    if len(found) > 1:
        raise UsageError(
            f"{given.name} holds {len(found)} listings ({', '.join(f.shape for f in found)}). "
            "Keep the one that describes this end."
        )
    if not found:
        raise UsageError(f"{given.name} has no shape that bisector reads. Give {SHAPES}.")
    return replace(found[0], python=found[0].python or python_in(given.text))


def _listing(given: Given, one_of_several: bool) -> Lock | None:
    try:
        return _structured(given) or logs.read_in_order(given, _one_listing)
    except UsageError:
        # Beside a listing, a block of code or a traceback may have a line that looks like a pin.
        if one_of_several and len(re.findall(r"(?m)^[\w.-]+(?:==| +)\d", given.text)) < 2:
            return None
        raise


def _one_listing(given: Given) -> Lock | None:
    return next(filter(None, (read(given) for read in _LISTINGS)), None)


def _structured(given: Given) -> Lock | None:
    if lock := read_conda_lock(given):
        return lock
    if re.search(r"(?m)^\[\[packages?\]\]", given.text):
        data = tomllib.loads(_FOREIGN_FILES.sub("", given.text))
        if "lock-version" in data:
            return lockfiles.read_pylock(given, data)
        if "version" in data:
            return uv_lock.read_uv(given, data)
        if "lock_version" in data["metadata"]:
            return lockfiles.read_pdm(given, data)
        return poetry_lock.read_poetry(given, data)
    if re.match(r'\s*\{\s*"', given.text) and '"_meta"' in given.text:
        return lockfiles.read_pipfile(given, json.loads(given.text))
    if start := re.match(r'\s*(?=\[\s*\{\s*")', given.text):
        rows = json.JSONDecoder().raw_decode(given.text, start.end())[0]  # pip's notices may follow
        read = conda.read_conda_json if "build_string" in rows[0] else tables.read_pip_json
        return read(given, rows)
    return None
