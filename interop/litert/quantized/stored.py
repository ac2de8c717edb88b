"""The grids of a graph's tensors, and its weights of few bits, which have no site yet."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.litert.signature import Signature, has_scale
from interop.port_files.quantized import Constant, Grid
from interop.text.names import quoted

_BITS = {"INT4": 4, "INT8": 8, "UINT8": 8, "INT16": 16, "INT32": 32, "INT64": 64}
_HALF = np.finfo(np.float16)


def is_quantized(signature: Signature, *, count_float16: bool) -> bool:
    """Refuses a file that is so inside a loop or a branch, whose values cannot be shown."""

    def rounds(graph: Any) -> bool:
        widens = any(own.kind == "DEQUANTIZE" for own in signature.operators_of(graph))
        return any(map(has_scale, graph.tensors)) or (count_float16 and widens)

    for index, caller in signature.called.items():
        body = signature.model.subgraphs[index]
        if rounds(body):
            is_float16 = not any(map(has_scale, body.tensors))
            remedy = "; check it with --precision float16" if is_float16 else ""
            raise InputError(
                f"it is quantized inside its {caller.kind} operator, which is not supported{remedy}"
            )
    return rounds(signature.graph)


def unknown_scheme(signature: Signature, tensor: int, why: str) -> InputError:
    name = quoted(signature.names[tensor])
    return InputError(f"its tensor {name} is quantized in a way that is not supported: {why}")


def grid_of(signature: Signature, tensor: int) -> Grid:
    table, kind = signature.tensors[tensor], signature.type_of(tensor)
    own, is_constant = table.quantization, signature.bytes_of(tensor) is not None
    if own.detailsType:
        raise unknown_scheme(signature, tensor, "it has scales by block, or a scheme of its own")
    if kind not in _BITS or (kind == "INT4" and not is_constant):
        raise unknown_scheme(signature, tensor, f"its levels are {kind.lower()}")
    step = own.scale.astype(np.float32)
    zero = np.zeros(1, np.float32) if own.zeroPoint is None else own.zeroPoint.astype(np.float32)
    if not (np.isfinite(step) & (step >= 0 if is_constant else step > 0)).all():
        raise ValueError(f"the scale of {quoted(signature.names[tensor])} is no positive number")
    if step.size > 1 and not is_constant:
        raise unknown_scheme(signature, tensor, "it is computed, and has several scales")
    along = [1] * len(table.shape) if step.size > 1 else []
    if along:  # Old converters give a bias the axis of its kernel.
        along[own.quantizedDimension if len(along) > 1 else 0] = -1
    lowest = 0 if kind == "UINT8" else -(2 ** (_BITS[kind] - 1))
    highest = lowest + 2 ** _BITS[kind] - 1
    zero = zero.reshape(along if zero.size > 1 else ())
    if not ((zero >= lowest) & (zero <= highest)).all():
        raise ValueError(f"the zero point of {quoted(signature.names[tensor])} is no level")
    return Grid(step.reshape(along), zero, lowest=lowest, highest=highest)


def integer_weight(signature: Signature, tensor: int, data: Array) -> Constant:
    grid, shape = grid_of(signature, tensor), signature.tensors[tensor].shape
    if signature.type_of(tensor) == "INT4":  # Two to a byte, the low half first.
        pairs = np.stack([(data << 4).view(np.int8), data.view(np.int8)], axis=1) >> 4
        levels = pairs.ravel()[: prod(shape)].reshape(shape)
    else:
        levels = data.view(signature.type_of(tensor).lower()).reshape(shape)
    values = np.asarray(grid.values(levels)).reshape(shape)
    ends = None
    if grid.highest < 1 << 16:
        is_symmetric = grid.lowest < 0 and not grid.zero.any() and levels.min() > grid.lowest
        ends = (-grid.ends[1] if is_symmetric else grid.ends[0]), grid.ends[1]
    step = np.asarray(np.maximum(grid.step, np.finfo(np.float32).tiny))
    return Constant(name=signature.names[tensor], values=values, step=step, ends=ends, site="")


def float16_weight(signature: Signature, tensor: int, data: Array) -> Constant:
    values = data.view(np.float16).reshape(signature.tensors[tensor].shape).astype(np.float32)
    _, exponents = np.frexp(np.maximum(np.abs(values), _HALF.smallest_normal))
    spacing = np.ldexp(np.float32(_HALF.eps / 2), exponents)
    return Constant(name=signature.names[tensor], values=values, step=np.asarray(spacing), site="")


def requantized(weight: Constant, grid: Grid) -> Constant:
    values = np.asarray(grid.values(grid.levels(weight.values)))
    return replace(weight, values=values, step=np.asarray(weight.step + grid.step), ends=grid.ends)
