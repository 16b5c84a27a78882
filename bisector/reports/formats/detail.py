"""Show one cell in full."""

from rich.console import Console

from bisector.outcomes import Trial, signature_of
from bisector.reports.formats.terminal import STYLES, Page
from bisector.reports.inert import excerpt, near
from bisector.reports.view.entries import Entry
from bisector.reports.view.view import CONTROL, NOT_RUN
from bisector.results.summary import rate_text
from bisector.text import count, names, size_text

LOG_CHARACTERS = 12_000


def cell_facts(entry: Entry, trial: Trial | None) -> list[tuple[str, str]]:
    cell, summary = entry.cell, entry.summary
    environment, machine = entry.environment, entry.machine
    facts: list[tuple[str, str | None]] = [("outcome", _outcome(entry, trial))]
    if trial:
        facts.append(("signature", trial.signature.title if trial.signature else None))
        facts.append(("reason", trial.reason))
    if summary.flaky:
        facts.append(("flaky", f"fails {rate_text(summary.failed, summary.ran)}"))
    elif summary.ran > 1:
        facts.append(("trials", ", ".join(f"{n} {name}" for name, n in summary.counts.items())))
    for same in summary.failures[:10]:
        if trial not in same:
            facts.append(("also", f"{signature_of(same[0]).title} ({count(len(same), 'trial')})"))
    if cell.control:
        facts.append(("control", f"The bug needs {cell.case.accelerator}. {CONTROL}"))
    facts.append(("yanked", ", ".join(f"{n} {cell.packages.get(n, '')}" for n in cell.yanked)))
    facts += [("about", cell.case.description), ("link", cell.case.link)]
    variables = [f"{n} unset" if v is None else f"{n}={v}" for n, v in cell.env.items()]
    facts.append(("variables", ", ".join(variables)))
    if environment:
        facts.append(("python", f"{environment.python} ({environment.provider})"))
        facts.append(
            ("image", " ".join(filter(None, [environment.image, environment.image_digest])))
        )
        facts.append(("commit", environment.commit))
        facts += [("note", note) for note in environment.notes]
    if machine:
        parts = [machine.system, machine.cpu, count(machine.cores, "core")]
        facts.append(("machine", ", ".join([*parts, size_text(machine.memory)])))
    if trial:
        hardware = [trial.gpu, trial.driver and f"driver {trial.driver}", trial.runtime]
        facts += [("gpu", ", ".join(filter(None, hardware))), ("backend", trial.backend)]
        if trial.nodes:
            queued = f"{trial.queued_seconds:.0f} s in the queue"
            job = f"{trial.job}, on {names(trial.nodes)}, after {queued}"
            facts += [("srun", cell.srun), ("job", job)]
        facts += [("warning", warning) for warning in (entry.without_image, *trial.warnings)]
    return [(name, text) for name, text in facts if text]


def _outcome(entry: Entry, trial: Trial | None) -> str:
    if trial is None or trial.cut_short:
        waited = [each.seconds for each in entry.trials if each.cut_short]
        return f"still running when stopped at {max(waited):.1f} s" if waited else NOT_RUN
    if not trial.outcome.ran:
        return trial.outcome.value
    code = f"exit code {trial.exit_code}" if trial.exit_code else None
    cause = "out of memory" if trial.out_of_memory else trial.signal or trial.exception or code
    return f"{trial.outcome}{f' ({cause})' if cause else ''} after {trial.seconds:.1f} s"


def print_cell(entry: Entry, trial: Trial | None, console: Console, full: bool = False) -> None:
    page = Page(console)
    style = STYLES.get(trial.outcome, "bold") if trial and not trial.cut_short else "bold"
    page.say(f"Cell {entry.number}: {entry.cell.case.name} ({entry.label})", style, hang=2)
    facts = cell_facts(entry, trial)
    trial = trial or next(iter(entry.trials), None)
    if log := entry.log_path(trial):
        facts.append(("log", near(log)))
    if trial:
        facts += [("artifact", near(entry.run.path / name)) for name in trial.artifacts]
    if entry.command:
        facts.append(("repeat", entry.command))
    page.facts(facts)
    text = entry.read_log(trial)
    cut = not full and len(text) > LOG_CHARACTERS
    sections = {
        "Lock": entry.environment and entry.environment.lock,
        "Log (--full shows all of it)" if cut else "Log": (
            excerpt(text, LOG_CHARACTERS) if cut else text
        ),
        "Stacks": trial and trial.stack,
    }
    for heading, body in sections.items():
        if body:
            page.gap()
            page.line((heading, "bold"))
            page.block(body.rstrip(), 2)
    page.print()
