"""Gathers the user's channels, mirrors and logins from conda's and mamba's settings."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bisector.decoding import decoded
from bisector.errors import UsageError
from bisector.text import keep_secret, note_credentials

FORGE, DEFAULTS = "conda-forge", "defaults"
_ANACONDA = "https://repo.anaconda.com/pkgs"
_OF_DEFAULTS = re.compile(r"(?:https?://repo\.(?:anaconda\.com|continuum\.io)/)?pkgs/(?:main|r)")
_LOGIN, _TOKEN = re.compile(r"(?<=://)[^/]*@"), re.compile(r"/t/([\w-]+)(?=/)")
_SUBDIR = re.compile(r"/(?:noarch|(?:linux|osx|win)-\w+)$")


@dataclass(frozen=True)
class CondaSettings:
    channels: Sequence[str]
    alias: str  # the server of the channels that are given by name
    places: dict[str, list[str]]  # the channels that are elsewhere, or that stand for several

    def urls_of(self, channel: str, typed: Sequence[str] = ()) -> list[str]:
        """Return a channel's addresses. One that is `typed` or set with a login keeps that."""
        if channel in self.places:
            named = self.places[channel]
            return [url for each in named for url in self._plain_urls(each, typed)]
        return self._plain_urls(channel, typed)

    def _plain_urls(self, channel: str, typed: Sequence[str]) -> list[str]:
        for url in (*typed, *self.channels):
            if name_of_channel(url) == channel and (_LOGIN.search(url) or _TOKEN.search(url)):
                return [url.rstrip("/")]
        if channel.startswith("/"):
            return [Path(channel).as_uri()]
        return [channel.rstrip("/") if "://" in channel else f"{self.alias}/{channel}"]


@cache
def public_server() -> str:
    import rattler

    return str(rattler.Channel(FORGE).base_url).rstrip("/").rpartition("/")[0]


def without_subdir(channel: str) -> str:
    return _SUBDIR.sub("", channel.rstrip("/"))


def name_of_channel(channel: str) -> str:
    """Return the one spelling of a channel, which holds no login."""
    note_credentials("", channel)
    for token in _TOKEN.findall(channel):
        keep_secret(token)
    plain = without_subdir(_TOKEN.sub("", _LOGIN.sub("", channel)))
    if _OF_DEFAULTS.fullmatch(plain):
        return DEFAULTS
    if plain.startswith((".", "/", "~")):
        return Path(plain).expanduser().resolve().as_uri()
    return plain.removeprefix(f"{public_server()}/") if "://" in plain else plain


@cache
def conda_settings() -> CondaSettings:
    channels: list[str] = []
    alias, places = public_server(), {DEFAULTS: [f"{_ANACONDA}/main", f"{_ANACONDA}/r"]}
    for path in _files():
        try:
            config = _read(path)
            channels = [*map(str, config.get("channels") or ()), *channels]
            alias = config.get("channel_alias") or alias
            places |= {DEFAULTS: list(own)} if (own := config.get("default_channels")) else {}
            custom = (config.get("custom_channels") or {}).items()
            places |= {name: [f"{url.rstrip('/')}/{name}"] for name, url in custom}
            places |= {
                n: list(own) for n, own in (config.get("custom_multichannels") or {}).items()
            }
            places |= {n: own[:1] for n, own in (config.get("mirrored_channels") or {}).items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise UsageError(f"{path}: conda's settings cannot be read. Correct it.") from error
    env = os.environ
    channels = [*_listed("CONDA_CHANNELS"), *channels]
    places |= {DEFAULTS: own} if (own := _listed("CONDA_DEFAULT_CHANNELS")) else {}
    places |= {FORGE: own} if (own := _listed("BISECTOR_CONDA_MIRROR")) else {}
    alias = str(env.get("CONDA_CHANNEL_ALIAS") or alias).rstrip("/")
    for url in (f"{alias}/", *channels, *(url for own in places.values() for url in own)):
        name_of_channel(url)  # so that its login is hidden from now on
    return CondaSettings([c for c in channels if c != "nodefaults"] or [FORGE], alias, places)


def _listed(variable: str) -> list[str]:
    return [each.strip() for each in os.environ.get(variable, "").split(",") if each.strip()]


def _files() -> Iterator[Path]:
    """Yield the files of settings that exist. A later one counts for more."""
    env = os.environ
    installed = env.get("CONDA_EXE") and str(Path(env["CONDA_EXE"]).parent.parent)
    config = f"{env.get('XDG_CONFIG_HOME') or '~/.config'}/conda"
    folders = ["/etc/conda", installed, env.get("MAMBA_ROOT_PREFIX"), config, "~/.conda", "~"]
    paths = [
        Path(os.path.expanduser(folder), name)
        for folder in filter(None, [*folders, env.get("CONDA_PREFIX")])
        for name in (".condarc", "condarc", ".mambarc")
    ]
    paths += [Path(env[name]) for name in ("CONDARC", "MAMBARC") if env.get(name)]
    return filter(os.path.isfile, paths)


def _read(path: Path) -> dict[str, Any]:
    import yaml

    try:
        text = os.path.expandvars(decoded(path.read_bytes(), str(path)))
        return dict(yaml.safe_load(text) or {})
    except (yaml.YAMLError, OSError) as error:
        raise ValueError from error
