"""The operators that the standard defines by simpler ones, as graphs of those."""

from collections.abc import Sequence
from typing import Any

import onnx
import onnx.inliner

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call

Signature = tuple[tuple[int, tuple[int, ...]] | None, ...]
"""The element type and shape of each input, or None for one that is left out."""

_DOMAIN = "definition"


def schema(call: Call) -> Any:
    """Its `OpSchema`, or None if that has no definition."""
    domain = "" if call.proto.domain == "ai.onnx" else call.proto.domain
    if not onnx.defs.has(call.proto.op_type, call.opset, domain):
        return None
    found: Any = onnx.defs.get_schema(call.proto.op_type, call.opset, domain)
    return found if found.has_function or found.has_context_dependent_function else None


def signature_of(call: Call, inputs: Sequence[Array]) -> Signature:
    element = onnx.helper.np_dtype_to_tensor_dtype
    return tuple(None if x is None else (element(x.dtype), x.shape) for x in call.with_gaps(inputs))


def definition(call: Call, signature: Signature) -> tuple[onnx.GraphProto, int]:
    """A graph from the call's inputs to its outputs, and that graph's opset."""
    found = schema(call)
    node = onnx.NodeProto()
    node.CopyFrom(call.proto)
    stated = {attribute.name for attribute in node.attribute}
    for name, attribute in found.attributes.items():
        if name not in stated and attribute.default_value.type:
            node.attribute.append(attribute.default_value)
    if found.has_function:
        content = found.get_function_with_opset_version(max(found.function_opset_versions))
    else:
        tensor_type = onnx.helper.make_tensor_type_proto
        types = [tensor_type(*given) if given else onnx.TypeProto() for given in signature]
        content = found.get_context_dependent_function_with_opset_version(
            max(found.context_dependent_function_opset_versions),
            node.SerializeToString(),
            [input_type.SerializeToString() for input_type in types],
        )
    if not content:
        raise ValueError("the standard does not define it for these inputs and attributes")
    function = onnx.FunctionProto.FromString(content)
    function.domain = node.domain = _DOMAIN
    graph = onnx.GraphProto(node=[node], input=_values(call.inputs), output=_values(call.outputs))
    standard = (imported.version for imported in function.opset_import if not imported.domain)
    opset = max(standard, default=call.opset)
    opsets = [onnx.helper.make_opsetid("", opset)]
    model = onnx.helper.make_model(graph, functions=[function], opset_imports=opsets)
    return onnx.inliner.inline_local_functions(model).graph, opset


def _values(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
    return [onnx.ValueInfoProto(name=name) for name in names if name]
