"""Gets a platform's image for Apptainer: finds it on disk, pulls it, or builds its Dockerfile."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from bisector.backends.apptainer.definition import ARGUMENT, CONTEXT, definition
from bisector.backends.apptainer.program import is_image_path, variables_for
from bisector.backends.children import Children
from bisector.backends.docker.dockerfile import base_images, copied_paths
from bisector.errors import NotYet, Unavailable, UsageError
from bisector.model import Image
from bisector.paths import cache_dir, content_stamp
from bisector.progress import Listener
from bisector.text import digest, one_line

_ON_THIS_MACHINE = re.compile(r"(docker-daemon|docker-archive|oci-archive|oci):")
_FOR_PULLS = re.compile(
    r"(?i:(https?|no)_proxy)|SSL_CERT_(FILE|DIR)|APPTAINER_DOCKER_\w+|DOCKER_\w+"
)


def images_dir() -> Path:
    return cache_dir() / "apptainer-images"


class Images:
    def __init__(
        self, program: str, children: Children, pull: str, listener: Listener, build: bool
    ) -> None:
        """Without `build`, nothing is built or downloaded."""
        self._program, self._children = program, children
        self._pull, self._listener, self._may_build = pull, listener, build

    def obtain(self, image: Image) -> tuple[Path, str]:
        """Return the image's file or folder, and a digest that changes when it does."""
        if image.dockerfile is not None:
            built = self._built(image)
            return built, str(built)  # a stored run opens it by its digest
        assert image.name
        path = self._named(image.name)
        return path, stamp_of(path)

    def unpacked(self, path: Path) -> Path:
        """Return the image as a sandbox folder, which runs where a .sif cannot be mounted."""
        if (folder := unpacked_place(path)).is_dir():
            return folder
        doing = f"unpacking {path.name}"
        if os.geteuid():
            self._make(folder, doing, self._building(str(path), "--sandbox", "--fix-perms"))
            return folder
        # Apptainer would ask for every capability, which root in a container lacks.
        listed = self._children.run([self._program, "sif", "list", str(path)], {}, "/", None)
        offset = re.search(r"\|(\d+)-\d+ *\|FS \(Squashfs", listed.stdout)
        flags = ["-quiet", "-no-progress", "-no-xattrs", "-offset", offset[1] if offset else "0"]
        self._make(folder, doing, lambda draft: ["unsquashfs", *flags, "-dest", draft, str(path)])
        return folder

    def _named(self, name: str) -> Path:
        if is_image_path(name):
            if not os.path.exists(name):
                raise UsageError(f"there is no image at {name}. Check the path.")
            return Path(name).resolve()
        is_here = bool(_ON_THIS_MACHINE.match(name))
        source = name if is_here or "://" in name else f"docker://{name}"
        file = images_dir() / f"{digest(source)}.sif"
        if file.exists() and (self._pull != "always" or not self._may_build):
            return file
        if self._pull == "never" and not is_here:
            raise Unavailable(
                f"the image {name} is not in the cache, and pulls are turned off",
                "Give a .sif file, or allow pulls with --pull missing.",
            )
        self._make(file, f"pulling {name}", self._building(source))
        return file

    def _built(self, image: Image) -> Path:
        definition(image, "")  # what it cannot build is refused before anything is pulled
        base = self._named(base_images(image)[0])
        copied = [content_stamp(path) for path in copied_paths(image)]
        file = (
            images_dir()
            / f"{digest(image.dockerfile, image.build_args, stamp_of(base), copied)}.sif"
        )
        if file.exists():
            return file
        given = {f"{ARGUMENT}{name}": value for name, value in image.build_args.items()}
        given |= {n: v for n, v in os.environ.items() if n.lower().endswith("_proxy")}
        flags = ["--bind", f"{image.context}:{CONTEXT}:ro"] if copied else []
        with tempfile.NamedTemporaryFile("w", suffix=".def") as recipe:
            # A user who only seems to be root cannot unpack a .sif, so that is done first.
            recipe.write(definition(image, str(self.unpacked(base))))
            recipe.flush()
            variables = {f"APPTAINERENV_{name}": value for name, value in given.items()}
            doing = f"building the image of {image.label}"
            self._make(file, doing, self._building(recipe.name, *flags), variables)
        return file

    def _building(self, source: str, *flags: str) -> Callable[[str], list[str]]:
        # Its own cache would fill the home folder with a second copy.
        cache = [] if "APPTAINER_CACHEDIR" in os.environ else ["--disable-cache"]
        return lambda draft: [self._program, "--quiet", "build", *cache, *flags, draft, source]

    def _make(
        self,
        target: Path,
        doing: str,
        command: Callable[[str], list[str]],
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Run a command that writes to the path it is given, and move that to `target` if whole."""
        if not self._may_build:
            raise NotYet(f"a real run begins by {doing}")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{os.urandom(4).hex()}-{target.name}")
        env = variables_for(self._program, with_binds=False) | dict(variables or {})
        env |= {name: value for name, value in os.environ.items() if _FOR_PULLS.fullmatch(name)}
        try:
            with self._listener.working(doing):
                done = self._children.run(command(str(draft)), env, os.getcwd(), None)
            if not done.ok:
                raise Unavailable(
                    f"Apptainer failed in {doing} ({one_line(done.log[-400:], 400)})",
                    "Check the image's name and the network, or give a .sif file.",
                )
            if not target.is_dir():  # another command may have made it meanwhile
                draft.replace(target)
        finally:
            remove(draft)


def unpacked_place(path: Path) -> Path:
    """Return where the image is as a sandbox folder, once it has been unpacked."""
    return path if path.is_dir() else images_dir() / stamp_of(path)


def remove(path: Path) -> None:
    if path.is_dir():
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True)
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def stamp_of(path: Path) -> str:
    """Return a stamp that changes with the image. A sandbox's links lead outside it from here."""
    below = (os.path.join(at, name) for at, _, names in os.walk(path) for name in names)
    files = {name: os.lstat(name) for name in (*below, str(path))}
    return digest(sorted((name, each.st_size, each.st_mtime_ns) for name, each in files.items()))
