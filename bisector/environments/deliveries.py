"""Tells a package that is at fault from one that did not arrive as it was published.

uv takes a proxy's page for a release with a bad file, or for a package with no release. It then
fails, or quietly resolves to an older release. So what it complains of is fetched again here.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress

from bisector.errors import InfrastructureError
from bisector.hiding.replace import redact
from bisector.model import Indexes
from bisector.packages import web
from bisector.packages.compatibility import usable_here
from bisector.packages.index import Listings, find_release
from bisector.packages.pages import File, NotAListing
from bisector.packages.versions import as_pep440

# Only with this does uv name the releases that it passes over.
LOG_FILTER = "uv_resolver=warn"
LOGGED = re.compile(r"(?m)^WARN .*\n?")
_RELEASE = r"`?([\w.-]+)(?:==([^`\s]+)| @ (https?://[^`\s]+))`?"
_BAD_ARCHIVE = re.compile(
    rf"{_RELEASE}(?: has an invalid package format"
    r"|\s+(?:cause|Caused by): Failed to (?:extract archive|unzip wheel|read from zip))"
)
_BAD_METADATA = re.compile(rf"{_RELEASE} has invalid metadata")
_ABSENT = re.compile(
    r"there (?:is|are) no versions? of ([\w.-]+)\S*?(?:==([\w.+!]*\w)|\b)"
    r"|Because ([\w.-]+)\S* was not found in the package registry"
)
_WEB_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_ZIP_END = b"PK\x05\x06"
_TAIL_BYTES = 2**17  # a zip's last record lies within this of its end


def check_deliveries(log: str, listings: Listings, indexes: Indexes) -> bool:
    """Raise if a page or a file that uv complains of does not arrive whole.

    Return True if uv complains of a file that does arrive now, so that another try may pass.
    """
    for name, text, other in dict.fromkeys(_ABSENT.findall(log)):
        try:
            listings.current(name or other, indexes, list(filter(None, [as_pep440(text)])))
        except NotAListing:
            raise
        except InfrastructureError:
            continue  # uv had its answer from this index
    archives = list(_files(_BAD_ARCHIVE, log, listings, indexes))
    for file in [file for file in archives if file.name in log] or archives:
        _check_archive(file)
    described = list(_files(_BAD_METADATA, log, listings, indexes))
    for file in described:
        _check_metadata(file)
    return bool(archives or described)


def _files(
    complaint: re.Pattern[str], log: str, listings: Listings, indexes: Indexes
) -> Iterator[File]:
    """Yield the files on servers that uv may mean by this complaint."""
    for name, text, url in dict.fromkeys(complaint.findall(log)):
        if url:
            yield File(url.rpartition("/")[2], url)
        elif version := as_pep440(text):
            release = find_release(listings.current(name, indexes, [version]), version)
            files = release.files if release else ()
            yield from (f for f in files if usable_here(f) and not web.local_path(f.url))


def _check_archive(file: File) -> None:
    if (response := web.get(file.url, stream=True)) is None:
        raise not_served(file)
    head, tail, checksum = b"", b"", hashlib.sha256()
    for chunk in web.chunks(response):
        if _WEB_PAGE.match(head := head or chunk):
            raise web_page(file.url)
        tail = (tail + chunk)[-_TAIL_BYTES:]
        checksum.update(chunk)
    if file.sha256:
        is_whole = checksum.hexdigest() == file.sha256
    else:
        is_whole = bool(head) and (not head.startswith(b"PK") or _ZIP_END in tail)
    if not is_whole:
        raise InfrastructureError(
            f"{redact(file.url)} arrives cut short or changed. Check the index and any proxy."
        )


def _check_metadata(file: File) -> None:
    url = f"{file.url.partition('#')[0]}.metadata"
    response = None
    with suppress(InfrastructureError):  # an index need not serve metadata apart
        response = web.get(url)
    if response is not None and _WEB_PAGE.match(response.content):
        raise web_page(url)


def check_content(file: File, content: bytes) -> None:
    """Raise if what was downloaded for a file is a web page."""
    if _WEB_PAGE.match(content):
        raise web_page(file.url)


def not_served(file: File) -> InfrastructureError:
    return InfrastructureError(
        f"the index lists {file.name}, but does not serve it. Check the index and any proxy."
    )


def web_page(url: str) -> InfrastructureError:
    return InfrastructureError(
        f"{redact(url)} answers with a web page in place of the file. Check any proxy, which may "
        "want a login or block the address."
    )
