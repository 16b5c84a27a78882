"""Gets Pythons from conda-forge, the only source of 3.6 and 3.7. It works behind a mirror too."""

import os
import re
import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

from packaging.version import Version

from bisector.errors import TransientError, disk_full, retrying
from bisector.packages.versions import as_version
from bisector.paths import cache_dir
from bisector.text import note_credentials, one_line, redact
from bisector.threads import run_all

T = TypeVar("T")
# Leaves out PyPy, GraalPy, and free-threaded and debug builds.
_CPYTHON = r"^(?!.*(pypy|graalpy|debug|cp\d+t)).*$"


def versions() -> list[Version]:
    """Return the final releases of CPython 3 on offer, oldest first."""
    found = {as_version(str(record.version)) for record in _records()}
    return sorted(v for v in found if v and v.major == 3 and not v.is_prerelease)


def install(request: str, folder: Path, prefix: str) -> None:
    """Fill `folder` with a Python that runs from `prefix`. Raise LookupError if there is none."""
    import rattler
    from rattler.exceptions import SolverError

    def matches(record: Any) -> bool:
        version = as_version(str(record.version))
        return bool(
            version and not version.is_prerelease and f"{version}.".startswith(f"{request}.")
        )

    records = sorted(filter(matches, _records()), key=lambda r: (r.version, r.build_number))

    async def work() -> None:
        for record in reversed(records[-3:]):
            try:
                solved = await rattler.solve(
                    [_channel()],
                    [f"python =={record.version} {record.build}"],
                    gateway=_gateway(),
                    virtual_packages=rattler.VirtualPackage.detect(),
                )
            except SolverError:
                continue
            cache_dir().mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache_dir(), prefix="download-") as downloads:
                return await rattler.install(
                    solved,
                    folder,
                    cache_dir=Path(downloads),
                    show_progress=False,
                    alternative_target_prefix=prefix,
                )
        raise LookupError(request)

    _call(work)


def _records() -> list[Any]:
    import rattler

    async def work() -> list[Any]:
        platforms = [rattler.Platform.current()]
        groups = await _gateway().query([_channel()], platforms, ["python"], recursive=False)
        if not any(groups):
            raise ValueError("it lists none")
        return [
            record for group in groups for record in group if re.match(_CPYTHON, str(record.build))
        ]

    return _call(work)


def _channel() -> str:
    channel = os.environ.get("BISECTOR_CONDA_MIRROR") or "conda-forge"
    note_credentials("", channel)
    return channel


def _gateway() -> Any:
    import rattler

    return rattler.Gateway(cache_dir=cache_dir() / "local" / "conda")


def _call(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    import asyncio

    results: list[T] = []

    def attempt() -> T:
        try:
            # In a thread of its own, since a notebook's thread already runs an event loop.
            run_all(iter([lambda: results.append(asyncio.run(work()))]), 1)
            return results[0]
        except LookupError:
            raise
        except Exception as error:  # rattler's errors share no base class
            if "No space left" in str(error):
                raise disk_full(str(cache_dir())) from error
            raise TransientError(
                f"cannot get a Python from {_channel()}: {one_line(redact(str(error)))}. Check the "
                "network, set BISECTOR_CONDA_MIRROR, or install that Python yourself."
            ) from error

    return retrying(attempt)
