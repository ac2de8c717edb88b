"""Makes an exporter's model ready to ship: valid, with our names, and saying what it takes."""

import json

import onnx
from onnx import helper

from interop.base.errors import InputError
from interop.export.interface import Interface
from interop.onnx_tools import lift, structure


def finish(model: onnx.ModelProto, interface: Interface) -> onnx.ModelProto:
    """The model's inputs and outputs are in the interface's order."""
    for graph in structure.graphs(model.graph):
        for place in reversed(range(len(graph.node))):
            if graph.node[place].op_type == "Erfc":
                _rewrite_erfc(graph, place)
    for node in structure.nodes(model):
        if node.domain or not onnx.defs.has(node.op_type):
            raise InputError(f"ONNX has no operator for {node.op_type}, in {node.name}")
    ends = [*structure.fed_inputs(model), *model.graph.output]
    slots = [*interface.inputs.values(), *interface.outputs.values()]
    if len(ends) != len(slots):
        raise InputError("its exporter drops an input, or an output, that the model does not use")
    names = {value.name: slot.name for value, slot in zip(ends, slots, strict=True)}
    names |= {name: f"{name}_" for name in names.values() if name not in names}
    for node in structure.nodes(model):
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, name) for name in tensors]
    for value, slot in zip(ends, slots, strict=True):
        value.name = slot.name
        sizes = value.type.tensor_type.shape.dim
        if sizes and slot.shape[:1] == slots[0].shape[:1] == (None,):
            sizes[0].dim_param = "batch"
    del model.graph.value_info[:]
    opsets = [opset for opset in model.opset_import if not opset.domain]
    model.ClearField("opset_import")
    model.opset_import.extend(opsets)
    model.doc_string = f"{interface.outline}. Takes {interface.takes}. Gives {interface.gives}."
    helper.set_model_props(
        model, {key: json.dumps(part) for key, part in interface.to_dict().items()}
    )
    if problems := structure.check(model):
        raise InputError(f"its exporter wrote an invalid model: {problems[0]}")
    if any(map(structure.is_constant, structure.nodes(model))):
        model = lift.lift_constants(model)
    return onnx.shape_inference.infer_shapes(model)


def _rewrite_erfc(graph: onnx.GraphProto, place: int) -> None:
    """Keras's exact GELU has it, and ONNX does not: erfc(x) is 1 − erf(x)."""
    node = graph.node[place]
    one, erf = (f"{node.output[0]}/{suffix}" for suffix in ("one", "erf"))
    graph.initializer.append(helper.make_tensor(one, onnx.TensorProto.FLOAT, [], [1]))
    graph.node.insert(place + 1, helper.make_node("Sub", [one, erf], node.output, node.name))
    node.op_type, node.name, node.output[0] = "Erf", erf, erf
