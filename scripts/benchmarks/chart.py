"""Draws the chart of docs/user/performance.md."""

import re
from collections.abc import Iterator
from html import escape

from .processes import Failure


def chart(page: str) -> Iterator[str]:
    """The lines of an SVG file, with a bar for each row of the page's first table of peers."""
    if not (table := re.search(r"\| which \| ratio \|\n.*\n((?:\|.*\n?)+)", page)):
        raise Failure("there is no table with the columns 'which' and 'ratio'")
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table[1].splitlines()]
    bars = [(f"{row[0]}, {row[1]}", float(row[-1].split()[0])) for row in rows if row[-1]]
    left, top, step, width = 250, 34, 22, 420
    unit = width / max(length for _, length in bars)
    bottom = top + step * len(bars)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="730" height="{bottom + 26}"'
    yield ' font-family="sans-serif" font-size="13">'
    yield '<rect width="100%" height="100%" fill="white"/>'
    title = "Puna's speed as a ratio to the fastest peer"
    yield f'<text x="10" y="20" font-weight="bold">{title}</text>'
    for index, (label, length) in enumerate(bars):
        y = top + index * step
        yield f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(label)}</text>'
        yield f'<rect x="{left}" y="{y}" width="{length * unit:.0f}" height="17" fill="#5b9bd5"/>'
        yield f'<text x="{left + length * unit + 6:.0f}" y="{y + 13}">{length:.2f}×</text>'
    yield f'<path d="M{left + unit:.0f} {top - 3}V{bottom}" stroke="black" stroke-dasharray="3"/>'
    yield f'<text x="{left + unit:.0f}" y="{bottom + 15}" text-anchor="middle">the peer</text>'
    yield "</svg>"
