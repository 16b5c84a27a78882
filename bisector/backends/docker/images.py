"""Getting a platform's image: found on the engine, pulled, or built from its Dockerfile."""

import glob
import io
import os
import re
import shlex
from collections import deque
from contextlib import suppress
from pathlib import Path

from docker.errors import APIError, ImageNotFound, NotFound
from docker.utils import parse_repository_tag
from docker.utils.build import create_archive, tar

from bisector.backends.docker.engine import CACHE, LABEL, Engine
from bisector.errors import InfrastructureError, NotYet, Unavailable
from bisector.model import Image
from bisector.paths import content_stamp
from bisector.progress import Listener
from bisector.text import digest, one_line, redact

_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def obtain(engine: Engine, image: Image, pull: str, listener: Listener, build: bool = True) -> str:
    """The image's digest. Without `build`, nothing is built or downloaded."""
    if image.dockerfile is None:
        assert image.name
        return _named(engine, image.name, pull, listener, build)
    bases = [_named(engine, name, pull, listener, build) for name in base_images(image)]
    copied = [content_stamp(path) for path in copied_paths(image)]
    tag = f"bisector:{digest(image.dockerfile, image.build_args, bases, copied, engine.cache)}"
    if found := _inspect(engine, tag):
        return found
    if not build:
        raise NotYet(f"{image.label} is not built yet")
    with listener.working(f"building the image of {image.label}"):
        _build(engine, image, tag, listener)
    return _named(engine, tag, "never", listener)


def _instructions(image: Image) -> list[tuple[str, str]]:
    joined = re.sub(r"\\[ \t]*\r?\n", " ", image.dockerfile or "")
    return [(a.upper(), b.strip()) for a, b in re.findall(r"(?m)^\s*([A-Za-z]+)\s+(.*)$", joined)]


def base_images(image: Image) -> list[str]:
    """What a build would pull. The engine has no switch that forbids it to."""
    arguments: dict[str, str] = {}
    bases: list[str] = []
    stages = {"scratch"}

    def expand(text: str) -> str:
        pattern = r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))"
        return re.sub(pattern, lambda m: arguments.get(m[1] or m[3]) or m[2] or "", text)

    for instruction, rest in _instructions(image):
        if instruction == "ARG" and not bases:
            name, _, default = rest.partition("=")
            arguments[name] = image.build_args.get(name, expand(default.strip("\"'")))
        elif instruction == "FROM":
            words = [word for word in expand(rest).split() if not word.startswith("--")]
            bases += [word for word in words[:1] if word.lower() not in stages]
            stages.update(word.lower() for word in words[2:3])
        elif instruction == "COPY" and (source := re.search(r"--from=(\D\S*)", rest)):
            bases += [name for name in [expand(source[1])] if name.lower() not in stages]
    return list(dict.fromkeys(bases))


def copied_paths(image: Image) -> list[Path]:
    """The files of the context that the Dockerfile reads, so that a change to one rebuilds."""
    paths: list[Path] = []
    for instruction, rest in _instructions(image):
        if instruction in ("COPY", "ADD") and "--from=" not in rest and image.context:
            words = ["."]
            with suppress(ValueError):
                words = [word.strip("[],") for word in shlex.split(rest) if word[:2] != "--"][:-1]
            for word in words:
                pattern = "." if "$" in word else word.lstrip("/") or "."
                found = sorted(glob.glob(pattern, root_dir=image.context, include_hidden=True))
                paths += [Path(image.context, name) for name in found]
    return paths


def _inspect(engine: Engine, name: str) -> str | None:
    with engine.calling(f"look for the image {name}"):
        try:
            return str(engine.api.inspect_image(name)["Id"])
        except (ImageNotFound, NotFound):
            return None


def _named(engine: Engine, name: str, pull: str, listener: Listener, fetch: bool = True) -> str:
    if (pull != "always" or not fetch) and (found := _inspect(engine, name)):
        return found
    if pull == "never":
        raise Unavailable(
            f"the image {name} is not on the engine, and pulls are turned off",
            "Load or pull it, or allow pulls with --pull missing.",
        )
    repository, tag = parse_repository_tag(name)
    trouble = ""
    doing = "pulling" if fetch else "looking for"
    with listener.working(f"{doing} {name}"), engine.calling(f"pull {name}"):
        try:
            if not fetch:
                engine.api.inspect_distribution(name)
                raise NotYet(f"{name} is not pulled yet")
            for event in engine.api.pull(repository, tag or "latest", stream=True, decode=True):
                trouble = event.get("error", trouble)
                if event.get("status") == "Pull complete":
                    listener.step(f"{name}: layer {event.get('id')} is here")
        except APIError as error:
            trouble = str(error.explanation)
    if trouble or not (found := _inspect(engine, name)):
        raise Unavailable(
            f"the image {name} cannot be pulled ({one_line(trouble)})",
            "Check its name, the network and `docker login`.",
        )
    return found


def _build(engine: Engine, image: Image, tag: str, listener: Listener) -> None:
    dockerfile = (".bisector.Dockerfile", image.dockerfile or "")
    context: io.IOBase
    if copied_paths(image) and image.context:
        ignore = Path(image.context, ".dockerignore")
        lines = ignore.read_text().splitlines() if ignore.exists() else []
        patterns = [line.strip() for line in lines if line.strip() and line[0] != "#"]
        context = tar(Path(image.context), patterns, dockerfile)  # type: ignore[assignment]
    else:
        context = create_archive("/", [], extra_files=[dockerfile])  # type: ignore[assignment]
    # Docker keeps these arguments out of the image and its history.
    proxies = {name: os.environ[name] for name in _PROXIES if name in os.environ}
    recent: deque[str] = deque(maxlen=15)
    trouble = ""
    with context, engine.calling(f"build {image.label}"):
        try:
            for event in engine.api.build(
                fileobj=context,
                custom_context=True,
                dockerfile=dockerfile[0],
                tag=tag,
                buildargs={**proxies, **image.build_args},
                labels={LABEL: "image", CACHE: engine.cache, "bisector.source": image.label},
                network_mode="host",
                rm=True,
                forcerm=True,
                decode=True,
                timeout=None,
            ):
                trouble = event.get("error", trouble)
                for line in filter(str.strip, event.get("stream", "").splitlines()):
                    recent.append(one_line(line))
                    if line.startswith("Step "):
                        listener.step(one_line(line, 76))
        except APIError as error:
            trouble = str(error.explanation)
    if trouble:
        log = "".join(f"\n  | {line}" for line in recent)
        raise InfrastructureError(
            redact(
                f"{image.path or image.label} does not build: {one_line(trouble, 400)}{log}\n"
                "Correct the Dockerfile or its arguments, or use --backend local."
            )
        )
