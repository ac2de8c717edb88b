"""Tables and JSON for the three export commands. Names from users' files stay plain text."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from interop.report.wording import printable


def table(rows: Iterable[Sequence[str]], indent: str = "") -> str:
    """Rows of equal length in left-aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(indent + line for line in lines)


def listed(names: Sequence[str], most: int = 8) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 2])}, ... {names[-1]} ({len(names):,} in all)"


def small(value: float | None) -> str:
    """A difference or a limit."""
    return "-" if value is None else f"{value:.1e}" if value else "0"


def to_json(document: dict[str, Any]) -> str:
    """Strict JSON on one line: arrays become lists, and non-finite numbers their names."""
    loose = json.dumps(document, default=lambda array: array.tolist())
    return json.dumps(json.loads(loose, parse_constant=str))
