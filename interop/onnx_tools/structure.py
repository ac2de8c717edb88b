"""The parts of anyone's ONNX model, and the full check, which says the node of each failure."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TypeProto, numpy_helper

from interop.base.arrays import Array

RANDOM = ("Random", "Bernoulli", "Multinomial")
"""How the names of random operators begin."""
FIRST_IR_WITH_PLAIN_INITIALIZERS = 4
"""Before it, every initializer had to be an input too."""

_CHECKER_ERRORS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    RuntimeError,
    ValueError,
)
_TAG = re.compile(r"@node([0-9]+)@")
_BOILERPLATE = re.compile(
    r"\[\w+Error\]|Inference error\(s\):|\(op_type:\S+, node name: @node\d+@\):"
    r"|==> Context: Bad node spec for node\. Name: @node\d+@ OpType: \S+"
)


@dataclass(frozen=True)
class Problem:
    reason: str
    node: str | None = None
    """Its name, or else `#` and its place in the file. None if the model as a whole is at fault."""
    operator: str | None = None
    inputs: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"node {self.node} ({self.operator}): {self.reason}" if self.node else self.reason


def check(model: ModelProto) -> list[Problem]:
    """What the full checker finds. It may stop at the first failure."""
    # The checker names a node only if the node has a name, so each gets one that can be found.
    tagged = deepcopy(model)
    for number, node in enumerate(nodes(tagged)):
        node.name = f"@node{number}@"
    try:
        onnx.checker.check_model(tagged, full_check=True)
    except _CHECKER_ERRORS as error:
        reports = re.split(r"\n(?=\(op_type:)", str(error))
        return [_problem(model, report) for report in reports]
    return []


def _problem(model: ModelProto, report: str) -> Problem:
    every = nodes(model)
    numbers = [int(digits) for digits in _TAG.findall(report) if int(digits) < len(every)]
    reason = " ".join(_BOILERPLATE.sub("", report).split())
    if not numbers:
        return Problem(reason)
    labels = {number: str(every[number].name or f"#{number}") for number in numbers}
    reason = _TAG.sub(lambda tag: labels.get(int(tag[1]), tag[0]), reason)
    reason = re.sub(r"^(\w+) typestr: (\S+), has unsupported type: (\S+)", _wrong_type, reason)
    number = max(numbers)  # Where a subgraph fails, its own nodes come after the one that has it.
    types = _types(model)
    inputs = tuple(f"{name}: {types.get(name, 'unknown')}" for name in every[number].input if name)
    return Problem(reason, labels[number], operator_name(every[number]), inputs)


def _wrong_type(match: re.Match[str]) -> str:
    name, wanted, found = match.groups()
    needs = f"must be {wanted}" if "(" in wanted else "this operator does not take that type"
    return f"its {name!r} is {found}, and {needs}"


def _types(model: ModelProto) -> dict[str, str]:
    """The type of every value, as far as it can be inferred."""
    with suppress(*_CHECKER_ERRORS):
        model = onnx.shape_inference.infer_shapes(model)
    types = {}
    for graph in graphs(model.graph):
        for value in (*graph.input, *graph.value_info, *graph.output):
            types[value.name] = type_text(value.type)
        types |= {tensor.name: tensor_text(tensor) for tensor in graph.initializer}
    return types


def type_text(kind: TypeProto) -> str:
    """Such as `float[batch, 3]`."""
    if not kind.HasField("tensor_type"):
        return (kind.WhichOneof("value") or "unknown").removesuffix("_type")
    tensor = kind.tensor_type
    sizes = (
        str(size.dim_value if size.HasField("dim_value") else size.dim_param or "?")
        for size in tensor.shape.dim
    )
    shape = f"[{', '.join(sizes)}]" if tensor.HasField("shape") else " of unknown shape"
    known = tensor.elem_type in onnx.TensorProto.DataType.values()
    return (onnx.TensorProto.DataType.Name(tensor.elem_type).lower() if known else "?") + shape


def tensor_type(kind: TypeProto) -> TypeProto.Tensor:
    """Of a tensor, or of an optional one. For anything else it is empty."""
    if kind.HasField("optional_type"):
        return kind.optional_type.elem_type.tensor_type
    return kind.tensor_type


def fixed_sizes(tensor: TypeProto.Tensor) -> tuple[int | None, ...]:
    """None is a free size. Some exporters write -1 for one."""
    return tuple(
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None
        for axis in tensor.shape.dim
    )


def tensor_text(tensor: onnx.TensorProto) -> str:
    return type_text(onnx.helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims)))


def require_text(model: ModelProto) -> None:
    """Raises ValueError for a name that is not UTF-8, which protobuf hands out as bytes."""
    for graph in graphs(model.graph):
        names = [value.name for value in (*graph.input, *graph.output, *graph.initializer)]
        for node in graph.node:
            names += [node.name, node.op_type, node.domain, *node.input, *node.output]
        for name in names:
            if not isinstance(name, str):
                raise ValueError(f"the name {name[:60]!r} is not UTF-8")


def fed_inputs(model: ModelProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller must give. Old files list their weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def operators(model: ModelProto) -> dict[str, int]:
    return dict(Counter(map(operator_name, nodes(model))).most_common())


def operator_name(node: NodeProto) -> str:
    return str(node.op_type) if node.domain in ("", "ai.onnx") else f"{node.domain}:{node.op_type}"


def is_constant(node: NodeProto) -> bool:
    return operator_name(node) == "Constant"


def nodes(model: ModelProto) -> list[NodeProto]:
    return [node for graph in graphs(model.graph) for node in graph.node]


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph, and then those inside its If, Loop and Scan nodes."""
    yield graph
    for node in graph.node:
        yield from bodies(node)


def bodies(node: NodeProto) -> Iterator[GraphProto]:
    """The graphs inside a node, at any depth."""
    for attribute in node.attribute:
        for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from graphs(inner)


def dense(sparse: onnx.SparseTensorProto) -> Array:
    if np.prod(sparse.dims, dtype=float) > 1 << 27:
        raise ValueError(f"a sparse constant of shape {list(sparse.dims)} is too large to fill in")
    values, places = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    filled = np.zeros(tuple(sparse.dims), values.dtype)
    index = np.unravel_index(places, filled.shape) if places.ndim == 1 else tuple(places.T)
    filled[index] = values
    return filled
