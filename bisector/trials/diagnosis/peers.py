"""Compare processes that do the same work, such as ranks or loader workers, to find the outlier."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bisector.backends.base import text
from bisector.supervisor.stacks import RANKS
from bisector.text import names as listed
from bisector.trials.diagnosis.signatures import MODULE, Code
from bisector.trials.diagnosis.threads import Process, StuckThread, on_its_host, suspects

Name = tuple[str, int]  # such as ("rank", 1)
_MOST_GROUPS = 4


@dataclass(frozen=True)
class Comparison:
    sentence: str
    odd: tuple[int, ...]  # pids, the likeliest cause first


def names_of(processes: Sequence[Process]) -> dict[int, Name]:
    """Name processes by their rank or worker number.

    A child inherits its parent's rank, so each rank goes to the first Python process that has it.
    """
    pythons = [p for p in processes if p["dumps"] or b"(Python)" in p["trace"]]
    # In a job of several tasks, a rank is one even if the others have ended.
    fewest = 1 if any("host" in process for process in pythons) else 2
    counts = {v: len({p.get("ranks", {}).get(v) for p in pythons} - {None}) for v in RANKS}
    variable = next((v for least in (2, fewest) for v in RANKS if counts[v] >= least), None)
    named: dict[int, Name] = {}
    for process in pythons:
        known = re.search(r"Known as (\w+) (\d+)", text(process["trace"]))
        rank = process.get("ranks", {}).get(variable)
        for name in (rank is not None and ("rank", rank), known and (known[1], int(known[2]))):
            if name and (name[0] != "rank" or name not in named.values()):
                named.setdefault(process["pid"], name)
    # A variable of that name which does not tell processes apart means something else.
    kinds = Counter(kind for kind, _ in named.values())
    return {
        pid: name for pid, name in named.items() if name[0] != "rank" or kinds["rank"] >= fewest
    }


def compare(
    processes: Sequence[Process], code: Code, names: Mapping[int, Name]
) -> list[Comparison]:
    """Compare the processes within each family: the ranks, and the children of one parent."""
    families: dict[object, dict[int, StuckThread]] = defaultdict(dict)
    for process in processes:
        main = [suspect for suspect in suspects(process, code) if suspect.main and suspect.frames]
        if main:
            is_rank = names.get(process["pid"], ("", 0))[0] == "rank"
            families[None if is_rank else process["parent"]][process["pid"]] = main[0]
    hosts = {process["pid"]: process["host"] for process in processes if "host" in process}
    return [
        _compare(members, names, hosts, names.get(parent) if isinstance(parent, int) else None)
        for parent, members in families.items()
        if len(members) > 1 or (hosts and parent is None)
    ]


def _compare(
    members: Mapping[int, StuckThread],
    names: Mapping[int, Name],
    hosts: Mapping[int, str],
    parent: Name | None,
) -> Comparison:
    alike: dict[object, list[int]] = defaultdict(list)
    for pid, at in members.items():
        # A loop moves among its own lines.
        last = at.frames[-1]._replace(line=0) if at.spinning else at.frames[-1]
        alike[*at.frames[:-1], last].append(pid)
    groups = sorted(alike.values(), key=lambda pids: (members[pids[0]].waiting, len(pids)))
    places = [_place(members[pids[0]]) for pids in groups]
    parts = []
    for pids, place in zip(groups[:_MOST_GROUPS], places, strict=False):
        at = members[pids[0]]
        if places.count(place) > 1 or (hosts and at.frames[-1].function != MODULE):
            others = [members[each[0]].frames for each in groups if each is not pids]
            own = [f for f in at.frames if all(f not in frames for frames in others)]
            fork = (own or at.frames[-1:])[0]
            place += f", from {fork.file.rpartition('/')[2]}:{fork.line}"
        if len(pids) > 1:
            verb = "spin" if at.spinning else "wait"
        elif at.spinning:
            verb = "spins"
        else:
            verb = "waits" if at.waiting else "is"
        parts.append(f"{_listed(pids, names)}{_on(pids, hosts)} {verb} in {place}")
    parts.reverse()
    if more := sum(map(len, groups[_MOST_GROUPS:])):
        parts.append(f"{more} more are elsewhere")
    sentence = "; ".join(parts)
    sizes = sorted(map(len, groups))
    if hosts and sizes[0] == 1 < min(sizes[1:], default=0):
        [alone] = (pids for pids in groups if len(pids) == 1)
        sentence += f". The odd one out is {_listed(alone, names)}{_on(alone, hosts)}"
    under = f"under {parent[0]} {parent[1]}, " if parent else ""
    odd = tuple(pids[0] for pids in groups) if len(groups) > 1 else ()
    return Comparison(under + sentence, odd)


def _on(pids: Sequence[int], hosts: Mapping[int, str]) -> str:
    own = list(dict.fromkeys(hosts[pid] for pid in pids if pid in hosts))
    return f" on {listed(own, 3)}" if own else ""


def _place(at: StuckThread) -> str:
    last = at.frames[-1]
    return (
        f"{last.file.rpartition('/')[2]}:{last.line}" if last.function == MODULE else last.function
    )


def _listed(pids: Sequence[int], names: Mapping[int, Name]) -> str:
    """Name the processes in a phrase, such as "ranks 0, 2 and 4 to 7"."""
    known = [names[pid] for pid in pids] if all(pid in names for pid in pids) else []
    known = known or [("process", on_its_host(pid)) for pid in pids]
    kind, runs = known[0][0], list[list[int]]()
    for number in sorted(number for _, number in known):
        if not runs or runs[-1][-1] != number - 1:
            runs.append([])
        runs[-1].append(number)
    words = []
    for run in runs:
        if len(run) > 3:
            words.append(f"{run[0]} to {run[-1]}")
        else:
            words.extend(map(str, run))
    if len(pids) > 1:
        kind += "es" if kind == "process" else "s"
    return f"{kind} {' and '.join(filter(None, [', '.join(words[:-1]), words[-1]]))}"
