"""Lists the builds that conda's channels hold, through rattler."""

import base64
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from bisector.errors import InfrastructureError, TransientError, disk_full
from bisector.hiding.replace import redact
from bisector.packages.conda.settings import DEFAULTS, conda_settings, name_of_channel
from bisector.packages.conda.specs import ANY_CHANNEL, CondaVersion, Spec, conda_version, dependency
from bisector.packages.settings import address_of
from bisector.paths import cache_dir
from bisector.text import one_line
from bisector.threads import run_all

T = TypeVar("T")


class Unreachable(InfrastructureError):
    """A channel does not answer, or refuses the login."""


@dataclass(frozen=True)
class Build:
    """One file of a channel."""

    channel: str
    package: str
    version: CondaVersion
    record: Any = field(compare=False, repr=False)  # rattler's

    @property
    def spec(self) -> Spec:
        return Spec(self.channel, self.package, f"=={self.version}")

    @property
    def uploaded(self) -> datetime | None:
        moment: datetime | None = self.record.indexed_timestamp or self.record.timestamp
        return moment

    @property
    def checksums(self) -> list[str]:
        """Return its SHA-256 and MD5, and that of the same build in the older kind of archive."""
        record = self.record
        return [each.hex() for each in (record.sha256, record.md5, record.legacy_bz2_md5) if each]

    @property
    def file(self) -> str:
        """Return its place, by its channel's name where that is the whole of the address."""
        channel = self.channel if self.channel != DEFAULTS else address_of(self.record.channel)
        checksum = "".join(f"#sha256:{each}" for each in self.checksums[:1] if each[32:])
        return f"{channel}/{self.record.subdir}/{self.record.file_name}{checksum}"

    @cached_property
    def depends(self) -> list[Spec]:
        """Return what it needs, without what the machine provides, such as `__glibc`."""
        return [dependency(text) for text in self.record.depends if not text.startswith("__")]

    @cached_property
    def constrains(self) -> list[Spec]:
        """Return its limits on packages that need not be installed."""
        return [dependency(text) for text in self.record.constrains if not text.startswith("__")]


def call(work: Callable[[], Coroutine[Any, Any, T]], doing: str) -> T:
    """Run one of rattler's coroutines. Only a `SolverError` is no fault of the infrastructure."""
    import asyncio

    from rattler.exceptions import SolverError

    results: list[T] = []
    try:
        # In a thread of its own, since a notebook's thread already runs an event loop.
        run_all(iter([lambda: results.append(asyncio.run(work()))]), 1)
    except SolverError:
        raise
    except Exception as error:  # rattler's errors share no base class
        if "No space left" in str(error):
            raise disk_full(str(cache_dir())) from error
        raise TransientError(
            f"cannot {doing}: {one_line(redact(str(error)), 300)}. Check the network and the "
            "channel's login, or name a mirror in ~/.condarc."
        ) from error
    return results[0]


class Channels:
    """Reads the channels. One command sees one state of each."""

    def __init__(self, remark: Callable[[str], object] = lambda text: None) -> None:
        self.unreachable: dict[str, Unreachable] = {}
        self._remark = remark
        self._typed: dict[str, None] = {}
        self._names: dict[str, str] = {}  # of the channels, by address
        self._logins: dict[str, str] = {}  # by host and path
        self._builds: dict[tuple[str, str], list[Build]] = {}
        self._lock = threading.RLock()

    @cached_property
    def client(self) -> Any:
        """Return the HTTP client. It also has the logins of `~/.netrc`, pixi and mamba."""
        from rattler import networking

        def login(host: str, path: str) -> dict[str, str] | None:
            own = (text for start, text in self._logins.items() if (host + path).startswith(start))
            return next(({"Authorization": f"Basic {text}"} for text in own), None)

        steps = networking.RetryMiddleware(3), networking.AddHeadersMiddleware(login)
        return networking.Client([*steps, networking.AuthenticationMiddleware()])

    @cached_property
    def gateway(self) -> Any:
        import rattler

        return rattler.Gateway(cache_dir=cache_dir() / "local" / "conda", client=self.client)

    def in_use(self, typed: Iterable[str], specs: Iterable[Spec] = ()) -> list[str]:
        """Return the names of these channels and those that the specs name, or else the user's."""
        named = [*typed, *(spec.channel for spec in specs if spec.channel != ANY_CHANNEL)]
        self._typed |= dict.fromkeys(named)
        return list(dict.fromkeys(map(name_of_channel, named or conda_settings().channels)))

    def urls(self, channel: str) -> list[str]:
        """Return a channel's addresses for rattler. The client adds their logins."""
        found = []
        for url in conda_settings().urls_of(channel, list(self._typed)):
            parts = urlsplit(url)
            if parts.username:
                login = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
                start = f"{parts.hostname}{parts.path}/"
                self._logins = {**self._logins, start: base64.b64encode(login).decode()}
            self._names[address_of(url)] = channel
            found.append(address_of(url))
        return found

    def build_of(self, record: Any) -> Build:
        channel = self._names.get(address_of(record.channel)) or name_of_channel(record.channel)
        version = conda_version(f"{record.version}={record.build}")
        return Build(channel, record.name.normalized, version, record)

    def fetch(self, channel: str, packages: Collection[str]) -> None:
        """Read the builds of several packages at once. Raise `Unreachable` if that fails."""
        import rattler

        with self._lock:
            if channel in self.unreachable:
                raise self.unreachable[channel]
            if not (new := [name for name in packages if (channel, name) not in self._builds]):
                return
            urls, platforms = self.urls(channel), [rattler.Subdir.current(), "noarch"]
            try:
                groups = call(
                    lambda: self.gateway.query(urls, platforms, new, recursive=False),
                    f"read the channel {channel}",
                )
            except TransientError as error:
                self.unreachable[channel] = Unreachable(str(error))
                raise self.unreachable[channel] from error
            found: dict[str, dict[Build, None]] = defaultdict(dict)
            for build in (self.build_of(record) for group in groups for record in group):
                found[build.package][build] = None
            for name in new:
                self._builds[channel, name] = sorted(found[name], key=lambda build: build.version)

    def reachable(self, channels: Sequence[str], needed: Collection[str] = ()) -> list[str]:
        """Return the channels that answer. One that does not is passed over unless it is needed."""
        found = []
        for channel in channels:
            try:
                self.fetch(channel, ["python"])
                found.append(channel)
            except Unreachable:
                if channel in needed or (not found and channel == channels[-1]):
                    raise
                self.pass_over(channel)
        return found

    def builds(self, spec: Spec, channels: Sequence[str]) -> list[Build]:
        """Return a package's builds, oldest first, whether the spec allows them or not."""
        if spec.channel != ANY_CHANNEL:
            return self._of(self.in_use((), [spec])[0], spec.package)
        own = (self._of(channel, spec.package) for channel in self.reachable(channels))
        return sorted((build for builds in own for build in builds), key=lambda b: b.version)

    def exactly(self, spec: Spec, channels: Sequence[str]) -> Build | None:
        """Return the one build that a spec names, from the first channel that has it."""
        if spec.channel != ANY_CHANNEL:
            return next((b for b in self.builds(spec, ()) if b.version == spec.version), None)
        for channel in channels:
            with suppress(Unreachable):
                if found := self.exactly(Spec(channel, spec.package, spec.limit), ()):
                    return found
        return None

    def _of(self, channel: str, package: str) -> list[Build]:
        self.fetch(channel, [package])
        return self._builds[channel, package]

    def pass_over(self, channel: str) -> None:
        self._remark(f"The channel {channel} cannot be reached, and is passed over.")
