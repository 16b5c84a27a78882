"""Put a bisection's finding into words that can be pasted into a bug report."""

from dataclasses import dataclass
from pathlib import Path

from bisector.findings import Cause, Evidence, Finding, Proof, ProofSide, Window
from bisector.reports.view.entries import without_image
from bisector.reports.view.settings import SETTING_KINDS, change_text, setting_text, undoing_text
from bisector.reports.view.values import step_facts
from bisector.results.runs import Run
from bisector.results.summary import percent
from bisector.text import count, short

MOST_LISTED = 20


@dataclass(frozen=True)
class Answer:
    finding: Finding
    run: Run

    @property
    def log(self) -> Path | None:
        return self.run.path.absolute() / self.finding.log if self.finding.log else None

    @property
    def headline(self) -> str:
        f = self.finding
        case = f"{f.case}: " if f.case else ""
        return case + self._verdict()

    @property
    def _interrupted(self) -> bool:
        return self.finding.status == "inconclusive" and self.run.info.state == "interrupted"

    def _verdict(self) -> str:
        f = self.finding
        if f.status == "not_reproduced":
            return "not reproduced"
        if f.status == "range" and f.measure and not f.steps:
            return (
                f"the {f.measure} drifts over {count(len(f.suspects), 'candidate')}, with no step"
            )
        if f.status == "always_bad":
            return "fails at both ends, so no boundary was found"
        if f.status == "range" and f.culprits:
            together = " together with ".join(culprit.package for culprit in f.culprits)
            return f"caused by {together}, in one of {len(f.suspects)} releases; {self._gaps()}"
        if f.status == "range":
            return f"narrowed to {count(len(f.suspects), 'suspect')}; {self._gaps()}"
        if self._interrupted:
            return "interrupted before it had an answer"
        if f.status != "found":
            return f"{f.status}: the evidence names no culprit"
        parts = []
        also = "".join(
            f" and {label}" for line in f.lines[1:] if (label := line.first_bad or line.first_fixed)
        )
        indirect = f.culprits or (f.causes and not f.first_bad and not f.first_fixed)
        if swap := self._swap:
            parts.append(
                f"it fails with {_build_title(swap[1])}, and not with {_build_title(swap[0])}"
            )
        elif indirect:
            parts.append(f"caused by {' together with '.join(map(_cause_title, self._causes))}")
        elif f.first_bad:
            parts.append(f"first bad is {self._named(f.first_bad)}{also}")
        if f.first_fixed:
            parts.append(f"{'gone' if indirect else 'fixed'} in {self._named(f.first_fixed)}{also}")
        if f.commit and (f.kind != "commits" or indirect):
            parts.append(f"commit {f.commit.hash[:12]}")
        return ", ".join(parts) or "found"

    def _gaps(self) -> str:
        """Say why the suspects of a range could not be told apart."""
        f = self.finding
        labels = {label.rpartition(" ")[2] for label in f.suspects}
        gaps = [c for s in f.stages for c in s.candidates if c.label in labels and c.other]
        gaps = [c for c in gaps if not c.passes and not c.failures]
        reasons = {
            "failed differently": any(c.failed_differently for c in gaps),
            "could not be tested": not gaps or not all(c.failed_differently for c in gaps),
        }
        return f"some {' or '.join(reason for reason, holds in reasons.items() if holds)}"

    @property
    def _causes(self) -> tuple[Cause, ...]:
        f = self.finding
        # The runs of earlier releases have only culprits.
        old = (Cause("package", c.package, c.last_good, c.first_bad) for c in f.culprits)
        return f.causes or tuple(old)

    @property
    def _swap(self) -> tuple[Cause, Cause] | None:
        """Return what goes and what comes, if the cause is conda's package in place of pip's."""
        causes = self.finding.causes
        if sorted(cause.kind for cause in causes) != ["conda", "package"]:
            return None
        gone, come = sorted(causes, key=lambda cause: cause.bad is not None)
        return (gone, come) if gone.bad is None and come.good is None else None

    @property
    def way_out(self) -> list[str]:
        """Return sentences on what happened when the bad end was tried with the causes undone."""
        f = self.finding
        if f.undone == "passes" and (swap := self._swap):
            gone, come = map(_build_title, swap)
            return [f"Remove {come}, and install {gone}. With that, the bad end passed."]
        if f.undone == "passes" and f.pins:
            return [f"Pin {' and '.join(f.pins)}. With that, the bad end passed."]
        if f.undone == "passes":
            causes = [c for c in f.causes if c.kind in ("package", "conda")] or f.causes
            steps = " and ".join(map(_undoing, causes))
            return [f"{steps[0].upper()}{steps[1:]}. With that, the bad end passed."]
        if f.undone != "fails":
            return []
        failures = [
            each.signature + (f" ({_listed(each.tests, 3)})" if each.tests else "")
            for each in f.other_failures
        ]
        return [
            "Undoing the cause is not enough. The bad end then still fails, with: "
            f"{_listed(tuple(failures), 5, '; ')}. `bisector upgrade`, from the same good end, "
            "finds every cause."
        ]

    @property
    def next_steps(self) -> list[str]:
        if self.finding.status != "found":
            return []
        return ["`bisector workaround` looks for a release or a variable to go on working with."]

    @property
    def notes(self) -> list[str]:
        return [*self.finding.notes, *self.way_out, *self.next_steps]

    @property
    def warnings(self) -> list[str]:
        searched = (
            s for s in self.run.cells if s.searched and s.cell.case.name == self.finding.case
        )
        found = (without_image(stored.cell, stored.trials) for stored in searched)
        return list(dict.fromkeys(filter(None, found)))

    def _named(self, label: str) -> str:
        f = self.finding
        if f.kind == "commits":
            return f"commit {label[:12]}" if _is_hash(label) else label
        return f"{f.subject} {label}".strip() if f.kind in ("releases", "pythons") else label

    @property
    def facts(self) -> list[tuple[str, str]]:
        f = self.finding
        seen = {c.label: c for stage in reversed(f.stages) for c in stage.candidates}
        ends = {
            "last good": f.last_good,
            "first bad": f.first_bad,
            "last bad": f.last_bad,
            "first fixed": f.first_fixed,
        }
        facts = [("signature", f.signature)] if f.signature else []
        facts += [("warning", warning) for warning in self.warnings]
        if f.bad_end_signature:
            facts.append(("at the bad end", f.bad_end_signature))
        facts += [
            (name, _candidate(label, seen.get(label))) for name, label in ends.items() if label
        ]
        suspects = () if self._interrupted else f.suspects  # a note has the likeliest
        facts += [("suspect", _candidate(s, seen.get(s))) for s in suspects[:MOST_LISTED]]
        if rest := suspects[MOST_LISTED:]:
            facts.append(("suspect", f"and {len(rest):,} more, through {short(rest[-1])}"))
        if f.status not in ("found", "range"):
            tried = [c for s in f.stages for c in s.candidates if c.passes or c.failures or c.other]
            latest = list({c.label: c for c in tried}.values())
            facts += [("tried", _candidate(c.label, c)) for c in latest[:MOST_LISTED]]
        if commit := f.commit:
            facts += [("commit", f"{commit.hash} {commit.subject}")]
            facts += [("author", f"{commit.author}, {commit.date[:10]}")]
            if commit.files:
                facts.append(("files", _listed(commit.files, 8)))
            if commit.link:
                facts.append(("link", commit.link))
            if commit.pull_request:
                facts.append(("pull request", commit.pull_request))
        if f.culprits or len(f.causes) > 1 or not (f.last_good or f.last_bad):
            facts += [("cause", _cause_change(cause)) for cause in self._causes]
        facts += step_facts(f)
        if [window.signature for window in f.windows] != [f.signature]:
            facts += [("window", _window(window)) for window in f.windows]
        if f.differences:
            facts.append(("also differs", _listed(f.differences, MOST_LISTED)))
        if f.proof:
            facts.append(("proof", _proof(f.proof, paired=f.measure not in (None, "output"))))
        if f.held:
            facts.append(("held", f.held))
        return [*facts, ("evidence", self._evidence())]

    def _evidence(self) -> str:
        f = self.finding
        text = f"{count(f.trials, 'trial')} in {count(f.environments, 'environment')}"
        if f.reused_trials:
            text += f" ({f.reused_trials:,} from earlier runs)"
        if f.compiles:
            text += f", with {count(f.compiles, 'compile')}"
        if f.rebuilds:
            text += f", {f.rebuilds} of them built again for the proof"
        if f.confidence is not None:
            text += f"; confidence {percent(f.confidence)}"
        if f.failure_rate:
            text += f"; where bad, {percent(f.failure_rate)} of trials fail"
        if f.ruled_out_change is not None:
            size = f"a change of more than {100 * f.ruled_out_change:.2g}%"
            text += f"; rules out {size if f.ruled_out_change else 'any change'} in the {f.measure}"
        if f.ruled_out_rate is not None:
            text += f"; rules out a failure rate of {percent(f.ruled_out_rate)} or more"
            text += self._where_ruled_out(f.ruled_out_rate)
        return text

    def _where_ruled_out(self, rate: float) -> str:
        """Name the candidates whose passes rule out the rate, since it holds for no other."""
        f = self.finding
        allowed = 1.001 * (1 - (f.confidence or 0))
        seen = {c.label: c for stage in f.stages for c in stage.candidates if c.passes}
        most = max((c.passes for c in seen.values()), default=0)
        labels = [
            short(c.label)
            for c in seen.values()
            if not c.failures and (c.passes == most or (1 - rate) ** c.passes <= allowed)
        ]
        return f" at {_listed(tuple(labels), 3)}" if labels else ""


