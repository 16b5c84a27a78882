"""Turns a Dockerfile of one stage into the definition file that Apptainer builds from."""

import json
import re
import shlex
from collections.abc import Iterator

from bisector.backends.docker.dockerfile import buildkit_feature, instructions
from bisector.errors import UsageError
from bisector.model import Image

CONTEXT = "/mnt"  # where the build sees the Dockerfile's context
ARGUMENT = (
    "BISECTOR_ARG_"  # a value is given by this variable, since the image keeps its definition
)
# A trial has its own command and user, so these change nothing.
_IGNORED = {
    *("CMD", "ENTRYPOINT", "EXPOSE", "HEALTHCHECK", "LABEL", "MAINTAINER", "STOPSIGNAL", "USER"),
    "VOLUME",
}
_ASSIGNMENT = re.compile(r"""(\w+)(?:=((?:"(?:[^"\\]|\\.)*"|'[^']*'|\\.|\S)*))?""")
_START = r"""
for file in /.singularity.d/env/10-docker*.sh; do [ ! -e "$file" ] || . "$file"; done
keep() {
    printf "export $1='%s'\n" "$(printenv "$1" | sed "s/'/'\\\\''/g")" >>"$APPTAINER_ENVIRONMENT"
}
copy() {
    if [ -d "$1" ]; then mkdir -p "$2" && cp -R "$1/." "$2"
    else mkdir -p "$(dirname "$2.")" && cp "$1" "$2"; fi
}
"""


def definition(image: Image, base: str) -> str:
    """Return the definition that builds the Dockerfile on `base`, which is a sandbox folder."""
    steps = instructions(image)
    if feature := buildkit_feature(image):
        raise _refusal(image, feature)
    if sum(name == "FROM" for name, _ in steps) != 1:
        raise _refusal(image, "several stages")
    lines = [line for name, rest in steps for line in _commands(image, name, rest)]
    return f"Bootstrap: localimage\nFrom: {base}\n\n%post\nset +x{_START}" + "\n".join(lines) + "\n"


def _commands(image: Image, name: str, rest: str) -> Iterator[str]:
    if name == "ARG":
        for variable, default in _ASSIGNMENT.findall(rest):
            if variable in image.build_args:
                yield f'export {variable}="${ARGUMENT}{variable}"'
            else:
                yield f"export {variable}={default}" if default else f"export {variable}"
    elif name == "ENV":
        first, _, value = rest.partition(" ")
        pairs = _ASSIGNMENT.findall(rest) if "=" in first else [(first, f'"{value.strip()}"')]
        yield "export " + " ".join(f"{variable}={text}" for variable, text in pairs)
        yield from (f"keep {variable}" for variable, _ in pairs)
    elif name == "RUN":
        yield shlex.join(_listed(rest) or ["/bin/sh", "-c", rest])
    elif name == "WORKDIR":
        yield f"mkdir -p {rest} && cd {rest}"
    elif name == "COPY" and not rest.startswith("--"):
        *sources, target = list(map(shlex.quote, _listed(rest))) or rest.split()
        for source in sources:
            yield f'for file in {CONTEXT}/{source}; do copy "$file" {target}; done'
    elif name != "FROM" and name not in _IGNORED:
        raise _refusal(image, f"{name} {rest.split()[0]}" if name == "COPY" else name)


def _listed(rest: str) -> list[str]:
    """Return the words of an instruction that is written as a JSON list, or else none."""
    try:
        words = json.loads(rest)
    except ValueError:
        return []
    return list(map(str, words)) if isinstance(words, list) else []


def _refusal(image: Image, what: str) -> UsageError:
    return UsageError(
        f"{image.path or image.label} uses {what}, which bisector cannot build with Apptainer. "
        "Build the image elsewhere, and give it with 'image' or --image."
    )
