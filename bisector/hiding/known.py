"""Remembers the secrets that this process has met, each with the name of its variable.

The shell's are noted first. A secret that no variable holds gets a made-up name.
"""

import base64
import json
import os
import re
import shlex
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count, islice, pairwise
from urllib.parse import quote, unquote

from bisector.hiding.harmless import (
    is_harmless,
    is_one_word,
    is_ordinary,
    is_secret_name,
    is_trivial,
    looks_random,
)
from bisector.hiding.references import HIDDEN
from bisector.hiding.shapes import INDEX_PATH, LOGIN, NAMES_BEFORE_AT, PLACEHOLDER, RANDOM_WORD

_MADE_UP = re.compile(r"SECRET_\d+|SECRET_IN_\w+")
_SETTING = re.compile(r"(?<![\w-])([\w-]{1,64})[\"']? *[=:] *[\"']?([^\s\"';&,{}]+)")
_MOST_PARTS = 100


class Kind(Enum):
    SECRET = auto()  # hidden wherever it shows
    WORD = auto()  # a password that is an ordinary word, which code may hold for other reasons
    ADDRESS = auto()  # messages show it without its secret parts


@dataclass(frozen=True)
class Secret:
    name: str
    value: str
    kind: Kind
    is_certain: bool  # its name or its place says that it is a credential


class Known:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._by_value: dict[str, Secret] = {}
        self._values: dict[str, str] = {}
        self._public: set[str] = set()
        self._words: set[str] = set()
        self._seen: set[tuple[str, str]] = set()
        self._longest_first: tuple[Secret, ...] | None = None
        self._has_read_shell = False

    @property
    def secrets(self) -> tuple[Secret, ...]:
        """Return every secret, the longest first."""
        with self._lock:
            self._start()
            if self._longest_first is None:
                every = sorted(self._by_value.values(), key=lambda each: -len(each.value))
                self._longest_first = tuple(every)
            return self._longest_first

    def get(self, value: str) -> Secret | None:
        with self._lock:
            self._start()
            return self._by_value.get(value)

    def values(self) -> dict[str, str]:
        """Return what references are filled with: the shell's variables, and parts of them."""
        with self._lock:
            self.note_shell()
            parts = {n: v for n, v in self._values.items() if n.startswith("SECRET_IN_")}
            return parts | dict(os.environ)

    def note_shell(self) -> None:
        """Note the shell's values. An ordinary word counts only once a case is given it."""
        with self._lock:
            self._has_read_shell = True
            self._public |= set(_own_places())
            # Of two variables with one value, the reference names the likelier.
            for name in sorted(os.environ, key=lambda name: (not is_secret_name(name), name)):
                if not is_one_word(value := os.environ.get(name, "")):
                    self.note_variable(name, value)

    def note_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self.note_variable(name, value)

    def note_variable(self, name: str, value: str) -> None:
        """Note a value from a shell or a copy of one. It is a secret unless it is harmless."""
        with self._lock:
            self._start()
            if (name, value) in self._seen or HIDDEN in value:
                return
            self._seen.add((name, value))
            if is_harmless(name, value):
                return
            is_certain, parts = is_secret_name(name), list(dict.fromkeys(_parts(value)))
            is_address = "://" in value and not is_certain and bool(parts or LOGIN.search(value))
            secret = self._keep(name, value, is_certain, Kind.ADDRESS if is_address else None)
            others = parts[:_MOST_PARTS] + ([] if is_address else list(_spellings(value)))
            for number, other in enumerate(others if secret else (), 1):
                self._keep(f"SECRET_IN_{name}_{number}", other, is_certain)

    def note_setting(self, name: str, value: str) -> None:
        """Note what the user typed: all of it if its name says so, and an address's secrets."""
        if is_secret_name(name) and not PLACEHOLDER.search(value):
            self.note_variable(name, value)
        for password in _passwords(value):
            if not is_one_word(password):
                self.name_for(password)
        for path in INDEX_PATH.findall(value):
            for part in path.split("/"):
                if RANDOM_WORD.fullmatch(part) and not is_ordinary(part):
                    self.name_for(part)

    def note_config(self, text: str) -> None:
        """Note the values that a file of settings holds under a secret's name."""
        for value in islice(_secret_settings(text), _MOST_PARTS):
            self.name_for(value)

    def note_words(self, words: Sequence[str]) -> None:
        """Note the secrets of a command line, as in `--api-key VALUE` or `API_KEY=VALUE`."""
        for flag, value in pairwise(words):
            if (
                re.fullmatch(r"--[\w-]+", flag)
                and not value.startswith("-")
                and "=" not in value[:-2]
            ):
                self.note_setting(variable_for(flag), value)
        for word in words:
            setting = re.fullmatch(r"(?s)(?:--[\w-]+=)?([\w.-]+)=(?!=)(.+)", word)
            name, value = setting.groups() if setting else ("", word)
            self.note_setting(variable_for(name), value)
            if len(inner := word.split()) > 1:  # as `sh -c` takes a command
                self.note_words([each.strip("\"';") for each in inner])

    def name_for(self, value: str, name: str = "") -> str:
        """Return the variable that stands for this secret, noting it if it is new."""
        with self._lock:
            self._start()
            secret = self._keep(name, value, is_certain=True)
            return secret.name if secret else self._free_name(name, value)

    def keep_public(self, texts: Iterable[str]) -> None:
        """Stop hiding what these texts hold, since answers are made of them.

        They are such as a commit under test, or the results' folder. A credential stays hidden.
        """
        with self._lock:
            new = set(texts) - self._public - {""}
            self._public |= new
            for secret in self.secrets if new else ():
                if _is_among(secret, new):
                    del self._by_value[secret.value]
                    self._longest_first = None

    def keep_words(self, words: Iterable[str]) -> None:
        """Stop hiding these values, whatever their variables are called: code has them as names."""
        with self._lock:
            for word in list(words):
                self._words.add(word)
                self._by_value.pop(word, None)
                self._longest_first = None

    def _start(self) -> None:
        if not self._has_read_shell:
            self.note_shell()

    def _keep(
        self, name: str, value: str, is_certain: bool, kind: Kind | None = None
    ) -> Secret | None:
        if value not in self._by_value and value not in self._words and not is_trivial(value):
            kind = kind or (Kind.WORD if is_one_word(value) else Kind.SECRET)
            secret = Secret(self._free_name(name, value), value, kind, is_certain)
            if not _is_among(secret, self._public):
                self._by_value[value], self._longest_first = secret, None
        return self._by_value.get(value)

    def _free_name(self, name: str, value: str) -> str:
        """Return a name that no other value has. Two sides may give one variable two secrets."""
        holders = [own for own, held in sorted(os.environ.items()) if held == value]
        wanted = [name] if name in holders else [*holders, name]
        usable = [own for own in wanted if re.fullmatch(r"[A-Za-z_]\w*", own, re.ASCII)]
        stem = usable[0] if usable else "SECRET"
        numbered = (f"{stem}_{number}" for number in count(2 if usable else 1))
        free = stem if usable else next(numbered)
        while os.environ.get(free, self._values.get(free, value)) != value:
            free = next(numbered)
        self._values[free] = value
        return free


