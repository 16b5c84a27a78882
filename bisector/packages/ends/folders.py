"""Reads a virtual or conda environment from its metadata. Nothing in it is run or changed."""

import json
import re
from importlib import metadata

from bisector.errors import UsageError
from bisector.packages.ends.conda import add_conda
from bisector.packages.ends.entries import CONDA_BUILD, Entries, Given
from bisector.packages.lock import Lock

_METADATA = re.compile(r"(?m)site-packages/([^/\n]+-info(?:/INSTALLER$)?)")


def read_folder(given: Given) -> Lock:
    folder, entries = given.path, Entries(given)
    settings = given.read(folder / "pyvenv.cfg") or ""
    patterns = "lib*/python3*/site-packages", "Lib/site-packages"
    # lib64 is often a link to lib.
    sites = sorted({site.resolve() for pattern in patterns for site in folder.glob(pattern)})
    if not sites:
        raise UsageError(
            f"{given.name} is not a virtual or conda environment: it has no site-packages. Give "
            "the folder that holds pyvenv.cfg or conda-meta, or a lock file."
        )
    owned: set[str] = set()  # the metadata of conda's own packages, by name
    for path in sorted(folder.glob("conda-meta/*-*-*.json")):
        record = json.loads(path.read_bytes())
        channel = (record.get("url") or "").rpartition("/")[0] or record.get("channel")
        fields = record["name"], record["version"], record["build"]
        add_conda(entries, *fields, channel, None, record.get("sha256"))
        owned.update(_METADATA.findall("\n".join(record.get("files", ()))))
    is_conda = bool(entries.pins)
    named = re.search(r"(?m)^version(?:_info)? *= *(3\.\d+(?:\.\d+)?)", settings)
    named = named or re.search(r"python(3\.\d+)", sites[-1].parent.name)
    entries.python = entries.python or (named[1] if named else None)
    for path in (path for site in sites for path in sorted(site.glob("*-info"))):
        package = metadata.PathDistribution(path)
        # pip may have put its own build in the place of conda's, at the same version.
        installer = (package.read_text("INSTALLER") or "").strip()
        is_replaced = installer in ("pip", "uv") and f"{path.name}/INSTALLER" not in owned
        if is_replaced or path.name not in owned:
            _add(entries, package)
    borrows = bool(re.search(r"(?mi)^include-system-site-packages *= *true", settings))
    return entries.lock("conda environment" if is_conda else "virtual environment", borrows)


def _add(entries: Entries, package: metadata.Distribution) -> None:
    text = package.read_text("METADATA") or package.read_text("PKG-INFO") or package.read_text("")
    head = (text or "").partition("\n\n")[0]
    fields = dict(re.findall(r"(?m)^(Name|Version): *(\S+)", head))
    if len(fields) < 2:
        return  # what an interrupted pip leaves
    if fields["Name"] == "bisector":
        return  # it is there only to search, and an index may have a stranger's of that name
    name, origin = fields["Name"], json.loads(package.read_text("direct_url.json") or "{}")
    if CONDA_BUILD.search(str(origin)):
        entries.add(name, fields["Version"])
    elif vcs := origin.get("vcs_info"):
        entries.repository(name, origin["url"], vcs["commit_id"], origin.get("subdirectory"))
    elif "dir_info" in origin:
        entries.local(name, origin["url"])
    elif origin:
        entries.address(name, origin["url"])
    else:
        entries.add(name, fields["Version"])
