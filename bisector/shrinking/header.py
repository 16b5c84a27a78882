"""Write the header of a shrunk script: its PEP 723 block, and the command that runs it."""

import json
from collections.abc import Collection, Iterator

from bisector.environments.conda.recipes import has_conda
from bisector.hiding.references import referenced, shell_word
from bisector.hiding.replace import redact_for_store, with_references, without_any_login
from bisector.model import Cell, Environment, Indexes
from bisector.packages.lock import Origin, lock_of
from bisector.packages.requirement import name_of, parse
from bisector.results.hidden import hidden_recipe
from bisector.shrinking.repro import asked_for, plain_command
from bisector.text import one_line

MARK = "# Shrunk by bisector."
_WIDTH = 90


def header(cell: Cell, environment: Environment, named: Collection[str], title: str) -> str:
    """Return the script's PEP 723 block and title.

    Only a package that is asked for, or `named`, is a dependency. The rest of the lock becomes
    constraints.
    """
    lock, recipe = lock_of(environment), cell.recipe
    pins = lock.without(spec.name for spec in lock.conda).pins
    extras = {name_of(line): p.extras for line in asked_for(cell) if (p := parse(line))}
    served = {own.package: own for own in environment.own_indexes}
    wanted, limits = [], []
    for name, pin in pins.items():
        if name in extras or name in named or name in served or pin.origin is Origin.ADDRESS:
            own = f"[{','.join(sorted(extras[name]))}]" if extras.get(name) else ""
            wanted.append(f"{name}{own}{pin.requirement[len(name) :]}")
        elif pin.origin is not Origin.SYSTEM:
            limits.append(pin.requirement)
    indexes = _indexes(cell).without_options()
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
        "index-url": None if referenced(indexes.index_url or "") else indexes.index_url,
        "extra-index-url": [url for url in indexes.extra_index_urls if not referenced(url)],
        "find-links": [url for url in indexes.find_links if not referenced(url)],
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
    block = without_any_login(redact_for_store(block))
    return f"{block}\n{MARK} It shows: {one_line(title, 300)}\n"


def _indexes(cell: Cell) -> Indexes:
    return hidden_recipe(cell.recipe).indexes.each(without_any_login)


def _secret_index_flags(cell: Cell) -> list[str]:
    """List uv's flags for the indexes with a secret in their path, which no header may hold."""
    indexes = _indexes(cell)
    flags = [f"--default-index={indexes.index_url}"]
    flags += [f"--index={url}" for url in indexes.extra_index_urls]
    flags += [f"--find-links={url}" for url in indexes.find_links]
    return list(filter(referenced, flags))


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
    words[2:2] = _secret_index_flags(cell)
    if has_conda(cell.recipe):  # no script can ask for that, so it runs where that is activated
        words = ["python", file] if case.command == plain_command(cell) else own
    given = [f"{name}={_word(text)}" for name, text in cell.env.items() if text is not None]
    return " ".join([*given, *map(_word, words)])


def _word(text: str) -> str:
    return shell_word(with_references(text))