def _own_places() -> Iterator[str]:
    """Yield the folders that answers name. A login's or a job's name is often part of them."""
    with suppress(OSError):
        yield os.getcwd()
    for name in ("HOME", "TMPDIR", "BISECTOR_RESULTS_DIR", "BISECTOR_CACHE_DIR", "VIRTUAL_ENV"):
        yield os.environ.get(name, "")


def is_made_up(name: str) -> bool:
    return bool(_MADE_UP.fullmatch(name))


def is_form_of(name: str, whole: str) -> bool:
    """Say whether a name stands for the variable `whole`, or for a part or a spelling of it."""
    return name == whole or name.startswith(f"SECRET_IN_{whole}_")


def variable_for(flag: str) -> str:
    return re.sub(r"\W", "_", flag.lstrip("-")).upper()


def _is_among(secret: Secret, public: set[str]) -> bool:
    if secret.kind is Kind.WORD:
        return secret.value in public
    return not secret.is_certain and any(secret.value in text for text in public)


def _passwords(text: str) -> Iterator[str]:
    """Yield the secret of each login in an address, as it is written and as it is meant."""
    for found in LOGIN.finditer(text):
        user, colon, password = found[1].partition(":")
        is_a_name = NAMES_BEFORE_AT.search(text[max(0, found.start() - 8) : found.start()])
        own = [password] if colon else []
        own += [] if is_a_name or is_ordinary(user) else [user]
        for secret in own:
            if not PLACEHOLDER.search(secret) and not is_trivial(secret):
                yield from (secret, unquote(secret))


def _secret_settings(text: str) -> Iterator[str]:
    """Yield the value of each `password=...` or `"api_key": "..."` that is no ordinary text."""
    for name, value in _SETTING.findall(text):
        if is_secret_name(variable_for(name)) and not PLACEHOLDER.search(value):
            is_password = "pass" in name.lower() and not is_one_word(value)
            if not is_harmless("PASSWORD" if is_password else "", value):
                yield value


def _parts(value: str) -> Iterator[str]:
    """Yield the pieces of a value that a program may take out of it and show alone."""
    yield from (password for password in _passwords(value) if not is_one_word(password))
    yield from _secret_settings(value[:65536])
    without_hosts = re.sub(r"://[^/\s]*", " ", value[:65536])
    separators = r"[\s:@?&=,;\"'\\]+" if "://" not in value else r"[\s:@?&=,;\"'\\/#]+"
    for piece in re.split(separators, without_hosts):
        is_a_file = piece.endswith((".whl", ".tar.gz")) or os.path.exists(piece)
        if len(piece) >= 12 and piece != value and looks_random(piece) and not is_a_file:
            yield piece


def _spellings(value: str) -> Iterator[str]:
    """Yield the value as addresses, JSON, Python, a shell and base64 write it."""
    raw = value.encode("utf-8", "surrogateescape")
    written = [quote(raw, ""), quote(raw), json.dumps(value)[1:-1], repr(value)[1:-1]]
    written += [repr(raw)[2:-1], value.strip(), base64.b64encode(raw).decode().rstrip("=")]
    if "'" in value:
        written.append(shlex.quote(value)[1:-1])
    yield from (each for each in dict.fromkeys(written) if each != value)


_known = Known()


def known() -> Known:
    return _known
