"""Gets logins from the user's keyring. They are fetched here, since a container has no keyring."""

import subprocess
from contextlib import suppress
from functools import cache
from urllib.parse import quote, unquote, urlsplit

from bisector.text import keep_secret

_SECONDS = 120  # a backend may ask a cloud's login service


@cache
def with_keyring_login(url: str) -> str:
    """Add the keyring's login to a URL. As uv does, look it up by the address, then by the host."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or parts.password:
        return url
    host, user = parts.netloc.rpartition("@")[2], unquote(parts.username or "")
    for service in (parts._replace(netloc=host).geturl(), host):
        with suppress(OSError, subprocess.SubprocessError):
            command = ["keyring", "get", service, *([user] if user else ["--mode", "creds"])]
            said = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=_SECONDS,
                check=True,
            )
            login = said.stdout.splitlines()
            if user:
                login.insert(0, user)
            if len(login) == 2:
                quoted = [quote(part, "") for part in login]
                keep_secret(login[1])
                keep_secret(quoted[1])
                return parts._replace(netloc=f"{':'.join(quoted)}@{host}").geturl()
    return url
