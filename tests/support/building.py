"""A builder of environments in the test's own process, with a cache of its own."""

from contextlib import contextmanager

from bisector.backends.local import Local
from bisector.environments.builder import Builder
from bisector.environments.uv import public_index
from bisector.packages.index import Listings
from bisector.packages.settings import user_settings
from bisector.progress import Listener


@contextmanager
def builder_in(folder, monkeypatch):
    monkeypatch.setenv("BISECTOR_CACHE_DIR", str(folder / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    user_settings.cache_clear()
    backend = Local()
    builder = Builder(backend, Listings(public_index), Listener())
    try:
        yield builder
    finally:
        builder.lasting.close()
        backend.close()
        user_settings.cache_clear()