def _cause_title(cause: Cause) -> str:
    if cause.kind in SETTING_KINDS:
        return setting_text(cause, cause.bad)
    return f"{cause.name} {short(cause.bad or 'removed')}"


def _build_title(cause: Cause) -> str:
    maker = "conda" if cause.kind == "conda" else "pip"
    return f"{maker}'s {cause.name} {cause.good or cause.bad}"


def _cause_change(cause: Cause) -> str:
    if cause.kind in SETTING_KINDS:
        return change_text(cause)
    absent = "not installed"
    good, bad = (absent if v is None else short(v) or "empty" for v in (cause.good, cause.bad))
    return f"{cause.name} {good} -> {bad}"


def _undoing(cause: Cause) -> str:
    if cause.kind in SETTING_KINDS:
        return undoing_text(cause)
    if cause.good is None:
        return f"uninstall {cause.name}"
    return f"set {cause.name} back to {cause.good or 'nothing'}"


def trials_text(seen: Evidence) -> str:
    ran = seen.passes + seen.failures
    parts = []
    if seen.measured:
        parts.append(f"measured {count(seen.measured.trials, 'time')}")
    elif seen.failures:
        parts.append(f"failed {seen.failures} of {ran}")
    elif ran:
        parts.append(f"passed {ran} of {ran}")
    if seen.other:
        parts.append(f"failed differently: {seen.other}" if seen.failed_differently else seen.other)
    return "; ".join(parts)


