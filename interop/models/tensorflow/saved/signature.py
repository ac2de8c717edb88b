"""A SavedModel's serving signature as a `tf.Module`, whose operations a trace sees one by one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

from interop.errors import InputError
from interop.models.tensorflow.function import callees
from interop.models.tensorflow.keras2.unfused import batch_norm
from interop.text.names import listed

_SERVING = "serving_default"


class SavedSignature(tf.Module):  # type: ignore[misc]
    """It declares its inputs as a functional Keras model does."""

    def __init__(self, folder: Path, loaded: Any) -> None:
        super().__init__()
        names = list(loaded.signatures)
        if _SERVING not in names and len(names) != 1:
            has = f"the signatures {listed(names)}" if names else "no signature"
            raise InputError(f"{folder} has {has}; save it with one named {_SERVING!r}")
        function = loaded.signatures[_SERVING if _SERVING in names else names[0]]
        specs = function.structured_input_signature[1]
        inputs = [
            tf.TensorSpec(specs[name].shape, specs[name].dtype, name) for name in sorted(specs)
        ]
        # Not setattr, by which a module would take these for its members.
        vars(self).update(_function=function, inputs=inputs, input=inputs, _loaded=lambda: loaded)
        for variable in function.variables:
            name = variable.name.removesuffix(":0")
            while name in vars(self):
                name += "_"
            vars(self)[name] = variable

    def __call__(self, inputs: Any) -> dict[str, Any]:
        function, arguments = self._function, tf.nest.flatten(inputs)
        if tf.executing_eagerly():
            names = [spec.name for spec in self.inputs]
            return function(**dict(zip(names, arguments, strict=True)))
        outer = tf.compat.v1.get_default_graph()
        for variable in function.variables:
            outer.watch_variable(variable)
        captured = [outer.capture(tensor) for tensor in function.captured_inputs]
        outputs = _inlined(function.graph, [*arguments, *captured], library=function.graph)
        return tf.nest.pack_sequence_as(function.structured_outputs, outputs)


def _inlined(graph: Any, arguments: Sequence[Any], library: Any) -> list[Any]:
    """Make a function's operations anew in the graph that is being traced. Returns its results.

    `library` is a graph that holds every function that it calls.
    """
    outer = tf.compat.v1.get_default_graph()
    made = {own.name: given for own, given in zip(graph.inputs, arguments, strict=True)}
    for op in graph.get_operations():
        if op.type == "NoOp" or (op.outputs and op.outputs[0].name in made):
            continue
        inputs = [made[tensor.name] for tensor in op.inputs]
        functions = [library._get_function(callee.name) for callee in callees(op.node_def)]
        if op.type.endswith("PartitionedCall"):
            with library.as_default():
                body = function_def_to_graph(functions[0].cached_definition)
            outputs = _inlined(body, inputs, library)
        elif op.type == "Identity":
            outputs = inputs
        elif op.type.startswith("FusedBatchNorm"):
            outputs = _unfused(op, inputs)
        else:
            for function in functions:
                outer._add_function_recursive(function)
            attributes = {key: it for key, it in op.node_def.attr.items() if key[0] != "_"}
            outputs = outer.create_op(op.type, inputs, name=op.name, attrs=attributes).outputs
        # A fused normalization has further outputs, which only its gradient reads.
        made |= {own.name: new for own, new in zip(op.outputs, outputs, strict=False)}
    return [made[tensor.name] for tensor in graph.outputs]


def _unfused(op: Any, inputs: list[Any]) -> list[Any]:
    settings = {
        key: op.get_attr(key) for key in ("epsilon", "is_training", "exponential_avg_factor")
    }
    layout = op.get_attr("data_format").decode()
    return list(batch_norm(*inputs, data_format=layout, name=op.name, **settings))
