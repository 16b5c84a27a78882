"""`bisector cache`."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bisector.cli import options as shared
from bisector.paths import cache_dir
from bisector.reports.inert import inert
from bisector.text import count, one_line, size_text
from bisector.workflows.session import require_linux

if TYPE_CHECKING:
    from bisector.backends.docker.inventory import Inventory
    from bisector.environments.uv import Uv

app = typer.Typer(
    help="List or prune environments, images and the Docker volume.", rich_markup_mode=None
)


@contextmanager
def _stores() -> Iterator[tuple[list["Uv"], "Inventory | None"]]:
    require_linux()
    from bisector.backends.docker.engine import Engine, NoEngine
    from bisector.backends.docker.inventory import Inventory
    from bisector.backends.local import Local
    from bisector.environments.uv import Uv

    inventory = None
    with suppress(NoEngine):
        inventory = Inventory(Engine())
    if not inventory:
        yield [Uv(Local())], None
        return
    with closing(inventory):
        yield [Uv(backend) for backend in (Local(), inventory.backend()) if backend], inventory


@app.callback(invoke_without_command=True)
def _default(context: typer.Context, as_json: shared.Json = False) -> None:
    if not context.invoked_subcommand:
        list_cache(as_json)


@app.command("list")
def list_cache(as_json: shared.Json = False) -> None:
    """Show what is kept, least recently used first."""
    from bisector.environments.budget import usage
    from bisector.reports.formats.json_report import SCHEMA, dumps

    with _stores() as (stores, inventory):
        listed: list[dict[str, Any]] = [
            {
                "backend": uv.backend.name,
                "place": str(cache_dir())
                if uv.backend.name == "local"
                else inventory and inventory.engine.volume,
                "bytes": usage(uv.cache),
                "entries": [
                    {
                        "kind": entry.kind.removesuffix("s"),
                        "label": entry.data.get("label"),
                        "used": entry.used,
                    }
                    for entry in uv.cache.entries()
                ],
            }
            for uv in stores
        ]
        images = inventory.images() if inventory else []
    if as_json:
        typer.echo(dumps({"schema": SCHEMA, "stores": listed, "images": images}), nl=False)
        return
    for store in listed:
        typer.echo(f"{store['backend']}: {size_text(store['bytes'])} in {store['place']}")
        for entry in store["entries"]:
            day = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["used"]))
            typer.echo(inert(f"  {day}  {entry['kind']:<12} {one_line(str(entry['label']))}"))
    for image in images:
        typer.echo(
            inert(f"image: {image['tag']}, {size_text(image['bytes'])}, from {image['source']}")
        )


@app.command()
def prune(
    older_than: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Only what has not been used for this long, such as 30d."
        ),
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Only until each store is within this size.")
    ] = None,
) -> None:
    """Remove what is not in use. Results are never touched."""
    from bisector.environments.budget import drop_caches, evict, usage
    from bisector.matrix.file.schema import parse_duration, parse_size

    age, size = (
        shared.parsed("--older-than", parse_duration, older_than),
        shared.parsed("--to", parse_size, to),
    )
    newest = time.time() - (age or -60)
    with _stores() as (stores, inventory):
        for uv in stores:

            def enough(uv: "Uv" = uv) -> bool:
                return size is not None and usage(uv.cache) <= size

            before = usage(uv.cache)
            removed = evict(uv, lambda entry: entry.used < newest, enough)
            if age is None and not enough() and not uv.cache.entries():
                drop_caches(uv)
            freed = size_text(max(0, before - usage(uv.cache)))
            typer.echo(f"{uv.backend.name}: removed {count(removed, 'item')}, freeing {freed}")
        if age is None and size is None:
            _remove_repositories()
            for name in inventory.prune() if inventory else ():
                typer.echo(f"docker: removed {name}")


def _remove_repositories() -> None:
    import fcntl

    from bisector.environments.cache import locked

    for name in ("listings", "received"):
        shutil.rmtree(cache_dir() / name, ignore_errors=True)
    for mirror in cache_dir().glob("repositories/*/"):
        with (
            suppress(BlockingIOError),
            locked(mirror.with_suffix(".lease"), fcntl.LOCK_EX | fcntl.LOCK_NB),
        ):
            shutil.rmtree(mirror)
