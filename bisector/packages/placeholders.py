"""Fills `${NAME}` and `$NAME` in the address of a source, as Pipenv and PDM do."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from bisector.packages.settings import address_of, user_settings
from bisector.text import note_credentials

# Pipenv's older manual puts single quotes around a password's variable.
_VARIABLE = re.compile(r"'\$\{(\w+)\}'|\$\{(\w+)\}|\$([A-Za-z_]\w*)")
_LOGIN = re.compile(r"([^/]*://)([^/]*)(@.*)")
_ENCODED = re.compile(r"(?:[\w.~-]|%[0-9A-Fa-f]{2})*", re.ASCII)


def filled(url: str, variables: Mapping[str, str]) -> str:
    """Return the address with the values of its variables. One that is not set stays as it is."""

    def plain(found: re.Match[str]) -> str:
        name = "".join(found.groups(""))
        note_credentials(name, variables.get(name, ""))
        return variables.get(name, found[0])

    def encoded(found: re.Match[str]) -> str:
        if (value := plain(found)) == found[0]:
            return value
        # One variable may hold both the user and the password.
        parts = [value] if ":" in found.string else value.split(":", 1)
        return ":".join(part if _ENCODED.fullmatch(part) else quote(part, "") for part in parts)

    if parts := _LOGIN.fullmatch(url):
        scheme, login, rest = parts.groups()
        url = scheme + _VARIABLE.sub(encoded, login) + _VARIABLE.sub(plain, rest)
    else:
        url = _VARIABLE.sub(plain, url)
    note_credentials("", url)
    return url


def filled_source(url: str, variables: Mapping[str, str]) -> tuple[str, list[str]]:
    """Return a source's address, and the variables that it needs but that are not set.

    It needs none for its login if the user's own settings name the same index.
    """
    names = ("".join(groups) for groups in _VARIABLE.findall(url))
    unset = [name for name in dict.fromkeys(names) if name not in variables]
    url = filled(url, variables)
    for known in user_settings().indexes.urls if unset else ():
        if address_of(known) == address_of(url):
            return known, []
    return url, unset
