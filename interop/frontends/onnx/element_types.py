"""Finds the type that each tensor has in the file."""

import onnx

from interop.frontends.onnx import operators
from interop.frontends.onnx.call import Types
from interop.onnx_tools import structure

_PASS_ON = ("Constant", "If", "Loop", "Scan")


def element_types(model: onnx.ModelProto) -> Types:
    """They are inferred without the weights and shapes, which may be large, or wrong."""
    given = {value.name: onnx.TypeProto() for value in model.graph.input}
    for value in model.graph.input:
        given[value.name].CopyFrom(value.type)
        if value.type.HasField("tensor_type"):
            given[value.name].tensor_type.ClearField("shape")
    sparse = [tensor.values for tensor in model.graph.sparse_initializer]
    for tensor in (*model.graph.initializer, *sparse):
        given[tensor.name] = onnx.helper.make_tensor_type_proto(tensor.data_type, None)
    inputs = [onnx.helper.make_value_info(name, kind) for name, kind in given.items()]
    bare = onnx.ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        graph=onnx.GraphProto(node=model.graph.node, input=inputs),
    )
    inferred = onnx.shape_inference.infer_shapes(bare)
    elements = {}
    for graph in structure.graphs(inferred.graph):
        for value in (*graph.input, *graph.value_info, *graph.output):
            elements[value.name] = structure.tensor_type(value.type).elem_type
        elements |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    known = onnx.helper.get_all_tensor_dtypes()
    types = {
        name: onnx.helper.tensor_dtype_to_np_dtype(element)
        for name, element in elements.items()
        if element in known
    }
    computed_in = {
        types[name]
        for node in structure.nodes(model)
        if node.op_type not in _PASS_ON and not operators.is_exact(node.op_type)
        for name in node.output
        if name in types
    }
    return Types(types, frozenset(computed_in))
