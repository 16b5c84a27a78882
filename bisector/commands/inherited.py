"""Chooses the shell's variables that a search without a matrix hands on to its case."""

import os
import re
from collections.abc import Collection, Mapping

from bisector.hiding.harmless import looks_secret

# These choose the Python or the packages, which each candidate must choose for itself.
_CHOOSING = (
    r"PYTHON(HOME|PATH|USERBASE|EXECUTABLE|PLATLIBDIR|PYCACHEPREFIX|STARTUP|INSPECT|_?VERSION)"
    r"|(VIRTUAL_ENV|VIRTUALENV|_?CONDA|_CE|MAMBA|PIXI|UV|PIP|PIPENV|PIPX|PYENV|POETRY|PDM|HATCH"
    r"|ASDF|MISE|TOX|_OLD_VIRTUAL)(_.*)?|__PYVENV_LAUNCHER__"
)
# Each trial is given its own.
_OF_A_TRIAL = (
    r"PATH|HOME|(OLD)?PWD|USER|TMPDIR|TE?MP|PYTHON(UNBUFFERED|DONTWRITEBYTECODE)|BISECTOR_.*"
    r"|XDG_.*|PYTEST_(CURRENT_TEST|VERSION|XDIST_.*)|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
    r"|CUDA_DEVICE_ORDER|(?i:(http|https|all|no)_proxy)"
)
# These differ in every terminal, login or CI job, and so would make each stored trial useless.
_OF_A_TERMINAL = (
    r"_.*|SHELL|SHLVL|LOGNAME|USERNAME|HOST(NAME)?|MAIL|PS[1-4]|PROMPT.*|HIST.*|COLUMNS|LINES"
    r"|TERM.*|.*COLOR(S|TERM|FGBG)?|(WAYLAND_)?DISPLAY|XAUTHORITY|STY|WINDOW(ID|PATH)?"
    r"|(SSH|GPG|DBUS|TMUX|ZELLIJ|VSCODE|CURSOR|VTE|GNOME|KDE|KONSOLE|ITERM|LC_TERMINAL|KITTY|WT"
    r"|WEZTERM|ALACRITTY|TILIX|GHOSTTY|WSL|GIO|DESKTOP|SUDO|DIRENV|STARSHIP|ATUIN|P9K|NVIM|JPY"
    r"|SYSTEMD|JOURNAL|MEMORY_PRESSURE|GITHUB|RUNNER|ACTIONS|GITLAB|BUILDKITE|CIRCLE)(_.*)?|CI_.*"
    r"|MANAGERPID|.*_(PID|SOCK|SOCKET|TTY)|(.*_)?(SESSION|WINDOW|PANE|TAB|INVOCATION|JOB|STEP)_?ID"
    r"|SLURM_.*(PORTS?|TIME|NODELIST)|SLURMD_.*"
)
_NOT_INHERITED = re.compile(f"{_CHOOSING}|{_OF_A_TRIAL}|{_OF_A_TERMINAL}")
_IN_ANOTHER_PYTHON_OR_SESSION = re.compile(r"(site|dist)-packages|/run/user/|/dev/(pts|tty)")
# A cache of the user's own would let one release read what another wrote.
_NAMES_A_CACHE = re.compile(
    r".*CACHE.*|(HF|TORCH|KERAS|TRITON)_HOME|NLTK_DATA|SCIKIT_LEARN_DATA|TFDS_DATA_DIR"
    r"|TORCH_EXTENSIONS_DIR"
)
_OF_THE_HOSTS_LOCALE = re.compile(r"LANG|LANGUAGE|LC_.*")


def inherited(shell: Mapping[str, str], in_container: bool, but: Collection[str] = ()) -> list[str]:
    """Return the names of the variables that the case gets without being asked for."""
    return [
        name
        for name, value in sorted(shell.items())
        if name.isidentifier()
        and name not in but
        and not _NOT_INHERITED.fullmatch(name)
        and not _IN_ANOTHER_PYTHON_OR_SESSION.search(value)
        and not (_NAMES_A_CACHE.fullmatch(name) and _is_a_path(value))
        and not looks_secret(name, value)
        and not (in_container and _is_of_the_host(name, value))
    ]


def _is_a_path(value: str) -> bool:
    return os.sep in value or value.startswith(("~", "."))


def _is_of_the_host(name: str, value: str) -> bool:
    """Say whether the value names a locale or a file of this machine, which an image lacks."""
    has_path = re.search(r"(?:^|[\s=,;:]|^-\w|file://)(?:/(?!/)|~/)", value)
    return bool(has_path or name.startswith("LD_") or _OF_THE_HOSTS_LOCALE.fullmatch(name))
