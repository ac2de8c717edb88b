"""Reads JSON and Python's printed dicts and lists: one object a line, or one for the whole log."""

import json
import re
from collections.abc import Iterator
from typing import Any

from interop.logs.labels import name_of, phase_of
from interop.logs.records import Record, keyed_record
from interop.logs.screen import Line

_DEEPEST = 8
_PYTHON_WORDS = {"nan": "NaN", "inf": "Infinity", "None": "null", "True": "true", "False": "false"}
_PYTHON_WORD = re.compile(rf"\b({'|'.join(_PYTHON_WORDS)})\b")
_NUMPY_SCALAR = re.compile(r"np\.float\d\d\(([^()]*+)\)")


def read_object(text: str, line: Line) -> list[Record] | None:
    """None if the text is not such an object."""
    text = text.strip().removesuffix(",")
    if text[:1] + text[-1:] not in ("{}", "[]"):
        return None
    for attempt in (text, _python_as_json(text)):
        try:
            # Numbers stay text, because their digits set the tolerance.
            value = json.loads(attempt, parse_float=str, parse_int=str, parse_constant=str)
        except (ValueError, RecursionError):
            continue
        return list(_records(value, line, "", _DEEPEST))
    return None


def _python_as_json(text: str) -> str:
    text = _NUMPY_SCALAR.sub(r"\1", text.replace("'", '"'))
    return _PYTHON_WORD.sub(lambda word: _PYTHON_WORDS[word[0]], text)


def _records(value: Any, line: Line, label: str, depth: int) -> Iterator[Record]:
    """An object is a record, and so is each item of a list in it."""
    if isinstance(value, list):
        for item in value if depth else ():
            yield from _records(item, line, label, depth - 1)
        return
    leaves = list(_leaves(value, label, depth))
    cells = [(name, "null" if leaf is None else leaf) for name, leaf in leaves]
    yield keyed_record(line, [cell for cell in cells if isinstance(cell[1], str)])
    for name, leaf in leaves:
        if isinstance(leaf, list):
            yield from _records(leaf, line, name, depth)


def _leaves(value: Any, label: str, depth: int) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict):
        yield label, value
    elif depth:
        # Keys such as `metrics` or `log_history` do not change what the keys under them mean.
        above = label if "loss" in name_of(label).split() else phase_of(label) or ""
        for key, item in value.items():
            yield from _leaves(item, f"{above} {key}", depth - 1)
