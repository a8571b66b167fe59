"""Draws the README's chart from the `--json` files of `bench.builds` and `bench.feeds`.

The first table of each file becomes a row of panels, with one panel for each workload.
"""

import argparse
import json
from html import escape
from pathlib import Path

# speeds[workload][contender]
Speeds = dict[str, dict[str, float]]

# Sizes in pixels.
LABELS, PANEL, LONGEST_BAR, ROW, HEADING = 96, 176, 112, 19, 48
STYLE = (
    "text{font:12px system-ui,sans-serif;fill:#1f2328}.title{font-weight:600;font-size:13px}"
    ".name{fill:#59636e}rect{fill:#afb8c1}.ours{fill:#0969da}.page{fill:#fff}"
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.chart", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="FILE")
    print(draw(dict(map(read, parser.parse_args().results))))


def read(path: Path) -> tuple[str, Speeds]:
    """The title and the speeds of the file's first table, without the lines that hold ratios."""
    title, lines = next(iter(json.loads(path.read_text(encoding="utf-8")).items()))
    speeds: Speeds = {}
    for line in lines:
        (_, contender), *figures = line.items()
        for workload, speed in [] if "÷" in contender else figures:
            speeds.setdefault(workload, {})[contender] = speed
    return title, speeds


def draw(sections: dict[str, Speeds]) -> str:
    """An SVG document. Each panel has its own scale, from zero."""
    shapes, top = [], 8
    for title, speeds in sections.items():
        contenders = dict.fromkeys(name for panel in speeds.values() for name in panel)
        rows = {name: top + HEADING + ROW * index for index, name in enumerate(contenders)}
        shapes.append(_text(12, top + 18, title, "title"))
        shapes += [_text(12, y + 11, name) for name, y in rows.items()]
        for index, (workload, panel) in enumerate(speeds.items()):
            left = LABELS + PANEL * index
            shapes.append(_text(left, top + HEADING - 8, workload, "name"))
            for name, speed in panel.items():
                length = max(1, round(LONGEST_BAR * speed / max(panel.values())))
                kind = ' class="ours"' if name == "wavefeed" else ""
                shapes.append(
                    f'<rect x="{left}" y="{rows[name]}" width="{length}" height="14"{kind}/>'
                )
                shapes.append(_text(left + length + 5, rows[name] + 11, f"{speed:,.0f}"))
        top += HEADING + ROW * len(contenders) + 8
    width = LABELS + PANEL * max(3, *map(len, sections.values()))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" '
            f'viewBox="0 0 {width} {top}" role="img">',
            f"<title>wavefeed beside its peers</title><style>{STYLE}</style>",
            '<rect class="page" width="100%" height="100%" rx="6"/>',
            *shapes,
            "</svg>",
        ]
    )


def _text(x: int, y: int, words: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f'<text x="{x}" y="{y}"{attribute}>{escape(words)}</text>'


if __name__ == "__main__":
    main()
