"""What a model returns, without its values, so that it can be filled with a port's."""

from collections.abc import Callable, Mapping, MutableMapping
from copy import copy
from dataclasses import dataclass, is_dataclass
from typing import Any

from interop.base.arrays import Array, Tensors
from interop.runs.nested import is_tensor, parts


class Skeleton:
    """A `ModelOutput`, a dataclass, a dict, a tuple or a list, nested to any depth."""

    def __init__(
        self,
        result: Any,
        name_of: Callable[[str, Any], str | None],
        to_tensor: Callable[[Array, Any], Any],
    ) -> None:
        """`name_of(path, tensor)` is the output's name, or None for a tensor that is none.

        `to_tensor(values, dtype)` makes one of the framework's, which must be a copy.
        """

        def emptied(path: str, leaf: Any) -> Any:
            if is_tensor(leaf):
                name = name_of(path, leaf)
                return None if name is None else _Slot(name, leaf.dtype)
            # An attention cache is large, and is no output.
            return None if type(leaf).__name__.endswith("Cache") else leaf

        self._empty, self._to_tensor = _mapped(emptied, result), to_tensor

    def __call__(self, outputs: Tensors) -> Any:
        def filled(path: str, leaf: Any) -> Any:
            is_slot = isinstance(leaf, _Slot)
            return self._to_tensor(outputs[leaf.name], leaf.dtype) if is_slot else leaf

        return _mapped(filled, self._empty)


@dataclass(frozen=True)
class _Slot:
    name: str
    dtype: Any


def _mapped(function: Callable[[str, Any], Any], value: Any, path: str = "") -> Any:
    """The same structure, of the same classes, with `function(path, leaf)` for each leaf."""
    is_leaf = is_tensor(value) or isinstance(value, _Slot)
    mapped = {
        key: _mapped(function, part, f"{path}.{key}" if path else str(key))
        for key, part in (() if is_leaf else parts(value))
    }
    if not mapped:
        return function(path, value)
    if isinstance(value, MutableMapping):
        copied = copy(value)
        for key, part in mapped.items():  # A ModelOutput refuses `update`.
            copied[key] = part
        return copied
    if isinstance(value, Mapping):
        return mapped
    if is_dataclass(value):
        instance = copy(value)
        for key, part in mapped.items():
            object.__setattr__(instance, key, part)  # It may be frozen.
        return instance
    return getattr(type(value), "_make", type(value))(list(mapped.values()))
