"""Reads the files that an index's page, a find-links page or a folder lists."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from bisector.errors import InfrastructureError
from bisector.packages import web
from bisector.text import redact

ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.2, */*;q=0.1"


@dataclass(frozen=True)
class File:
    name: str
    url: str = ""
    uploaded: str | None = None
    yanked: bool = False
    requires_python: str | None = None
    sha256: str | None = None


def read_page(url: str) -> list[File] | None:
    """Return the files that a page or folder lists, or None if there is no such page."""
    if path := web.local_path(url):
        page = path / "index.html" if path.is_dir() else path
        if page.is_file():
            return _from_html(page.absolute().as_uri(), page.read_text("utf-8", "replace"))
        return (
            [File(f.name, f.absolute().as_uri()) for f in path.iterdir()] if path.is_dir() else None
        )
    if (response := web.get(url, ACCEPT)) is None:
        return None
    base = web.link_from(url, response.url)
    if "json" not in response.headers.get("Content-Type", ""):
        return _from_html(base, response.content.decode("utf-8", "replace"))
    try:
        return [_from_json(base, file) for file in response.json()["files"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InfrastructureError(
            f"{redact(url)} is not a package index's page. Check the index's address."
        ) from error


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
