"""Makes text from outside safe to store and to show."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from urllib.parse import unquote

HIDDEN = "***"
MOST_NAMED = 6
_USERINFO = re.compile(r"(?<=://)[^/\s\"'<>\\]{1,4096}@")
_QUERY_SECRET = re.compile(
    r"([?&][\w-]{0,40}(?:token|secret|password|signature|credential|key|sig|auth)=)[^&\s\"'\\#]+",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(?:API|ACCESS|PRIVATE)_?KEY)(?:_|$)",
    re.IGNORECASE,
)
_PERHAPS_SECRET_NAME = re.compile(
    r"TOKEN(?!IZ|S)|SECRET|PASS|PWD|CRED|AUTH|COOKIE|SESSION|PRIVATE|WEBHOOK|SALT|KEY(?:_|$)"
    r"|(?:^|_)(?:PW|PAT|DSN)$",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"\d?|true|false|yes|no|on|off", re.IGNORECASE)
# One setting inside a value, as a connection string or a header has it.
_SECRET_SETTING = re.compile(
    r"(?:password|passwd|pwd|secret|token|api.?key)[\"']?\s*[=:]|bearer |PRIVATE KEY", re.IGNORECASE
)
# Such as 4096, eth0, INFO or ThreadedEnginePerDevice.
_ORDINARY_WORD = re.compile(
    r"\d{1,10}[a-zA-Z]{0,3}|(?:[a-z]{1,15}|[A-Z]{1,15}|[a-z]{0,10}(?:[A-Z][a-z]{2,12}){1,6})\d{0,4}"
)
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\))")
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Hiding a shorter value wherever it occurs would garble versions and ordinary words.
_SHORTEST_SECRET = 6
_secrets: tuple[str, ...] = ()


def keep_secret(value: str) -> None:
    """Have `redact` hide this value wherever it turns up."""
    global _secrets
    if len(value) >= _SHORTEST_SECRET and value not in _secrets:
        _secrets = tuple(sorted((*_secrets, value), key=len, reverse=True))


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def looks_harmless(name: str, value: str) -> bool:
    """Say whether a value from the user's shell is plainly no credential.

    No list of secret names is complete, so the value has to show that it is ordinary: it is made of
    words and small numbers, or it is a path that exists.
    """
    if _PERHAPS_SECRET_NAME.search(name):
        return False
    words = re.findall(r"[^\W_]+", value)
    return all(map(_ORDINARY_WORD.fullmatch, words)) or os.path.exists(value)


def looks_secret(name: str, value: str) -> bool:
    """Say whether a variable of the user's shell may be a credential, by its name or its value."""
    if is_secret_name(name) or _USERINFO.search(value) or _QUERY_SECRET.search(value):
        return True
    if _PERHAPS_SECRET_NAME.search(name) and not _SWITCH.fullmatch(value):
        return True
    # A path may have any name, as long as it leads somewhere here.
    places = [part for part in value.split(os.pathsep) if part]
    if all(os.path.isabs(p) and os.path.dirname(p) != os.sep for p in places) and any(
        os.path.exists(os.path.dirname(place)) for place in places
    ):
        return False
    words = re.findall(r"[^\W_]{8,}", value)
    return bool(_SECRET_SETTING.search(value)) or not all(map(_ORDINARY_WORD.fullmatch, words))


def note_credentials(name: str, value: str) -> None:
    """Remember what is secret in a setting: all of it if its name says so, and URL passwords."""
    if is_secret_name(name):
        keep_secret(value)
    for userinfo in _USERINFO.findall(value):
        secret = userinfo[:-1].rpartition(":")[2]
        keep_secret(secret)
        keep_secret(unquote(secret))


def redact(text: str) -> str:
    if "://" in text:
        text = _USERINFO.sub(lambda m: m[0] if m[0] == "git@" else f"{HIDDEN}@", text)
        text = _QUERY_SECRET.sub(rf"\1{HIDDEN}", text)
    for secret in _secrets:
        text = text.replace(secret, HIDDEN)
    return text


def redact_bytes(data: bytes) -> bytes:
    """Hide credentials in a file. A binary file changes only where it holds a known secret."""
    text = data.decode("utf-8", "surrogateescape")
    if not re.search("[\0\udc80-\udcff]", text):
        return redact(text).encode()
    for secret in (s.encode("utf-8", "surrogateescape") for s in _secrets):
        data = data.replace(secret, b"*" * len(secret))  # the rest keeps its place
    return data


def printable(text: str) -> str:
    """Return the text without terminal escapes, and with other control characters replaced."""
    text = _ESCAPE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("\ufffd", text)


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(printable(text[: width * 20]).split())
    return line if len(line) <= width else line[: width - 3] + "..."


def digest(*parts: object) -> str:
    """Return a short, stable hash of plain data."""
    data = json.dumps(parts, sort_keys=True, default=vars)
    return hashlib.sha256(data.encode()).hexdigest()[:16]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(labels: Sequence[str], most: int = MOST_NAMED) -> str:
    """List the first few labels, and count the rest."""
    more = f" and {len(labels) - most} more" if len(labels) > most else ""
    return ", ".join(labels[:most]) + more


def size_text(size: float) -> str:
    for unit in ("B", "KB", "MB"):
        if size < 1024:
            return f"{size:.0f} {unit}"
        size /= 1024
    return f"{size:.1f} GB"


def short(label: str) -> str:
    """Return a candidate's label, with a commit's hash cut to the length that people quote."""
    return label[:12] if re.fullmatch(r"[0-9a-f]{40,64}", label) else label


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min" if seconds >= 100 else f"{seconds:.0f} s"


def without_login(text: str) -> str:
    """Remove the placeholder of a hidden login, so that uv and git look for the user's own."""
    return text.replace(f"://{HIDDEN}@", "://")
