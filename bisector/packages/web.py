"""Fetches from indexes, and tells network trouble from a page that is not there."""

import re
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin, urlsplit

from bisector.errors import InfrastructureError, TransientError, retrying
from bisector.hiding.replace import redact
from bisector.packages.settings import user_settings

if TYPE_CHECKING:
    import requests

_threads = threading.local()
# How often, and for how many seconds in all, one request waits as `Retry-After` asks.
_MOST_WAITS, _MOST_SECONDS = 8, 300
_not_before: dict[str, float] = {}  # by server, for every thread


class Busy(InfrastructureError):
    """A server asks for a longer wait than one request may take."""


class _Unwell(TransientError):
    status = 0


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


def get(
    url: str,
    accept: str = "*/*",
    *,
    ignored: Collection[int] = (),
    stream: bool = False,
    **headers: str,
) -> "requests.Response | None":
    """Fetch a URL. Return None if there is no such page, or if its status is `ignored`."""
    headers = {"Accept": accept, **headers}
    try:
        return retrying(lambda: _checked(url, _patiently(url, headers, stream), ignored))
    except _Unwell as error:
        if error.status in ignored:
            return None
        raise


def chunks(response: "requests.Response") -> Iterator[bytes]:
    """Yield the content of a response that was fetched with `stream`."""
    import requests

    try:
        with response:
            yield from response.iter_content(2**20)
    except requests.RequestException as error:
        raise TransientError(
            f"the download of {redact(response.url)} broke off. Check the network and any proxy."
        ) from error


def wait_as_asked(url: str) -> None:
    """Wait until the server of this address no longer asks for patience."""
    with suppress(TransientError):
        _patiently(url, {}, stream=True).close()


def _patiently(url: str, headers: dict[str, str], stream: bool) -> "requests.Response":
    """Send a request, and again whenever the server says when to come back."""
    server, end = urlsplit(url).netloc.rpartition("@")[2], time.monotonic() + _MOST_SECONDS
    for _ in range(_MOST_WAITS + 1):
        time.sleep(max(0.0, _not_before.get(server, 0.0) - time.monotonic()))
        response = _send(url, headers, stream)
        if (seconds := _asked_wait(response)) is None:
            return response
        response.close()
        if (due := time.monotonic() + seconds) > end:
            break
        _not_before[server] = max(due, _not_before.get(server, 0.0))
    raise Busy(
        f"{redact(url)} answers {response.status_code} {response.reason}, and asks for a wait of "
        f"{seconds:,.0f} s. Try again later, or with fewer --jobs."
    )


def _asked_wait(response: "requests.Response") -> float | None:
    """Return the seconds that `Retry-After` asks for, which it gives as a number or a date."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    if response.status_code in (429, 503) and (text := response.headers.get("Retry-After")):
        with suppress(InvalidHeader, ValueError, OverflowError):
            return max(float(Retry().parse_retry_after(text)), 0.5)
    return None


def _send(url: str, headers: dict[str, str], stream: bool) -> "requests.Response":
    import requests

    settings = user_settings()
    if not hasattr(_threads, "session"):
        _threads.session = requests.Session()
    parts = urlsplit(url)
    insecure = {parts.hostname, parts.netloc.rpartition("@")[2]} & set(settings.insecure_hosts)
    bundle, client = map(settings.files.get, ("SSL_CERT_FILE", "SSL_CLIENT_CERT"))
    proxies = {s: settings.variables.get(f"{s.upper()}_PROXY", "") for s in ("http", "https")}
    try:
        bypass = requests.utils.should_bypass_proxies(url, None)
        response: requests.Response = _threads.session.get(
            url,
            headers=headers,
            stream=stream,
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
            "Set SSL_CERT_FILE to a bundle, or SSL_CERT_DIR to a folder, that holds its authority."
        ) from error
    except requests.RequestException as error:
        raise TransientError(
            f"cannot reach {redact(url)} ({type(error).__name__}). "
            "Check the address, the network and any proxy."
        ) from error
    return response


def _checked(
    url: str, response: "requests.Response", ignored: Collection[int]
) -> "requests.Response | None":
    status = response.status_code
    # As in uv, a status that may pass is ignored only after the last try.
    if status in (404, 410) or (status in ignored and status < 500):
        return None
    answer = f"{redact(url)} answers {response.status_code} {response.reason}"
    # A bucket, as PyTorch's index is, refuses what it does not hold.
    if status == 403 and b"<Code>AccessDenied</Code>" in response.content:
        return None
    if status in (401, 403, 407):
        raise InfrastructureError(f"{answer}. Check its credentials; a token may have expired.")
    if not response.ok:
        error = _Unwell(f"{answer}. Try again when the index is well.")
        error.status = status
        raise error
    return response


def local_repository(location: str) -> Path | None:
    """Return the path of a git repository on this machine. `user@host:path` is not one."""
    return None if re.match(r"[\w.-]+@[\w.-]+:", location) else local_path(location)
