"""Write the header of a shrunk script: its PEP 723 block, and the command that runs it."""

import json
import shlex
from collections.abc import Collection, Iterator

from bisector.model import Cell, Environment
from bisector.packages.lock import Origin, lock_of
from bisector.packages.requirement import name_of, parse
from bisector.shrinking.repro import asked_for, plain_command
from bisector.text import HIDDEN, one_line, redact, without_login

MARK = "# Shrunk by bisector."
_WIDTH = 90


def header(cell: Cell, environment: Environment, named: Collection[str], title: str) -> str:
    """Return the script's PEP 723 block and title.

    Only a package that is asked for, or `named`, is a dependency. The rest of the lock becomes
    constraints.
    """
    pins, recipe = lock_of(environment).pins, cell.recipe
    extras = {name_of(line): p.extras for line in asked_for(cell) if (p := parse(line))}
    served = {own.package: own for own in environment.own_indexes}
    wanted, limits = [], []
    for name, pin in pins.items():
        if name in extras or name in named or name in served or pin.origin is Origin.ADDRESS:
            own = f"[{','.join(sorted(extras[name]))}]" if extras.get(name) else ""
            wanted.append(f"{name}{own}{pin.requirement[len(name) :]}")
        elif pin.origin is not Origin.SYSTEM:
            limits.append(pin.requirement)
    indexes = recipe.indexes.without_options()
    minor = ".".join(environment.python.split(".")[:2])
    python = environment.python if cell.python == environment.python else f"{minor}.*"
    exact = [pin.requirement for pin in pins.values() if pin.version]
    rules = recipe.rules.plus(recipe.from_tree.rules)
    overridden = map(name_of, (*recipe.forced, *rules.overrides))
    settings: dict[str, str | Collection[str] | None] = {
        "constraint-dependencies": limits,
        # These hold whatever other packages ask for, as they did in the trials.
        "override-dependencies": exact
        if recipe.deps == "frozen"
        else [pins[name].requirement for name in dict.fromkeys(overridden) if name in pins],
        "index-url": indexes.index_url,
        "extra-index-url": indexes.extra_index_urls,
        "find-links": indexes.find_links,
        "index-strategy": "unsafe-first-match" if indexes.extra_index_urls else None,
    }
    lines = [*_toml("requires-python", f"=={python}"), *_toml("dependencies", wanted)]
    tool = [line for key, value in settings.items() if value for line in _toml(key, value)]
    if indexes.no_index and not indexes.extra_index_urls and not served:
        tool.append("no-index = true")
    if tool:
        lines += ["", "[tool.uv]", *tool]
    if served:
        lines += ["", "[tool.uv.sources]", *(f'"{name}".index = "{name}"' for name in served)]
    for name, index in served.items():
        lines += ["", "[[tool.uv.index]]", *_toml("name", name), *_toml("url", index.url)]
        lines += ["explicit = true", *(['format = "flat"'] if index.flat else [])]
    block = "".join(f"# {line}".rstrip() + "\n" for line in ("/// script", *lines, "///"))
    return f"{without_login(redact(block))}\n{MARK} It shows: {one_line(title, 300)}\n"


def _toml(key: str, value: str | Collection[str]) -> Iterator[str]:
    if len(line := f"{key} = {json.dumps(value)}") <= _WIDTH or isinstance(value, str):
        yield line
    else:
        yield from (f"{key} = [", *(f"  {json.dumps(each)}," for each in value), "]")


def command_for(cell: Cell, file: str) -> str:
    case, file = cell.case, f"./{file}" if file.startswith("-") else file
    words = ["uv", "run", file]
    if case.command != plain_command(cell):
        own = [
            file + "".join(word.partition("::")[1:])
            if case.file_named(word) is case.script
            else word
            for word in case.command
        ]
        is_plain = own[:2] == ["python", file]
        words = [*words, *own[2:]] if is_plain else [*words[:2], "--with-requirements", file, *own]
    settings = {name: redact(text) for name, text in cell.env.items() if text is not None}
    given = [f"{n}={'...' if HIDDEN in t else shlex.quote(t)}" for n, t in settings.items()]
    return " ".join([*given, shlex.join(words)])
