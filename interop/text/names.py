"""Matching the names that users type, and quoting their text safely in messages."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

TOTALS = {"total", "totals", "grand total", "sum", "summe", "合計"}
"""What a spreadsheet's row of totals is called, in lower case."""
BATCH_COUNTER = "num_batches_tracked"
"""PyTorch's batch normalization holds this among its weights, and Keras's has nothing like it."""

_LONGEST = 60


def fold(name: str) -> str:
    """What is left of a name without case, width, spaces, hyphens and underscores."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return "".join(plain.replace("_", " ").replace("-", " ").replace("\u200b", " ").split())


def quoted(text: str) -> str:
    """Short, and with control characters escaped so that a terminal does not obey them."""
    return repr(text if len(text) <= _LONGEST else text[:_LONGEST] + "...")


def listed(names: Iterable[str], most: int = 8) -> str:
    """`some_of` for names that a user wrote, each in quotes."""
    return some_of(map(quoted, names), most)


def called(output: str) -> str:
    """A model's output in a sentence. A lone one has no name."""
    return f"output {quoted(output)}" if output else "output"


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` is most likely a slip for."""
    by_fold = {fold(choice[:_LONGEST]): choice for choice in choices}
    wanted = fold(name[:_LONGEST])
    close = difflib.get_close_matches(wanted, by_fold, n=1) or [
        folded for folded in by_fold if len(wanted) > 2 and wanted in folded
    ]
    return by_fold[close[0]] if close else None


def some_of(names: Iterable[str], most: int = 8) -> str:
    """As prose: "a, b and c", or the first few and a count."""
    *head, last = list(names) or [""]
    if len(head) >= most:
        head, last = head[: most - 1], f"{len(head) - most + 2:,} more"
    return f"{', '.join(head)} and {last}" if head else last


def owner(weight: str) -> str:
    """The layer that holds a weight, in Keras's spelling or in PyTorch's."""
    return weight.rpartition("/" if "/" in weight else ".")[0]


def by_name(port: Collection[str], model: Collection[str]) -> dict[str, str]:
    """The port's name for each of the model's: exact, or but for case, separators or a prefix."""
    named = {name: name for name in model if name in port}
    endings = defaultdict(list)
    for name in port:
        parts = _parts(name)
        for start in range(len(parts)):
            endings[parts[start:]].append(name)
    taken = set(named)
    for name in model:
        alike = endings[_parts(name)]
        if name not in named and len(alike) == 1 and alike[0] not in taken:
            named[name] = alike[0]
            taken.add(alike[0])
    return named


def _parts(name: str) -> tuple[str, ...]:
    return tuple(re.split(r"[/.]", re.sub(r":\d+$", "", name).lower()))
