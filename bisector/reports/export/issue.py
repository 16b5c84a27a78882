"""Write the text of a bug report on an exported cell."""

from collections.abc import Iterator, Sequence

from bisector.hiding.references import shell_word
from bisector.outcomes import signature_of
from bisector.reports.export.plan import Plan
from bisector.reports.export.scripts import docker_run
from bisector.reports.formats.cures import workarounds_section
from bisector.reports.formats.detail import cell_facts
from bisector.reports.formats.markdown_text import code, fenced, folded, prose
from bisector.reports.inert import excerpt
from bisector.reports.stacks import readable
from bisector.reports.view.answers import Answer
from bisector.reports.view.cures import cures_of
from bisector.reports.view.pairs import Pair, failing_script
from bisector.reports.view.view import build_view
from bisector.text import one_line
from bisector.trials.diagnosis.signatures import MODULE

# In characters. Together they leave the text well within an issue's 65,536.
SCRIPT, STACK, LOG, LOCK = 8_000, 12_000, 8_000, 12_000


def issue_text(plan: Plan, good: Plan | None, original: Pair, limits: Sequence[str]) -> str:
    """Return the bug report. `original` is the bisected pair, which `plan` may be shrunk from."""
    entry, trial, case = plan.entry, plan.trial, plan.cell.case
    commands = [f"sh run.sh       # {_ending(plan, original)}: {one_line(original.label(entry))}"]
    if good:
        commands.append(f"sh run-good.sh  # passes: {one_line(original.label(good.entry))}")
    parts = [
        f"# {_title(plan, original)}",
        *_scope(original),
        *workarounds_section(cures_of(original.bad.run, original.bad.number)),
        "## To reproduce",
        f"The case is {code(' '.join(map(shell_word, case.command)))}, which exits 0 when healthy.",
        *_script(plan),
        "In the attached folder, with uv installed:",
        fenced("\n".join(commands), "sh"),
        "Or with Docker:",
        fenced(f"docker build -t repro .\n{docker_run(plan)}", "sh"),
        "\n".join(f"- {prose(limit)}" for limit in limits[:10]),
    ]
    if trial.stack:
        parts += ["## Stacks", fenced(excerpt(readable(trial.stack), STACK))]
    if log := entry.read_log(trial):
        parts.append(folded("Log", fenced(excerpt(log, LOG))))
    parts.append(folded("Where it ran", _facts(cell_facts(entry, trial)[:30])))
    parts.append(folded("Installed packages", fenced(excerpt(plan.lock, LOCK))))
    return "\n\n".join(filter(None, parts)) + "\n"


def _ending(plan: Plan, original: Pair) -> str:
    finding = original.finding
    if finding and finding.measure and finding.signature:
        return one_line(finding.signature)
    return {"hang": "hangs", "crash": "fails", "pass": "passes"}[plan.trial.outcome]


def _title(plan: Plan, original: Pair) -> str:
    subject = f"{plan.cell.case.name}: {_ending(plan, original)}"
    if plan.trial.outcome.failed:
        subject = signature_of(plan.trial).title.replace(f" in {MODULE}", "")
    title = one_line(f"{subject} ({original.label(plan.entry)})", 250)
    return title if prose(title) == title else code(title)


def _facts(facts: Sequence[tuple[str, str]]) -> str:
    """Format facts as a list. Text with a `<`, such as `<module>`, is code and needs no escape."""
    return "\n".join(f"- {name}: {(code if '<' in text else prose)(text)}" for name, text in facts)


def _script(plan: Plan) -> Iterator[str]:
    case = plan.cell.case
    scripts = [file for word in case.command if (file := case.file_named(word))]
    file = failing_script(case, plan.trial) or next(iter(scripts), None)
    file = plan.files.get(file.path) if file else None
    if file and b"\0" not in file.content and not file.path.endswith(".ipynb"):
        language = "python" if file.path.endswith(".py") else "text"
        yield code(f"case/{file.path}")
        yield fenced(excerpt(file.content.decode("utf-8", "replace"), SCRIPT), language)


def _scope(pair: Pair) -> Iterator[str]:
    """Yield what the rest of the run says about the same failure."""
    view, case = build_view([pair.bad.run]), pair.bad.cell.case.name
    letter = pair.trial and view.letter(pair.trial)
    for failure in view.failures:
        for showing in failure.showings:
            if failure.letter == letter and showing.case == case and showing.explanation.text:
                yield prose(f"Seen in {showing.text}.")
    if pair.finding:
        answer = Answer(pair.finding, pair.bad.run)
        yield f"Bisected: {prose(answer.headline)}."
        yield _facts([*answer.facts[:-3][:15], *answer.facts[-3:]])
        yield from map(prose, answer.way_out)
