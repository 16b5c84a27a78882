"""Reads the locks of pip, PDM and Pipenv, as each tool would install by default."""

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from io import StringIO

from packaging.utils import canonicalize_name

from bisector.packages.ends.entries import Entries, Given
from bisector.packages.lock import Lock
from bisector.packages.placeholders import filled, filled_source
from bisector.packages.projects import Table


def start(given: Given, version: object, newest: int) -> Entries:
    """Check the version of a lock's format, and take the Python that is named beside it."""
    entries = Entries(given)
    if int(str(version).partition(".")[0]) > newest:
        raise entries.fault(
            None,
            f"its format, {version}, is newer than this bisector reads ({newest}). Upgrade "
            "bisector, or export the lock as requirements.",
        )
    named = re.match(r"\s*(?:cpython[@-])?(3\.\d+(?:\.\d+)?)\b", given.beside(".python-version"))
    entries.python = named[1] if named else None
    return entries


def owned(entries: Entries, *marks: str) -> None:
    """Take the lock's folder as its project if one of these files is there.

    This is for a lock that does not list its own project.
    """
    if any((entries.given.folder / mark).is_file() for mark in marks):
        entries.project = entries.given.folder


def read_pylock(given: Given, data: Table) -> Lock:
    entries = start(given, data["lock-version"], 1)
    for package in data["packages"]:
        name = package["name"]
        if not given.applies(
            package.get("marker"), (*data.get("default-groups", ()), *given.groups)
        ):
            continue
        if vcs := package.get("vcs"):
            url = vcs.get("url") or (given.folder / vcs["path"]).as_uri()
            entries.repository(name, url, vcs["commit-id"], vcs.get("subdirectory"))
        elif "path" in (place := package.get("directory") or package.get("archive") or {}):
            entries.local(name, place["path"])
        elif place:
            entries.address(name, place["url"])
        else:
            entries.add(name, package["version"])
            if index := package.get("index"):
                entries.index(index, name)
        files = [*package.get("wheels", ()), package.get("sdist"), package.get("archive")]
        entries.files(name, [(_name_of(f), _hash_of(f)) for f in files if f])
    if not entries.project:
        owned(entries, "pyproject.toml")
    return entries.lock("pylock.toml", requires_python=data.get("requires-python"))


def _name_of(file: Table) -> str:
    return str(file.get("name") or file.get("url") or file.get("path") or "")


def _hash_of(file: Table) -> str | None:
    hashes = file.get("hashes", {})
    kind = "sha256" if "sha256" in hashes else next(iter(hashes), None)
    return kind and f"{kind}:{hashes[kind]}"


def read_pdm(given: Given, data: Table) -> Lock:
    entries, config = start(given, data["metadata"]["lock_version"], 4), given.pyproject()
    extras = config.get("project", {}).get("optional-dependencies", {})
    left_out = {name for name in extras if canonicalize_name(name) not in given.extras}
    for package in data["package"]:
        name = package["name"]
        if set(package.get("groups", [""])) <= left_out or not given.applies(package.get("marker")):
            continue
        if "git" in package:
            entries.repository(
                name, package["git"], package["revision"], package.get("subdirectory")
            )
        elif path := package.get("path") or package.get("url", "").partition("${PROJECT_ROOT}/")[2]:
            entries.local(name, path)
        elif "url" in package:
            entries.address(name, package["url"])
        else:
            entries.add(name, package["version"])
        files = package.get("files", ())
        entries.files(name, [(f.get("file") or f.get("url", ""), f.get("hash")) for f in files])
    for source in config.get("tool", {}).get("pdm", {}).get("source", ()):
        if url := source.get("url"):  # or else its address is in the user's own settings
            root = {"PROJECT_ROOT": str(given.folder).lstrip("/")}
            entries.index(url := filled(url, {**os.environ, **root}))
            for pattern in source.get("include_packages", ()):
                for name in (n for n in entries.pins if fnmatchcase(n, pattern.lower())):
                    entries.index(url, name)
    owned(entries, "pyproject.toml")
    targets = data["metadata"].get("targets", [{}])
    requires_python = None if len(targets) > 1 else targets[0].get("requires_python")
    return entries.lock("pdm.lock", requires_python=requires_python)


def read_pipfile(given: Given, data: Table) -> Lock:
    entries, asked = start(given, data["_meta"]["pipfile-spec"], 6), data["_meta"]["requires"]
    sources = {s.get("name", ""): s["url"] for s in data["_meta"].get("sources", ())}
    variables = _pipenvs_variables(given)

    def address(text: str, package: str) -> str:
        url, unset = filled_source(text, variables)
        if unset:
            raise entries.fault(
                None,
                f"the source of {package} needs {' and '.join(unset)}, which is not set. Set it, "
                "in the shell or in a .env file beside the lock.",
            )
        return url

    for name, package in {**data.get("develop", {}), **data["default"]}.items():
        if not given.applies(package.get("markers")):
            continue
        if "git" in package:
            repository = address(package["git"], name)
            entries.repository(name, repository, package["ref"], package.get("subdirectory"))
        elif "://" in (place := package.get("file") or package.get("path") or ""):
            entries.address(name, address(place, name))
        elif place:
            entries.local(name, place)
        else:
            entries.add(name, package["version"].lstrip("="))
            if "index" not in package and sources:
                address(next(iter(sources.values())), name)  # Pipenv takes it from the first
            if url := sources.get(package.get("index")):
                entries.index(address(url, name), name)
        entries.files(name, [("", each) for each in package.get("hashes", ())])
    for text in sources.values():
        url, unset = filled_source(text, variables)
        if not unset:  # or else no package names this source
            entries.index(url)
    if python := asked.get("python_full_version") or asked.get("python_version"):
        entries.add("python", python)
    owned(entries, "Pipfile")
    return entries.lock("Pipfile.lock")


def _pipenvs_variables(given: Given) -> dict[str, str]:
    """Return the shell's variables, under those of the `.env` file that Pipenv would load."""
    from dotenv import dotenv_values

    text = ""
    if "$" in given.text and not os.environ.get("PIPENV_DONT_LOAD_ENV"):
        with suppress(OSError):
            path = given.folder / os.environ.get("PIPENV_DOTENV_LOCATION", ".env")
            text = path.read_text("utf-8-sig", "replace")
    loaded = dotenv_values(stream=StringIO(text))
    return {**os.environ, **{name: value for name, value in loaded.items() if value is not None}}
