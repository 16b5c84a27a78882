"""The command that takes native stacks. It stands beside the cases' environments, not in them."""

import importlib.util
import sys
from pathlib import Path

from bisector.environments.builder import Builder
from bisector.errors import Broken, InfrastructureError

_START = "import sys; sys.path.append(sys.argv.pop(1)); from pystack.__main__ import main; main()"


def tracer_command(builder: Builder) -> list[str]:
    """Takes a pid. Empty where none can be had: Python's own stacks are still taken."""
    spec = importlib.util.find_spec("pystack")
    if not spec or not spec.origin:
        return []
    package = Path(spec.origin).parent
    python, folder = sys.executable, str(package.parent)
    if not builder.backend.shares_files:
        try:
            python = builder.interpreters.find((f"3.{sys.version_info.minor}",), None).path
        except (Broken, InfrastructureError):
            return []
        folder = builder.uv.share_together(sorted(package.parent.glob("pystack*")), builder.lasting)
    return [python, "-I", "-S", "-c", _START, folder, "remote", "--native-all", "--no-color"]
