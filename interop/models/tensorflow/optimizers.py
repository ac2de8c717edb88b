"""Reads the user's optimizer: as a chain of derived rules if it is a known one, else as it runs."""

from copy import deepcopy
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from interop.arrays import Array, Tensors
from interop.errors import InputError
from interop.models.tensorflow.hooks import shadowed
from interop.models.tensorflow.program import Program
from interop.models.tensorflow.step import handle_id, held
from interop.models.users_code import users_code
from interop.optimizers.chain import Optimizer, Schedule
from interop.optimizers.own import OwnUpdate
from interop.optimizers.transforms import (
    Clip,
    ScaleByAdam,
    ScaleByRms,
    WeightDecay,
    adam,
    rmsprop,
    sgd,
)


def steps_taken(optimizer: Any) -> int:
    return int(optimizer.iterations.numpy()) if isinstance(optimizer, keras.Optimizer) else 0


def read_optimizer(optimizer: Any, variables: dict[str, Any], *, sparse: bool) -> Optimizer:
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = optimizer.inner_optimizer  # The gradients are compared without their scale.
    name = type(optimizer).__name__
    if not isinstance(optimizer, keras.Optimizer):
        if not hasattr(optimizer, "apply_gradients"):
            raise InputError(f"the optimizer must be a Keras or TensorFlow one, not {name}")
        traced = _Traced(lambda _: deepcopy(optimizer), variables)
        return Optimizer(name, 1.0, (OwnUpdate(traced, frozenset(variables)),))
    # Keras has no public way to a schedule, and cannot put a custom one in a config.
    rate = optimizer._learning_rate
    with shadowed(optimizer, "_learning_rate", tf.constant(0.0)):
        config = optimizer.get_config()
    excluded = [name for name, it in variables.items() if not _is_decayed(optimizer, it)]
    decay = WeightDecay(config["weight_decay"] or 0.0, frozenset(excluded))
    derived = _derived(type(optimizer), config, _rate(rate))
    if derived and not (
        config.get("gradient_accumulation_steps")
        or config.get("ema_overwrite_frequency")
        or (sparse and config["clipvalue"])
        or any(it.constraint for it in variables.values())
    ):
        kinds = {"clipnorm": "norm", "global_clipnorm": "global norm", "clipvalue": "value"}
        for key, kind in kinds.items():
            derived = derived.after(Clip(kind, config[key])) if config[key] else derived  # type: ignore[arg-type]
        return derived.then(decay) if decay.factor else derived

    def fresh(copies: dict[str, Any]) -> Any:
        own_rate = rate if callable(rate) else float(rate.numpy())
        made = type(optimizer)(**{**config, "learning_rate": own_rate, "loss_scale_factor": None})
        made.exclude_from_weight_decay([copies[it] for it in excluded])
        made.build(list(copies.values()))
        return made

    slowest = max((it for it in config.values() if isinstance(it, float) and it < 1), default=0.0)
    update = OwnUpdate(_Traced(fresh, variables), frozenset(variables), slowest, decay)
    return Optimizer(name, _rate(rate), (update,))


def _is_decayed(optimizer: Any, variable: Any) -> bool:
    """No public method tells. If Keras renames these again, this fails and does not guess."""
    if not optimizer.weight_decay:
        return True
    if hasattr(optimizer, "_is_excluded_from_weight_decay"):  # From Keras 3.16.
        return not optimizer._is_excluded_from_weight_decay(variable)
    return optimizer._use_weight_decay(variable)


def _derived(kind: type, config: dict[str, Any], rate: float | Schedule) -> Optimizer | None:
    known = keras.optimizers
    if kind is known.SGD:
        return sgd(rate, config["momentum"], config["nesterov"])
    if kind in (known.Adam, known.AdamW):
        settings = (config[it] for it in ("beta_1", "beta_2", "epsilon", "amsgrad"))
        return adam(rate, ScaleByAdam(*settings))
    if kind is known.RMSprop:
        scaling = ScaleByRms(config["rho"], config["epsilon"], config["centered"])
        return rmsprop(rate, scaling, config["momentum"])
    return None


