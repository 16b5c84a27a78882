"""Reads the links of an HTML page."""

from html.parser import HTMLParser


def links_of(page: str) -> list[dict[str, str]]:
    """Return the attributes of each `<a>` that has an address."""
    parser = _Links()
    parser.feed(page)
    return parser.links


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[dict[str, str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        link = {name: value or "" for name, value in attrs}
        if tag == "a" and link.get("href"):
            self.links.append(link)
