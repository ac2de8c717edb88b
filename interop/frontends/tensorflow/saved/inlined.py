"""A loaded function as one list of operations, which a trace can make anew and see one by one."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

from interop.frontends.tensorflow.function import callees
from interop.frontends.tensorflow.keras2.unfused import batch_norm, channel_axis


class FusedNormalization(keras.layers.Layer):  # type: ignore[misc]
    """A fused operation, computed in parts. As a layer, it is still judged as one."""

    def __init__(self, op: Any) -> None:
        super().__init__(name=op.name.split("/")[-2:][0], autocast=False)
        self.epsilon = float(f"{op.get_attr('epsilon'):.7g}")  # It was stored in float32.
        self.uses_moving = not op.get_attr("is_training")
        self._layout = op.get_attr("data_format").decode()
        self._factor = op.get_attr("exponential_avg_factor")
        self.axis = channel_axis(self._layout)

    def call(self, x: Any, scale: Any, offset: Any, mean: Any, variance: Any) -> Any:
        """The output, and the next moving averages where there are any."""
        outputs = batch_norm(
            *(x, scale, offset, mean, variance),
            epsilon=self.epsilon,
            data_format=self._layout,
            is_training=not self.uses_moving,
            exponential_avg_factor=self._factor,
        )
        return outputs[:1] if self.uses_moving else outputs


class InlinedFunction:
    """Tensors of the loaded graphs are told apart by their `ref()`."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._steps: list[tuple[Any, list[Any]]] = []
        """Each operation, with the tensors that it reads."""
        self._results = self._add(graph, graph.inputs)
        self.normalizations = {
            op: FusedNormalization(op)
            for op, _ in self._steps
            if op.type.startswith("FusedBatchNorm")
        }

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        """Call it under `tf.function`, with what the function captures after its own arguments."""
        made = {own.ref(): given for own, given in zip(self._graph.inputs, arguments, strict=True)}
        for op, sources in self._steps:
            inputs = [made[tensor.ref()] for tensor in sources]
            if op in self.normalizations:
                outputs = self.normalizations[op](*inputs)
            else:
                outputs = self._remade(op, inputs)
            # A fused normalization has further outputs, which only its gradient reads.
            made |= {own.ref(): new for own, new in zip(op.outputs, outputs, strict=False)}
        return [made[tensor.ref()] for tensor in self._results]

    def _remade(self, op: Any, inputs: list[Any]) -> list[Any]:
        outer = tf.compat.v1.get_default_graph()
        for callee in callees(op.node_def):
            outer._add_function_recursive(self._graph._get_function(callee.name))
        settings = {
            key: setting for key, setting in op.node_def.attr.items() if not key.startswith("_")
        }
        return outer.create_op(op.type, inputs, name=op.name, attrs=settings).outputs

    def _add(self, graph: Any, arguments: Sequence[Any]) -> list[Any]:
        """Add the steps of one call, and return its results."""
        same_as = {own.ref(): given for own, given in zip(graph.inputs, arguments, strict=True)}
        for op in graph.get_operations():
            inputs = [same_as.get(tensor.ref(), tensor) for tensor in op.inputs]
            if op.type.endswith("PartitionedCall"):
                results = self._add(self._body(op), inputs)
                same_as |= {
                    own.ref(): result for own, result in zip(op.outputs, results, strict=True)
                }
            elif op.type == "Identity":
                same_as[op.outputs[0].ref()] = inputs[0]
            elif op.type not in ("NoOp", "Placeholder"):
                self._steps.append((op, inputs))
        return [same_as.get(tensor.ref(), tensor) for tensor in graph.outputs]

    def _body(self, call: Any) -> Any:
        with self._graph.as_default():  # It holds every function that is called.
            function = self._graph._get_function(call.get_attr("f").name)
            return function_def_to_graph(function.cached_definition)
