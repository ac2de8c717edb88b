"""Reads the user's optimizer: as a chain of derived rules if it is a known one, else as it runs."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.frontends.tensorflow.hooks import shadowed
from interop.frontends.tensorflow.keras2 import nadam
from interop.frontends.tensorflow.program import Program
from interop.frontends.tensorflow.step import handle_id, held
from interop.frontends.users_code import users_code
from interop.models.protocol import Averaging
from interop.numerics.noise import Noise
from interop.optimizers.chain import Optimizer, Schedule
from interop.optimizers.own import OwnUpdate
from interop.optimizers.transforms import (
    Clip,
    ScaleByAdam,
    ScaleByRms,
    SumRepeatedIds,
    WeightDecay,
    adam,
    rmsprop,
    sgd,
)
from interop.system.keras_versions import (
    is_keras,
    is_keras_2,
    is_legacy_optimizer,
    is_optimizer,
    keras_of,
)

_CLIPS: dict[str, Any] = {
    "clipvalue": "value",
    "clipnorm": "norm",
    "global_clipnorm": "global norm",
}
_ADDITIONS = {"Adadelta": 1, "Adagrad": 1, "Adamax": 1, "Lion": 1, "Nadam": 2}


def steps_taken(optimizer: Any) -> int:
    return int(optimizer.iterations.numpy()) if is_optimizer(optimizer) else 0


def read_averaging(optimizer: Any) -> Averaging | None:
    """One that overwrites the weights as it goes is part of the update."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    if not getattr(optimizer, "use_ema", False) or optimizer.ema_overwrite_frequency:
        return None
    return Averaging(optimizer.ema_momentum, first_step=0 if is_keras_2(optimizer) else 1)


def read_optimizer(optimizer: Any, variables: dict[str, Any], *, sparse: bool) -> Optimizer:
    if is_keras(optimizer, "mixed_precision.LossScaleOptimizer"):
        optimizer = optimizer.inner_optimizer  # The gradients are compared without their scale.
    elif is_keras_2(optimizer) and not is_optimizer(optimizer):
        optimizer = optimizer.optimizer  # Keras 2 wraps one of TensorFlow 1's in `compile`.
    name = type(optimizer).__name__
    if not is_optimizer(optimizer):
        if not hasattr(optimizer, "apply_gradients"):
            raise InputError(f"the optimizer must be a Keras or TensorFlow one, not {name}")
        traced = _Traced(lambda _: deepcopy(optimizer), variables)
        return Optimizer(name, 1.0, (OwnUpdate(traced, frozenset(variables)),))
    own_rate, config = _rate_and_config(optimizer)
    rate = _rate(own_rate, optimizer)
    excluded = [
        name for name, variable in variables.items() if not _is_decayed(optimizer, variable)
    ]
    decay = WeightDecay(config.get("weight_decay") or 0.0, frozenset(excluded))
    derived = _derived(optimizer, config, rate)
    is_constrained = any(variable.constraint for variable in variables.values())
    keeps_to_rule = not (is_constrained or _departs_from_its_rule(optimizer, config, sparse=sparse))
    if derived and keeps_to_rule:
        if sparse and is_keras_2(optimizer):
            derived = derived.after(SumRepeatedIds())
        for key, kind in _CLIPS.items():
            if config.get(key):
                derived = derived.after(Clip(kind, config[key]))
        return derived.then(decay) if decay.factor else derived

    def fresh(copies: dict[str, Any]) -> Any:
        settings = config | {"learning_rate": own_rate}
        if is_legacy_optimizer(optimizer):
            made = type(optimizer)(**settings)
            made.gradient_transformers = optimizer.gradient_transformers
            return made
        if "loss_scale_factor" in settings:
            settings["loss_scale_factor"] = None
        made = type(optimizer)(**settings)
        made.exclude_from_weight_decay([copies[name] for name in excluded])
        made.build(list(copies.values()))
        return made

    slowest = max(
        (setting for setting in config.values() if isinstance(setting, float) and setting < 1),
        default=0.0,
    )
    is_keras_own = type(optimizer) is getattr(_family(optimizer), name, None)
    # Sparse gradients may be added row by row.
    additions = _ADDITIONS.get(name) if is_keras_own and keeps_to_rule and not sparse else None
    traced = _Traced(fresh, variables)
    decays = (decay,) if decay.factor else ()
    update = OwnUpdate(traced, frozenset(variables), slowest, decays, additions=additions)
    if nadam.depends_on_tracing(optimizer):
        in_fit = _Traced(lambda copies: nadam.as_in_fit(fresh(copies), len(copies)), variables)
        eager = _Traced(lambda copies: nadam.as_if_eager(fresh(copies)), variables)
        if tf.config.functions_run_eagerly():
            update = replace(update, update=eager)
        else:
            update = replace(update, update=in_fit, other_form=(eager, nadam.EAGER))
    return Optimizer(name, rate, (update,))


def _rate_and_config(optimizer: Any) -> tuple[float | Callable[..., Any], dict[str, Any]]:
    """Keras has no public way to a schedule, and cannot put a custom one in a config."""
    if is_legacy_optimizer(optimizer):
        rate = optimizer._hyper["learning_rate"]
        without_rate = shadowed(optimizer, "_hyper", optimizer._hyper | {"learning_rate": 0.0})
    else:
        rate = optimizer._learning_rate
        without_rate = shadowed(optimizer, "_learning_rate", tf.constant(0.0))
    with without_rate:
        config = optimizer.get_config()
    config = {
        key: _typed(setting) if isinstance(setting, np.float32) else setting
        for key, setting in config.items()
    }
    return (rate if callable(rate) else _typed(rate)), config


