"""Render the `run.sh` and the Dockerfile of an exported cell."""

import json
import re
import shlex
from importlib.resources import files

import jinja2

from bisector.hiding.references import HIDDEN, shell_word
from bisector.hiding.replace import without_login
from bisector.model import Image, Indexes
from bisector.outcomes import signature_of
from bisector.reports.export.plan import SOURCE_DIR, Plan
from bisector.text import one_line

DEFAULT_IMAGE = "debian:bookworm-slim"
_DEVICES = {"cuda": " --gpus all", "rocm": " --device /dev/kfd --device /dev/dri"}


def run_script(plan: Plan) -> str:
    case, trial = plan.cell.case, plan.trial
    limits = {"timeout": case.timeout, "idle-timeout": case.idle_timeout, "memory": case.memory}
    options = [f"--{name} {value}" for name, value in limits.items() if value]
    if plan.repeat > 1:
        options.append(f"--repeat {plan.repeat}")
    if case.workdir:
        options.append(_word(f"--workdir={case.workdir}"))
    if plan.tree:
        options.append(_word(f"--tree=$BISECTOR_SOURCE_DIR/{plan.tree.source.subdirectory}"))
    options += [_word(f"--data={name}") for name in case.data]
    options += [shlex.quote(f"--fill={path}") for path in plan.to_fill]
    options += [
        _word(f"--unset={name}" if value is None else f"--env={name}={value}")
        for name, value in plan.variables.items()
    ]
    return _render(
        "run.sh",
        plan=plan,
        title=one_line(f"{case.name} ({plan.entry.label})"),
        seen=one_line(signature_of(trial).title),
        index_flags=_index_flags(plan.cell.recipe.indexes.without_options()),
        options=options,
        command=" ".join(map(_word, case.command)),
        hidden=HIDDEN,
    )


def dockerfile(plan: Plan) -> str:
    image = plan.cell.platform.image or Image(DEFAULT_IMAGE)
    # The opening comment is about the platform's Dockerfile, and untrue of this one.
    base = (
        re.sub(r"\A(?:#.*\n)+", "", image.dockerfile or "") or "ARG BASE_IMAGE\nFROM ${BASE_IMAGE}"
    )
    arguments = image.build_args if image.dockerfile else {"BASE_IMAGE": image.name or ""}

    def with_default(line: re.Match[str]) -> str:
        value = arguments.get(line[1])
        if value is None or HIDDEN in value:
            return line[0]
        plain = shlex.quote(value) == value
        return f"ARG {line[1]}=" + (value if plain else json.dumps(value).replace("$", "\\$"))

    base = re.sub(r"(?im)^ARG[ \t]+(\w+)(?:=.*)?$", with_default, without_login(base))
    return _render("Dockerfile", base=base.strip(), docker_run=docker_run(plan), plan=plan)


def docker_run(plan: Plan) -> str:
    devices = _DEVICES.get(plan.cell.platform.accelerator or "", "")
    needed = dict.fromkeys([*plan.needed_to_install, *plan.needed, *plan.perhaps_needed])
    variables = "".join(f" -e {shlex.quote(one_line(name))}" for name in needed)
    # Docker's default shared memory is too small for a torch DataLoader.
    return f"docker run --rm --init --shm-size 2g{devices}{variables} repro"


def _index_flags(indexes: Indexes) -> list[str]:
    flags = [f"--default-index={indexes.index_url}"] if indexes.index_url else []
    flags += [f"--index={url}" for url in indexes.extra_index_urls]
    flags += [f"--find-links={url}" for url in indexes.find_links]
    if indexes.no_index and not indexes.extra_index_urls:
        flags.append("--no-index")
    if indexes.extra_index_urls:
        # Every version is pinned, and may be on any of the indexes.
        flags.append("--index-strategy=unsafe-first-match")
    return [without_login(flag) for flag in flags]


def _word(text: str) -> str:
    """Quote a word so that the shell expands only BISECTOR_SOURCE_DIR and the references."""
    parts = [shell_word(part) if part else "" for part in SOURCE_DIR.split(text)]
    return '"${BISECTOR_SOURCE_DIR}"'.join(parts) or "''"


def _render(name: str, **values: object) -> str:
    templates = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["quote"] = shell_word
    text = (files("bisector.reports.export") / "templates" / f"{name}.jinja").read_text("utf-8")
    return templates.from_string(text).render(values)
