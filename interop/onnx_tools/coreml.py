"""Estimates how much of an ONNX model ONNX Runtime could hand to Core ML.

The estimate is ONNX Runtime's own, from its table of operators for the ML Program format.
Nothing runs on Core ML.
"""

from copy import deepcopy
from dataclasses import dataclass

import onnx
from onnx import helper

from interop.onnx_tools import structure
from interop.onnx_tools.ort_tools import tool
from interop.text.amounts import counted

OPERATOR_TABLE = "coreml_supported_mlprogram_ops.md"


@dataclass(frozen=True)
class Coverage:
    shapes: str
    """`declared`, or `fixed` with every free size of the inputs set to 1."""
    nodes: int
    supported: int
    partitions: int
    blockers: tuple[str, ...]

    def __str__(self) -> str:
        label = "with free sizes set to 1" if self.shapes == "fixed" else "as it is"
        blockers = f"; blocked by {', '.join(self.blockers)}" if self.blockers else ""
        return (
            f"{label}: {self.supported} of {counted(self.nodes, 'node')} in "
            f"{counted(self.partitions, 'partition')}{blockers}"
        )


def estimate(model: onnx.ModelProto) -> list[Coverage]:
    """For a valid model as it is, and also with fixed sizes if its inputs have free ones."""
    coverage = [_coverage(model, "declared")]
    fixed = deepcopy(model)
    sizes = [size for value in fixed.graph.input for size in value.type.tensor_type.shape.dim]
    if free := [size for size in sizes if size.dim_value <= 0]:
        for size in free:
            size.dim_value = 1
        del fixed.graph.value_info[:]
        coverage.append(_coverage(fixed, "fixed"))
    return coverage


def _coverage(model: onnx.ModelProto, shapes: str) -> Coverage:
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    for graph in structure.graphs(model.graph):
        # The runtime folds Constant nodes into initializers as it loads. The estimator needs
        # only their names, and would otherwise count them as unsupported operators.
        for index in reversed(range(len(graph.node))):
            if structure.is_constant(graph.node[index]):
                graph.initializer.add(name=graph.node[index].output[0])
                del graph.node[index]
        for sparse in graph.sparse_initializer:
            graph.initializer.add(name=sparse.values.name)
        for node in graph.node:
            if node.op_type == "Transpose" and not node.attribute:
                node.attribute.add(name="perm")  # It reads this optional attribute unchecked.
    # It would also take an optional input that is left out, whose name is "", for a free size.
    model.graph.value_info.append(helper.make_tensor_value_info("", onnx.TensorProto.FLOAT, []))
    estimator = tool("mobile_helpers.usability_checker")
    found = estimator.check_coreml_partitions(model, True, OPERATOR_TABLE)
    blockers = [
        f"operator {name.removeprefix('ai.onnx:')}" for name in sorted(found.unsupported_ops)
    ]
    if count := found.nodes_unsupported_due_to_dynamic_input:
        blockers.append(f"free sizes at {counted(count, 'node')}")
    if count := found.num_unsupported_nodes_due_to_rank:
        blockers.append(f"a rank above 5 at {counted(count, 'node')}")
    return Coverage(
        shapes, found.num_nodes, found.num_supported_nodes, found.num_partitions, tuple(blockers)
    )
