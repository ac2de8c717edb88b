"""Finds what separates the cells of a table, and cuts its rows into cells."""

import csv
import re
from collections.abc import Callable, Sequence

CSV_SEPARATORS = ("\t", ";", ",", "|")
"""The likeliest first: where a header has two of them, the later one may be part of a name."""


def find_separator(
    header: Sequence[str],
    row: str,
    is_expected: Callable[[str], bool],
    separators: Sequence[str] = CSV_SEPARATORS,
) -> str | None:
    """The separator that cuts a header into expected names, and as many cells as `row` has.

    `header` holds the lines from the header's first on, because a quoted name may span several.
    The result is None if no separator gives two columns.
    """
    scores = {}
    for separator in separators:
        if len(names := split_cells(header, separator)) > 1:
            expected = sum(map(is_expected, names))
            fits = len(names) == len(split_cells([row], separator))
            scores[separator] = (expected > 0, fits, expected)
    return max(scores, key=scores.__getitem__, default=None)


def split_cells(lines: Sequence[str], separator: str) -> list[str]:
    """The cells of the row that begins on the first line. Spaces separate in runs of any length."""
    if not separator.strip(" "):
        return re.split(rf"{separator} *+", lines[0].strip())
    if '"' not in lines[0]:
        return [cell.strip() for cell in lines[0].split(separator)]
    try:
        cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
