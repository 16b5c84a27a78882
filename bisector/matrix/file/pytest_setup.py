"""Finds what pytest would use in the project: its configuration, nearby files and plugins."""

import ast
import configparser
import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from bisector.packages.projects import Files, groups_of
from bisector.packages.requirement import name_of, parse
from bisector.paths import project_files

# In pytest's own order, with the section that makes a file its configuration.
_CONFIGS = {
    **dict.fromkeys(["pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"], "pytest"),
    "pyproject.toml": "pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
# The options and keys that well-known plugins add.
_PLUGINS = {
    "pytest-cov": r"--(no-)?cov\b",
    "pytest-xdist": r"-n(\d|auto|logical|$)|--(numprocesses|dist|maxprocesses)\b|xdist",
    "pytest-timeout": r"(--)?timeout\b|timeout_",
    "pytest-asyncio": r"--asyncio-|asyncio_",
    "pytest-benchmark": r"--benchmark-",
    "pytest-rerunfailures": r"(--)?reruns",
    "pytest-django": r"DJANGO_SETTINGS_MODULE$|--(ds|reuse-db|create-db|no-?migrations)\b",
    "pytest-env": r"env$",
    "pytest-mock": r"mock_use_standalone_module$|mock_traceback_monkeypatch$",
    "pytest-randomly": r"--randomly-",
    "pytest-forked": r"--forked$",
    "pytest-html": r"--html\b",
    "pytest-socket": r"--(disable|allow-unix)-socket$",
    "pytest-doctestplus": r"--doctest-(plus|rst)\b|doctest_plus",
}
_TAKES_A_VALUE = {
    "-k",
    "-m",
    "-p",
    "-c",
    "-o",
    "-W",
    "--config-file",
    "--rootdir",
    "--ignore",
    "--deselect",
    "--cov",
}
# The rest of a folder of tests is their helpers and samples, unless it is larger than this.
_NEIGHBOURS_BYTES = 32 * 2**20


@dataclass(frozen=True)
class PytestSetup:
    root: Path  # holds all the files, and the folder that pytest is started in
    files: list[Path]
    tools: list[str]


def pytest_arguments(command: Sequence[str]) -> list[str] | None:
    """Return the arguments for pytest, or None if the command does not run pytest."""
    if command[0] in ("pytest", "py.test"):
        return list(command[1:])
    pairs = list(pairwise(command))
    return list(command[pairs.index(("-m", "pytest")) + 2 :]) if ("-m", "pytest") in pairs else None


def find_setup(folder: Path, arguments: list[str]) -> PytestSetup:
    values = dict(pairwise(arguments))
    values |= dict(
        word.split("=", 1) for word in arguments if word.startswith("--") and "=" in word
    )
    words = [
        w
        for before, w in zip(["", *arguments], arguments, strict=False)
        if before not in _TAKES_A_VALUE
    ]
    named = [_at(folder, word.partition("::")[0]) for word in words if word[:1] not in "-$/"]
    tests = [path for path in named if os.path.exists(path)]
    start = Path(os.path.commonpath(tests or [folder]))
    chosen = values.get("-c") or values.get("--config-file")
    config, settings = _find_config(_at(folder, chosen) if chosen else None, start)
    top = config.parent if config else _project_top(start) or folder
    root = Path(
        os.path.commonpath(
            [top, folder, *(path.parent if path.is_file() else path for path in tests)]
        )
    )
    if not tests and not any(word.startswith("/") or word == "--pyargs" for word in words):
        patterns = _words(settings.get("testpaths")) if folder == top else []
        tests = [
            top / found for p in patterns for found in glob.glob(p, root_dir=top, recursive=True)
        ] or [folder]
    files = {*filter(None, [config]), *(file for test in tests for file in _around(test, root))}
    places = [top / path for path in _words(settings.get("pythonpath"))]
    files.update(
        file
        for place in places
        if place.is_relative_to(root) and place.is_dir()
        for file in _below(place)
    )
    options = [*arguments, *_words(settings.get("addopts"))]
    modules = [b for a, b in pairwise(options) if a == "-p" and not b.startswith("no:")]
    modules += [
        name for file in files if file.name == "conftest.py" for name in _named_plugins(file)
    ]
    for module in modules:
        for base in (top, folder):
            path = base.joinpath(*module.split("."))
            local = [each for each in (path.with_suffix(".py"), path) if each.exists()]
            files.update(file for each in local for file in _around(each, root))
    said = [*options, *settings, *modules]
    tools = [
        name for name, pattern in _PLUGINS.items() if any(re.match(pattern, word) for word in said)
    ]
    outside = (
        m.partition(".")[0]
        for m in modules
        if not any(
            base.joinpath(m.partition(".")[0]).exists() or base.joinpath(f"{m}.py").exists()
            for base in (top, folder)
        )
    )
    tools += [name_of(name) for name in outside if name.startswith("pytest_")]
    tools += [*_words(settings.get("required_plugins")), *_declared(top)]
    least = settings.get("minversion")
    return PytestSetup(
        root, sorted(files), [f"pytest>={least}" if least else "pytest", *filter(parse, tools)]
    )


def _at(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder / name))


