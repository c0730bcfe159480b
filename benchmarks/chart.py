"""Draws docs/benchmarks.svg from the first table of docs/benchmarks.md, so that the figures stand once."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LEFT, SCALE, ROW = 430, 26, 24


def main() -> None:
    table = (DOCS / "benchmarks.md").read_text().split("\n## ")[1]
    rows = re.findall(r"^\| (.+?) \| (.+?) \|.+?\| ([\d.]+)x \| ([\d.]+)x.*\|$", table, re.MULTILINE)
    parts = []
    for number, (job, peer, ratio, target) in enumerate(rows):
        y, width = 34 + number * ROW, float(ratio) * SCALE
        colour = "#2f7d5b" if float(ratio) >= float(target) else "#c77d2e"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(f"{job} / {peer}")}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="17" fill="{colour}"/>',
            f'<text x="{LEFT + width + 6:.0f}" y="{y + 13}">{ratio}x</text>',
        ]
    height = 44 + len(rows) * ROW
    (DOCS / "benchmarks.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="810" height="{height}" '
        'font-family="sans-serif" font-size="12">\n'
        '<rect width="100%" height="100%" fill="white"/>\n'
        '<text x="12" y="19" font-weight="bold">'
        "Speed against each peer. The line is 1x; orange misses its target.</text>\n"
        + "\n".join(parts)
        + f'\n<path d="M{LEFT + SCALE} 28V{height - 8}" stroke="#222"/>\n</svg>\n'
    )


if __name__ == "__main__":
    main()
