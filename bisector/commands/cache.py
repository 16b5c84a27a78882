"""`bisector cache`."""

import fcntl
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from bisector.backends.apptainer.images import images_dir, remove
from bisector.backends.docker.engine import Engine
from bisector.backends.docker.inventory import Inventory
from bisector.backends.local import Local
from bisector.environments.budget import drop_caches, evict, usage
from bisector.environments.cache import locked
from bisector.environments.uv import Uv
from bisector.errors import Unavailable
from bisector.paths import cache_dir
from bisector.text import count, size_text


@contextmanager
def _stores() -> Iterator[tuple[dict[Uv, str], Inventory | None]]:
    """Each with its place."""
    stores = {Uv(Local()): str(cache_dir())}
    if (folder := cache_dir() / "apptainer").is_dir():
        stores[Uv(Local(folder.name))] = str(folder)
    try:
        inventory = Inventory(Engine())
    except Unavailable:
        yield stores, None
        return
    with closing(inventory):
        backend = inventory.backend()
        yield stores | ({Uv(backend): inventory.engine.volume} if backend else {}), inventory


def contents() -> dict[str, Any]:
    with _stores() as (stores, inventory):
        listed = [
            {
                "backend": uv.backend.name,
                "place": place,
                "bytes": usage(uv.cache),
                "entries": [
                    {"kind": e.kind.removesuffix("s"), "label": e.data.get("label"), "used": e.used}
                    for e in uv.cache.entries()
                ],
            }
            for uv, place in stores.items()
        ]
        return {"stores": listed, "images": inventory.images() if inventory else []}


def prune(age: float | None, size: int | None) -> Iterator[str]:
    """Says what it removes."""
    newest = time.time() - (age or -60)
    with _stores() as (stores, inventory):
        for uv in stores:

            def enough(uv: Uv = uv) -> bool:
                return size is not None and usage(uv.cache) <= size

            before = usage(uv.cache)
            removed = evict(uv, lambda entry: entry.used < newest, enough)
            if age is None and not enough() and not uv.cache.entries():
                drop_caches(uv)
            freed = size_text(max(0, before - usage(uv.cache)))
            yield f"{uv.backend.name}: removed {count(removed, 'item')}, freeing {freed}"
        if age is None and size is None:
            _remove_repositories()
            if not any(uv.cache.entries() for uv in stores if uv.backend.name == "apptainer"):
                remove(images_dir())
            yield from (
                f"docker: removed {name}" for name in (inventory.prune() if inventory else ())
            )


def _remove_repositories() -> None:
    for name in ("listings", "received"):
        shutil.rmtree(cache_dir() / name, ignore_errors=True)
    for mirror in cache_dir().glob("repositories/*/"):
        with (
            suppress(BlockingIOError),
            locked(mirror.with_suffix(".lease"), fcntl.LOCK_EX | fcntl.LOCK_NB),
        ):
            shutil.rmtree(mirror)
