"""Prints Markdown tables as their rows are measured, and at the end a list of all ratios."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

NUMBERS = re.compile(r"[-\d.,e (–)]+")


@dataclass(frozen=True, order=True)
class Ratio:
    """Each round gives one ratio, since only runs that are close in time can be compared."""

    middle: float
    lowest: float
    highest: float

    @staticmethod
    def of(ours: Sequence[float], theirs: Sequence[float]) -> "Ratio":
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        return Ratio(median(ratios), min(ratios), max(ratios))

    def __str__(self) -> str:
        return f"{self.middle:.2f} ({self.lowest:.2f}–{self.highest:.2f})"


def figure(rounds: Sequence[float]) -> str:
    """The median, with at least three significant digits."""
    value = median(rounds)
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:#.3g}"


def print_row(cells: Sequence[str]) -> None:
    print("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |", flush=True)


@dataclass
class Report:
    ratios: list[tuple[Ratio, str, str]] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what was not measured, and why
    disturbed: list[str] = field(default_factory=list)  # runs during which the machine was busy
    _columns: list[str] = field(default_factory=list)  # of the table that is being printed

    def heading(self, title: str) -> None:
        print(f"\n## {title}", flush=True)
        self._columns = []

    def row(self, cells: dict[str, str]) -> None:
        """Starts a table if the columns are new. Columns of numbers are set to the right."""
        if list(cells) != self._columns:
            self._columns = list(cells)
            print()
            print_row(self._columns)
            print_row(["---:" if NUMBERS.fullmatch(cell) else "---" for cell in cells.values()])
        print_row(list(cells.values()))

    def ratio(self, work: str, against: str, ours: list[float], theirs: list[float]) -> str:
        """Keeps a ratio of two speeds for the closing list, and returns its cell."""
        ratio = Ratio.of(ours, theirs)
        self.ratios.append((ratio, work, against))
        return str(ratio)

    def close(self) -> None:
        if self.ratios:
            self.heading("From the worst ratio up")
        for ratio, work, against in sorted(self.ratios):
            self.row({"ratio": str(ratio), "work": work, "against": against})
        for title, lines in [("Not measured", self.gaps), ("Disturbed", self.disturbed)]:
            if lines:
                self.heading(title)
                print("", *(f"- {line}" for line in lines), sep="\n")
