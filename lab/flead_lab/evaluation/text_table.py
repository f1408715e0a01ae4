"""Rows as aligned lines, for a terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The first `left` columns are words, and the rest are figures."""
    # A whole column goes in one cell, which rich lays out four times as fast as a cell for each row.
    columns = ("\n".join(" ".join(cell.split()) for cell in column) for column in zip(*rows, strict=True))
    grid = Table.grid(padding=(0, 2, 0, 0))
    grid.add_row(*(Text(text, justify="left" if at < left else "right") for at, text in enumerate(columns)))
    return ["".join(part.text for part in line).rstrip() for line in Console(width=2**31).render_lines(grid, pad=False)]
