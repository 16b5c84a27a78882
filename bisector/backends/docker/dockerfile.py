"""Find the images, files and builder features that a Dockerfile needs."""

import glob
import re
import shlex
from contextlib import suppress
from pathlib import Path

from bisector.model import Image

_HEREDOC = re.compile(r"""(?:^|\s)\d?<<-?(["']?)([A-Za-z_]\w*)\1(?=\s|$)""")
_CLASSIC_FLAGS = {"FROM": {"platform"}, "COPY": {"from", "chown"}, "ADD": {"chown"}, "RUN": set()}
_AUTOMATIC = re.compile(r"\$\{?((?:BUILD|TARGET)(?:PLATFORM|OS|ARCH|VARIANT))\b")


def instructions(image: Image) -> list[tuple[str, str]]:
    uncommented = re.sub(r"(?m)^[ \t]*(#.*)?\r?\n", "", image.dockerfile or "")
    joined = re.sub(r"\\[ \t]*\r?\n", " ", uncommented)
    return [
        (a.upper(), b.strip()) for a, b in re.findall(r"(?m)^[^\S\n]*([A-Za-z]+)\s+(.*)$", joined)
    ]


def base_images(image: Image) -> list[str]:
    """List the images that a build would pull. The engine has no switch that forbids pulls."""
    arguments: dict[str, str] = {}
    bases: list[str] = []
    stages = {"scratch"}

    def expand(text: str) -> str:
        pattern = r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))"
        return re.sub(pattern, lambda m: arguments.get(m[1] or m[3]) or m[2] or "", text)

    for instruction, rest in instructions(image):
        if instruction == "ARG" and not bases:
            for name, default in re.findall(r"""(\w+)(?:=("[^"]*"|'[^']*'|\S*))?""", rest):
                arguments[name] = image.build_args.get(name, expand(default.strip("\"'")))
        elif instruction == "FROM":
            words = [word for word in expand(rest).split() if not word.startswith("--")]
            bases += [word for word in words[:1] if word.lower() not in stages]
            stages.update(word.lower() for word in words[2:3])
        elif instruction == "COPY" and (source := re.search(r"--from=(\D\S*)", rest)):
            bases += [name for name in [expand(source[1])] if name.lower() not in stages]
    return list(dict.fromkeys(bases))


def copied_paths(image: Image) -> list[Path]:
    """List the context's files that the Dockerfile reads, so that a change to one rebuilds."""
    paths: list[Path] = []
    for instruction, rest in instructions(image):
        if instruction in ("COPY", "ADD") and "--from=" not in rest and image.context:
            words = ["."]
            with suppress(ValueError):
                words = [word.strip("[],") for word in shlex.split(rest) if word[:2] != "--"][:-1]
            for word in words:
                pattern = "." if "$" in word else word.lstrip("/") or "."
                found = sorted(glob.glob(pattern, root_dir=image.context, include_hidden=True))
                paths += [Path(image.context, name) for name in found]
    return paths


def buildkit_feature(image: Image) -> str | None:
    """Name the first feature in the Dockerfile that the engine's API cannot build, if any."""
    given = set(image.build_args)
    for instruction, rest in instructions(image):
        if instruction in ("RUN", "COPY", "ADD") and (heredoc := _heredoc(rest)):
            return f"a heredoc ({instruction} <<{heredoc})"
        leading = re.match(r"(?:--\S+\s+)*", rest)
        for flag in re.findall(r"(?:^|\s)--([\w-]+)", leading[0] if leading else ""):
            if flag not in _CLASSIC_FLAGS.get(instruction, {flag}):
                return f"{instruction} --{flag}"
        given.update(re.findall(r"(\w+)=", rest) if instruction in ("ARG", "ENV") else ())
        for name in set(_AUTOMATIC.findall(rest)) - given:
            return f"the automatic argument {name}"
    return None


def _heredoc(rest: str) -> str | None:
    found = _HEREDOC.search(re.sub(r"""(?<![<-])("[^"]*"|'[^']*')""", "", rest))
    return found and found[2]
