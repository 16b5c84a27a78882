"""NAME VERSION FOLDER. `pip download` would run its setup.py, which needs torch."""

import sys
from pathlib import Path

from packaging.version import Version

from bisector.environments.uv import public_index
from bisector.model import Indexes
from bisector.packages import web
from bisector.packages.index import Listings, find_release

name, version, folder = sys.argv[1:]
release = find_release(Listings(public_index).releases(name, Indexes()), Version(version))
[file] = [file for file in release.files if file.name.endswith(".tar.gz")]
Path(folder, file.name).write_bytes(web.get(file.url).content)
