"""The text of a bug report on an exported cell."""

import shlex
from collections.abc import Iterator

from bisector.model import signature_of
from bisector.reports.export.plan import Plan
from bisector.reports.export.scripts import docker_run
from bisector.reports.formats.detail import cell_facts
from bisector.reports.formats.markdown_text import bullets, code, fenced, folded, prose
from bisector.reports.inert import excerpt
from bisector.reports.view.view import build_view

# In characters. Together they leave the text well within an issue's 65,536.
SCRIPT, STACK, LOG, LOCK = 8_000, 12_000, 8_000, 12_000


def issue_text(plan: Plan) -> str:
    entry, trial, case = plan.entry, plan.trial, plan.cell.case
    subject = signature_of(trial).title if trial.outcome.failed else f"{case.name} passes"
    parts = [
        f"# {prose(f'{subject} ({entry.label})', 250)}",
        bullets(cell_facts(entry, trial)[:30]),
        *_scope(plan),
        "## To reproduce",
        f"The case is {code(shlex.join(case.command))}, which exits 0 when healthy. "
        "In the attached folder, with uv installed:",
        fenced("sh run.sh", "sh"),
        "Or with Docker:",
        fenced(f"docker build -t repro .\n{docker_run(plan)}", "sh"),
        "\n".join(f"- {prose(limit)}" for limit in plan.limits[:10]),
    ]
    for file in case.files[:1]:
        if len(file.content) <= SCRIPT and b"\0" not in file.content:
            language = "python" if file.path.endswith(".py") else "text"
            text = file.content.decode("utf-8", "replace")
            parts += [code(f"case/{file.path}"), fenced(text, language)]
    if trial.stack:
        parts += ["## Stacks", fenced(excerpt(trial.stack, STACK))]
    if log := entry.read_log(trial):
        parts.append(folded("Log", fenced(excerpt(log, LOG))))
    parts.append(folded("Installed packages", fenced(excerpt(plan.lock, LOCK))))
    return "\n\n".join(filter(None, parts)) + "\n"


def _scope(plan: Plan) -> Iterator[str]:
    """What the rest of the run says about the same failure."""
    view, case = build_view([plan.entry.run]), plan.cell.case.name
    letter = view.letter(plan.trial)
    for failure in view.failures:
        for showing in failure.showings:
            if failure.letter == letter and showing.case == case and showing.explanation.text:
                yield prose(f"Seen in {showing.text}.")
    for answer in view.answers:
        finding = answer.finding
        if finding.case == case and finding.signature == signature_of(plan.trial).title:
            yield f"Bisected: {prose(answer.headline)}."
            yield bullets(answer.facts[1:12])
