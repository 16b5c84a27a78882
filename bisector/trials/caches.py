"""Some folders of a trial's HOME outlive it, so that nothing is fetched or compiled twice."""

from contextlib import ExitStack

from bisector.environments.builder import Ready
from bisector.environments.cache import Cache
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


def kept_folders(
    case: Case, ready: Ready, cache: Cache, leases: ExitStack
) -> tuple[dict[str, str], dict[str, str]]:
    """Return where each folder is kept, by its path in HOME, and variables that point to some."""
    if case.caches is None:
        return {}, {}
    key = ready.environment.key
    owner = digest(case.name, str(results_dir()), case.cache_scope and (case.cache_scope, key))
    downloads = cache.writable(owner, f"what {case.name} downloaded", leases)
    compiled = cache.writable(digest(key, case.cache_scope), "compiled kernels", leases)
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
