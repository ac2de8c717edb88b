"""Shows a quantized file's sites in the kernels that ONNX Runtime's optimizer chooses for it.

To make a tensor an output can keep the optimizer from fusing round it. So the file is optimized
first, and the sites are then found in what has become of it.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import onnx

from interop.onnx_tools import runtime
from interop.onnx_tools.exposing import outputs_suffix
from interop.onnx_tools.quantized.sites import Place

_GIVE_LEVELS = ("QuantizeLinear", "QLinear", "QGemm")


def showing(model: onnx.ModelProto, tensors: Collection[str]) -> bytes:
    """Its file, with these as outputs too."""
    known = {value.name for value in (*model.graph.input, *model.graph.output)}
    return model.SerializeToString() + outputs_suffix(own for own in tensors if own not in known)


def optimized_session(
    model: onnx.ModelProto, places: Collection[Place], folder: Path
) -> tuple[Any, dict[str, str]]:
    """With what each place's tensor is called in it. One that only moves levels may be gone.

    Those that the optimizer fuses away are made outputs beforehand, and all are if that is not
    enough.
    """
    needed = {own.tensor for own in places if not own.only_moves_levels}
    kept = set[str]()
    for _ in range(2):
        with runtime.optimized(showing(model, kept), folder) as (optimized, its_folder):
            found = _found(model, optimized, places)
            if found.keys() >= needed:
                content = showing(optimized, found.values())
                return runtime.open_session(content, optimize=False, folder=its_folder), found
        kept |= needed - found.keys()
    found = {place.tensor: place.tensor for place in places}
    return runtime.open_session(showing(model, found), folder=folder), found


def _found(
    model: onnx.ModelProto, optimized: onnx.ModelProto, places: Collection[Place]
) -> dict[str, str]:
    """A fused node has the name of its operator, and gives the levels of that one's quantizer."""
    names = {tensor: node.name for node in model.graph.node for tensor in node.output}
    tensors = {tensor for node in optimized.graph.node for tensor in node.output}
    tensors.update(value.name for value in optimized.graph.input)
    quantizing = (own for own in optimized.graph.node if own.op_type.startswith(_GIVE_LEVELS))
    by_name = {node.name: node.output[0] for node in quantizing if node.name}
    found = {}
    for place in places:
        own_names = (names.get(place.tensor), names.get(place.source))
        renamed = (by_name[name] for name in own_names if place.site.grid and name in by_name)
        if tensor := place.tensor if place.tensor in tensors else next(renamed, None):
            found[place.tensor] = tensor
    return found
