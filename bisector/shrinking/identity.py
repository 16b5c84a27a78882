"""Decide whether a failure of an edited script is still the one that was bisected."""

import re
from dataclasses import replace

from bisector.identity import Identity
from bisector.outcomes import Signature
from bisector.trials.diagnosis.signatures import MODULE, scrub


class SameBug:
    """This matches failures against the bisected one.

    The script's frames change with each edit, so they count only if the failure is raised there.
    """

    def __init__(self, script: str, source: str, seen: list[Signature]) -> None:
        """Learn the bug from `seen`, the failures of one environment, with the target first."""
        self._module = script.removesuffix(".py").rpartition("/")[2]
        self._functions = {MODULE, "<lambda>", *re.findall(r"\b(?:def|class) +(\w+)", source)}
        self._identity = Identity()
        self._identity.learn(map(self._stable, seen))
        self.target = seen[0]

    @property
    def is_in_script(self) -> bool:
        return self._is_own(self.target)

    def matches(self, other: Signature, reworded: bool = False) -> bool:
        """Return True if `other` is the same bug.

        With `reworded`, the script's lines may differ.
        """
        target = self.target
        if not self._identity.same(self._stable(target), self._stable(other)):
            return False
        if target.kind != "hang":  # a loop is seen at different depths
            pairs = zip(self._library_path(target), self._library_path(other), strict=False)
            if any(one != another for one, another in pairs):
                return False
        if not self.is_in_script:
            return True
        if other.place not in (target.place, MODULE) and not _spins(target) and not reworded:
            return self._same_statement(other, strictly=True)
        return reworded or _spins(target) or self._same_statement(other, strictly=False)

    def _same_statement(self, other: Signature, strictly: bool) -> bool:
        """Return True if one failing statement's words include all of the other's.

        One edit removes words from a statement or adds some. It never does both.
        """
        before, after = (
            set(re.findall(r"\w+", "".join(s.calls[-1:]))) for s in (self.target, other)
        )
        return (bool(before and after) or not strictly) and (before <= after or after <= before)

    def _is_own(self, signature: Signature) -> bool:
        module = signature.owner.partition(":")[0].rpartition(".")[2]
        return signature.place in self._functions and module in (self._module, "")

    def _library_path(self, signature: Signature) -> list[str]:
        return [name for name in reversed(signature.path) if name not in self._functions]

    def _stable(self, signature: Signature) -> Signature:
        detail = re.sub(r" ?\[cell \d+\]", "", signature.detail)
        place, owner = signature.place, signature.owner
        if self._is_own(signature):
            # With no message, the detail is the statement, which is compared apart.
            statement = scrub("".join(signature.calls[-1:]).partition("  #")[0])
            place, owner, detail = "", "", detail.removeprefix(statement).strip()
        title = f"{signature.kind} {place} {detail}"
        return replace(
            signature, title=title, place=place, owner=owner, detail=detail, path=(), calls=()
        )


def _spins(signature: Signature) -> bool:
    return signature.kind == "hang" and signature.detail.startswith("spinning")
