"""A program as a Keras model, with the weights that it has in PyTorch."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.generated import faults
from benchmarks.generated.in_pytorch import Module
from benchmarks.generated.layers import Layer
from benchmarks.generated.operations import OPERATIONS, Context, Tensor
from benchmarks.generated.programs import KINDS, Program, Step
from interop.base.arrays import Array
from interop.system.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
keras = tf.keras
_SETTINGS = {"leaky_relu": {"negative_slope": 0.2}}


class Ops:
    """What operations are written in. All that is not here is `keras.ops`'s own."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        return getattr(keras.ops, name)

    def activation(self, name: str, x: Tensor) -> Tensor:
        return getattr(keras.activations, name)(x, **_SETTINGS.get(name, {}))

    def constant(self, values: Array, like: Tensor) -> Tensor:
        return tf.cast(values.astype(np.float32), like.dtype)

    def literal(self, value: float) -> float:
        return value

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return tf.cast(x, self.dtype if dtype == "float" else dtype)

    def cast_like(self, x: Tensor, like: Tensor) -> Tensor:
        return tf.cast(x, like.dtype)

    def fill(self, x: Tensor, where: Tensor, value: float) -> Tensor:
        return tf.where(where, tf.cast(value, x.dtype), x)


class Function(keras.layers.Layer):  # type: ignore[misc,name-defined]
    def __init__(self, function: Any, **settings: Any) -> None:
        super().__init__(**settings)
        self.function = function

    def call(self, *tensors: Tensor) -> Tensor:
        return self.function(Ops(self.compute_dtype), *tensors)


def in_keras(program: Program, precision: str = "float32") -> tuple[Any, Any]:
    """The model, and one with the same layers that gives every step's value."""
    policy = f"mixed_{precision}" if precision.endswith("16") else "float32"
    twin = Module(program)
    inputs = {
        name: keras.Input(array.shape[1:], dtype=array.dtype.name, name=name)
        for name, array in program.inputs().items()
    }
    values = dict(inputs)
    for step in program.steps:
        values[step.name] = _called(step, twin, values, policy)
    every = {step.name: values[step.name] for step in program.steps}
    outputs = {name: values[name] for name in program.outputs}
    return keras.Model(inputs, outputs), keras.Model(inputs, every)


def _called(step: Step, twin: Module, values: dict[str, Tensor], policy: str) -> Tensor:
    x, part, reads = values[step.operand], twin.parts[step.name], KINDS[step.kind].reads
    extras = [values[step.other or reads]] if reads else []
    if step.fault == faults.OTHER_WEIGHTS:
        x = Function(partial(faults.spoiled_operand, step.fault), dtype=policy)(x)
    if isinstance(part, Layer):
        kind, settings, weights = part.in_keras()
        layer = getattr(keras.layers, kind)(**settings, dtype=policy, name=step.name)
        y = part.call_in_keras(layer, x, extras[0] if extras else None)
        layer.set_weights(weights)
    else:
        operation = partial(_operation, step, twin.program.largest)
        y = Function(operation, dtype=policy, name=step.name)(x, *extras)
    if step.fault:
        spoiled = partial(faults.spoiled_result, step.fault, small=twin.small)
        y = Function(spoiled, dtype=policy)(y)
    return y


def _operation(step: Step, largest: float, ops: Ops, x: Tensor, *extras: Tensor) -> Tensor:
    operation = OPERATIONS[step.kind]
    context = Context(step.seed, largest, **({operation.reads: extras[0]} if extras else {}))
    return operation.function(ops, x, faults.spoiled_context(step.fault, context))
