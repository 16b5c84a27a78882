"""Reads a virtual or conda environment from its metadata. Nothing in it is run or changed."""

import json
import re
from importlib import metadata

from bisector.errors import UsageError
from bisector.packages.ends.conda import add_conda
from bisector.packages.ends.entries import CONDA_BUILD, Entries, Given
from bisector.packages.lock import Lock, Origin


def read_folder(given: Given) -> Lock:
    folder, entries, condas = given.path, Entries(given), Entries(given)
    settings = given.read(folder / "pyvenv.cfg") or ""
    patterns = "lib*/python3*/site-packages", "Lib/site-packages"
    # lib64 is often a link to lib.
    sites = sorted({site.resolve() for pattern in patterns for site in folder.glob(pattern)})
    if not sites:
        raise UsageError(
            f"{given.name} is not a virtual or conda environment: it has no site-packages. Give "
            "the folder that holds pyvenv.cfg or conda-meta, or a lock file."
        )
    for record in folder.glob("conda-meta/*-*-*.json"):
        name, version, build = record.stem.rsplit("-", 2)
        add_conda(condas, name, version, build, None)
    named = re.search(r"(?m)^version(?:_info)? *= *(3\.\d+(?:\.\d+)?)", settings)
    named = named or re.search(r"python(3\.\d+)", sites[-1].parent.name)
    entries.python, entries.native = condas.python or (named[1] if named else None), condas.native
    for package in metadata.distributions(path=list(map(str, sites))):
        _add(entries, package)
    borrows = bool(re.search(r"(?mi)^include-system-site-packages *= *true", settings))
    return entries.lock("conda environment" if condas.python else "virtual environment", borrows)


def _add(entries: Entries, package: metadata.Distribution) -> None:
    text = package.read_text("METADATA") or package.read_text("PKG-INFO") or package.read_text("")
    head = (text or "").partition("\n\n")[0]
    fields = dict(re.findall(r"(?m)^(Name|Version): *(\S+)", head))
    if len(fields) < 2:
        return  # what an interrupted pip leaves
    if fields["Name"] == "bisector":
        return  # it is there only to search, and an index may have a stranger's of that name
    name, origin = fields["Name"], json.loads(package.read_text("direct_url.json") or "{}")
    if "conda" in (package.read_text("INSTALLER") or "") or CONDA_BUILD.search(str(origin)):
        entries.add(name, fields["Version"], origin=Origin.CONDA)
    elif vcs := origin.get("vcs_info"):
        entries.repository(name, origin["url"], vcs["commit_id"], origin.get("subdirectory"))
    elif "dir_info" in origin:
        entries.local(name, origin["url"])
    elif origin:
        entries.address(name, origin["url"])
    else:
        entries.add(name, fields["Version"])
