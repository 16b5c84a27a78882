"""Get a platform's image: find it on the engine, pull it, or build it from its Dockerfile."""

import io
import os
from collections import deque
from pathlib import Path
from typing import Any

from docker.credentials.errors import StoreError
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.utils import parse_repository_tag
from docker.utils.build import create_archive, tar

from bisector.backends.docker.dockerfile import base_images, buildkit_feature, copied_paths
from bisector.backends.docker.engine import CACHE, LABEL, Engine
from bisector.errors import InfrastructureError, NotYet, Unavailable, UsageError
from bisector.hiding.replace import redact
from bisector.model import Image
from bisector.paths import content_stamp
from bisector.progress import Listener
from bisector.text import digest, one_line

_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def obtain(engine: Engine, image: Image, pull: str, listener: Listener, build: bool = True) -> str:
    """Return the image's digest. Without `build`, nothing is built or downloaded."""
    if image.dockerfile is None:
        assert image.name
        return _named(engine, image.name, pull, listener, build)
    if (feature := buildkit_feature(image)) and not engine.is_podman:
        raise UsageError(
            f"{image.path or image.label} uses {feature}, which needs BuildKit, and the engine's "
            "API "
            "has only the classic builder. Build it with `docker build -t NAME`, and give that as "
            "'image' or --image."
        )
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
            for event in _pull(engine, repository, tag or "latest", listener):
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


def _pull(engine: Engine, repository: str, tag: str, listener: Listener) -> Any:
    try:
        return engine.api.pull(repository, tag, stream=True, decode=True)
    except (DockerException, StoreError) as error:
        if isinstance(error, APIError):
            raise
        listener.note(
            f"Docker's credential helper failed ({one_line(str(error))}); pulling with no login."
        )
        return engine.api.pull(repository, tag, stream=True, decode=True, auth_config={})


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