def _rate(rate: Any) -> float | Schedule:
    if not isinstance(rate, keras.optimizers.schedules.LearningRateSchedule):
        # Keras holds it in float32. The shortest decimal that rounds to that is what was typed.
        return float(str(np.float32(rate() if callable(rate) else rate.numpy())))

    @cache
    def at(step: int) -> float:
        return float(rate(tf.constant(step, tf.int64)))

    def rates(steps: Array) -> Array:
        return np.array([at(int(step)) for step in steps.flat]).reshape(steps.shape)

    return rates


class _Traced:
    """A fresh copy of the optimizer, on variables of its own, as a function of arrays."""

    def __init__(self, make: Any, variables: dict[str, Any]) -> None:
        self._make, self._variables = make, variables
        self._program: Program | None = None

    def __call__(
        self, state: Tensors, weights: Tensors, gradients: Tensors, ids: Tensors, seed: int | None
    ) -> tuple[Tensors, Tensors]:
        with users_code("the optimizer cannot be replayed"):
            program = self._program or self._trace(weights, ids)
        feeds = self._fresh | state
        for given, names in ((weights, self._weights), (gradients, self._rows), (ids, self._ids)):
            feeds |= {names[name]: values for name, values in given.items()}
        found = program.run(self._after.values(), feeds, seed)
        after = {argument: found[tensor] for argument, tensor in self._after.items()}
        return after, {name: after.pop(argument) for name, argument in self._weights.items()}

    def _trace(self, start: Tensors, sparse: Tensors) -> Program:
        self._copies = {name: _copy(it, start[name]) for name, it in self._variables.items()}
        self._optimizer = self._make(self._copies)
        tensors: list[dict[Any, Any]] = []

        def update(rows: list[Any], ids: list[Any]) -> None:
            by_name = dict(zip(self._copies, rows, strict=True))
            indices = dict(zip(sparse, ids, strict=True))
            gradients = [
                tf.IndexedSlices(it, indices[name], tf.constant(list(self._copies[name].shape)))
                if name in indices
                else it
                for name, it in by_name.items()
            ]
            self._optimizer.apply_gradients(zip(gradients, self._copies.values(), strict=True))
            slots = self._optimizer.variables
            used = map(held, [*(slots() if callable(slots) else slots), *self._copies.values()])
            tensors[:] = by_name, indices, {handle_id(it): it.read_value() for it in used}

        rows = [
            tf.TensorSpec((None, *it.shape[1:]) if name in sparse else it.shape, it.dtype)
            for name, it in self._copies.items()
        ]
        ids = [tf.TensorSpec([None], tf.int64) for _ in sparse]
        traced = tf.function(update, autograph=False).get_concrete_function(rows, ids)
        self._program = program = Program(traced)
        self._rows, self._ids, after = (
            {key: program.name(it) for key, it in group.items()} for group in tensors
        )
        arguments = {handle_id(variable): name for name, variable in program.variables.items()}
        self._weights = {name: arguments[handle_id(it)] for name, it in self._copies.items()}
        self._after = {arguments[key]: tensor for key, tensor in after.items()}
        slots = program.variables.keys() - self._weights.values()
        self._fresh = {name: program.variables[name].numpy() for name in slots}
        return program


def _copy(variable: Any, start: Array) -> Any:
    values = tf.cast(start, variable.dtype)
    if not isinstance(variable, keras.Variable):
        return tf.Variable(values, constraint=variable.constraint)
    # Some optimizers, such as Muon, treat a weight by its path.
    with keras.name_scope(variable.path.rpartition("/")[0].replace("/", "_") or "model"):
        copy = keras.Variable(values, dtype=variable.dtype, name=variable.name)
    copy.constraint = variable.constraint
    return copy
