"""Reads the files that an index's page, a find-links page or a folder lists."""

from dataclasses import dataclass
from html.parser import HTMLParser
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
            return _Links(page.absolute().as_uri(), page.read_text("utf-8", "replace")).files
        return (
            [File(f.name, f.absolute().as_uri()) for f in path.iterdir()] if path.is_dir() else None
        )
    if (response := web.get(url, ACCEPT)) is None:
        return None
    base = web.link_from(url, response.url)
    if "json" not in response.headers.get("Content-Type", ""):
        return _Links(base, response.content.decode("utf-8", "replace")).files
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


class _Links(HTMLParser):
    def __init__(self, base: str, page: str) -> None:
        super().__init__()
        self.base = base
        self.files: list[File] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        link = dict(attrs)
        if tag == "a" and (target := link.get("href")):
            name = unquote(urlsplit(target).path.rpartition("/")[2])
            facts = link.get("data-upload-time"), "data-yanked" in link
            url = web.link_from(self.base, target)
            self.files.append(
                File(
                    name,
                    url,
                    *facts,
                    link.get("data-requires-python"),
                    target.partition("#sha256=")[2] or None,
                )
            )
