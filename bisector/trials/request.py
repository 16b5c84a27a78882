"""Build the request that tells a supervisor what to do for one trial."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bisector.backends.base import Confinement, Facts
from bisector.backends.gpus.devices import DEVICE_FILES, Device
from bisector.backends.gpus.state import state_query
from bisector.environments import supervision, worktree
from bisector.environments.builder import Builder, Ready
from bisector.environments.cache import WRITABLE
from bisector.environments.originals import can_cover, covered_for
from bisector.model import Cell
from bisector.packages.conda.specs import is_conda
from bisector.packages.requirement import name_of
from bisector.text import digest
from bisector.trials.caches import kept_folders, logins_to_remove
from bisector.trials.variables import case_variables, expand


def subjects(cell: Cell, ready: Ready) -> set[str]:
    """Return the packages whose versions are being compared, of those that can be imported."""
    named = {*map(name_of, cell.packages), *ready.built}
    return {name for name in named if name in ready.modules or not is_conda(name)}


def make_request(
    cell: Cell, builder: Builder, ready: Ready, devices: Sequence[Device], leases: ExitStack
) -> tuple[Facts, Confinement]:
    case, cache, local = cell.case, builder.cache, not builder.backend.contains_trials

    def share(path: Path) -> str:
        return builder.uv.share(path, leases)

    caches, leading = kept_folders(case, ready, cache, leases)
    env = {**leading, **case_variables(cell, ready, devices, None if local else share)}
    mounts = {}
    if local or not builder.backend.runs_here:
        data = {name: share(Path(path)) for name, path in case.data.items()}
    else:
        data = {name: f"/bisector-data/{name}" for name in case.data}
        mounts = {data[name]: os.path.realpath(path) for name, path in case.data.items()}
    covered = covered_for(cell.recipe)
    borrowed = [path for path in ready.borrowed if not path.startswith(tuple(covered))]
    # Only a copy lets the tasks of a job see each other's writes.
    is_in_place = local and case.whole_folder and cell.srun is None
    if is_in_place and case.project and can_cover(case.project):
        covered.append(case.project)
        tree: Facts | None = {"origin": case.project}
    else:
        tree = _tree(cell, builder, ready, leases)
    request = {
        "command": [expand(word, env) for word in case.command],
        "files": [(file.path, file.content, file.executable) for file in case.files],
        "workdir": case.workdir,
        "tree": tree,
        "covered": list(dict.fromkeys(covered)),
        "cache": builder.backend.root,
        "data": data,
        "caches": caches,
        **logins_to_remove(case, env),
        "env": env,
        "environment": ready.folder,
        "host_tools": supervision.host_tools(
            cache, ready.python, ready.code, env.get("PATH") or "", leases
        ),
        "read_only": [builder.backend.root, *data.values(), *borrowed],
        "writable": f"{builder.backend.root}/{WRITABLE}",
        "sandbox": local and os.environ.get("BISECTOR_ISOLATE") != "0",
        "contained": not local,
        "fingerprints": local,
        "own_cgroup": not builder.backend.runs_here,
        "temp": (os.environ.get("TMPDIR") if local else None) or "/tmp",
        "timeout": case.timeout,
        "idle_timeout": case.idle_timeout,
        "memory": case.memory,
        "devices": DEVICE_FILES[devices[0].accelerator] if devices else (),
        "gpu_query": state_query(devices, local) if cell.srun is None else [],
        "artifacts": list(case.artifacts),
        "binaries": any(source.over for source in cell.recipe.sources),
    }
    own = {"LANG": "C.UTF-8"}
    if local and (libraries := os.environ.get("LD_LIBRARY_PATH")):
        own["LD_LIBRARY_PATH"] = libraries  # the interpreter itself may need it
    return request, Confinement(tuple(devices), case.network, case.memory, own, mounts)


def _tree(cell: Cell, builder: Builder, ready: Ready, leases: ExitStack) -> Facts | None:
    project, stamp = cell.case.project, cell.case.project_stamp
    if not project or not stamp:
        return None
    # If the project is not the one installed, the search is of its own releases or commits.
    names = [ready.worktree] if ready.worktree else subjects(cell, ready)
    owner = digest(project, builder.backend.image_digest)
    return {
        "origin": project,
        "snapshot": worktree.snapshot(builder.cache, cell, leases),
        "copies": builder.cache.writable(owner, f"trials' copies of {project}", leases),
        "modules": {
            module: not ready.worktree for name in names for module in ready.modules.get(name, ())
        },
    }