def _candidate(label: str, seen: Evidence | None) -> str:
    label = short(label)
    if not seen:
        return label
    marks = ", ".join(filter(None, [seen.date and seen.date[:10], "yanked" if seen.yanked else ""]))
    text = f"{label} ({marks})" if marks and marks != label else label
    return f"{text}: {trials_text(seen)}" if trials_text(seen) else text


def _proof(proof: Proof, paired: bool) -> str:
    def named(side: ProofSide) -> str:
        return side.label[:12] if _is_hash(side.label) else side.label

    good, bad = proof.good, proof.bad
    failed = f"{named(bad)} failed {bad.failures} of {bad.trials}"
    if not good:
        return f"in fresh trials, {failed}; nothing that passes was found to compare it with"
    passed = f"{named(good)} passed {good.trials - good.failures} of {good.trials}"
    differs = f"they differ only in {_listed(proof.differs, 8)}"
    differs = differs if proof.differs else "their packages are the same"
    if paired:
        worse = f"{named(bad)} did worse than {named(good)} in {bad.failures} of {bad.trials}"
        return f"{worse} fresh, alternating pairs; {differs}"
    return f"in fresh, alternating trials, {passed} and {failed}; {differs}"


def _window(window: Window) -> str:
    ends = {"last good": window.last_good, "first bad": window.first_bad}
    ends["first fixed"] = window.first_fixed
    known = ", ".join(f"{name} {label}" for name, label in ends.items() if label)
    return f"{window.signature} ({known})" if known else window.signature


def _listed(items: tuple[str, ...], most: int, separator: str = ", ") -> str:
    more = f"{separator}and {len(items) - most} more" if len(items) > most else ""
    return separator.join(items[:most]) + more


def _is_hash(label: str) -> bool:
    return len(label) >= 7 and not label.strip("0123456789abcdef")
