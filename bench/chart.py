"""Draws the README's chart: a row of panels for builds and one for feeds, a panel a workload."""

from html import escape

# Workload → contender → speed.
Speeds = dict[str, dict[str, float]]

LABELS, PANEL, LONGEST_BAR, ROW, HEADING = 96, 176, 112, 19, 48
STYLE = (
    "text{font:12px system-ui,sans-serif;fill:#1f2328}.title{font-weight:600;font-size:13px}"
    ".name{fill:#59636e}rect{fill:#afb8c1}.ours{fill:#0969da}.page{fill:#fff}"
)


def draw(sections: dict[str, Speeds]) -> str:
    """An SVG document. Each panel has its own scale, from zero."""
    shapes, top = [], 8
    for title, speeds in sections.items():
        if not speeds:
            continue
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
            "</svg>\n",
        ]
    )


def _text(x: int, y: int, words: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f'<text x="{x}" y="{y}"{attribute}>{escape(words)}</text>'
