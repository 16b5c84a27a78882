"""A reference, such as `***env.HF_TOKEN***`, stands where a variable's value was hidden."""

import re
import shlex
from collections.abc import Mapping

HIDDEN = "***"  # stands for a secret that nothing has to put back
REFERENCE = re.compile(r"\*\*\*env\.([A-Za-z_][A-Za-z0-9_]*)\*\*\*")


def reference(name: str) -> str:
    return f"{HIDDEN}env.{name}{HIDDEN}"


def referenced(text: str) -> list[str]:
    """List the variables that a text refers to."""
    return REFERENCE.findall(text)


def filled(text: str, values: Mapping[str, str]) -> str:
    """Put the values back. A reference whose variable is missing stays."""
    return REFERENCE.sub(lambda found: values.get(found[1], found[0]), text)


def shell_word(text: str) -> str:
    """Quote a word so that a shell fills its references, and expands nothing else."""
    parts = enumerate(REFERENCE.split(text))
    return "".join(f'"${{{p}}}"' if n % 2 else shlex.quote(p) for n, p in parts if p) or "''"


def filled_bytes(data: bytes, values: Mapping[str, str]) -> bytes:
    text = data.decode("utf-8", "surrogateescape")
    return filled(text, values).encode("utf-8", "surrogateescape")
