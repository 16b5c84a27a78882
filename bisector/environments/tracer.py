"""Provides the command that takes native stacks. It lives outside the cases' environments."""

import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from bisector.errors import Broken, InfrastructureError

if TYPE_CHECKING:
    from bisector.environments.builder import Builder


def tracer_command(builder: "Builder | None" = None) -> list[str]:
    """Return the command for this machine or a builder's backend, or [] if none is available."""
    spec = importlib.util.find_spec("pystack")
    if not spec or not spec.origin:
        return []
    package = Path(spec.origin).parent
    python, folder = sys.executable, str(package.parent)
    if builder and not builder.backend.shares_files:
        try:
            python = builder.interpreters.find((f"3.{sys.version_info.minor}",), None).path
        except (Broken, InfrastructureError):
            return []
        folder = builder.uv.share_together(sorted(package.parent.glob("pystack*")), builder.lasting)
    program = Path(__file__).with_name("trace_program.py").read_text()
    return [python, "-I", "-S", "-c", program, folder]
