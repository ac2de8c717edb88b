"""Reads a compiled Keras model's optimizer and loss as plain settings."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from interop.arrays import Array
from interop.models.keras_copy import only_loss
from interop.models.keras_file import import_keras
from interop.models.losses import Loss
from interop.optimizers.rules import Clip, Rule, Schedule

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


def loss_name(model: Any) -> str:
    """In lower case without underscores, whether it was given as a name, function or class."""
    loss = only_loss(model)
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    return name.lower().replace("_", "")


def known_loss(model: Any, squash: Any) -> Loss | None:
    """The model's loss on its logits. `squash` is its last activation, if sigmoid or softmax."""
    kind = _LOSSES.get(loss_name(model))
    if kind in ("sigmoid", "softmax"):
        takes_logits = squash or getattr(only_loss(model), "from_logits", False)
        return Loss(kind) if takes_logits else None
    return Loss(kind, squash) if kind else None


def read_rule(optimizer: Any, variables: dict[str, Any]) -> Rule | str:
    """The optimizer's rule, or why it has none that we know."""
    optimizers = import_keras().optimizers
    config = optimizer.get_config()
    for setting in ("gradient_accumulation_steps", "ema_overwrite_frequency"):
        if config.get(setting):
            return f"the optimizer's {setting} is not supported"
    rate = _rate(config["learning_rate"])
    if type(optimizer) is optimizers.SGD:
        rule = Rule("SGD", rate, momentum=config["momentum"], nesterov=config["nesterov"])
    elif type(optimizer) in (optimizers.Adam, optimizers.AdamW):
        same = {key: config[key] for key in ("beta_1", "beta_2", "epsilon", "amsgrad")}
        rule = Rule("Adam", rate, **same)
    elif type(optimizer) is optimizers.RMSprop:
        same = {key: config[key] for key in ("momentum", "epsilon", "centered")}
        rule = Rule("RMSprop", rate, beta_2=config["rho"], **same)
    else:
        return f"{type(optimizer).__name__} is not supported (SGD, Adam, AdamW and RMSprop are)"
    clips = [
        Clip("norm", config["clipnorm"]),
        Clip("global norm", config["global_clipnorm"]),
        Clip("value", config["clipvalue"]),
    ]
    # Exclusions are not in the config, so only a model that is still in memory has any.
    excluded = getattr(optimizer, "_is_excluded_from_weight_decay", lambda _: False)
    return replace(
        rule,
        clip=next((clip for clip in clips if clip.limit), None),
        weight_decay=config["weight_decay"] or 0.0,
        undecayed=frozenset(name for name, it in variables.items() if excluded(it)),
    )


def _rate(config: Any) -> float | Schedule:
    if isinstance(config, int | float):
        # Keras holds it in float32. The shortest decimal that rounds to that is what was typed.
        return float(str(np.float32(config)))
    schedule = import_keras().optimizers.schedules.deserialize(config)

    @cache
    def at(step: int) -> float:
        return float(schedule(np.int64(step)))

    def rates(steps: Array) -> Array:
        return np.array([at(int(step)) for step in steps.flat]).reshape(steps.shape)

    return rates