def _typed(number: Any) -> float:
    """Keras holds it in float32. The shortest decimal that rounds to that is what was typed."""
    return float(str(np.float32(number)))


def _is_decayed(optimizer: Any, variable: Any) -> bool:
    """No public method tells. If Keras renames these again, this fails and does not guess."""
    if is_legacy_optimizer(optimizer) or not optimizer.weight_decay:
        return True
    if hasattr(optimizer, "_is_excluded_from_weight_decay"):  # From Keras 3.16.
        return not optimizer._is_excluded_from_weight_decay(variable)
    return optimizer._use_weight_decay(variable)


def _family(optimizer: Any) -> Any:
    """The module with Keras's own optimizers of this one's generation."""
    optimizers = keras_of(optimizer).optimizers
    return optimizers.legacy if is_legacy_optimizer(optimizer) else optimizers


def _derived(optimizer: Any, config: dict[str, Any], rate: float | Schedule) -> Optimizer | None:
    kind, legacy, known = type(optimizer), is_legacy_optimizer(optimizer), _family(optimizer)
    if kind is known.SGD:
        return sgd(rate, config["momentum"], config["nesterov"])
    if kind is known.Adam or (not legacy and kind is known.AdamW):
        settings = (config[key] for key in ("beta_1", "beta_2", "epsilon", "amsgrad"))
        return adam(rate, ScaleByAdam(*settings))
    if kind is known.RMSprop:
        # Only with momentum does the legacy one run TensorFlow's kernel, which has ε in the root.
        in_root = not legacy or config["momentum"] > 0
        scaling = ScaleByRms(config["rho"], config["epsilon"], config["centered"], in_root)
        return rmsprop(rate, scaling, config["momentum"])
    return None


def _departs_from_its_rule(optimizer: Any, config: dict[str, Any], *, sparse: bool) -> bool:
    """Whether a setting makes a known optimizer do what the derived rules do not."""
    # With momentum, a legacy one moves only the rows that were looked up.
    lazy = is_legacy_optimizer(optimizer) and sparse and config.get("momentum")
    return bool(
        lazy
        or getattr(optimizer, "gradient_transformers", None)
        or config.get("gradient_accumulation_steps")
        or (config.get("use_ema") and config.get("ema_overwrite_frequency"))
        or getattr(optimizer, "adaptive_epsilon", False)
        or (sparse and config.get("clipvalue"))
        or sum(bool(config.get(key)) for key in _CLIPS) > 1
    )


def _rate(rate: Any, optimizer: Any) -> float | Schedule:
    legacy = is_legacy_optimizer(optimizer)
    decay = optimizer._initial_decay if legacy else 0.0
    scheduled = is_keras(rate, "optimizers.schedules.LearningRateSchedule")
    if not scheduled:
        rate = _typed(rate() if callable(rate) else rate)
        if not decay:
            return rate

    @cache
    def at(step: int) -> float:
        if not scheduled:
            return rate
        return float(rate(tf.constant(step, tf.float32 if legacy else tf.int64)))

    def rates(steps: Array) -> Array:
        undecayed = np.array([at(int(step)) for step in steps.flat]).reshape(steps.shape)
        return undecayed / (1 + decay * steps)

    return rates


class _Traced:
    """A fresh copy of the optimizer, on variables of its own, as a function of arrays."""

    def __init__(self, make: Any, variables: dict[str, Any]) -> None:
        self._make, self._variables = make, variables
        self._program: Program | None = None

    def __call__(
        self,
        state: Tensors,
        weights: Tensors,
        gradients: Tensors,
        ids: Tensors,
        noise: Noise | None,
    ) -> tuple[Tensors, Tensors]:
        with users_code("the optimizer cannot be replayed"):
            program = self._program or self._trace(weights, ids)
        feeds = self._fresh | state
        for given, names in ((weights, self._weights), (gradients, self._rows), (ids, self._ids)):
            feeds |= {names[name]: values for name, values in given.items()}
        found = program.run(self._after.values(), feeds, noise)
        after = {argument: found[tensor] for argument, tensor in self._after.items()}
        return after, {name: after.pop(argument) for name, argument in self._weights.items()}

    def _trace(self, start: Tensors, sparse: Tensors) -> Program:
        self._copies = {
            name: _copy(variable, start[name]) for name, variable in self._variables.items()
        }
        self._optimizer = self._make(self._copies)
        copies, tensors = self._copies.values(), list[dict[Any, Any]]()

        def update(rows: list[Any], ids: list[Any]) -> None:
            by_name = dict(zip(self._copies, rows, strict=True))
            indices = dict(zip(sparse, ids, strict=True))
            gradients = dict(by_name)
            for name in sparse:
                shape = tf.constant(list(self._copies[name].shape))
                gradients[name] = tf.IndexedSlices(by_name[name], indices[name], shape)
            self._optimizer.apply_gradients(zip(gradients.values(), copies, strict=True))
            slots = self._optimizer.variables
            used = map(held, [*(slots() if callable(slots) else slots), *copies])
            after = {handle_id(variable): variable.read_value() for variable in used}
            tensors[:] = by_name, indices, after

        rows = [
            tf.TensorSpec((None, *copy.shape[1:]) if name in sparse else copy.shape, copy.dtype)
            for name, copy in self._copies.items()
        ]
        ids = [tf.TensorSpec([None], tf.int64) for _ in sparse]
        traced = tf.function(update, autograph=False).get_concrete_function(rows, ids)
        self._program = program = Program(traced)
        self._rows, self._ids, after = (
            {key: program.name(tensor) for key, tensor in group.items()} for group in tensors
        )
        arguments = {handle_id(variable): name for name, variable in program.variables.items()}
        self._weights = {name: arguments[handle_id(copy)] for name, copy in self._copies.items()}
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
