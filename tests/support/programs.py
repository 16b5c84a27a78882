"""Programs that Debian lacks. One that is not installed is taken from conda-forge."""

import shutil
from pathlib import Path

from tests.support.tool import Tool


def from_conda_forge(name, folder):
    """The program's path. The tool itself installs it below `folder`, if it has to."""
    if found := shutil.which(name):
        return Path(found)
    installer = Tool(folder)
    installer("run", installer.matrix({"case": ""}, requirements=[f"conda-forge::{name}"]))
    return next(installer.cache.glob(f"local/environments/*/bin/{name}"))
