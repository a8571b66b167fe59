"""Results, as Markdown tables and as JSON."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    """A number and its format in a table. JSON gets it in full."""

    value: float
    style: str = ",.0f"

    def __str__(self) -> str:
        return format(self.value, self.style)


# Column → cell.
Line = dict[str, str | Figure]


def ratio(value: float) -> Figure:
    return Figure(value, ".2f")


def seconds(value: float) -> Figure:
    return Figure(value, ",.2f")


def mebibytes(size: float) -> Figure:
    return Figure(size / 2**20)


class Results:
    """Prints and saves each table as it comes, so that a later failure does not lose it."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._tables: dict[str, list[Line]] = {}

    def add(self, title: str, lines: list[Line]) -> None:
        if not lines:
            return
        print(f"\n{title}\n\n{_markdown(lines)}", flush=True)
        self._tables[title] = lines
        if self._path:
            text = json.dumps(self._tables, indent=2, default=lambda figure: figure.value)
            self._path.write_text(text + "\n", encoding="utf-8")


def _markdown(lines: list[Line]) -> str:
    columns = list(dict.fromkeys(key for line in [max(lines, key=len), *lines] for key in line))
    rows = [columns, *([str(line.get(column, "")) for column in columns] for line in lines)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    numeric = [any(isinstance(line.get(column), Figure) for line in lines) for column in columns]
    rows.insert(1, ["-" * (w - 1) + "-:"[right] for w, right in zip(widths, numeric, strict=True)])

    def pad(cell: str, width: int, right: bool) -> str:
        return cell.rjust(width) if right else cell.ljust(width)

    return "\n".join(f"| {' | '.join(map(pad, row, widths, numeric))} |" for row in rows)
