"""A Keras model or `tf.Module`, for inference."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.frontends.keras_file import named_weights
from interop.frontends.skeleton import Skeleton
from interop.frontends.tensorflow.batches import InputForm
from interop.frontends.tensorflow.graph import graph_of
from interop.frontends.tensorflow.holding import holding
from interop.frontends.tensorflow.hooks import Hooks
from interop.frontends.tensorflow.policies import in_float32, require_full_weights
from interop.frontends.tensorflow.program import Program
from interop.frontends.tensorflow.randomness import find_sources
from interop.frontends.tensorflow.step import held, keras_layers
from interop.frontends.tensorflow.trace import traced
from interop.frontends.users_code import users_code
from interop.graph.graph import Graph, OwnCall
from interop.models.protocol import UNCHANGED
from interop.system.keras_versions import is_layer, keras_of


class TensorFlowNetwork:
    def __init__(self, model: Any) -> None:
        self._model, self._weights = model, named_weights(model)
        self._form, self._layers = InputForm(model), keras_layers(model)
        if not getattr(model, "built", True):
            raise InputError("the model has no weights yet; give it an Input, or call it")
        require_full_weights(self._layers)
        self.name = "keras" if is_layer(model) else "tensorflow"
        self.start: Tensors = {name: held(weight).numpy() for name, weight in self._weights.items()}
        self.versions = {"tensorflow": tf.__version__, "keras": keras_of(model).__version__}
        self.input_names: Sequence[str] = self._form.names
        self.input_order: Sequence[str] = self.input_names
        self.tied: Collection[str] = ()
        self._last: tuple[list[Any], Graph, dict[str, str]] | None = None

    def shaped(self, inputs: Arrays) -> Arrays:
        return self._form.shaped(inputs)

    def graph(self, inputs: Arrays, weights: Tensors) -> Graph:
        arrays = self._typed(inputs)
        specs = [(name, values.shape, values.dtype) for name, values in arrays.items()]
        if self._last is None or self._last[0] != specs:
            with users_code():
                self._last = specs, *self._trace(arrays)
        _, graph, tensors = self._last
        given = {tensors[name]: values for name, values in weights.items() if name in tensors}
        given |= {graph.inputs[name]: values for name, values in arrays.items()}
        return replace(graph, given=graph.given | given)

    def plain_outputs(self, inputs: Arrays, weights: Tensors) -> Tensors:
        """What the user's own eager call gives in float32, named as the graph's outputs are."""
        return self._call(inputs, weights).outputs

    def own_calls(self) -> AbstractContextManager[Callable[[Arrays], OwnCall]]:
        return nullcontext(lambda inputs: self._call(self.shaped(inputs), {}))

    def as_taken(self, inputs: Arrays) -> Any:
        return self._form.structured(self._constants(inputs))

    def _call(self, inputs: Arrays, weights: Tensors) -> OwnCall:
        with users_code(), holding(self._model, weights):
            result = self._form.infer(self._constants(inputs))
            tensors = self._by_name(result)
            outputs = {name: np.array(tensor) for name, tensor in tensors.items()}
            names = {id(tensor): name for name, tensor in tensors.items()}
            skeleton = Skeleton(result, lambda _, tensor: names.get(id(tensor)), _tensor)
        return OwnCall(inputs, outputs, skeleton, self._lone_name(result))

    def _constants(self, inputs: Arrays) -> dict[str, Any]:
        return {name: tf.constant(values) for name, values in self._typed(inputs).items()}

    def _typed(self, inputs: Arrays) -> Tensors:
        return {name: x.astype(self._form.type_of(name, x)) for name, x in named(inputs).items()}

    def _trace(self, arrays: Tensors) -> tuple[Graph, dict[str, str]]:
        """The graph, and the tensor of each weight."""
        seen: list[Any] = []

        def infer(batch: list[Any]) -> None:
            hooks = Hooks(self._layers, UNCHANGED, distinct=True)
            with hooks.attached(), in_float32([self._model, *self._layers]):
                outputs = self._form.infer(dict(zip(arrays, batch, strict=True)))
            seen[:] = hooks, batch, self._by_name(outputs), self._lone_name(outputs)

        batch = [tf.TensorSpec(x.shape, x.dtype, f"x_{n}") for n, x in enumerate(arrays.values())]
        program = Program(traced(infer, (batch,), self._layers))
        hooks, batch, outputs, lone_name = seen
        inputs = dict(zip(arrays, map(program.name, batch), strict=True))
        results = {name: program.name(output) for name, output in outputs.items()}
        if sources := find_sources(program, results.values(), program.names(hooks.outputs)):
            raise InputError(
                f"{f'layer {sources[0].layer!r}' if sources[0].layer else 'the model'} is random "
                f"in inference, through {sources[0].op} at {sources[0].node}; check the part of "
                "the model before it, and the part after it"
            )
        weights = program.names(self._weights)
        given = {tensor: self.start[name] for name, tensor in weights.items()}
        given |= {inputs[name]: values for name, values in arrays.items()}
        graph = graph_of(program, hooks, given, inputs, results)
        return replace(graph, lone_name=lone_name), weights

    def _lone_name(self, outputs: Any) -> str:
        if len(self._by_name(outputs)) > 1:
            return ""
        declared = getattr(self._model, "output_names", None) or [""]
        return str(next(iter(outputs if isinstance(outputs, dict) else declared)))

    def _by_name(self, outputs: Any) -> dict[str, Any]:
        flat = [leaf for leaf in keras.tree.flatten_with_path(outputs) if tf.is_tensor(leaf[1])]
        if not flat:
            raise InputError("the model returns no tensor")
        if len(flat) == 1:
            return {"": flat[0][1]}
        declared = getattr(self._model, "output_names", None) or ()
        if not isinstance(outputs, dict) and len(set(declared)) == len(flat):
            return {name: tensor for name, (_, tensor) in zip(declared, flat, strict=True)}
        return {".".join(map(str, path)): tensor for path, tensor in flat}


def _tensor(values: Array, dtype: Any) -> Any:
    return tf.constant(values.astype(tf.as_dtype(dtype).as_numpy_dtype))
