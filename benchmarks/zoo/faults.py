"""The kinds of fault. Each function makes a port that really computes that way."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.harness.marks import UNKNOWN
from benchmarks.zoo.anatomy import layers_of, values_of, variables_of
from benchmarks.zoo.framework import keras, layers, tf
from benchmarks.zoo.models.entry import Optimizer
from benchmarks.zoo.network import Gradients, Network, times
from benchmarks.zoo.port import Port
from benchmarks.zoo.steps import Batch, Tensors

ELEMENT_ERROR = 0.01


@dataclass(frozen=True)
class Fault:
    id: str
    """The cause that a verdict should give."""
    variant: str
    port: Port


# Weights


def other_start() -> Fault:
    def start(network: Network) -> Tensors:
        return values_of(variables_of(network.entry.build(network.seed + 1000)))

    return Fault("initial-weights-differ", "another seed", Port(start=start))


# Layers


def _layer_edit(layer: str, attribute: str, value: Any) -> Port:
    return Port(edits=lambda network: [(network.layer(layer), attribute, value)])


def activation(layer: str, name: str) -> Fault:
    port = _layer_edit(layer, "activation", keras.activations.get(name))
    return Fault("activation-differs", f"{name} in {layer}", port)


def tanh_gelu(layer: str) -> Fault:
    port = _layer_edit(layer, "activation", lambda x: keras.activations.gelu(x, approximate=True))
    return Fault("activation-differs", f"GELU's tanh form in {layer}", port)


def no_bias(layer: str) -> Fault:
    return Fault("bias-missing", layer, Port(unused=f"{layer}/bias"))


def no_mask(layer: str) -> Fault:
    return Fault("mask-ignored", layer, _layer_edit(layer, "compute_mask", lambda *_: None))


def dropout_rate(layer: str, rate: float) -> Fault:
    return Fault("dropout-differs", f"rate {rate} in {layer}", _layer_edit(layer, "rate", rate))


def dropout_unscaled() -> Fault:
    port = Port(edits=lambda network: [(network, "rescales_dropout", False)])
    return Fault("dropout-differs", "no rescaling", port)


def norm_momentum(momentum: float) -> Fault:
    def edits(network: Network) -> list[tuple[Any, str, Any]]:
        norms = [it for it in layers_of(network.model) if isinstance(it, layers.BatchNormalization)]
        return [(norm, "momentum", momentum) for norm in norms]

    return Fault("norm-momentum-differs", str(momentum), Port(edits=edits))


# The loss


def _loss_edit(loss: Callable[[Any, Callable[[Batch], Any], Batch], Any]) -> Port:
    """`loss` takes the model, its own loss function and the batch."""

    def edits(network: Network) -> list[tuple[Any, str, Any]]:
        own = network.loss
        return [(network, "loss", lambda batch: loss(network.model, own, batch))]

    return Port(edits=edits)


def loss_summed() -> Fault:
    port = _loss_edit(lambda model, own, batch: own(batch) * batch.rows)
    return Fault("loss-scaled", "summed over the batch", port)


def loss_times(factor: float) -> Fault:
    port = _loss_edit(lambda model, own, batch: own(batch) * factor)
    return Fault("loss-scaled", f"times {factor}", port)


def other_loss(name: str) -> Fault:
    def loss(model: Any, own: Any, batch: Batch) -> Any:
        outputs = model(batch.inputs, training=True)
        return tf.reduce_mean(keras.losses.get(name)(batch.targets, outputs))

    return Fault("loss-differs", name, _loss_edit(loss))


def unweighted_loss() -> Fault:
    port = _loss_edit(lambda model, own, batch: own(batch._replace(sample_weights=None)))
    return Fault("loss-differs", "class weights ignored", port)


def squashed_logits(squash: str) -> Fault:
    def loss(model: Any, own: Any, batch: Batch) -> Any:
        # Keras's losses undo a softmax or sigmoid that they can see. The copy hides it.
        squashed = tf.identity(getattr(tf.nn, squash)(model(batch.inputs, training=True)))
        return model.compute_loss(batch.inputs, batch.targets, squashed)

    return Fault("logits-squashed-twice", squash, _loss_edit(loss))


def no_regularizer(layer: str) -> Fault:
    port = Port(edits=lambda network: [(network.layer(layer).kernel, "regularizer", None)])
    return Fault("regularizer-missing", layer, port)


# Gradients


def _one_gradient(tensor: str, change: Callable[[Any], Any]) -> Port:
    return Port(gradients=lambda gradients: gradients | {tensor: change(gradients[tensor])})


def _every_gradient(change: Callable[[Any], Any]) -> Port:
    return Port(gradients=lambda gradients: {name: change(it) for name, it in gradients.items()})


def gradient_times(tensor: str, factor: float) -> Fault:
    port = _one_gradient(tensor, lambda gradient: times(gradient, factor))
    return Fault("gradient-scaled", f"{tensor} times {factor}", port)


def no_gradient(tensor: str) -> Fault:
    return Fault("gradient-missing", tensor, _one_gradient(tensor, lambda it: times(it, 0.0)))


def clipped_values(limit: float) -> Fault:
    port = _every_gradient(lambda gradient: tf.clip_by_value(gradient, -limit, limit))
    return Fault("gradient-clipped", f"values at {limit}", port)


def clipped_global_norm(limit: float) -> Fault:
    def clip(gradients: Gradients) -> Gradients:
        clipped, _ = tf.clip_by_global_norm(list(gradients.values()), limit)
        return dict(zip(gradients, clipped, strict=True))

    return Fault("gradient-clipped", f"global norm at {limit}", Port(gradients=clip))


def accumulated() -> Fault:
    return Fault("gradient-accumulated", "never reset", Port(accumulates=True))


def dense_gradients() -> Fault:
    port = _every_gradient(tf.convert_to_tensor)
    return Fault("sparse-gradient-form", "repeated ids summed first", port)


def one_element(tensor: str, shape: tuple[int, ...], index: tuple[int, ...]) -> Fault:
    factors = np.ones(shape)
    factors[index] += ELEMENT_ERROR
    port = _one_gradient(tensor, lambda gradient: times(gradient, factors))
    return Fault(UNKNOWN, f"{tensor}{list(index)}", port)


# The update


def rate_times(factor: float) -> Fault:
    def change(optimizer: Optimizer) -> Optimizer:
        rate = optimizer.learning_rate
        scaled = _ScaledSchedule(rate, factor) if callable(rate) else rate * factor
        return replace(optimizer, learning_rate=scaled)

    return Fault("learning-rate-differs", f"times {factor}", Port(optimizer=change))


@dataclass(frozen=True)
class _ScaledSchedule(keras.optimizers.schedules.LearningRateSchedule):  # type: ignore[misc]
    schedule: Any
    factor: float

    def __call__(self, step: Any) -> Any:
        return self.schedule(step) * self.factor


_SETTING_FAULTS = {
    "epsilon": "adam-epsilon-differs",
    "beta_1": "adam-beta-differs",
    "beta_2": "adam-beta-differs",
    "momentum": "momentum-differs",
    "nesterov": "momentum-differs",
    "weight_decay": "weight-decay-differs",
}


def setting(name: str, value: float) -> Fault:
    port = Port(optimizer=lambda it: replace(it, settings={**it.settings, name: value}))
    return Fault(_SETTING_FAULTS[name], f"{name} {value}", port)


def other_optimizer(kind: str) -> Fault:
    port = Port(optimizer=lambda optimizer: Optimizer(kind, optimizer.learning_rate))
    return Fault("optimizer-differs", kind, port)


def state_reset() -> Fault:
    return Fault("optimizer-state-reset", "at every step", Port(resets_optimizer=True))


def not_updated(tensor: str) -> Fault:
    port = Port(updated=lambda before, after: after | {tensor: before[tensor]})
    return Fault("weights-not-updated", tensor, port)


# Faults in no catalogue


def reversed_gradient(tensor: str) -> Fault:
    port = _one_gradient(tensor, lambda gradient: tf.reverse(gradient, [-1]))
    return Fault(UNKNOWN, f"gradient of {tensor} reversed", port)


def detached_branch(layer: str) -> Fault:
    """No gradient flows back through the second input of a layer that joins two branches."""

    def edits(network: Network) -> list[tuple[Any, str, Any]]:
        join = network.layer(layer)
        call = join.call
        return [(join, "call", lambda pair, **_: call([pair[0], tf.stop_gradient(pair[1])]))]

    return Fault(UNKNOWN, f"one branch detached at {layer}", Port(edits=edits))


def clamped_weights(tensor: str, limit: float) -> Fault:
    port = Port(updated=lambda before, after: after | {tensor: after[tensor].clip(-limit, limit)})
    return Fault(UNKNOWN, f"{tensor} clamped to {limit}", port)
