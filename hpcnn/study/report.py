"""A study's results as text, JSON, CSV and a page."""

import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path

from hpcnn.config import SpellingConfig
from hpcnn.errors import UserError
from hpcnn.study import figures, timings
from hpcnn.study.columns import aligned
from hpcnn.study.figures import Row
from hpcnn.study.points import Study
from hpcnn.system.files import protect, refuse_others, replacing

HEADINGS = {
    "seconds": "T_P, s",
    "seconds_min": "least",
    "seconds_max": "most",
    "speedup": "S_P",
    "efficiency": "efficiency",
    "serial_fraction": "serial fraction",
    "compute_seconds": "compute, s",
    "comm_seconds": "comm, s",
}


FILES = ("report.json", "report.csv", "report.html")


def _holds_a_report(folder: Path) -> bool:
    return (folder / FILES[0]).is_file() and b'"best_ranks"' in (folder / FILES[0]).read_bytes()


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    weak: bool
    setting: dict[str, list[str]]

    @staticmethod
    def of(path: Path, spelling: SpellingConfig) -> "Report":
        if path.is_dir():
            study = Study.open(path)
            setting = {"flags": [shlex.join(study.flags)], **timings.setting_of(study)}
            return Report(figures.rows_of(timings.of_study(study), study.weak), study.weak, setting)
        if not path.exists():
            raise UserError(f"there is no study or table at {path}")
        if not (rows := figures.rows_of(timings.of_table(path, spelling), False)):
            raise UserError(f"{path} has no rows of ranks and seconds")
        return Report(rows, False, {})

    @property
    def title(self) -> str:
        return "Weak scaling" if self.weak else "Strong scaling"

    def table(self) -> list[list[str]]:
        shown = [n for n in HEADINGS if any(getattr(row, n) is not None for row in self.rows)]
        first = "strategy" if any(row.strategy for row in self.rows) else ""
        table = [[first, "P", "runs", *(HEADINGS[name] for name in shown), ""]]
        for row in self.rows:
            values = (getattr(row, name) for name in shown)
            notes = ["more ranks than cores"] if row.oversubscribed else []
            notes += [] if row.status == "ok" else [row.status]
            cells = ("-" if x is None else f"{x:.3g}" if x < 1000 else f"{x:.0f}" for x in values)
            table.append([row.strategy, str(row.ranks), str(row.runs), *cells, "; ".join(notes)])
        return table

    def notes(self) -> list[str]:
        best, least = figures.best(self.rows, self.weak), min(row.ranks for row in self.rows)
        notes = (
            [f"Best P: {best.ranks}{f' ({best.strategy})' * bool(best.strategy)}"] if best else []
        )
        if least > 1:
            notes.append(f"There is no T_1, so S_P takes an efficiency of 1 at P = {least}.")
        if any(row.oversubscribed for row in self.rows):
            notes.append("Ranks that share cores say nothing of the method, and get no speed-up.")
        return notes + [f"{name}: {'; '.join(v)}" for name, v in self.setting.items() if any(v)]

    def as_text(self) -> str:
        return "\n".join([self.title, aligned(self.table()), "", *self.notes()])

    def as_json(self) -> dict[str, object]:
        best = figures.best(self.rows, self.weak)
        return {
            "rows": list(map(asdict, self.rows)),
            "best_ranks": best and best.ranks,
            "best_strategy": best and best.strategy,
            "weak": self.weak,
            "setting": self.setting,
        }

    def save(self, folder: Path, source: Path) -> Path:
        """Returns the page. `source` is what it was made from."""
        import pyarrow as pa
        from pyarrow.csv import write_csv

        from hpcnn.data.table.formulas import as_text
        from hpcnn.study.page import page

        protect([source], [folder / name for name in FILES])
        if not _holds_a_report(folder):
            refuse_others(folder, FILES)
        folder.mkdir(parents=True, exist_ok=True)
        table = pa.Table.from_pylist(list(map(asdict, self.rows)))
        with replacing(folder / "report.json") as file:
            file.write(json.dumps(self.as_json(), indent=2).encode())
        with replacing(folder / "report.csv") as file:
            write_csv(pa.table(list(map(as_text, table.columns)), table.column_names), file)
        with replacing(folder / "report.html") as file:
            file.write(page(self.title, self.rows, self.table(), self.notes()).encode())
        return folder / "report.html"
