"""Finds where a PyTorch model's Python reads values of its inputs, as `if (x == 0).any():` does.

A trace keeps one outcome of each. The tracer warns of them, but also of every test of a size,
which real models are full of. So this follows which tensors depend on the inputs' values.
"""

import traceback
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode

from interop.base.arrays import Tensors
from interop.export.flat_module import FlatModule
from interop.frontends.torch.borrowing import borrowed
from interop.frontends.torch.tensors import DispatchMode, found_in, has_tag, plain_name

_READS_VALUES = {"bool", "int", "float", "complex", "index", "item", "tolist", "numpy", "array"}
_READS_VALUES |= {"dlpack", "contains", "is_nonzero", "equal", "allclose"}
_READS_SIZE = {"len", "iter", "unbind"}
_MAKERS = {"tensor", "as_tensor", "asarray", "new_tensor"}
_BLANKS = ("empty", "zeros", "ones", "full")
_TAKES_SIZES = {"arange", "expand", "narrow", "repeat", "reshape", "topk", "view", *_BLANKS}
_TAKES_ONLY_SHAPE = {*(f"{kind}_like" for kind in _BLANKS), *(f"new_{kind}" for kind in _BLANKS)}


def value_branches(network: Any, batch: Tensors) -> list[str]:
    """Each as `file, line n`. The model runs under the tracer, since some then skip such tests."""
    operators = _Operators()
    functions = _Functions(operators)

    class Watched(FlatModule):
        def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
            operators.from_values |= _storages(inputs)
            with operators, functions:
                return super().forward(*inputs)

    with borrowed(network.module, {}, training=False), warnings.catch_warnings(action="ignore"):
        watched, example = Watched(network, batch), tuple(network.inputs.tensors(batch).values())
        try:
            # As `torch.onnx` does. `torch.jit.trace` would also compile each submodule.
            torch.jit._trace._get_trace_graph(watched, example)
        except RuntimeError:  # Other exporters may take what the tracer does not.
            watched(*example)
    return list(functions.places)


class _Operators(DispatchMode):
    """It sees every computation, scripted ones too.

    Tensors are known by their storage, so that views and writes in place are followed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.from_values: set[StorageWeakRef] = set()
        self.sized_by_values: set[StorageWeakRef] = set()

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **(kwargs or {}))
        operands, results = _storages((args, kwargs)), _storages(result)
        if operands & self.from_values and plain_name(operator) not in _TAKES_ONLY_SHAPE:
            self.from_values |= results
        if operands & self.sized_by_values or _sets_size(operator, args) & self.from_values:
            self.sized_by_values |= results - operands
        return result


class _Functions(TorchFunctionMode):
    """It sees what Python asks of a tensor."""

    def __init__(self, flow: _Operators) -> None:
        super().__init__()
        self._flow = flow
        self.places: dict[str, None] = {}

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        flow, name, result = self._flow, plain_name(function), function(*args, **(kwargs or {}))
        operands = _storages((args, kwargs))
        # `float` is also the name of a cast, and a tensor that is made from a list is a constant.
        reads_values = name in _READS_VALUES and not isinstance(result, Tensor)
        lists = _storages([given for given in args if isinstance(given, list | tuple)])
        read = operands if reads_values else lists if name in _MAKERS else set()
        if read & flow.from_values:
            self._note_place()
        elif _sizes_among(name, args, kwargs) & flow.from_values and isinstance(result, Tensor):
            result = result.clone()  # A view would share its storage with the whole.
            flow.sized_by_values |= _storages(result)
            flow.from_values |= _storages(result)
        elif operands & flow.sized_by_values:
            if name in _READS_SIZE:
                self._note_place()
            flow.from_values |= _storages(result)  # While tracing, a size is a tensor too.
        return result

    def _note_place(self) -> None:
        ours = (Path(__file__), Path(torch.__file__).parent)
        for frame in reversed(traceback.extract_stack()):
            if not any(map(Path(frame.filename).is_relative_to, ours)):
                self.places[f"{Path(frame.filename).name}, line {frame.lineno}"] = None
                return


def _sets_size(operator: Any, args: Any) -> set[StorageWeakRef]:
    """The operands whose values decide the size of the result, as a mask's do."""
    if plain_name(operator) == "index":
        return _storages([index for index in found_in(args[1]) if index.dtype == torch.bool])
    return _storages(args) if has_tag(operator, "dynamic_output_shape") else set()


def _sizes_among(name: str, args: Any, kwargs: Any) -> set[StorageWeakRef]:
    """The tensors that Python gives in place of a size, as in `x[:, :longest]`."""
    if name == "getitem":
        indices = args[1] if isinstance(args[1], tuple) else [args[1]]
        return _storages([(own.start, own.stop) for own in indices if isinstance(own, slice)])
    given = found_in((args, kwargs)) if name in _TAKES_SIZES else []
    return _storages([own for own in given if not own.ndim and not own.is_floating_point()])


def _storages(values: Any) -> set[StorageWeakRef]:
    dense = (tensor for tensor in found_in(values) if tensor.layout == torch.strided)
    return {StorageWeakRef(tensor.untyped_storage()) for tensor in dense}
