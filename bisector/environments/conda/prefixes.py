"""Installs conda's builds into a folder of a backend, and activates it."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from bisector.backends.base import Backend, files_below
from bisector.environments.uv import broken, check_infrastructure
from bisector.errors import retrying
from bisector.packages.conda.channels import Build, Channels, call
from bisector.packages.conda.specs import PREFIX
from bisector.paths import cache_dir

_SCRIPT_SECONDS = 1800
# Conda runs each package's script once all are in place, with these variables.
_POST_LINK = """
export PREFIX=$0 CONDA_PREFIX=$0 PATH=$0/bin:$PATH
while [ $# -gt 0 ]; do
    script=$PREFIX/bin/.$1-post-link.sh
    [ ! -f "$script" ] || PKG_NAME=$1 PKG_VERSION=$2 PKG_BUILDNUM=$3 bash "$script" || exit
    shift 3
done
"""
_ACTIVATE = """
export CONDA_PREFIX=$0 PATH=$0/bin:$PATH
env -0 && printf '\\0'
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
    [ ! -f "$script" ] || . "$script" >&2
done
env -0
"""
_OF_THE_SHELL = "_", "PWD", "OLDPWD", "SHLVL"


def _downloads() -> Path:
    return cache_dir() / "local" / "conda" / "packages"


class Prefixes:
    def __init__(self, backend: Backend, channels: Channels) -> None:
        self._backend = backend
        self._channels = channels

    @cached_property
    def machine(self) -> list[Any]:
        """Return the virtual packages of where cases run. An image has a C library of its own."""
        import rattler

        found = [each.into_generic() for each in rattler.VirtualPackage.detect()]
        if self._backend.shares_files:
            return found
        said = self._backend.run(["getconf", "GNU_LIBC_VERSION"]).stdout
        found = [each for each in found if each.name.normalized != "__glibc"]
        for version in re.findall(r"glibc ([\d.]+)", said):
            parts = rattler.PackageName("__glibc"), rattler.Version(version)
            found.append(rattler.GenericVirtualPackage(*parts, rattler.BuildString("0")))
        return found

    def install(self, builds: Sequence[Build], folder: str) -> None:
        if self._backend.runs_here:
            scripts = self._link(builds, Path(folder), folder)
        else:
            _downloads().mkdir(parents=True, exist_ok=True)
            # Beside the downloads, so that the files are linked and not copied twice.
            with tempfile.TemporaryDirectory(dir=_downloads().parent) as staging:
                scripts = self._link(builds, Path(staging), folder)
                self._backend.copy(Path(staging), folder, files_below(Path(staging)))
        if scripts:
            done = self._backend.run(
                ["sh", "-c", _POST_LINK, folder, *scripts], timeout=_SCRIPT_SECONDS
            )
            check_infrastructure(done, self._backend.root)
            if not done.ok:
                raise broken("a conda package's post-link script", done)

    def _link(self, builds: Sequence[Build], target: Path, prefix: str) -> list[str]:
        """Fill the target, and return the arguments for the post-link scripts."""
        import rattler

        records = rattler.PackageRecord.sort_topologically([build.record for build in builds])

        def work() -> Any:
            return rattler.install(
                [build.record for build in builds],
                target,
                cache_dir=_downloads(),
                execute_link_scripts=False,
                show_progress=False,
                client=self._channels.client,
                alternative_target_prefix=prefix,
            )

        retrying(lambda: call(work, "install conda's packages"))
        return [
            str(word)
            for record in records
            if (target / "bin" / f".{record.name.normalized}-post-link.sh").is_file()
            for word in (record.name.normalized, record.version, record.build_number)
        ]

    def activation(self, folder: str) -> dict[str, str]:
        """Return the variables that the packages' activation scripts set."""
        done = self._backend.run(["bash", "-c", _ACTIVATE, folder], timeout=_SCRIPT_SECONDS)
        if not done.ok:
            raise broken("activating conda's packages", done)
        before, after = (
            dict(line.partition("=")[::2] for line in part.split("\0") if line)
            for part in done.stdout.split("\0\0", 1)
        )
        added = [part for part in after["PATH"].split(":") if part not in before["PATH"].split(":")]
        changed = {name: value for name, value in after.items() if value != before.get(name)}
        own = {name: value for name, value in changed.items() if name not in _OF_THE_SHELL}
        return own | {"CONDA_PREFIX": folder, "PATH": ":".join(added)}


def forget_downloads(packages: Iterable[tuple[str, str]]) -> None:
    """Remove the unpacked files of these packages, each given with its version and build."""
    for name, version in packages:
        if name.startswith(PREFIX):
            stem = f"{name.removeprefix(PREFIX)}-{version.replace('=', '-')}"
            for path in _downloads().glob(f"{stem}*"):
                if re.fullmatch(r"(?:-[0-9a-f]{16,})?(?:\.lock)?", path.name.removeprefix(stem)):
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
