"""Fetches from indexes, and tells network trouble from a page that is not there."""

import re
import threading
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin, urlsplit

from bisector.errors import InfrastructureError, TransientError, retrying
from bisector.packages.settings import user_settings
from bisector.text import redact

if TYPE_CHECKING:
    import requests

_threads = threading.local()


def local_path(location: str) -> Path | None:
    if location.startswith("file:"):
        return Path(unquote(urlsplit(location).path))
    return None if "://" in location else Path(location)


def link_from(page: str, target: str) -> str:
    """Return where a page's link leads. The page's credentials go along to its own host only."""
    source, joined = urlsplit(page), urlsplit(urljoin(page, target))
    if joined.netloc == source.netloc.rpartition("@")[2] and joined.scheme == source.scheme:
        joined = joined._replace(netloc=source.netloc)
    return joined.geturl()


def get(url: str, accept: str = "*/*", **headers: str) -> "requests.Response | None":
    """Fetch a URL. Return None if the server says that there is no such page."""
    return retrying(lambda: _get(url, {"Accept": accept, **headers}))


def _get(url: str, headers: dict[str, str]) -> "requests.Response | None":
    import requests

    settings = user_settings()
    if not hasattr(_threads, "session"):
        _threads.session = requests.Session()
    parts = urlsplit(url)
    insecure = {parts.hostname, parts.netloc.rpartition("@")[2]} & set(settings.insecure_hosts)
    bundle, client = (settings.files.get(name) for name in ("SSL_CERT_FILE", "SSL_CLIENT_CERT"))
    proxies = {s: settings.variables.get(f"{s.upper()}_PROXY", "") for s in ("http", "https")}
    try:
        bypass = requests.utils.should_bypass_proxies(url, None)
        response: requests.Response = _threads.session.get(
            url,
            headers=headers,
            auth=(unquote(parts.username), unquote(parts.password or ""))
            if parts.username
            else None,
            timeout=(10, float(settings.variables.get("UV_HTTP_TIMEOUT", 30))),
            verify=False if insecure else str(bundle) if bundle else True,
            cert=client and str(client),
            proxies={} if bypass else {scheme: proxy for scheme, proxy in proxies.items() if proxy},
        )
    except requests.exceptions.SSLError as error:
        raise InfrastructureError(
            f"the certificate of {redact(url)} is not trusted. "
            "Set SSL_CERT_FILE to a bundle that holds its authority."
        ) from error
    except requests.RequestException as error:
        raise TransientError(
            f"cannot reach {redact(url)} ({type(error).__name__}). "
            "Check the address, the network and any proxy."
        ) from error
    if response.status_code in (404, 410):
        return None
    answer = f"{redact(url)} answers {response.status_code} {response.reason}"
    # A bucket, as PyTorch's index is, refuses what it does not hold.
    if response.status_code == 403 and b"<Code>AccessDenied</Code>" in response.content:
        return None
    if response.status_code in (401, 403, 407):
        raise InfrastructureError(f"{answer}. Check its credentials; a token may have expired.")
    if not response.ok:
        raise TransientError(f"{answer}. Try again when the index is well.")
    return response


def local_repository(location: str) -> Path | None:
    """Return the path of a git repository on this machine. `user@host:path` is not one."""
    return None if re.match(r"[\w.-]+@[\w.-]+:", location) else local_path(location)
