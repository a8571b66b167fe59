"""Writes results as Markdown tables and as JSON."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    """A number, and its format in a Markdown table. JSON holds the number unrounded."""

    value: float
    style: str = ",.0f"

    def __str__(self) -> str:
        return format(self.value, self.style)


# One line of a table: the entry under each column's name.
Line = dict[str, str | Figure]


def ratio(value: float) -> Figure:
    return Figure(value, ".2f")


def by_workload(
    heading: str, speeds: dict[str, dict[str, float]], against: dict[str, list[str]]
) -> list[Line]:
    """A table of `speeds[workload][contender]`, with a line for each contender.

    Each group of peers in `against` adds a line: wavefeed's speed over the fastest of the group.
    """
    lines: dict[str, Line] = {}
    for workload, contenders in speeds.items():
        for name, speed in contenders.items():
            lines.setdefault(name, {})[workload] = Figure(speed)
    for label, group in against.items():
        lines[f"wavefeed ÷ {label}"] = {
            workload: ratio(contenders["wavefeed"] / best)
            for workload, contenders in speeds.items()
            if (best := max(contenders.get(name, 0) for name in group))
        }
    return [{heading: name, **line} for name, line in lines.items() if line]


class Results:
    """Prints and saves each table at once, so that a later failure loses no finished table."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._tables: dict[str, list[Line]] = {}

    def add(self, title: str, lines: list[Line]) -> None:
        print(f"\n{title}\n\n{_markdown(lines)}", flush=True)
        self._tables[title] = lines
        if self._path:
            text = json.dumps(self._tables, indent=2, default=lambda figure: figure.value)
            self._path.write_text(text + "\n", encoding="utf-8")


def _markdown(lines: list[Line]) -> str:
    columns = list(dict.fromkeys(key for line in lines for key in line))
    rows = [columns, *([str(line.get(column, "")) for column in columns] for line in lines)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    numeric = [any(isinstance(line.get(column), Figure) for line in lines) for column in columns]
    rows.insert(1, ["-" * (w - 1) + "-:"[right] for w, right in zip(widths, numeric, strict=True)])

    def pad(cell: str, width: int, right: bool) -> str:
        return cell.rjust(width) if right else cell.ljust(width)

    return "\n".join(f"| {' | '.join(map(pad, row, widths, numeric))} |" for row in rows)
