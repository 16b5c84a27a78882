"""What differs between the two sides of a boundary."""

from packaging.utils import canonicalize_name

from bisector.bisection.boundary import Boundary
from bisector.model import Cell, Environment
from bisector.packages.lock import Lock
from bisector.packages.requirement import name_of


def sides(boundary: Boundary) -> list[tuple[Cell, Environment]]:
    """The good one, then the bad; or none, unless it has both."""
    records = [boundary.readings[side].record for side in (boundary.good, boundary.bad) if side]
    found = [(r.cell, r.environment) for r in records if r.cell and r.environment]
    return found if len(found) == 2 else []


def subjects(boundary: Boundary, subject: str) -> set[str]:
    """The names of what is searched. A platform may install a package under another."""
    found: set[str] = {canonicalize_name(subject.partition("[")[0])}
    labels = [side.label for side in (boundary.good, boundary.bad) if side]
    pins = [set(cell.recipe.pins) for cell, _ in sides(boundary)]
    moved = pins[0] ^ pins[1] if pins else ()
    found |= {name_of(pin) for pin in moved if pin.partition("==")[2] in labels}
    for _, environment in sides(boundary):
        built = Lock.parse(environment.lock).pins.values() if environment.commit else ()
        found |= {pin.name for pin in built if str(environment.commit) in pin.line}
    return found


def differences(boundary: Boundary) -> dict[str, str]:
    """By name, each as "before -> after" from the older side to the newer."""
    facts: list[dict[str, str | None]] = []
    for cell, environment in sides(boundary)[:: -1 if boundary.fix else 1]:
        lock = Lock.parse(environment.lock)
        own = {
            "python": environment.python,
            "platform": cell.platform.name,
            "image": environment.image,
        }
        packages = {
            name: version
            if lock.pins.get(name, None) is None or lock.pins[name].version
            else lock.label(name)
            for name, version in environment.packages.items()
        }
        facts.append({**environment.image_packages, **cell.env, **own, **packages})
    before, after = facts or ({}, {})
    return {
        name: f"{before.get(name) or 'absent'} -> {after.get(name) or 'absent'}"
        for name in sorted(
            {*before, *after}, key=lambda name: (name not in ("python", "platform"), name)
        )
        if before.get(name) != after.get(name)
    }
