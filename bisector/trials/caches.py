"""Some folders of a trial's HOME outlive it, so that nothing is fetched or compiled twice."""

import os
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from bisector.environments.builder import Ready
from bisector.environments.cache import WRITABLE, Cache
from bisector.errors import BisectorError
from bisector.hiding.known import Kind, is_form_of, known
from bisector.hiding.shapes import TOKEN
from bisector.model import Case
from bisector.paths import results_dir
from bisector.text import digest

# Models and data sets, which are the same for every release.
_DOWNLOADS = (
    *(
        ".cache/huggingface",
        ".cache/torch",
        ".cache/modelscope",
        ".cache/kagglehub",
        ".cache/whisper",
    ),
    *(".keras/datasets", ".keras/models", "nltk_data", "scikit_learn_data", "tensorflow_datasets"),
)
# Kernels, which belong to the release that compiled them.
_COMPILED = (
    *(".nv", ".triton", ".cupy", ".cache/miopen", ".config/miopen", ".cache/comgr"),
    ".cache/torch_extensions",
)
_COMPILED_ELSEWHERE = {
    "PYTORCH_KERNEL_CACHE_PATH": "kernels",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
}
_FRESH = "fresh_"
# Each may hold a large model, so only those that were used last are kept.
_MOST_FRESH = 8


def kept_folders(
    case: Case, ready: Ready, cache: Cache, leases: ExitStack
) -> tuple[dict[str, str], dict[str, str]]:
    """Return where each folder is kept, by its path in HOME, and variables that point to some."""
    if case.caches is None:
        return {}, {}
    key = ready.environment.key
    if scope := case.cache_scope:
        keys = f"{scope}.downloads", f"{scope}.{key}"
    else:
        keys = digest(case.name, str(results_dir()), ""), digest(key, "")
    downloads = cache.writable(keys[0], f"what {case.name} downloaded", leases)
    compiled = cache.writable(keys[1], "compiled kernels", leases)
    # The inside of one that is kept whole needs no link of its own.
    names = [*case.caches, *_DOWNLOADS]
    links = {name: f"{downloads}/{name}" for name in names} | {
        n: f"{compiled}/{n}" for n in _COMPILED
    }
    links |= {f".cache/{name}": f"{compiled}/{name}" for name in _COMPILED_ELSEWHERE.values()}
    links = {
        n: path
        for n, path in links.items()
        if not n.startswith(tuple(f"{own}/" for own in case.caches))
    }
    return links, {variable: f"{compiled}/{name}" for variable, name in _COMPILED_ELSEWHERE.items()}


def logins_to_remove(case: Case, env: Mapping[str, str | None]) -> dict[str, object]:
    """Return the part of a trial's request by which its supervisor knows a login in a kept folder.

    It is told only of secrets that the case is given anyway.
    """
    texts = [*case.command, *filter(None, env.values())]
    given = [os.fsencode("\0".join(texts)), *(file.content for file in case.files)]
    secrets = {os.fsencode(s.value): s.name for s in known().secrets if s.kind is not Kind.WORD}
    names = [name for value, name in secrets.items() if any(value in text for text in given)]
    own = [value for value, name in secrets.items() if any(is_form_of(name, n) for n in names)]
    return {"secrets": own, "token_shapes": rb"(?<![A-Za-z0-9])(?:%s)" % TOKEN.pattern.encode()}


class FreshCaches:
    """Owns the caches that start empty for a few trials of one command, and removes them after it.

    They are entries like any other, named `OWNER.SCOPE.PART`, so the disk budget covers them. The
    owner holds a lease on its name. That tells the next owner which ones a killed command left.
    """

    def __init__(self) -> None:
        self._owner = _FRESH + os.urandom(6).hex()
        self._scopes: dict[Cache, list[str]] = {}  # the least recently used first
        self._leases = ExitStack()
        self._lock = threading.Lock()

    def claim(self, case: Case, cache: Cache) -> Case:
        """Return the case with the full name of its own cache, if it asks for one."""
        if not case.cache_scope or case.caches is None:
            return case
        scope = f"{self._owner}.{digest(case.cache_scope)}"
        with self._lock:
            if cache not in self._scopes:
                cache.lease(f"{WRITABLE}/{self._owner}", self._leases)
            known = self._scopes.get(cache, [])
            scopes = [*(other for other in known if other != scope), scope]
            self._scopes[cache] = scopes[-_MOST_FRESH:]
            if not known or len(scopes) > _MOST_FRESH:
                self._sweep(cache)
        return replace(case, cache_scope=scope)

    def close(self) -> None:
        with self._lock:
            for cache, scopes in self._scopes.items():
                scopes.clear()
                with suppress(BisectorError, OSError):  # the next owner removes what is left
                    self._sweep(cache)
            self._leases.close()

    def _sweep(self, cache: Cache) -> None:
        """Remove this owner's caches that it no longer keeps, and those whose owner is gone."""
        for entry in cache.entries():
            if not entry.name.startswith(f"{WRITABLE}/{_FRESH}"):
                continue
            scope = entry.name.partition("/")[2].rpartition(".")[0]
            owner = scope.partition(".")[0]
            if owner == self._owner:
                is_spare = scope not in self._scopes[cache]
            else:
                is_spare = cache.remove(f"{WRITABLE}/{owner}")
            if is_spare:
                cache.remove(entry.name)
