"""Prints a line with the names of the packages that each wrote other content to one file.

It takes a site-packages folder. It is run as text, on any Python from 3.6 on.
"""

import csv
import glob
import os
import sys


def main(site: str) -> None:
    writers: dict[str, dict[str, str]] = {}
    for record in glob.glob(os.path.join(glob.escape(site), "*.dist-info", "RECORD")):
        package = os.path.basename(os.path.dirname(record)).partition("-")[0]
        with open(record, encoding="utf-8", errors="replace", newline="") as file:
            for row in csv.reader(file):
                if len(row) > 1 and not row[0].endswith((".pyc", "/")):
                    # A file with no hash may differ from any other.
                    writers.setdefault(os.path.normpath(row[0]), {})[package] = row[1] or package
    shared = {tuple(sorted(hashes)) for hashes in writers.values() if len(set(hashes.values())) > 1}
    for packages in sorted(shared):
        print(" ".join(packages))


if __name__ == "__main__":
    main(sys.argv[1])
