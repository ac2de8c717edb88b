"""A network as an ONNX model."""

import json

import onnx
from onnx import TensorProto, helper, numpy_helper

from interop.arrays import Array
from interop.errors import InputError
from interop.export.network import Network

INPUT, OUTPUT, BATCH = "input", "output", "batch"
# Old enough for the runtimes already on phones. onnx's own defaults are too new for any of them.
IR_VERSION, OPSET = 8, 17
READABLE_SIZE = 4096
"""A tensor up to this size is stored as numbers, which the text form shows as such."""
MAX_WEIGHT_BYTES = 2**31 - 2**24


def build_model(network: Network) -> onnx.ModelProto:
    if sum(layer.kernel.nbytes + layer.bias.nbytes for layer in network.layers) > MAX_WEIGHT_BYTES:
        raise InputError("the weights do not fit the 2 GB of an ONNX file; use --targets mps")
    nodes, initializers = [], []
    flowing = INPUT
    for layer in network.layers:
        kernel, bias, name = (f"{layer.name}/{part}" for part in ("kernel", "bias", "dense"))
        initializers += [_tensor(kernel, layer.kernel), _tensor(bias, layer.bias)]
        nodes.append(helper.make_node("Gemm", [flowing, kernel, bias], [name], name))
        flowing = name
        for number, activation in enumerate(layer.activations, 1):
            name = f"{layer.name}/{activation.name}{f'_{number}' * (number > 1)}"
            alpha = float(activation.alpha) if activation.takes_alpha else None
            operator = activation.kind.operator
            nodes.append(helper.make_node(operator, [flowing], [name], name, alpha=alpha))
            flowing = name
    nodes[-1].output[0] = OUTPUT
    graph = helper.make_graph(
        nodes,
        "dense_network",
        [_rows(INPUT, len(network.input_names), network.takes)],
        [_rows(OUTPUT, len(network.output_names), network.gives)],
        initializers,
    )
    model = helper.make_model(
        graph,
        producer_name="tfmirror",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        doc_string=f"{network.outline}. Takes {network.takes}. Gives {network.gives}.",
    )
    helper.set_model_props(model, {key: json.dumps(it) for key, it in network.interface().items()})
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def _tensor(name: str, values: Array) -> TensorProto:
    if values.size > READABLE_SIZE:
        return numpy_helper.from_array(values, name)
    return helper.make_tensor(name, TensorProto.FLOAT, values.shape, values.ravel().tolist())


def _rows(name: str, width: int, meaning: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [BATCH, width], meaning)
