"""Gathers the authorities that the user trusts into one bundle, which uv and requests both read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from bisector.errors import from_system
from bisector.paths import cache_dir, write_whole
from bisector.text import digest

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def bundle_of(places: Sequence[Path]) -> Path | None:
    """Return a file with the certificates of these files and folders, or None if there is none."""
    if not (text := merged_certificates(tuple(places))):
        return next((place for place in places if place.is_file()), None)
    path = cache_dir() / "certificates" / f"{digest(text)}.pem"
    try:
        if not path.is_file():
            write_whole(path, text)
    except OSError as error:
        raise from_system(error) from error
    return path


@cache
def merged_certificates(places: tuple[Path, ...]) -> str:
    """Return the text of all the certificates, or "" if the first file has them all."""
    first = next((place for place in places if place.is_file()), None)
    others = [block for place in places if place != first for block in _blocks(place)]
    known = dict.fromkeys(_blocks(first) if first and others else ())
    added = [block for block in dict.fromkeys(others) if block not in known and _is_valid(block)]
    return "".join(f"{block}\n" for block in (*known, *added)) if added else ""


def _blocks(place: Path) -> Iterator[str]:
    """Yield each certificate. As for uv, the files of a folder may have any name."""
    for file in sorted(place.glob("*")) if place.is_dir() else [place]:
        with suppress(OSError):
            if file.is_file():
                yield from _CERTIFICATE.findall(file.read_text("ascii", "replace"))


def _is_valid(block: str) -> bool:
    """Say whether a certificate can be loaded. OpenSSL refuses a bundle for one that cannot."""
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=block)
    except (ssl.SSLError, TypeError, ValueError):
        return False
    return True
