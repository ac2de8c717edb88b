"""Spells out the weights that ONNX Runtime quantizes as it loads a file.

A convolution or a Gemm between a DequantizeLinear and a QuantizeLinear gets weights of 8 bits,
though the quantizer was told to leave it in float.
"""

from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from interop.base.arrays import Array
from interop.onnx_tools.quantized.stored import Stored, operand, readers_of

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm")
_CLAMPS = ("Relu", "Clip")


def as_loaded(model: onnx.ModelProto, folder: Path) -> onnx.ModelProto:
    stored = Stored(model.graph, folder)
    places = _rounded_products(model.graph, stored)
    if not places:
        return model
    loaded = deepcopy(model)
    for place in reversed(places):
        node = loaded.graph.node[place]
        kernel = node.input[1]
        scale, zero, levels, rounded = (
            f"{kernel} ({role} for {node.output[0]})"
            for role in ("scale", "zero point", "levels", "rounded")
        )
        grid = zip(_spanning(stored[kernel]), (scale, zero), strict=True)
        loaded.graph.initializer.extend(numpy_helper.from_array(*pair) for pair in grid)
        node.input[1] = rounded
        reading = helper.make_node("DequantizeLinear", [levels, scale, zero], [rounded])
        writing = helper.make_node("QuantizeLinear", [kernel, scale, zero], [levels])
        loaded.graph.node.insert(place, reading)
        loaded.graph.node.insert(place, writing)
    return loaded


def _rounded_products(graph: onnx.GraphProto, stored: Stored) -> list[int]:
    dequantized = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    readers = readers_of(graph.node)

    def is_quantized(tensor: str) -> bool:
        match readers[tensor]:
            case [reader] if reader.op_type in _CLAMPS:
                return is_quantized(reader.output[0])
            case [reader]:
                return bool(reader.op_type == "QuantizeLinear")
        return False

    return [
        place
        for place, node in enumerate(graph.node)
        if node.op_type in _PRODUCTS
        and node.input[0] in dequantized
        and all(name in stored for name in (node.input[1], operand(node, 2)) if name)
        and is_quantized(node.output[0])
    ]


def _spanning(kernel: Array) -> tuple[Array, Array]:
    """One scale and zero point for the whole tensor."""
    low, high = kernel.min(initial=0), kernel.max(initial=0)
    scale = np.array((high - low) / 255 or 1, np.float32)
    return scale, np.array(np.rint(-128 - low / scale), np.int8)
