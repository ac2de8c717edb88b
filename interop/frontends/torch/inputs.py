"""Arranges a run's inputs as the user's module takes them."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from math import isqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interop.base.arrays import Array, Arrays, Tensors, each, named
from interop.base.errors import InputError
from interop.frontends.batches import are_numbered, as_given
from interop.frontends.torch.tensors import copied

Form = Callable[[Array], Array]

_TRIED_ROWS, _LARGEST_FIXED_BATCH = 2, 1024
_REST = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


def input_order(forward: Callable[..., Any]) -> list[str]:
    """The parameters that a list of inputs fills. An attention cache may stand among them."""
    return [
        own.name
        for own in _parameters(forward)
        if own.kind not in _REST and own.name != "self" and not _is_cache(own)
    ]


def _parameters(forward: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(forward).parameters.values())
    except ValueError:  # TorchScript's.
        return []


def _is_cache(parameter: inspect.Parameter) -> bool:
    return parameter.default is None and "Cache" in str(parameter.annotation)


class Inputs:
    """A module does not say what shapes it takes, so the likely ones are tried on it."""

    def __init__(self, module: nn.Module) -> None:
        parameters = _parameters(module.forward)
        self.order = input_order(module.forward)
        self._plain = [parameter for parameter in parameters if parameter.kind not in _REST]
        self._takes_any_keyword = any(own.kind is own.VAR_KEYWORD for own in parameters)
        self.required = [own.name for own in self._plain if own.default is own.empty]
        self._channels = next(
            (layer.in_channels for layer in module.modules() if isinstance(layer, nn.Conv2d)), None
        )
        floats = (weight.dtype for weight in module.parameters() if weight.is_floating_point())
        self._float = torch.float64 if next(floats, None) == torch.float64 else torch.float32
        self._forms: dict[Any, tuple[dict[str, Form], ...]] = {}

    def tensors(self, arrays: Arrays) -> dict[str, Tensor]:
        """Copies, since the module may change them."""
        return {
            name: copied(values, self._type_of(values)) for name, values in named(arrays).items()
        }

    def _type_of(self, values: Array) -> torch.dtype:
        """Bytes stay bytes, whose arithmetic wraps. C#'s other integers stand for Python's."""
        if values.dtype in (np.uint8, np.int8, np.bool_):
            return getattr(torch, values.dtype.name)
        return self._float if values.dtype.kind == "f" else torch.int64

    def call(self, module: Any, tensors: dict[str, Tensor]) -> Any:
        names = [parameter.name for parameter in self._plain]
        if len(tensors) > 1 == len(self.required) and not tensors.keys() & set(names):
            one = self._plain[0]
            holds_all = len(names) == 1 or any(
                word in str(one.annotation).lower() for word in ("dict", "mapping", "list", "tuple")
            )
            if holds_all or not are_numbered(tensors):
                return module(as_given(tensors))
        if len(tensors) == 1 and any(
            word in str(self._plain[:1]).lower() for word in ("dict", "mapping")
        ):
            return module(as_given(tensors))
        by_name = self._takes_any_keyword and tensors.keys() >= set(self.required)
        keywords = {
            name: tensor
            for name, tensor in tensors.items()
            if name in names or (by_name and name.isidentifier() and (self.required or not names))
        }
        others = [tensor for name, tensor in tensors.items() if name not in keywords]
        if missing := [name for name in self.required if name not in keywords][len(others) :]:
            raise InputError(f"it has no input for {missing[0]!r}, which the model's forward takes")
        if not keywords and any(map(_is_cache, self._plain[: len(others)])):
            return module(**self._by_parameter(tensors))
        if not keywords:
            return module(*others)
        free = [name for name in names if name not in keywords]
        if others and (len(others) > len(free) or not set(free[: len(others)]) <= {*self.required}):
            stray = next(name for name in tensors if name not in keywords)
            raise InputError(f"the model takes no input {stray!r}; it takes {', '.join(names)}")
        return module(**keywords, **dict(zip(free, others, strict=False)))

    def as_taken(self, arrays: Arrays) -> Any:
        """A module whose inputs are all optional, as a tokenizer's model is, takes them by name."""
        tensors = self.tensors(arrays)
        if self.required or not self.order or tensors.keys() & set(self.order):
            return as_given(tensors)
        return self._by_parameter(tensors)

    def _by_parameter(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        if len(tensors) > len(self.order):
            raise InputError(
                f"it has {len(tensors)} inputs; the model takes {', '.join(self.order)}"
            )
        return dict(zip(self.order, tensors.values(), strict=False))

    def shaped(self, attempt: Callable[..., object], *groups: Arrays) -> list[Arrays]:
        """In the first forms for which `attempt` raises no InputError, or else as they are.

        The groups are the inputs, and for training the targets and the sample weights.
        """
        arrays = [pair for group in groups for pair in named(group).items()]
        key = attempt, *((name, values.shape[1:], values.dtype.kind) for name, values in arrays)
        if key not in self._forms:
            few = (named(_first_rows(group, _TRIED_ROWS)) for group in groups)
            by_group = zip((self._options, _target_options, lambda _: [{}]), few, strict=False)
            options = list(product(*(options_for(given) for options_for, given in by_group)))
            rows = max((len(values) for _, values in arrays if values.ndim), default=1)
            for count, forms in product(_rows_to_try(rows), options):
                if len(options) == 1 or _works(attempt, forms, groups, count):
                    self._forms[key] = forms
                    break
        return list(map(_in_forms, self._forms.get(key, [{}] * len(groups)), groups))

    def _options(self, given: Tensors) -> Iterator[dict[str, Form]]:
        floats = [name for name, values in given.items() if values.dtype.kind == "f"]
        whole = [name for name in floats if not (given[name] % 1).any()]
        integers = [name for name, values in given.items() if values.dtype.kind in "iu"]
        types: list[dict[str, Form]] = [{}, dict.fromkeys(whole, _as_integers)]
        types += [{name: _as_integers} for name in whole * (len(whole) > 1)]
        small = [name for name in integers if given[name].itemsize == 1]
        types += [dict.fromkeys(small, _as_integers), dict.fromkeys(integers, _as_floats)]
        layouts: list[dict[str, Form]] = [
            {},
            {name: _channels_first for name in floats if given[name].ndim > 2},
            {name: lambda array: array[:, None] for name in floats if 1 < given[name].ndim < 4},
            {name: self._square for name in floats if self._side(given[name])},
        ]
        yield {}
        yield from filter(None, (*layouts, *types))

    def _side(self, rows: Array) -> int:
        """Of the square image that each flat row may be."""
        side = isqrt(rows.shape[-1] // self._channels) if self._channels and rows.ndim == 2 else 0
        return side if side * side * (self._channels or 0) == rows.shape[-1] else 0

    def _square(self, rows: Array) -> Array:
        return rows.reshape(len(rows), -1, self._side(rows), self._side(rows))


def _target_options(targets: Tensors) -> Iterator[dict[str, Form]]:
    yield {}
    for name, values in targets.items():
        shapes: list[Form] = [np.asarray, lambda array: array[..., np.newaxis]]
        if values.ndim > 1 and values.shape[-1] == 1:
            shapes.append(lambda array: array[..., 0])
        if values.ndim > 2:
            shapes.append(_channels_first)
        others = [_as_integers] if values.dtype.kind == "f" else [_as_floats, _as_integers]
        for shape, kind in list(product(shapes, [np.asarray, *others]))[1:]:
            yield {name: lambda array, shape=shape, kind=kind: kind(shape(array))}  # type: ignore[misc]


def _rows_to_try(batch: int) -> list[int]:
    """A few, and then a whole batch, for a model that takes only that size."""
    return [_TRIED_ROWS, batch] if _TRIED_ROWS < batch <= _LARGEST_FIXED_BATCH else [_TRIED_ROWS]


def _first_rows(arrays: Arrays, count: int) -> Arrays:
    return each(lambda values: values[:count] if values.ndim else values, arrays)


def _in_forms(forms: dict[str, Form], arrays: Arrays) -> Arrays:
    shaped = {name: forms.get(name, np.asarray)(values) for name, values in named(arrays).items()}
    return shaped if isinstance(arrays, dict) else shaped[""]


def _works(attempt: Callable[..., object], forms: Any, groups: Iterable[Arrays], rows: int) -> bool:
    try:
        attempt(*map(_in_forms, forms, (_first_rows(group, rows) for group in groups)))
    except InputError:
        return False
    return True


def _as_floats(values: Array) -> Array:
    return values.astype(np.float32)


def _channels_first(values: Array) -> Array:
    return np.moveaxis(values, -1, 1)


def _as_integers(values: Array) -> Array:
    if (values % 1).any():
        raise InputError(f"the model takes whole numbers, and got {values[values % 1 != 0][0]:g}")
    return values.astype(np.int64)
