"""Gathers the user's index, proxy and certificate settings from uv's and pip's configuration.

Both variables and files are read. uv runs with `--no-config` and a clean environment, so only what
is gathered here reaches it.
"""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bisector.errors import UsageError
from bisector.model import Indexes, IndexOptions
from bisector.packages.certificates import bundle_of, merged_certificates
from bisector.packages.keyring import with_keyring_login
from bisector.text import note_credentials

_PASSED_ON = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("UV_HTTP_TIMEOUT", "UV_HTTP_RETRIES", "UV_OFFLINE", "UV_CONCURRENT_DOWNLOADS"),
    *("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_PYTHON_INSTALL_MIRROR"),
)


@dataclass(frozen=True)
class Settings:
    indexes: Indexes
    variables: dict[str, str]
    logins: dict[str, Path]  # the variables that name a file with a login
    insecure_hosts: tuple[str, ...]
    strategy: str = ""  # uv's, for a package that several indexes have
    keyring: bool = False
    authorities: tuple[Path, ...] = ()  # the files and folders of trusted certificates

    @property
    def files(self) -> dict[str, Path]:
        """Return the variables that name a file here, which a container needs a copy of."""
        bundle = bundle_of(self.authorities)
        return self.logins | ({"SSL_CERT_FILE": bundle} if bundle else {})

    @property
    def merges_all(self) -> bool:
        return self.strategy.startswith("unsafe")

    def apply(self, own: Indexes) -> Indexes:
        """Return the indexes to use.

        A matrix that names its index replaces the user's; otherwise it adds to them.
        """
        if own.index_url:
            used = own.plus(Indexes(options=self.indexes.options))
        elif own.no_index:
            used = own.plus(Indexes(find_links=self.indexes.find_links))
        else:
            used = own.plus(self.indexes)
        return used.each(with_keyring_login) if self.keyring else used

    def strategy_for(self, used: Indexes) -> str:
        pips = used.extra_index_urls and set(used.extra_index_urls) <= set(used.merged)
        return self.strategy or ("unsafe-best-match" if pips else "first-index")


def without_logins(indexes: Indexes) -> Indexes:
    """Return the indexes without their logins, for cache keys: a new token is not a new index."""
    return indexes.each(lambda url: re.sub(r"(?<=://)[^/]*@", "", url))


def address_of(url: str) -> str:
    """Return a text that is equal for two spellings of one index."""
    return re.sub(r"(?<=://)[^/]*@", "", url).rstrip("/")


def options_of(url: str, indexes: Indexes) -> IndexOptions:
    """Return what the settings say of the index at this address."""
    same = (each for each in indexes.options if address_of(each.url) == address_of(url))
    return next(same, IndexOptions(url))


def index_options(url: str, table: Mapping[str, Any]) -> tuple[IndexOptions, ...]:
    """Return the options in one of uv's `[[index]]` tables, if it has any."""
    codes = tuple(map(int, table.get("ignore-error-codes", ())))
    options = IndexOptions(url, table.get("format") == "flat", codes)
    return () if options == IndexOptions(url) else (options,)


def without_public(indexes: Indexes, public: Callable[[], str]) -> Indexes:
    """Leave out the public index. It stands for the default one, which may be a mirror of it."""
    named = indexes.index_url, *indexes.extra_index_urls
    same = tuple(url for url in named if url and address_of(url) == address_of(public()))
    default = indexes.index_url if indexes.index_url in same else None
    return indexes.minus(Indexes(default, same, merged=same))


