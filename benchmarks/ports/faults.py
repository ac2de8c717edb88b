"""Every fault that can be planted, under the cause that should be named for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.ports.rules import clip_global_norm
from benchmarks.ports.switches import Forward, Layer, Port, Problem
from interop.base.arrays import Array, Tensors

Plant = Callable[[Problem], Port | None]
"""Gives the faulty port, or None if the problem has no place for the fault."""


@dataclass(frozen=True)
class Fault:
    id: str
    variant: str
    plant: Plant
    optimizer: str | None = None
    """The optimizer that the reference must have, if it matters."""
    scale: float = 1
    """What the inputs must be multiplied by, for a fault that only large logits show."""


def _port(**switches: Any) -> Plant:
    return lambda _: Port(**switches)


def _forward(**switches: Any) -> Plant:
    return _port(forward=Forward(**switches))


def _rule(**settings: Any) -> Plant:
    return lambda p: Port(rule=replace(p.rule, **settings))


def _rate(factor: float) -> Plant:
    return lambda p: _rule(rate=p.rule.rate * factor)(p)


def _when(applies: Callable[[Problem], Any], plant: Plant) -> Plant:
    return lambda p: plant(p) if applies(p) else None


def _in_layer(
    layers: Callable[[Problem], list[Layer]], index: int, forward: Callable[[Layer], Forward]
) -> Plant:
    return _when(layers, lambda p: Port(forward=forward(layers(p)[index])))


def _activated(p: Problem) -> list[Layer]:
    return [layer for layer in p.model.layers if layer.activation != "linear"]


def _square(p: Problem) -> list[Layer]:
    dense = [layer for layer in p.model.layers if layer.kind == "dense"]
    return [layer for layer in dense if len(p.start[f"{layer.name}/kernel"]) == layer.units]


def _penalized(p: Problem) -> list[Layer]:
    return [layer for layer in p.model.layers if layer.l1 or layer.l2]


def _leaky(p: Problem) -> bool:
    return any(layer.activation == "leaky_relu" for layer in p.model.layers)


def _short_batch(p: Problem) -> int:
    return len(p.inputs) % p.model.batch_size


def _real_inputs(p: Problem) -> bool:
    return bool(p.inputs.dtype.kind == "f")


def _logits(p: Problem) -> bool:
    return p.model.loss.endswith("cross_entropy")


def _softmax(p: Problem) -> bool:
    return p.model.loss == "softmax_cross_entropy"


def _one_output(p: Problem) -> bool:
    return p.model.layers[-1].units == 1


def _another_activation(layer: Layer) -> Forward:
    return Forward(activation=(layer.name, "tanh" if layer.activation == "relu" else "relu"))


def _no_derivative(layer: Layer) -> Forward:
    return Forward(no_derivative=layer.name)


def _no_penalties(p: Problem) -> Port:
    return Port(forward=Forward(no_penalty=tuple(layer.name for layer in _penalized(p))))


def _own_seed(start: Tensors) -> Tensors:
    random = np.random.RandomState(99)
    return {name: w.std() * random.standard_normal(w.shape) for name, w in start.items()}


def _each(change: Callable[[Array], Array]) -> Callable[[Tensors], Tensors]:
    return lambda tensors: {name: change(values) for name, values in tensors.items()}


def _one(index: int, change: Callable[[Array], Array]) -> Callable[[Tensors], Tensors]:
    def changed(tensors: Tensors) -> Tensors:
        name = list(tensors)[index]
        return tensors | {name: change(tensors[name])}

    return changed


def _clip_norm(g: Array) -> Array:
    return g * (0.05 / max(np.sqrt((g * g).sum()), 0.05))


def _last_element_kept(before: Tensors, after: Tensors) -> Tensors:
    after["output/kernel"].flat[-1] = before["output/kernel"].flat[-1]
    return after


def _several_batches(plant: Plant) -> Plant:
    return _when(lambda p: len(p.inputs) > p.model.batch_size, plant)


# By id and variant: the plant, or a tuple of it and the further fields of Fault.
_TABLE: dict[str, dict[str, Any]] = {
    "initial-weights-differ": {
        "own-seed": _port(start=_own_seed),
        "one-never-loaded": _port(start=_one(-2, np.zeros_like)),
    },
    "data-order-differs": {
        order: _several_batches(_port(order=order))
        for order in ("reversed", "shuffled", "reshuffled")
    },
    "data-truncated": {
        "reads-too-little": lambda p: Port(rows_read=min(p.model.batch_size, len(p.inputs) - 1)),
        "drops-short-batch": _when(_short_batch, lambda p: Port(rows_read=-_short_batch(p))),
    },
    "data-scaled": {
        "times-255": _when(_real_inputs, _port(inputs=lambda x: x * 255)),
        "over-255": _when(_real_inputs, _port(inputs=lambda x: x / 255)),
        "256-for-255": _when(_real_inputs, _port(inputs=lambda x: x * (255 / 256))),
    },
    "weights-transposed": {
        "square": _in_layer(_square, 0, lambda layer: Forward(transposed=layer.name)),
    },
    "activation-differs": {
        "none": _in_layer(_activated, 0, lambda layer: Forward(activation=(layer.name, "linear"))),
        "another": _in_layer(_activated, -1, _another_activation),
        "slope-0.01": _when(_leaky, _forward(leaky_slope=0.01)),
        "slope-0.3": _when(_leaky, _forward(leaky_slope=0.3)),
    },
    "bias-missing": {
        "still-trained": _in_layer(
            _activated, 0, lambda layer: Forward(no_bias=layer.name, trains_unused_bias=True)
        ),
        "never-trained": _forward(no_bias="output"),
    },
    "loss-differs": {
        "squared-error": _when(_logits, _forward(loss="mean_squared_error")),
        "sigmoid-for-softmax": _when(_softmax, _forward(loss="sigmoid_cross_entropy")),
        "absolute-error": _when(lambda p: not _logits(p), _forward(loss="mean_absolute_error")),
    },
    "loss-scaled": {
        "sum": _forward(reduction="sum"),
        "half": _when(lambda p: not _logits(p), _forward(reduction="half")),
        "sum-over-outputs": _when(
            lambda p: not (_one_output(p) or _softmax(p)), _forward(reduction="sum_outputs")
        ),
        "short-batch": _when(_short_batch, _forward(reduction="full_batch")),
    },
    "loss-broadcast": {"n-by-n": _when(_one_output, _forward(broadcast=True))},
    "logits-squashed-twice": {"squashed": _when(_logits, _forward(squashed=True))},
    "loss-clipped": {
        "at-1e-7": (_when(_logits, _forward(clip=1e-7)), "adam", 30),
        "at-1e-3": (_when(_logits, _forward(clip=1e-3)), "adam", 10),
    },
    "loss-overflow": {
        f"{bits}-bit-inputs": (_when(_logits, _forward(overflows=True)), "adam", 2**bits - 1)
        for bits in (8, 16)
    },
    "regularizer-missing": {
        "all": _when(_penalized, _no_penalties),
        "one": _in_layer(_penalized, -1, lambda layer: Forward(no_penalty=(layer.name,))),
    },
    "loss-read-after-update": {"same-batch": _port(loss_after_update=True)},
    "gradient-missing": {
        "zero-first-kernel": _port(gradients=_one(0, np.zeros_like)),
        "zero-last-bias": _port(gradients=_one(-1, np.zeros_like)),
        "absent": _port(gradients=lambda all_: dict(list(all_.items())[1:])),
    },
    "gradient-scaled": {
        "all-doubled": _port(gradients=_each(lambda g: 2 * g)),
        "one-negated": _port(gradients=_one(0, np.negative)),
        "one-by-1-percent": _port(gradients=_one(-2, lambda g: 1.01 * g)),
    },
    "gradient-accumulated": {"never-reset": _port(accumulates=True)},
    "gradient-clipped": {
        "by-value": _port(gradients=_each(lambda g: np.clip(g, -0.02, 0.02))),
        "by-norm": _port(gradients=_each(_clip_norm)),
        "by-global-norm": _port(gradients=lambda all_: clip_global_norm(all_, 0.1)),
    },
    "activation-gradient-missing": {
        "first": _in_layer(_activated, 0, _no_derivative),
        "last": _in_layer(lambda p: _activated(p)[1:], -1, _no_derivative),
    },
    "weights-not-updated": {
        "one": _port(frozen=("output/kernel",)),
        "biases": lambda p: Port(frozen=tuple(n for n in p.start if n.endswith("bias"))),
        "all": lambda p: Port(frozen=tuple(p.start)),
    },
    "learning-rate-differs": {
        "a-tenth": _rate(0.1),
        "by-0.1-percent": _rate(1.001),
        "exponential": (_rule(schedule="exponential"), "sgd"),
        "staircase": (_rule(schedule="staircase"), "adam"),
        "inverse_time": (_rule(schedule="inverse_time"), "sgd"),
        "cosine": (_rule(schedule="cosine"), "adam"),
        "warm_up": (_rule(schedule="warm_up"), "sgd"),
        "schedule-ignored": (_rule(schedule="constant"), "schedule"),
    },
    "optimizer-differs": {
        "sgd-for-adam": (_rule(kind="sgd"), "adam"),
        "adam-for-sgd": (_rule(kind="adam"), "sgd"),
        "rmsprop-for-adam": (_rule(kind="rmsprop", epsilon=1e-7), "adam"),
        "default-rmsprop": (_rule(kind="rmsprop", rate=0.001, epsilon=1e-7), "sgd"),
    },
    "optimizer-state-reset": {
        name: (_rule(forgets=True), name) for name in ("adam", "momentum", "rmsprop")
    },
    "adam-epsilon-differs": {
        "other-default": (
            lambda p: _rule(epsilon=1e-7 if p.rule.epsilon == 1e-8 else 1e-8)(p),
            "adam",
        ),
        "1e-4": (_rule(epsilon=1e-4), "adam"),
    },
    "adam-epsilon-form": {"after-correction": (_rule(as_pytorch=True), "adam")},
    "adam-bias-correction-missing": {"both": (_rule(bias_correction=False), "adam")},
    "adam-step-count": {
        "one-ahead": (_rule(count="one_ahead"), "adam"),
        "once-a-tensor": (_rule(count="tensors"), "adam"),
    },
    "adam-beta-differs": {
        "beta-1": (_rule(beta_1=0.8), "adam"),
        "beta-2": (_rule(beta_2=0.99), "adam"),
    },
    "rmsprop-epsilon-form": {"outside-root": (_rule(as_pytorch=True), "rmsprop")},
    "momentum-differs": {
        "added": (_rule(momentum=0.9), "sgd"),
        "another": (_rule(momentum=0.8), "momentum"),
        "nesterov-ignored": (_rule(nesterov=False), "nesterov"),
    },
    "weight-decay-differs": {
        "added-to-adam": (_rule(weight_decay=0.01), "adam"),
        "added-to-sgd": (_rule(weight_decay=0.01), "sgd"),
        "added-coupled": (_rule(weight_decay=0.01, coupled_decay=True), "adam"),
        "dropped": (_rule(weight_decay=0.0), "adamw"),
        "coupled": (_rule(coupled_decay=True), "adamw"),
    },
    # In no catalogue. The sample is left out: with one live unit, these are faults that are in it.
    "unknown": {
        "gradient-shifted": _several_batches(_port(gradients=_one(-2, lambda g: np.roll(g, 1)))),
        "last-element-skipped": _several_batches(_port(updated=_last_element_kept)),
    },
}

FAULTS = tuple(
    Fault(id_, variant, *(entry if isinstance(entry, tuple) else (entry,)))
    for id_, variants in _TABLE.items()
    for variant, entry in variants.items()
)
IDS = tuple(_TABLE)
