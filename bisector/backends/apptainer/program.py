"""Finds Apptainer, and the variables that it runs with."""

import os
import shutil
from pathlib import Path

from bisector.errors import Unavailable

# Others, such as APPTAINERENV_*, would put the user's own variables into every container.
_SETTINGS = (
    *("HOME", "USER", "TMPDIR", "LD_LIBRARY_PATH", "APPTAINER_TMPDIR", "APPTAINER_CACHEDIR"),
    *("APPTAINER_CONFIGDIR", "APPTAINER_CONFIG_FILE"),
)
_BINDS = "APPTAINER_BIND", "APPTAINER_BINDPATH"


def find_program() -> str:
    if not (program := shutil.which("apptainer")):
        raise Unavailable(
            "Apptainer is not on the PATH", "Load its module, or install it from conda-forge."
        )
    return program


def variables_for(program: str, with_binds: bool = True) -> dict[str, str]:
    """Return Apptainer's own variables. Its helpers may lie beside it, as conda has them."""
    wanted = (*_SETTINGS, *_BINDS) if with_binds else _SETTINGS
    path = f"{os.environ.get('PATH', os.defpath)}:{Path(program).resolve().parent}"
    return {name: os.environ[name] for name in wanted if name in os.environ} | {"PATH": path}


def is_image_path(path: str | Path) -> bool:
    """Say whether this is an image that only Apptainer runs: a .sif file, or a sandbox folder."""
    is_file = str(path).endswith(".sif") and "://" not in str(path)
    return is_file or bool(path and os.path.isdir(f"{path}/usr"))


def image_name(name: str, folder: Path) -> str:
    """Return an image's name, or its whole path if it is one that starts from `folder`."""
    path = folder / os.path.expanduser(name)
    return (
        os.path.abspath(path) if ":" not in name.partition("/")[0] and is_image_path(path) else name
    )


def mount(source: str, target: str, is_writable: bool = False) -> list[str]:
    """Return the flag for a bind mount, in the one form that can quote any path."""
    fields = "type=bind", f"src={source}", f"dst={target}", *([] if is_writable else ["ro"])
    return ["--mount", ",".join('"' + field.replace('"', '""') + '"' for field in fields)]
