"""Between PyTorch's tensors and arrays, and between float32 and float64."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from interop.base.arrays import Array

HALVES = (torch.float16, torch.bfloat16)
WIDER = dict.fromkeys((*HALVES, torch.float32), torch.float64)
WIDER[torch.complex64] = torch.complex128


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise PyTorch imports its compiler, which takes seconds."""
        return False


class Place(NamedTuple):
    """Where a tensor's elements lie. Views of one another share a storage."""

    storage: StorageWeakRef
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: Tensor) -> "Place":
        storage = StorageWeakRef(tensor.untyped_storage())
        return cls(storage, tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))


def storage_size(shape: Sequence[int], strides: Sequence[int], offset: int) -> int:
    """The least that holds a tensor which lies so."""
    steps = zip(shape, strides, strict=True)
    return offset + 1 + sum(max(size - 1, 0) * stride for size, stride in steps)


def to_array(tensor: Tensor) -> Array:
    """It shares the tensor's memory where it can."""
    return (tensor.detach().float() if tensor.dtype in HALVES else tensor).numpy(force=True)


def to_tensor(values: Array) -> Tensor:
    """It shares the array's memory where it can."""
    if type(values) is not np.ndarray or not (values.flags.c_contiguous and values.flags.writeable):
        values = np.require(values, requirements=["C", "W"])
    return torch.from_numpy(values)


def copied(values: Array, dtype: torch.dtype) -> Tensor:
    return torch.tensor(np.array(values, order="C"), dtype=dtype)


def changed(change: Callable[..., Array], x: Tensor, *settings: Any) -> Tensor:
    """By a function of arrays."""
    return torch.from_numpy(np.asarray(change(to_array(x), *settings)))


def is_double(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in (torch.float64, torch.complex128)


def widened(value: Any) -> Any:
    """An argument of an operator, with float64 for every narrower float."""
    if isinstance(value, Tensor):
        return value.to(WIDER[value.dtype]) if value.dtype in WIDER else value
    return WIDER.get(value, value) if isinstance(value, torch.dtype) else value


def rounded_to(dtype: torch.dtype, tensor: Tensor) -> Tensor:
    """Still in float64, but with only the bits that it has if that type is a half precision."""
    return tensor.to(dtype).to(tensor.dtype) if dtype in HALVES else tensor


def mapped(function: Callable[[Any], Any], value: Any, kind: type = object) -> Any:
    """The same lists, tuples, dicts and slices, with `function` of all of this kind in them."""
    if type(value) in (list, tuple):
        return type(value)([mapped(function, part, kind) for part in value])
    if type(value) is dict:
        return {key: mapped(function, part, kind) for key, part in value.items()}
    if type(value) is slice:
        return slice(*mapped(function, (value.start, value.stop, value.step), kind))
    return function(value) if isinstance(value, kind) else value


def found_in(value: Any, kind: Any = Tensor) -> list[Any]:
    """What is of this kind in some arguments or results."""
    found, pending = [], [value]
    while pending:
        part = pending.pop()
        if isinstance(part, kind):
            found.append(part)
        elif isinstance(part, (list, tuple)):
            pending += part[::-1]
        elif type(part) is dict:
            pending += reversed(part.values())
        elif type(part) is slice:
            pending += part.step, part.stop, part.start
    return found


def written_by(operator: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that an operator changes in place."""
    if plain_name(operator) == "native_batch_norm":  # Its schema does not own up.
        return [average for average in args[3:5] if average is not None and args[5]]
    return [args[n] if n < len(args) else kwargs.get(name) for n, name in _written(operator)]


@cache
def _written(operator: Any) -> list[tuple[int, str]]:
    parameters = enumerate(operator._schema.arguments)
    return [
        (n, parameter.name)
        for n, parameter in parameters
        if parameter.alias_info and parameter.alias_info.is_write
    ]


@cache
def has_tag(operator: Any, tag: str) -> bool:
    return getattr(torch.Tag, tag) in operator.tags


def plain_name(function: Any) -> str:
    """`relu` for F.relu, Tensor.relu_ and aten.relu.default alike."""
    return getattr(function, "__name__", "").partition(".")[0].strip("_")


def called_name(function: Any) -> str:
    """The same, but `shape` for the getter of that property."""
    name = plain_name(function)
    return plain_name(getattr(function, "__self__", function)) if name == "get" else name


def bound(names: str, args: Any, kwargs: dict[str, Any], **defaults: Any) -> list[Any]:
    """A call's first arguments, however they were passed. One that was not is None."""
    given = dict(zip(names.split(), args, strict=False)) | kwargs
    return [
        defaults.get(name) if given.get(name) is None else given[name] for name in names.split()
    ]


@contextmanager
def default_float(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
