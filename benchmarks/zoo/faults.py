"""The kinds of fault. Each has a port that really computes that way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import rule
from benchmarks.harness.marks import ANY, UNKNOWN
from benchmarks.models.entry import Optimizer
from benchmarks.models.framework import keras, layers, layers_of, tf
from benchmarks.models.synthetic import Batch
from benchmarks.ports.loop import Gradients
from benchmarks.zoo.network import Network, Port, times
from interop.base.arrays import Tensors

ELEMENT_ERROR = 0.01
LEAST_COVERED = 100
"""Half of the wrong elements come from this many: those nearest to not being covered."""
_TANH_GELU = partial(keras.activations.gelu, approximate=True)


class Fault:
    def __init__(self, id_: str, variant: str, **switches: Any) -> None:
        """`id_` is the cause that a verdict should give."""
        self.id, self.variant, self.port = id_, variant, Port(**switches)


def _in_layer(id_: str, variant: str, layer: str, attribute: str, value: Any) -> Fault:
    return Fault(id_, variant, edits=lambda network: [(network.layer(layer), attribute, value)])


def _in_loss(id_: str, variant: str, loss: Callable[[Network, Batch], Any]) -> Fault:
    return Fault(id_, variant, edits=lambda network: [(network, "loss", partial(loss, network))])


def _in_gradient(id_: str, variant: str, tensor: str, change: Callable[[Any], Any]) -> Fault:
    return Fault(id_, variant, gradients=lambda all_: all_ | {tensor: change(all_[tensor])})


def _in_gradients(id_: str, variant: str, change: Callable[[Any], Any]) -> Fault:
    return Fault(id_, variant, gradients=lambda all_: {name: change(all_[name]) for name in all_})


OTHER_START = Fault("initial-weights-differ", "another seed", start_seed=1000)
DROPOUT_UNSCALED = Fault(
    "dropout-differs", "no rescaling", edits=lambda network: [(network, "rescales_dropout", False)]
)
LOSS_SUMMED = _in_loss(
    "loss-scaled", "summed", lambda network, batch: network.own_loss(batch) * batch.rows
)
UNWEIGHTED_LOSS = _in_loss(
    "loss-differs", "unweighted", lambda network, batch: network.own_loss(Batch(*batch[:2]))
)
ACCUMULATED = Fault("gradient-accumulated", "never reset", accumulates=True)
DENSE_GRADIENTS = _in_gradients("sparse-gradient-form", "ids summed first", tf.convert_to_tensor)
STATE_RESET = Fault("optimizer-state-reset", "at every step", resets_optimizer=True)


def activation(layer: str, name: str) -> Fault:
    function = _TANH_GELU if name == "tanh_gelu" else keras.activations.get(name)
    return _in_layer("activation-differs", f"{name} in {layer}", layer, "activation", function)


def no_bias(layer: str) -> Fault:
    return Fault("bias-missing", layer, unused=f"{layer}/bias")


def no_mask(layer: str) -> Fault:
    return _in_layer("mask-ignored", layer, layer, "compute_mask", lambda *_: None)


def dropout_rate(layer: str, rate: float) -> Fault:
    return _in_layer("dropout-differs", f"rate {rate} in {layer}", layer, "rate", rate)


def norm_momentum(momentum: float) -> Fault:
    def edits(network: Network) -> list[tuple[Any, str, Any]]:
        norms = layers_of(network.model, layers.BatchNormalization)
        return [(norm, "momentum", momentum) for norm in norms]

    return Fault("norm-momentum-differs", str(momentum), edits=edits)


def loss_times(factor: float) -> Fault:
    return _in_loss("loss-scaled", f"times {factor}", lambda net, x: net.own_loss(x) * factor)


def other_loss(name: str) -> Fault:
    def loss(network: Network, batch: Batch) -> Any:
        outputs = network.model(batch.inputs, training=True)
        return tf.reduce_mean(keras.losses.get(name)(batch.targets, outputs))

    return _in_loss("loss-differs", name, loss)


def squashed_logits(squash: str) -> Fault:
    def loss(network: Network, batch: Batch) -> Any:
        squashed = getattr(tf.nn, squash)(network.model(batch.inputs, training=True))
        # Keras's losses undo a softmax or sigmoid that they can see. The copy hides it.
        return network.model.compute_loss(batch.inputs, batch.targets, tf.identity(squashed))

    return _in_loss("logits-squashed-twice", squash, loss)


def no_regularizer(layer: str) -> Fault:
    def edits(network: Network) -> list[tuple[Any, str, Any]]:
        return [(network.layer(layer).kernel, "regularizer", None)]

    return Fault("regularizer-missing", layer, edits=edits)


def gradient_times(tensor: str, factor: float) -> Fault:
    id_ = "gradient-scaled" if factor else "gradient-missing"
    return _in_gradient(id_, f"{tensor} times {factor}", tensor, partial(times, factor=factor))


def clipped_values(limit: float) -> Fault:
    clip = partial(tf.clip_by_value, clip_value_min=-limit, clip_value_max=limit)
    return _in_gradients("gradient-clipped", f"values at {limit}", clip)


def clipped_global_norm(limit: float) -> Fault:
    def clip(gradients: Gradients) -> Gradients:
        clipped, _ = tf.clip_by_global_norm(list(gradients.values()), limit)
        return dict(zip(gradients, clipped, strict=True))

    return Fault("gradient-clipped", f"global norm at {limit}", gradients=clip)


def rate_times(factor: float) -> Fault:
    def change(optimizer: Optimizer) -> Optimizer:
        rate = optimizer.learning_rate
        scaled = _ScaledSchedule(rate, factor) if callable(rate) else rate * factor
        return replace(optimizer, learning_rate=scaled)

    return Fault("learning-rate-differs", f"times {factor}", optimizer=change)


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
    def change(optimizer: Optimizer) -> Optimizer:
        return replace(optimizer, settings={**optimizer.settings, name: value})

    return Fault(_SETTING_FAULTS[name], f"{name} {value}", optimizer=change)


def other_optimizer(kind: str) -> Fault:
    return Fault(
        "optimizer-differs", kind, optimizer=lambda own: Optimizer(kind, own.learning_rate)
    )


def not_updated(tensor: str) -> Fault:
    return Fault("weights-not-updated", tensor, frozen=(tensor,))


# Faults in no catalogue


def reversed_gradient(tensor: str) -> Fault:
    return _in_gradient(UNKNOWN, f"{tensor} reversed", tensor, partial(tf.reverse, axis=[-1]))


def detached_branch(layer: str) -> Fault:
    """No gradient flows back through the second input of a layer that joins two branches."""

    def edits(network: Network) -> list[tuple[Any, str, Any]]:
        join = network.layer(layer)
        call = join.call
        return [(join, "call", lambda pair, **_: call([pair[0], tf.stop_gradient(pair[1])]))]

    return Fault(UNKNOWN, f"one branch detached at {layer}", edits=edits)


def clamped_weights(tensor: str, limit: float) -> Fault:
    def clamp(before: Tensors, after: Tensors) -> Tensors:
        return after | {tensor: after[tensor].clip(-limit, limit)}

    return Fault(UNKNOWN, f"{tensor} clamped to {limit}", updated=clamp)


def one_element(tensor: str, shape: tuple[int, ...], index: tuple[int, ...]) -> Fault:
    factors = np.ones(shape)
    factors[index] += ELEMENT_ERROR
    return _in_gradient(ANY, f"{tensor}{list(index)}", tensor, partial(times, factor=factors))


def sample_elements(sizes: Tensors, count: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Distinct covered elements, each a tensor's name and an index. `sizes` are in real errors."""
    flat = np.concatenate([values.ravel() for values in sizes.values()])
    covered = np.flatnonzero(rule.covered(flat))
    rng = np.random.default_rng(0)
    least = covered[np.argsort(flat[covered], kind="stable")[:LEAST_COVERED]]
    hard = rng.permutation(least)[: count // 2]
    uniform = rng.permutation(np.setdiff1d(covered, hard))[: count - len(hard)]
    names = list(sizes)
    starts = np.cumsum([0, *(values.size for values in sizes.values())])
    for place in (*uniform, *hard):
        number = int(np.searchsorted(starts, place, "right")) - 1
        index = np.unravel_index(place - starts[number], sizes[names[number]].shape)
        yield names[number], tuple(map(int, index))
