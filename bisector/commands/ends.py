"""What `--good-env` and `--bad-env` name: a file, a folder, or a file at a git revision."""

import os
from collections.abc import Callable
from pathlib import Path

from bisector.bisection.question import Question
from bisector.commands.requests import BisectRequest
from bisector.decoding import decoded
from bisector.environments.source.git import GitFailed, git
from bisector.errors import UsageError
from bisector.packages.ends.entries import Given
from bisector.packages.ends.shapes import read_end
from bisector.packages.projects import Files, Pyproject, extras_in
from bisector.paths import project_parts, read_limited
from bisector.progress import Listener

_MOST_BYTES = 64 * 2**20


def open_end(typed: str | None, project: str | None) -> Given | None:
    if typed is None:
        return None
    folder, chosen = project_parts(project or ".")
    extras = extras_in(chosen)
    member = Pyproject.at(Files(), folder.expanduser()).name if project else ""
    path = Path(os.path.expanduser(typed))
    read: Callable[[Path], str | None] = _from_disk
    if os.path.isdir(path):
        return Given(typed, path, "", read, extras=extras)
    if ":" in typed and not os.path.exists(path):
        path, read = at_revision(typed)
    if (content := read(path)) is None:
        raise UsageError(f"cannot read {typed}: there is no such file or folder. Check the path.")
    return Given(typed, path, content, read, extras=extras, member=member)


def _from_disk(path: Path) -> str | None:
    if not os.path.exists(path):
        return None
    return decoded(read_limited(path, str(path), _MOST_BYTES), str(path))


def at_revision(typed: str) -> tuple[Path, Callable[[Path], str | None]]:
    """The path starts from here or else, as git's own do, from the top."""
    revision, _, name = typed.rpartition(":")
    here = Path.cwd()
    if not (top := next((p for p in (here, *here.parents) if (p / ".git").exists()), None)):
        raise UsageError(
            f"{typed} is no file, and this folder is in no git repository. Check the path, or run "
            "from the repository."
        )
    try:
        asked = ["--verify", "--end-of-options", f"{revision}^{{commit}}"]
        commit = git(top, ["rev-parse", *asked])
    except GitFailed as error:
        raise UsageError(
            f"{typed}: git knows no revision '{revision}'. Check its name; a shallow clone may "
            "need `git fetch --unshallow`."
        ) from error

    def read(path: Path) -> str | None:
        blob = f"{commit}:{os.path.relpath(path, top)}"
        try:
            if int(git(top, ["cat-file", "-s", blob])) > _MOST_BYTES:
                raise UsageError(f"{typed} is over the limit of {_MOST_BYTES >> 20} MB.")
            content = git(top, ["cat-file", "blob", blob])
        except GitFailed:
            return None
        return decoded(content.encode("utf-8", "surrogateescape"), typed)

    for path in (Path(name), top / name):
        if read(path) is not None:
            return path, read
    raise UsageError(f"{typed}: revision '{revision}' has no file {name}. Check the path.")


def with_projects(request: BisectRequest, question: Question, listener: Listener) -> BisectRequest:
    """Add what the ends install from folders, as `--project` and `--with` would."""
    ends = [read_end(given) for given in (question.bad_env, question.good_env) if given]
    own = next((end.project for end in ends if end.project), None)
    # A search from the user's own run starts where that did, and not at the top of the project.
    is_elsewhere = own and not question.good_env and not Path.cwd().is_relative_to(own)
    if own and not request.project and not is_elsewhere:
        request = request.model_copy(update={"project": str(own)})
        listener.note(f"Both ends run the project in {own} as it is now.")
    project = project_parts(request.project or os.devnull)[0].resolve()
    folders = next((end.folders for end in ends if end.folders), ())
    folders += (own,) if own and is_elsewhere else ()
    if others := [str(folder) for folder in folders if folder != project]:
        request = request.model_copy(update={"requirements": (*request.requirements, *others)})
        listener.note(f"Both ends install these as they are now: {', '.join(others)}.")
    return request
