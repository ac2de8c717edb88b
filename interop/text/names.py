"""Matching the names that users type, and quoting their text safely in messages."""

import difflib
import unicodedata
from collections.abc import Iterable

TOTALS = {"total", "totals", "grand total", "sum", "summe", "合計"}
"""What a spreadsheet's row of totals is called, in lower case."""

_LONGEST = 60


def fold(name: str) -> str:
    """What is left of a name without case, width, spaces, hyphens and underscores."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return "".join(plain.replace("_", " ").replace("-", " ").replace("\u200b", " ").split())


def quoted(text: str) -> str:
    """Short, and with control characters escaped so that a terminal does not obey them."""
    return repr(text if len(text) <= _LONGEST else text[:_LONGEST] + "...")


def listed(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    shown = ", ".join(map(quoted, every[:most]))
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` is most likely a slip for."""
    by_fold = {fold(choice[:_LONGEST]): choice for choice in choices}
    wanted = fold(name[:_LONGEST])
    close = difflib.get_close_matches(wanted, by_fold, n=1) or [
        folded for folded in by_fold if len(wanted) > 2 and wanted in folded
    ]
    return by_fold[close[0]] if close else None
