"""Render what a dry run found, as text and as JSON."""

from dataclasses import dataclass

from bisector.hiding.replace import redact
from bisector.model import Cell
from bisector.reports.inert import inert
from bisector.text import count, one_line

_UNKNOWN = "backend gpu driver outcome signal exception exit_code signature stack seconds log"


@dataclass(frozen=True)
class DryRun:
    rows: list[tuple[Cell, bool, str | None]]  # whether each is built, and why it cannot run
    missing: int  # environments

    def text(self) -> str:
        lines = []
        for cell, ready, obstacle in self.rows:
            state = "skipped" if obstacle else "built" if ready else "to build"
            marks = ["control"] if cell.control else []
            marks += [f"{name} is yanked" for name in cell.yanked]
            remark = "".join(f" ({mark})" for mark in ([obstacle] if obstacle else marks))
            lines.append(f"{state:<9} {one_line(f'{cell.case.name}: {cell.label}{remark}', 300)}")
        lines.append(
            f"{count(len(self.rows), 'cell')}; {count(self.missing, 'environment')} to build"
        )
        return inert(redact("\n".join(lines)))

    def cells(self) -> list[dict[str, object]]:
        return [
            {
                "case": cell.case.name,
                "packages": cell.packages,
                "python": cell.recipe.python[0],
                "platform": cell.platform.name,
                "env": cell.env,
                **dict.fromkeys(_UNKNOWN.split()),
                "counts": {},
                "control": cell.control,
                "yanked": list(cell.yanked),
                "built": built,
                "reason": obstacle,
            }
            for cell, built, obstacle in self.rows
        ]
