"""Reading a list of environment variables, as shells print it and as dotenv files hold it."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from io import StringIO

from bisector.decoding import decoded
from bisector.errors import UsageError
from bisector.hiding.known import known

MOST_BYTES = 4 * 2**20
# These describe a machine, a login or a terminal. Another machine's would break every trial.
_OF_A_MACHINE = re.compile(
    r"PATH|HOME|(OLD)?PWD|USER(NAME)?|LOGNAME|SHELL|SHLVL|_|HOST(NAME)?|MAIL|TMPDIR|TE?MP|DISPLAY"
    r"|TERM\w*|LS_COLORS|PS[1-4]|(SSH|XDG|DBUS|TMUX|VSCODE|BASH_FUNC|BISECTOR|PYENV|MAMBA)(_.*)?"
    r"|VIRTUAL_ENV\w*|_?CONDA_\w+|PYTHONHOME|PYTEST_CURRENT_TEST|(?i:(http|https|all|no)_proxy)"
)
_NAMES_A_PLACE = re.compile(r"(PATH|HOME|DIR|FILE|BUNDLE|PRELOAD|CACHE|ROOT|PREFIX|CERTS?|INFO)$")
_ASSIGNMENT = re.compile(r"(?m)^([A-Za-z_][^=\s]*)=")
_DECLARATION = re.compile(
    r"""(?ms)^(?:declare|typeset) -\w+ (\w+)(?:=("(?:[^"\\]|\\.)*"|\$'(?:[^'\\]|\\.)*'|\S*))? *$"""
)
_PASTED = re.compile(
    r"(?m)^[^\S\n]*(```.*|(\(.*\) )?\S*[$%>#] +(env|printenv|export|set|cat)\b.*)$\n?"
)


@dataclass(frozen=True)
class Variables:
    name: str  # of the file, as it was typed
    values: Mapping[str, str]


def read_variables(text: str, name: str) -> Variables:
    """Read the output of `env` or `export`, a dotenv file, or a copy of /proc/PID/environ."""
    if "\0" in text:
        entries = (entry.partition("=") for entry in text.split("\0"))
        values = {key: value for key, equals, value in entries if key and equals}
    else:
        # Blank lines take the place of a prompt or a fence, so that errors have the right line.
        text = _PASTED.sub("\n", _unpadded(text))
        if _DECLARATION.search(text):
            values = dict(_declared(text))
        elif _is_output_of_env(text):
            values = dict(_printed(text))
        else:
            values = _dotenv(text, name)
    for key, value in values.items():
        if _OF_A_MACHINE.fullmatch(key):
            known().note_setting(key, value)
        else:
            known().note_variable(key, value)
    return Variables(name, values)


def note_dotenv(content: bytes) -> None:
    """Learn the secrets of a dotenv file that a case may load. A bad line is passed over."""
    from dotenv.parser import parse_stream

    for binding in parse_stream(StringIO(decoded(content, ".env"))):
        if binding.key and binding.value and not re.search(r"\$[{(]", binding.value):
            known().note_variable(binding.key, binding.value)


def _unpadded(text: str) -> str:
    """Undo what copying from a terminal adds. A space at the end of only some values is theirs."""
    lines = [line if line.strip() else "" for line in re.split(r"\r\n?|\n", text)]
    written = [line for line in lines if line]
    if len(written) > 1 and all(line.endswith(" ") for line in written):
        lines = [line.rstrip(" ") for line in lines]
    return "\n".join(lines)


def _declared(text: str) -> Iterator[tuple[str, str]]:
    """Read what `export` prints in bash. A name with no value is not set."""
    for found in _DECLARATION.finditer(text):
        key, value = found.groups()
        if value is None:
            continue
        if value.startswith('"'):
            value = re.sub(r'\\([$`"\\])', r"\1", value[1:-1])
        elif value.startswith("$'"):
            value = value[2:-1].replace("\\E", "\\x1b")
            value = os.fsencode(value).decode("unicode_escape")
            value = os.fsdecode(value.encode("latin-1", "replace"))
        yield key, value


def _is_output_of_env(text: str) -> bool:
    """`env` prints values as they are, while a dotenv file may quote them and have comments."""
    values = dict(_printed(text))
    if "PATH" not in values or re.search(r"(?m)^export ", text):
        return False
    if not values.keys() & {"HOME", "PWD", "SHLVL", "HOSTNAME", "_"}:
        return False
    # What `export` prints in zsh looks the same, but quotes every value that has a space.
    quoted = [value for value in values.values() if re.fullmatch(r"(?s)'.*'", value)]
    return not quoted or any(" " in value for value in values.values() if value not in quoted)


def _printed(text: str) -> Iterator[tuple[str, str]]:
    """Read what `env` prints. A line that assigns nothing continues the value before it."""
    _, *parts = _ASSIGNMENT.split(text)
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        yield key, value.rstrip("\n")


def _dotenv(text: str, name: str) -> dict[str, str]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    for binding in parse_stream(StringIO(text)):
        source = binding.original.string
        if binding.error or (binding.key and binding.value is None and "export" not in source):
            line = binding.original.line + source[: -len(source.lstrip())].count("\n")
            raise UsageError(
                f"{name}:{line}: this line sets no variable. Write NAME=VALUE, or save the output "
                "of `env`."
            )
    values = dotenv_values(stream=StringIO(text))
    return {key: value for key, value in values.items() if value is not None}


def comparable(
    good: Variables, bad: Variables, fixed: Collection[str]
) -> tuple[list[dict[str, str]], list[str]]:
    """Return each side's variables that can be copied here, and the names of others that differ.

    The `fixed` ones are set by the case itself, and stay as it sets them.
    """
    sides, every = (good.values, bad.values), sorted({*good.values, *bad.values} - set(fixed))
    foreign = {
        key
        for key in every
        if _OF_A_MACHINE.fullmatch(key) or any(_is_elsewhere(key, side.get(key)) for side in sides)
    }
    copied = [
        {key: side[key] for key in every if key in side and key not in foreign} for side in sides
    ]
    return copied, [key for key in sorted(foreign) if good.values.get(key) != bad.values.get(key)]


def _is_elsewhere(key: str, value: str | None) -> bool:
    """Say whether a variable names files or folders of which none is on this machine."""
    paths = [path for path in (value or "").split(os.pathsep) if path]
    if not _NAMES_A_PLACE.search(key) or not paths or not all(map(os.path.isabs, paths)):
        return False
    return not any(map(os.path.exists, paths))
