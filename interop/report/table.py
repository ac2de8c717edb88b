"""Rows of text in columns, as plain text or as Markdown. No cell is ever read as markup."""

import io
import sys
from collections.abc import Iterable, Sequence
from textwrap import indent as indented

from interop.text.printable import printable

Rows = Iterable[Sequence[str]]


def table(rows: Rows, sides: str = "", indent: str = "") -> str:
    """`sides` has `<` or `>` for each column. Its last stands for the rest; the default is left."""
    return indented(_draw(rows, sides, ruled=False), indent)


def markdown(rows: Rows, sides: str = "") -> str:
    """The first row is the heading."""
    cells = ([" ".join(cell.split()).replace("|", "&#124;") for cell in row] for row in rows)
    return _draw(cells, sides, ruled=True).strip("\n")


def _draw(rows: Rows, sides: str, ruled: bool) -> str:
    # Imported here, so that neither --help nor --json waits for it.
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.MARKDOWN) if ruled else Table.grid(padding=(0, 2))
    columns = [list(map(printable, column)) for column in zip(*rows, strict=True)]
    for number, column in enumerate(columns):
        right = (sides[number : number + 1] or sides[-1:]) == ">"
        grid.add_column(Text(column.pop(0) if ruled else ""), justify="right" if right else "left")
    # One tall cell for each column is drawn many times faster than a cell for each value.
    grid.add_row(*(Text("\n".join(column), no_wrap=True) for column in columns))
    text = io.StringIO()
    Console(file=text, width=sys.maxsize, force_terminal=False, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
