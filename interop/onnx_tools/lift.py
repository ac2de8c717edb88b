"""Turns Constant nodes into initializers, and confirms that the outputs stay as they were."""

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np
import onnx
from onnx import ModelProto, numpy_helper

from interop.base.errors import InputError
from interop.onnx_tools import runtime, structure
from interop.onnx_tools.extra import require_extra

FREE_SIZES = (2, 1, 32)
MAX_NUMBERS = 1 << 27


@dataclass(frozen=True)
class Confirmation:
    outputs: Literal["unchanged", "changed", "not confirmed"]
    detail: str


def lift_constants(model: ModelProto) -> ModelProto:
    """A valid model without its Constant nodes, except those that are a graph's output."""
    require_extra("lifting constants", modules=["onnx_ir"])  # It takes a second to import.
    import onnx_ir
    from onnx_ir.passes.common import LiftConstantsToInitializersPass

    model = deepcopy(model)
    try:
        for node in filter(structure.is_constant, structure.nodes(model)):
            if node.attribute[0].name == "sparse_value":  # The pass refuses these.
                filled = numpy_helper.from_array(structure.dense(node.attribute[0].sparse_tensor))
                node.attribute[0].CopyFrom(onnx.helper.make_attribute("value", filled))
        editable = onnx_ir.from_proto(model)
        lift = LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)
        if lift(editable).modified:
            editable.ir_version = max(
                editable.ir_version, structure.FIRST_IR_WITH_PLAIN_INITIALIZERS
            )
        lifted = onnx_ir.to_proto(editable)
    except Exception as error:  # The library wraps its errors in several kinds.
        raise InputError(f"its constants cannot be lifted: {error.__cause__ or error}") from None
    # The library does not carry these over.
    lifted.graph.sparse_initializer.extend(model.graph.sparse_initializer)
    if problems := structure.check(lifted):
        raise InputError(f"lifting its constants would make it invalid: {problems[0]}")
    return lifted


def confirm(before: ModelProto, after: ModelProto) -> Confirmation:
    """Run both on seeded inputs. Lifting changes no arithmetic, so they must be exactly equal."""
    reasons = []
    for name, run in ((runtime.NAME, _in_runtime), ("onnx's reference evaluator", _in_reference)):
        confirmation = _confirm_with(name, run, before, after)
        if confirmation.outputs != "not confirmed":
            return confirmation
        reasons.append(confirmation.detail)
    return Confirmation("not confirmed", reasons[0])


def _confirm_with(
    name: str,
    run: Callable[[ModelProto, dict[str, Any]], Any],
    before: ModelProto,
    after: ModelProto,
) -> Confirmation:
    agreed, reason = 0, "no seeded inputs can be made for the types and sizes that it takes"
    for feeds in _seeded_feeds(before):
        try:
            old = _arrays(run(before, feeds))
        except runtime.RuntimeRefusedError as error:
            reason = str(error)
            continue
        try:
            new = _arrays(run(after, feeds))
        except runtime.RuntimeRefusedError as error:
            return Confirmation("changed", f"after lifting, {error}")
        if not all(np.isfinite(output).all() for output in old if output.dtype.kind in "fc"):
            reason = "its outputs are not finite on the seeded inputs"
        elif _equal(old, new):
            agreed += 1
        elif any(name.startswith(structure.RANDOM) for name in structure.operators(before)):
            return Confirmation("not confirmed", "it draws random numbers")
        else:
            return Confirmation("changed", f"they differ in {name}, on seeded inputs")
    if not agreed:
        return Confirmation("not confirmed", reason)
    return Confirmation("unchanged", f"exactly equal in {name}, on {agreed} seeded input set(s)")


def _in_runtime(model: ModelProto, feeds: dict[str, Any]) -> Any:
    return list(runtime.run(model.SerializeToString(), feeds, optimize=False).values())


def _in_reference(model: ModelProto, feeds: dict[str, Any]) -> Any:
    """Slow, but it knows versions of ONNX that are too new for the runtime."""
    from onnx.reference import ReferenceEvaluator

    try:
        with warnings.catch_warnings(action="ignore"):
            return ReferenceEvaluator(model).run(None, feeds)
    except Exception as error:  # Its operators raise whatever NumPy does.
        raise runtime.RuntimeRefusedError(f"the reference evaluator fails: {error}") from None


def _seeded_feeds(model: ModelProto) -> Iterator[dict[str, Any]]:
    """Signed inputs and positive ones, since Log or Sqrt may need the latter, at a few sizes."""
    random = np.random.RandomState(0)
    inputs = structure.fed_inputs(model)
    if not all(value.type.HasField("tensor_type") for value in inputs):
        return
    declared = [structure.fixed_sizes(value.type.tensor_type) for value in inputs]
    for free in FREE_SIZES:
        shapes = [[free if size is None else size for size in sizes] for sizes in declared]
        if sum(map(prod, shapes)) > MAX_NUMBERS:
            continue
        for low in (-1.0, 0.1):
            yield {
                value.name: _seeded(random, value.type.tensor_type.elem_type, shape, low)
                for value, shape in zip(inputs, shapes, strict=True)
            }


def _seeded(random: np.random.RandomState, element: int, shape: list[int], low: float) -> Any:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
    values = np.asarray(random.uniform(low, 1, shape))
    if dtype.kind in "biuO":  # 0 and 1 are the likeliest to be valid as indices and masks.
        values = np.asarray(values > 0, np.int64)
    return values.astype(str).astype(object) if dtype.kind == "O" else values.astype(dtype)


def _arrays(outputs: Any) -> list[Any]:
    """The tensors in outputs that may be sequences and maps."""
    if isinstance(outputs, dict):
        return _arrays([list(item) for item in sorted(outputs.items())])
    if isinstance(outputs, list):
        return [array for item in outputs for array in _arrays(item)]
    return [np.asarray(outputs)]


def _equal(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and all(
        a.dtype == b.dtype and np.array_equal(a, b) for a, b in zip(old, new, strict=True)
    )
