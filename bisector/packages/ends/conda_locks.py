"""Reads `pixi.lock` and `conda-lock.yml`."""

import re
from typing import Any

from bisector.packages.ends.conda import add_conda, conda_row, loaded_yaml
from bisector.packages.ends.entries import Entries, Given
from bisector.packages.lock import Lock

PIXI, CONDA_LOCK = "pixi.lock", "conda-lock.yml"


def read_conda_lock(given: Given) -> Lock | None:
    if not re.search(r"(?m)^version: *\d", given.text):
        return None
    if re.search(r"(?m)^environments:", given.text):
        return _pixi(given, loaded_yaml(given, f"a {PIXI}"))
    if re.search(r"(?m)^package:", given.text) and re.search(r"(?m)^metadata:", given.text):
        return _conda_lock(given, loaded_yaml(given, f"a {CONDA_LOCK}"))
    return None


def _subdir(entries: Entries, offered: list[str]) -> str:
    """Choose this machine's platform, or else the first, whose builds then need stand-ins."""
    import rattler

    if not offered:
        raise entries.fault(None, "it locks no platform. Have its tool write it again.")
    own = str(rattler.Subdir.current())
    return own if own in offered else offered[0]


def _add_file(entries: Entries, url: str, checksum: str | None) -> None:
    if not (row := conda_row(url)) or not url.endswith((".conda", ".tar.bz2")):
        entries.lose(url.rstrip("/").rpartition("/")[2], f"{url} (built from source)")
    else:
        add_conda(
            entries, row["name"], row["version"], row["build"], row["channel"], None, checksum
        )


def _add_pypi(entries: Entries, package: dict[str, Any], place: str) -> None:
    name = package["name"]
    if "://" not in place or place.startswith("file:"):
        entries.local(name, place)
    elif place.startswith("git+"):
        url, _, commit = place.partition("#")
        entries.address(name, f"{url.partition('?')[0]}@{commit}" if commit else place)
    elif place.startswith("direct+"):
        entries.address(name, place.removeprefix("direct+"))
    else:
        # The lock has one file, and another Python may need another, so its hash is not kept.
        entries.add(name, package["version"])


def _pixi(given: Given, data: dict[str, Any]) -> Lock:
    entries, environments = Entries(given), data["environments"]
    chosen = [name for name in given.extras if name in environments] or ["default"]
    if chosen[0] not in environments or len(chosen) > 1:
        raise entries.fault(
            None,
            f"choose one of {', '.join(environments)}, as in --project '.[{min(environments)}]'.",
        )
    environment = environments[chosen[0]]
    for channel in environment.get("channels", ()):
        entries.channel(channel["url"])
    for url in environment.get("indexes", ()):
        entries.index(url)
    details = {_place(package): package for package in data["packages"]}
    # A later format names its platforms, and says which of conda's each stands for.
    subdirs = {each.get("subdir", each["name"]): each["name"] for each in data.get("platforms", ())}
    locked = environment.get("packages") or {}
    offered = {s: n for s, n in subdirs.items() if n in locked} or {name: name for name in locked}
    for listed in locked[offered[_subdir(entries, list(offered))]]:
        package = details.get(place := _place(listed), {})
        if "pypi" in listed:
            _add_pypi(entries, package, place)
        else:
            _add_file(entries, place, package.get("sha256"))
    return entries.lock(PIXI)


def _place(package: dict[str, Any]) -> str:
    keys = "conda", "conda_source", "pypi", "url", "path"
    return str(next(package[key] for key in keys if key in package))


def _conda_lock(given: Given, data: dict[str, Any]) -> Lock:
    entries = Entries(given)
    for channel in data["metadata"].get("channels", ()):
        entries.channel(channel["url"])
    subdir = _subdir(entries, list(data["metadata"]["platforms"]))
    wanted = {"main", "dev", *given.extras}  # as `conda-lock install` has it
    for package in data["package"]:
        if package["platform"] == subdir and package.get("category", "main") in wanted:
            checksum = package.get("hash", {}).get("sha256")
            if package["manager"] == "conda":
                _add_file(entries, package["url"], checksum)
            else:
                _add_pypi(entries, package, package["url"])
    return entries.lock(CONDA_LOCK)
