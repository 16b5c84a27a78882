"""Combines the factors, to turn a candidate into its cell and an environment into a candidate."""

from dataclasses import replace

from bisector.bisection.candidates import Candidate, Change, Kind
from bisector.bisection.factors.arguments import ArgumentFactor
from bisector.bisection.factors.base import Factor
from bisector.bisection.factors.commits import CommitFactor
from bisector.bisection.factors.dates import DateFactor
from bisector.bisection.factors.demands import InStep
from bisector.bisection.factors.images import ImageFactor
from bisector.bisection.factors.packages import PackageFactor
from bisector.bisection.factors.pythons import PythonFactor
from bisector.bisection.factors.releases import ReleaseFactor
from bisector.bisection.factors.variables import VariableFactor
from bisector.bisection.subject import Subject
from bisector.model import Cell, Environment


class Factors:
    def __init__(self, subject: Subject, installs: bool) -> None:
        """Create the factors. With `installs`, each trial is the install itself."""
        self._subject = subject
        self._installs = installs
        self._releases = ReleaseFactor(subject)
        self.packages = PackageFactor(subject)
        # In the order in which they change a cell.
        factors = [
            self._releases,
            ImageFactor(),
            PythonFactor(),
            CommitFactor(),
            DateFactor(),
            self.packages,
            VariableFactor(),
            ArgumentFactor(),
        ]
        self._by_kind: dict[Kind, Factor] = {factor.kind: factor for factor in factors}

    def of(self, change: Change) -> Factor:
        return self._by_kind[change.suspect.kind]

    def cell(self, candidate: Candidate) -> Cell:
        """Return the cell that runs a candidate. May raise `CannotRun`."""
        cell = self._releases.cell_of(candidate) or candidate.base or self._subject.cell()
        for factor in self._by_kind.values():
            cell = factor.apply(cell, candidate)
        return cell

    def observe(self, candidate: Candidate, cell: Cell, environment: Environment) -> Candidate:
        """Return the candidate that names everything which this one's environment really has."""
        settings = frozenset(
            setting
            for factor in self._by_kind.values()
            for setting in factor.observe(candidate, cell, environment).items()
        )
        return replace(
            candidate, settings=settings, complete=True, held=frozenset(), overrides=True
        )

    def aligned(self, good: Candidate, bad: Candidate) -> tuple[Candidate, Candidate]:
        """Return both candidates, with the packages that a failed install lacks taken from `good`.

        An install that failed did not reach every package, so the missing ones were not removed.
        """
        if not self._installs:
            return good, bad
        whole = good.having(bad.values)
        return good, replace(bad, settings=whole.settings)

    def in_step(self, good: Candidate, bad: Candidate) -> InStep:
        return InStep(good, bad, self.packages.demands)
