"""Finds the tensors in tuples, dicts and dataclasses, as models take and return them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from numbers import Number
from typing import Any

_CACHE = "past_key_values"
"""Hugging Face's attention cache, which older versions give as tuples of tensors."""


def is_tensor(value: Any) -> bool:
    return hasattr(type(value), "__array__") or (
        hasattr(value, "dtype") and hasattr(value, "shape")
    )


def is_record(value: Any) -> bool:
    """Whether its parts have names: a dict, a dataclass or a named tuple."""
    return not is_tensor(value) and (
        isinstance(value, Mapping) or is_dataclass(value) or hasattr(value, "_asdict")
    )


def leaves(value: Any, *, numbers: bool = False, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor with its dotted path, in order. A lone tensor has the path "".

    Anything else is skipped, such as None, text, flags and caches. With `numbers`, nested lists
    of numbers count as a tensor.
    """
    if is_tensor(value) or (numbers and isinstance(value, list | tuple) and _is_numbers(value)):
        yield path, value
        return
    for name, part in parts(value):
        if name != _CACHE:
            yield from leaves(part, numbers=numbers, path=f"{path}.{name}" if path else str(name))


def parts(value: Any) -> Iterable[tuple[Any, Any]]:
    """Those of a dict, dataclass, list or tuple, each with its name or position."""
    if isinstance(value, Mapping):
        return value.items()
    if is_dataclass(value):
        return [(field.name, getattr(value, field.name, None)) for field in fields(value)]
    if isinstance(value, list | tuple):
        return value._asdict().items() if hasattr(value, "_asdict") else enumerate(value)
    return ()


def _is_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and not is_record(value) and all(map(_is_numbers, value))
    return isinstance(value, Number)
