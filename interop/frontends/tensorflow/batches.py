"""Arranges a run's inputs, targets and sample weights as the user's step takes them."""

from dataclasses import replace
from math import prod
from typing import Any

import keras
import tensorflow as tf

from interop.base.arrays import Array, Arrays, each, named
from interop.frontends.batches import (
    RowShape,
    as_given,
    class_numbers,
    in_order,
    one_hot,
    reshape_rows,
)
from interop.frontends.tensorflow.step import Step
from interop.models.losses import Loss
from interop.runs.steps import Steps
from interop.system.keras_versions import is_keras, is_keras_2

_LOSSES = {
    "binarycrossentropy": "sigmoid",
    "bce": "sigmoid",
    "categoricalcrossentropy": "softmax",
    "sparsecategoricalcrossentropy": "softmax",
    "meansquarederror": "mean squared error",
    "mse": "mean squared error",
    "meanabsoluteerror": "mean absolute error",
    "mae": "mean absolute error",
}


def loss_name(loss: Any) -> str:
    """In lower case without underscores, whether it was given as a name, function or class."""
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    return name.lower().replace("_", "")


def known_loss(loss: Any, squash: Any) -> Loss | None:
    """A Keras loss as one on logits. `squash` is the last activation, if sigmoid or softmax."""
    kind = _LOSSES.get(loss_name(loss))
    if kind in ("sigmoid", "softmax"):
        config = loss.get_config() if is_keras(loss, "losses.Loss") else {}
        takes_logits = squash or config.get("from_logits")
        return Loss(kind) if takes_logits and not config.get("label_smoothing") else None
    return Loss(kind, squash) if kind else None


class InputForm:
    """A functional model says what it takes. Any other gets the run's own structure."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._inputs = list(model.inputs) if getattr(model, "inputs", None) else []
        self._structure = None if len(self._inputs) < 2 else model.input
        self.names = _names(self._structure, [tensor.name for tensor in self._inputs])

    def shaped(self, inputs: Arrays) -> Arrays:
        if not self._inputs:
            config: Any = getattr(self._model, "get_build_config", dict)() or {}
            shape = config.get("input_shape")
            if isinstance(inputs, dict) or not shape:
                return inputs
            # It was built on one example. Rows of another size may still be right, as in text.
            row = tuple(shape[1:])
            same_size = all(type(size) is int for size in row) and inputs[0].size == prod(row)
            return reshape_rows("inputs", inputs, row) if same_size else inputs
        names = self.names
        given = in_order("inputs", inputs, names)
        if len(names) == 1:
            return reshape_rows("inputs", given[0], tuple(self._inputs[0].shape[1:]))
        return {
            name: reshape_rows(f"input {name!r}", values, tuple(declared.shape[1:]))
            for name, values, declared in zip(names, given, self._inputs, strict=True)
        }

    def type_of(self, name: str, values: Array) -> str:
        """The type in which the user's step gets this input."""
        if self._inputs:
            return tf.as_dtype(self._inputs[self.names.index(name) if name else 0].dtype).name
        return data_type(values)

    def structured(self, inputs: dict[str, Any]) -> Any:
        if self._structure is None:
            return as_given(inputs)
        return keras.tree.pack_sequence_as(self._structure, list(inputs.values()))

    def infer(self, inputs: dict[str, Any]) -> Any:
        """The model's outputs, from inputs by their names."""
        # Keras 2's `predict` says so, and its augmenting layers are random unless told.
        options = {"training": False} if is_keras_2(self._model) else {}
        return self._model(self.structured(inputs), **options)


class Arrangement:
    """A functional model says what it gives. Any other gets the run's own structure."""

    def __init__(self, step: Step) -> None:
        self._step = step
        model = step.model
        declared = getattr(model, "inputs", None) and step.own_loss is None
        self.inputs = InputForm(model)
        self._outputs = list(model.outputs) if declared and not step.own_train_step else []
        self._output_structure = None if len(self._outputs) < 2 else model.output
        self._names = _names(self._output_structure, getattr(model, "output_names", None) or [])
        self._output_shapes: list[RowShape] = [tuple(output.shape[1:]) for output in self._outputs]
        self.losses = self._by_output(step.output_loss)
        """The loss of each output, where that is known."""

    def in_model_shapes(self, batches: Steps) -> Steps:
        inputs = self.inputs.shaped(batches.inputs)
        targets, weights = batches.targets, batches.sample_weights
        if len(named(targets)) == 1 and len(self.losses) == 1 and not self._step.own_train_step:
            if not self._output_shapes:
                self._output_shapes = self._probe(inputs)
            if len(self._output_shapes) == 1:
                (lone,) = named(targets).values()
                targets = _shaped_targets(lone, self._output_shapes[0], self.losses[0])
        elif self._output_structure is not None and len(named(targets)) == len(self._outputs):
            names = self._names
            parts = zip(in_order("targets", targets, names), self._output_shapes, self.losses)  # noqa: B905
            targets = dict(zip(names, (_shaped_targets(*part) for part in parts), strict=True))
            if isinstance(weights, dict):
                weights = {
                    names[int(key)] if key.isdigit() else key: w for key, w in weights.items()
                }
        return replace(batches, inputs=inputs, targets=targets, sample_weights=weights)

    def structured(self, inputs: Any, targets: Any, weights: Any) -> tuple[Any, Any, Any]:
        """From dicts by the run's names to the model's own lists and dicts."""
        pack = keras.tree.pack_sequence_as
        x, y, sample_weights = self.inputs.structured(inputs), as_given(targets), as_given(weights)
        by_output = [weights.get(name) for name in targets]
        if self._output_structure is not None and len(targets) == len(self._outputs):
            y = pack(self._output_structure, list(targets.values()))
            if weights and "" not in weights:
                sample_weights = pack(self._output_structure, by_output)
        elif isinstance(y, tuple) and isinstance(sample_weights, dict | tuple):
            sample_weights = tuple(by_output)
        return x, y, sample_weights

    def _probe(self, inputs: Arrays) -> list[RowShape]:
        """The outputs' shapes, from inference on one row. Only the last axis is taken as fixed."""
        x = each(lambda values: keras.ops.convert_to_tensor(values[:1], data_type(values)), inputs)
        outputs = keras.tree.flatten(self._step.model(as_given(named(x))))
        return [
            (None,) * (len(output.shape) - 2) + tuple(output.shape[1:][-1:]) for output in outputs
        ]

    def _by_output(self, loss: Any) -> list[Any]:
        if self._output_structure is None:
            return [] if loss is None else keras.tree.flatten(loss)
        if isinstance(loss, dict):
            return [loss.get(name) for name in self._names]
        losses = keras.tree.flatten(loss)
        return losses if len(losses) == len(self._outputs) else losses[:1] * len(self._outputs)


def data_type(values: Array) -> str:
    return "float32" if values.dtype.kind == "f" else values.dtype.name


def _names(structure: Any, own: list[str]) -> list[str]:
    """A dict's keys, in the order in which Keras flattens it; else the layers' own names."""
    if isinstance(structure, dict) and len(structure) == len(own):
        return list(keras.tree.flatten(type(structure)({key: key for key in structure})))
    return list(own)


def _shaped_targets(targets: Array, shape: RowShape, loss: Any) -> Array:
    name = loss_name(loss)
    if shape and name.startswith("sparse"):
        return class_numbers(targets, shape)
    if shape and name.startswith("categorical"):
        return one_hot(targets, shape)
    # A loss of the user's own may take targets of any shape.
    if name in _LOSSES or targets[0].size == prod(size or 0 for size in shape):
        return reshape_rows("targets", targets, shape)
    return targets
