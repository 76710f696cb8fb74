"""Draws docs/performance.svg from the files that `run.py --json` wrote.

python bench/chart.py RESULTS.json... >docs/performance.svg

Of a row that is in several files, the last one's figures count.
"""

from __future__ import annotations

import sys

from goals import read_results

# For each tool: its title, the peer to show, and how the rows to show start.
PANELS = [
    ("hpcsync against rsync -az", "rsync -az", ("First push", "Nothing changed", "1% of")),
    ("hpcstage with a pack against cp and tar -I pigz", "cp, tar -I pigz", ("Extract ",)),
    ("hpcstage against tar -I pigz, on the same file", "tar -I pigz", ("Extract ",)),
    ("hpcload against DataLoader", "DataLoader", ("Load",)),
]
LINE, LEFT, WIDTH = 20, 290, 720


def main() -> None:
    results = read_results(sys.argv[1:])
    panels = {
        title: {
            each["row"]: each["ratio"]
            for each in results
            if each.get("contender") == peer and each["row"].startswith(starts)
        }
        for title, peer, starts in PANELS
    }
    panels = {title: bars for title, bars in panels.items() if bars}
    if not panels:
        sys.exit("these files hold none of the rows that the chart shows")
    unit = (WIDTH - LEFT - 50) / max(max(bars.values()) for bars in panels.values())

    shapes, y = [], 0
    for title, bars in panels.items():
        y += LINE + 8
        shapes.append(f'<text x="10" y="{y}" font-weight="bold">{title}</text>')
        for row, ratio in bars.items():
            y += LINE
            shapes += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{row}</text>',
                f'<rect x="{LEFT}" y="{y - 12}" width="{ratio * unit:.0f}" height="15"'
                ' fill="#3a7ca5"/>',
                f'<text x="{LEFT + max(ratio, 1) * unit + 5:.0f}" y="{y}">{ratio:.1f}&#215;</text>',
            ]
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 2 * LINE}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        *shapes,
        f'<path d="M{LEFT + unit:.0f} {LINE + 12}V{y + 10}" stroke="#c33"/>',
        f'<text x="{LEFT + unit:.0f}" y="{y + 26}" text-anchor="middle" fill="#c33">'
        "as fast as the peer</text>",
        "</svg>",
        sep="\n",
    )


if __name__ == "__main__":
    main()
