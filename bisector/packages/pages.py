"""Reads the files that an index's page, a find-links page or a folder lists."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from bisector.errors import InfrastructureError
from bisector.hiding.replace import redact
from bisector.packages import web

ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.2, */*;q=0.1"
_ARCHIVES = ".whl", ".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".egg", ".exe", ".rpm"
# What index servers and folder listings say on a page, even if it lists no file.
_OF_A_LISTING = re.compile(
    r"pypi:repository-version|links for |simple index|index of |directory listing", re.IGNORECASE
)


class NotAListing(InfrastructureError):
    """A web page came in place of a list of files, as from a proxy that wants a login."""


@dataclass(frozen=True)
class File:
    name: str
    url: str = ""
    uploaded: str | None = None
    yanked: bool = False
    requires_python: str | None = None
    sha256: str | None = None


def read_page(url: str, ignored: Collection[int] = ()) -> list[File] | None:
    """Return the files that a page or folder lists, or None if there is no such page."""
    if path := web.local_path(url):
        page = path / "index.html" if path.is_dir() else path
        if page.is_file():
            return _from_html(page.absolute().as_uri(), page.read_text("utf-8", "replace"))
        return (
            [File(f.name, f.absolute().as_uri()) for f in path.iterdir()] if path.is_dir() else None
        )
    if (response := web.get(url, ACCEPT, ignored=ignored)) is None:
        return None
    base = web.link_from(url, response.url)
    if "json" not in response.headers.get("Content-Type", ""):
        text = response.content.decode("utf-8", "replace")
        files = _from_html(base, text)
        if not any(file.name.endswith(_ARCHIVES) for file in files) and _is_other_page(url, text):
            raise NotAListing(
                f"{redact(url)} answers with a web page that lists no package's files. Check the "
                "address, and any proxy, which may want a login or block it."
            )
        return files
    try:
        return [_from_json(base, file) for file in response.json()["files"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InfrastructureError(
            f"{redact(url)} is not a package index's page. Check the index's address."
        ) from error


def _is_other_page(url: str, page: str) -> bool:
    """Say whether a page without files says more than an empty listing would."""
    if _OF_A_LISTING.search(page):
        return False
    if re.search(r"<script|<form|<i?frame|http-equiv=.?refresh", page, re.IGNORECASE):
        return True
    words = re.findall(r"[^\W_]+", re.sub(r"<[^<>]*>", " ", page).lower())
    return not set(words) <= set(re.findall(r"[^\W_]+", urlsplit(url).path.lower()))


def _from_json(base: str, file: dict[str, Any]) -> File:
    facts = file.get("upload-time"), bool(file.get("yanked")), file.get("requires-python")
    return File(
        file["filename"],
        web.link_from(base, file["url"]),
        *facts,
        (file.get("hashes") or {}).get("sha256"),
    )


def _from_html(base: str, page: str) -> list[File]:
    from bisector.packages.links import links_of

    return [
        File(
            unquote(urlsplit(link["href"]).path.rpartition("/")[2]),
            web.link_from(base, link["href"]),
            link.get("data-upload-time") or None,
            "data-yanked" in link,
            link.get("data-requires-python") or None,
            link["href"].partition("#sha256=")[2] or None,
        )
        for link in links_of(page)
    ]
