"""A measured figure beside its target, and tables of them."""

from dataclasses import dataclass


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    if abs(value) >= 99.95 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 9.995 else f"{value:.2f}"


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    limit: float | None = None  # The target is this or less.
    note: str = ""

    @property
    def missed(self) -> bool:
        return self.limit is not None and self.value > self.limit

    def cells(self) -> list[str]:
        def amount(value: float) -> str:
            return f"{number(value)} {self.unit}".strip()

        target = "" if self.limit is None else f"{amount(self.limit)}: {'**missed**' if self.missed else 'met'}"
        return [self.name, amount(self.value), target, self.note]


def table(rows: list[list[str]]) -> str:
    """Markdown, aligned so that it reads in a terminal too. The first row holds the headings."""
    widths = [max(len(cell) for cell in column) for column in zip(*rows)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in ruled)


def figure_table(figures: list[Figure]) -> str:
    return table([["Figure", "Measured", "Target (at most)", "Detail"], *(figure.cells() for figure in figures)])