def _words(value: object) -> list[str]:
    if isinstance(value, list):
        return list(map(str, value))
    with suppress(ValueError):
        return shlex.split(str(value or ""))
    return []


def _find_config(chosen: Path | None, start: Path) -> tuple[Path | None, dict[str, Any]]:
    paths = (
        [chosen]
        if chosen
        else [base / name for base in (start, *start.parents) for name in _CONFIGS]
    )
    for path in filter(os.path.isfile, paths):
        section = _CONFIGS.get(path.name, "pytest")
        if path.suffix == ".toml":
            table = Files().toml(path)
            settings = (table.get("tool", {}) if "pytest" not in table else table).get(section)
            settings = settings and settings.get("ini_options", settings)
        else:
            parser = configparser.RawConfigParser(strict=False)
            parser.optionxform = str  # type: ignore[assignment, method-assign]
            with suppress(configparser.Error, ValueError):  # pytest will say what is wrong
                parser.read(path, "utf-8-sig")
            settings = dict(parser[section]) if section in parser else None
        if settings is not None or chosen or "pytest." in path.name:
            return path, settings or {}
    return None, {}


def _project_top(start: Path) -> Path | None:
    marks = "pyproject.toml", "setup.py"
    return next(
        (base for base in (start, *start.parents) if any((base / m).is_file() for m in marks)), None
    )


def _below(folder: Path) -> list[Path]:
    return [folder / name for name in project_files(folder) if (folder / name).is_file()]


def _around(test: Path, root: Path) -> Iterator[Path]:
    yield from _below(test) if test.is_dir() else [test]
    above = [folder for folder in test.parents if folder.is_relative_to(root)]
    for folder in above:
        yield from (
            path for name in ("conftest.py", "__init__.py") if (path := folder / name).is_file()
        )
    # The root's own files are the project, whose place is to be installed.
    homes = [
        folder for folder in above if folder != root and folder.name.lower().startswith("test")
    ]
    for neighbours in map(_below, homes[-1:]):
        if sum(path.stat().st_size for path in neighbours) <= _NEIGHBOURS_BYTES:
            yield from neighbours


def _named_plugins(conftest: Path) -> list[str]:
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.parse(conftest.read_bytes()).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "pytest_plugins":
                value = ast.literal_eval(node.value)
                return [value] if isinstance(value, str) else list(map(str, value))
    return []


def _declared(top: Path) -> Iterator[str]:
    """Yield the plugins that the project declares for its tests. Installing one changes the run."""
    groups = groups_of(Files().toml(top / "pyproject.toml"))
    lines = [line for name in ("test", "tests", "testing", "dev") for line in groups.get(name, ())]
    for file in sorted([*top.glob("*requirements*.txt"), *top.glob("requirements/*.txt")]):
        if re.search("test|dev", file.name):
            lines += [
                line.partition(" #")[0].rstrip(" \\")
                for line in file.read_text("utf-8-sig", "replace").splitlines()
            ]
    yield from (line for line in lines if name_of(line).partition("-")[0] == "pytest")