@cache
def user_settings() -> Settings:
    with_keyring_login.cache_clear()
    merged_certificates.cache_clear()
    env = os.environ
    (uv, options), pip = _uv_config(), _pip_config()

    def setting(name: str, *variables: str) -> str:
        values = [*map(env.get, variables), env.get("PIP_" + name.upper().replace("-", "_"))]
        return next(filter(None, [*values, uv.get(name), pip.get(name)]), "")

    default = setting("index-url", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
    uvs = f"{env.get('UV_INDEX', '')} {env.get('UV_EXTRA_INDEX_URL', '')}".split()
    extras = [*uvs, *uv.get("extra-index-url", "").split()] if uvs else []
    extras = list(dict.fromkeys(extras or setting("extra-index-url").split()))
    from_pip = not uvs and (env.get("PIP_EXTRA_INDEX_URL") or not uv.get("extra-index-url"))
    links = re.split(r"[,\s]+", setting("find-links", "UV_FIND_LINKS"))
    indexes = Indexes(
        with_credentials(default) or None,
        tuple(map(with_credentials, extras)),
        # pip passes over a folder that is not there, where uv would stop.
        tuple(link for link in links if "://" in link or (link and Path(link).is_dir())),
        tuple(extras) if from_pip else (),
        options=options,
    )
    # An index in uv's variables comes before what a file says.
    in_variables = uvs or env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL")
    if _is_on(setting("no-index")) and (env.get("PIP_NO_INDEX") or not in_variables):
        indexes = Indexes(find_links=indexes.find_links, no_index=True)
    variables = {name: env[name] for name in _PASSED_ON if name in env}
    if proxy := setting("proxy"):
        variables = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, **variables}
    files = {
        "SSL_CLIENT_CERT": setting("client-cert", "SSL_CLIENT_CERT"),
        "NETRC": env.get("NETRC") or "~/.netrc",
    }
    paths = {name: Path(path).expanduser().resolve() for name, path in files.items() if path}
    trusted = [setting("cert", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")]
    trusted += env.get("SSL_CERT_DIR", "").split(os.pathsep)
    systems = setting("system-certs", "UV_SYSTEM_CERTS") or setting("native-tls", "UV_NATIVE_TLS")
    if _is_on(systems) and not any(trusted):
        trusted = _systems_authorities()
    for value in (*variables.values(), indexes.index_url or "", *indexes.extra_index_urls, *links):
        note_credentials("", value)
    return Settings(
        indexes,
        variables,
        {name: path for name, path in paths.items() if path.is_file()},
        tuple(setting("trusted-host", "UV_INSECURE_HOST").split()),
        setting("index-strategy", "UV_INDEX_STRATEGY"),
        setting("keyring-provider", "UV_KEYRING_PROVIDER") not in ("", "disabled"),
        tuple(Path(place).expanduser().resolve() for place in trusted if place),
    )


def _is_on(value: str) -> bool:
    return value.strip().lower() in ("1", "y", "yes", "t", "true", "on")


def _systems_authorities() -> list[str]:
    import ssl

    paths = ssl.get_default_verify_paths()
    return [paths.cafile or "", paths.capath or ""]


def with_credentials(index: str) -> str:
    """Turn uv's `name=URL` into a URL, with the login from the variables for that name."""
    if not (named := re.fullmatch(r"([\w.-]+)=(.+)", index)):
        return index
    return _with_login("UV_INDEX", named[1], named[2])


def named_index(name: str | None, url: str) -> str:
    """Return the address of a project's index with its login. uv's variables may give another."""
    if not name:
        return url
    given = f"{os.environ.get('UV_INDEX', '')} {os.environ.get('UV_DEFAULT_INDEX', '')}".split()
    urls = (each.partition("=")[2] for each in given if each.startswith(f"{name}="))
    return _with_login("UV_INDEX", name, next(urls, url))


def with_poetry_credentials(name: str, url: str) -> str:
    return _with_login("POETRY_HTTP_BASIC", name, url)


def _with_login(tool: str, name: str, url: str) -> str:
    prefix = f"{tool}_" + re.sub(r"\W", "_", name).upper()
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), "") for part in ("USERNAME", "PASSWORD")]
    if any(login) and not re.search(r"://[^/]*@", url):
        url = url.replace("://", f"://{':'.join(login)}@", 1)
    note_credentials("", url)
    return url


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()


def _uv_config() -> tuple[dict[str, str], tuple[IndexOptions, ...]]:
    """Read the user's and the system's uv.toml, under pip's names for the settings.

    Return those, and the indexes' options. A project's own settings are read with the project.
    """
    found: dict[str, str] = {}
    options: tuple[IndexOptions, ...] = ()
    chosen = os.environ.get("UV_CONFIG_FILE")
    if not chosen and os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes"):
        return found, options
    for path in (
        [Path(chosen)] if chosen else [Path("/etc/uv/uv.toml"), _config_home() / "uv/uv.toml"]
    ):
        if not path.is_file():
            continue
        try:
            config = tomllib.loads(path.read_text("utf-8-sig"))
            config |= config.get("pip", {})
            options = (*_add_indexes(config, path.parent), *options)
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            cause = f"an index lacks {error}" if isinstance(error, KeyError) else error
            raise UsageError(f"{path}: {cause}. Correct uv's settings.") from error
        config["trusted-host"] = config.get("allow-insecure-host", [])
        for name in ("no-index", "system-certs", "native-tls"):
            if name in config:
                found[name] = str(config[name])
        for name in (
            "index-url",
            "extra-index-url",
            "find-links",
            "trusted-host",
            "index-strategy",
            "keyring-provider",
        ):
            if value := config.get(name):
                found[name] = value if isinstance(value, str) else " ".join(value)
    return found, options


def _add_indexes(config: dict[str, Any], folder: Path) -> list[IndexOptions]:
    """Put each `[[index]]` of a file in this folder under pip's names, and return their options."""
    options: list[IndexOptions] = []
    for index in config.get("index", []):
        url = index["url"] if "://" in index["url"] else (folder / index["url"]).resolve().as_uri()
        url = f"{index['name']}={url}" if "name" in index else url
        options += index_options(with_credentials(url), index)
        if index.get("default"):
            config["index-url"] = url
        elif not index.get("explicit"):
            config.setdefault("extra-index-url", []).append(url)
    return options


def _pip_config() -> dict[str, str]:
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return {}
    paths = [Path("/etc/pip.conf"), Path("~/.pip/pip.conf").expanduser()]
    paths += [_config_home() / "pip/pip.conf", Path(sys.prefix, "pip.conf"), Path(chosen)]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(paths, encoding="utf-8-sig")
    except (configparser.Error, ValueError) as error:
        place = getattr(error, "source", "pip.conf")
        raise UsageError(f"{place}: pip's settings cannot be read. Correct the file.") from error
    sections = [parser[name] for name in ("global", "install") if name in parser]
    return {key.replace("_", "-"): value for part in sections for key, value in part.items()}
