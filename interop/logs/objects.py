"""Reads JSON and Python's printed dicts and lists: one object a line, or one for the whole log."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from interop.logs.labels import name_of, phase_of
from interop.logs.records import Layout, Record
from interop.logs.rows import keyed_record, outline_layout
from interop.logs.screen import Line

_DEEPEST = 8
_PYTHON_WORDS = {"nan": "NaN", "inf": "Infinity", "None": "null", "True": "true", "False": "false"}
_PYTHON_WORD = re.compile(rf"\b({'|'.join(_PYTHON_WORDS)})\b")
_NUMPY_SCALAR = re.compile(r"np\.float\d\d\(([^()]*+)\)")
# Numbers stay text, because their digits set the tolerance.
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def is_bracketed(text: str) -> bool:
    text = text.strip().removesuffix(",")
    return text[:1] + text[-1:] in ("{}", "[]")


def read_object(text: str, line: Line) -> list[Record] | None:
    """None if the text is not such an object."""
    value = _decoded(text)
    return None if value is None else list(_records(value, line, "", _DEEPEST))


def flat_object(outline: str) -> Layout | None:
    """The layout of all lines of this outline, if each is an object of only numbers and text."""
    if _is_flat(value := _decoded(outline)):
        return outline_layout(outline, tuple(value), [*value.values()], keyed=True)
    return None


def _is_flat(value: Any) -> bool:
    return isinstance(value, dict) and all(type(member) is str for member in value.values())


def _decoded(text: str) -> Any:
    if not is_bracketed(text):
        return None
    text = text.strip().removesuffix(",")
    for as_json in (str, _python_as_json):
        with suppress(ValueError, RecursionError):
            return _JSON.decode(as_json(text))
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
    if not label and _is_flat(value):
        yield keyed_record(line, tuple(value), [*value.values()])  # The usual case, found quickly.
        return
    leaves = _leaves(value, label, depth)
    scalars = [(name, leaf) for name, leaf in leaves if isinstance(leaf, str | None)]
    cells = {name: "null" if leaf is None else leaf for name, leaf in scalars}
    yield keyed_record(line, tuple(cells), [*cells.values()])
    for name, leaf in leaves:
        if isinstance(leaf, list):
            yield from _records(leaf, line, name, depth)


def _leaves(value: Any, label: str, depth: int) -> list[tuple[str, Any]]:
    """Whatever is not an object, at any depth, with its label."""
    if not isinstance(value, dict):
        return [(label, value)]
    # Keys such as `metrics` or `log_history` do not change what the keys under them mean.
    above = label and (label if "loss" in name_of(label).split() else phase_of(label) or "")
    leaves = []
    for key, item in value.items() if depth else ():
        leaves += _leaves(item, f"{above} {key}", depth - 1)
    return leaves
