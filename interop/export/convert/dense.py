"""A chain of dense layers, from its plan for MPS. A saved run has no framework to export it."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from interop.base.arrays import Array
from interop.export.interface import IR_VERSION, OPSET
from interop.export.mps.plan import OPERATORS
from interop.export.source import Source

READABLE_SIZE = 4096
"""A tensor up to this size is stored as numbers, which the text form shows as such."""


def convert(source: Source) -> onnx.ModelProto:
    layers = source.chain
    nodes, weights = list[onnx.NodeProto](), []

    def add(operator: str, name: str, *operands: str, alpha: float | None = None) -> None:
        previous = nodes[-1].name if nodes else "input"
        nodes.append(helper.make_node(operator, [previous, *operands], [name], name, alpha=alpha))

    for layer in layers:
        own = layer.entry["name"]
        while f"{own}/dense" in (node.name for node in nodes):  # A layer may be used twice.
            own += "_"
        kernel = _tensor(f"{own}/kernel", np.asarray(layer.weights)[:, 0, 0].T)
        bias = _tensor(f"{own}/bias", layer.bias)
        weights += [kernel, bias]
        add("Gemm", f"{own}/dense", kernel.name, bias.name)
        for number, activation in enumerate(layer.entry["activations"], 1):
            name = f"{own}/{activation['name']}" + (f"_{number}" if number > 1 else "")
            alpha = activation["a"] if activation["name"] in ("leaky_relu", "elu") else None
            add(OPERATORS[activation["name"]], name, alpha=alpha)
    ends = ("input", layers[0].entry["inputs"]), (nodes[-1].name, layers[-1].entry["outputs"])
    x, y = (helper.make_tensor_value_info(end, TensorProto.FLOAT, [None, n]) for end, n in ends)
    graph = helper.make_graph(nodes, "dense_network", [x], [y], weights)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        graph, producer_name="tfmirror", ir_version=IR_VERSION, opset_imports=opsets
    )


def _tensor(name: str, values: Array) -> TensorProto:
    if values.size > READABLE_SIZE:
        return numpy_helper.from_array(values.astype(np.float32), name)
    return helper.make_tensor(name, TensorProto.FLOAT, values.shape, values.ravel().tolist())
