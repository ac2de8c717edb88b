"""Turns what a program finally gives into arrays of numbers or of text, under dotted names."""

from collections.abc import Iterator
from numbers import Number
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.runs import limits
from interop.runs.nested import is_record, is_tensor, parts
from interop.runs.values import as_array

TEXT = np.dtypes.StringDType()


def is_text(answer: Array) -> bool:
    return answer.dtype == TEXT


def read_answers(answers: Any) -> Tensors:
    """A lone answer is named "". Raises ValueError.

    A list of numbers, or of texts, is one array. Any other list has the names "0", "1", ...
    So one answer has several spellings, which the check takes as the same.
    """
    found: Tensors = {}
    for name, values in _leaves(answers, path="", depth=0):
        if name in found:
            raise ValueError(f"two answers are named {name!r}")
        if len(found) == limits.MAX_ANSWERS:
            raise ValueError(
                f"the answers have over {limits.MAX_ANSWERS:,} parts; give arrays for long lists"
            )
        found[name] = values
    return found


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Array]]:
    what = f"answers[{path!r}]" if path else "the answers"
    if depth > limits.MAX_NESTING:
        raise ValueError(f"the answers are nested more than {limits.MAX_NESTING} deep")
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
        value = value.tolist()
    is_list = isinstance(value, list | tuple) and not is_record(value)
    if isinstance(value, str) or (is_list and value and _all_are(str, value)):
        try:
            yield path, np.array(value, TEXT)
        except (UnicodeEncodeError, TypeError):
            raise ValueError(f"{what} must be valid Unicode") from None
    elif isinstance(value, Number) or is_tensor(value) or (is_list and _all_are(Number, value)):
        yield path, as_array(what, value)
    elif is_list or is_record(value):
        present = [(name, part) for name, part in parts(value) if part is not None or is_list]
        if not present:
            yield path, np.empty(0)
        for name, part in present:
            yield from _leaves(part, f"{path}.{name}" if path else str(name), depth + 1)
    elif value is None:
        yield path, np.empty(0)
    else:
        raise ValueError(
            f"{what} must be numbers, texts, or lists or dicts of them, not {type(value).__name__}"
        )


def _all_are(kind: type, values: Any) -> bool:
    return all(isinstance(value, kind) for value in values)
