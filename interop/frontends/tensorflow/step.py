"""The user's training step: their model, loss and optimizer, as Keras or their own loop runs it."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from interop.base.errors import InputError
from interop.frontends.keras_file import members, named_weights
from interop.frontends.tensorflow.hooks import LOGITS, shadowed, without_mask
from interop.frontends.tensorflow.policies import require_full_weights
from interop.models.protocol import Change
from interop.system.keras_versions import is_keras, is_keras_2, is_layer, is_optimizer, keras_of

THE_LOSS = "the loss"


@dataclass
class Result:
    """Tensors of one traced step."""

    loss: Any
    """None if a `train_step` reports none."""
    gradients: dict[str, Any]
    """For each weight that the optimizer gets."""
    logits: Any = None
    """The one output, or the input of the sigmoid or softmax that made it."""
    logits_gradient: Any = None
    squash: str | None = None
    mask: Any = None
    other_losses: Any = None
    """What regularizers and `add_loss` add."""
    updated_at: int | None = None
    """How many operations a `train_step` had made when it called the optimizer."""


class Step:
    def __init__(self, model: Any, loss: Any = None, optimizer: Any = None) -> None:
        self.model = model
        self.weights = named_weights(model)
        self.layers = keras_layers(model)
        self._names = {id(held(weight)): name for name, weight in self.weights.items()}
        trainable = getattr(model, "trainable_weights", None)
        if trainable is None:
            trainable = [weight for weight in self.weights.values() if weight.trainable]
        self._trainable = [self.name_of(weight) for weight in trainable]
        if not self._trainable:
            raise InputError("the model has no trainable weights yet; give it an Input, or call it")
        own_keras, is_model = keras_of(model), is_keras(model, "Model")
        self.own_train_step = (
            is_model
            and getattr(model.train_step, "__func__", None) is not own_keras.Model.train_step
        )
        self.own_train_step &= loss is None
        self.method = f"{type(model).__name__}.train_step"
        self._given_optimizer = optimizer is not None
        if optimizer is None:
            optimizer = getattr(model, "optimizer", None)
        self.optimizer = (
            own_keras.optimizers.get(optimizer) if isinstance(optimizer, str) else optimizer
        )
        self.own_loss: Callable[..., Any] | None = None
        self.output_loss: Any = getattr(model, "loss", None) if loss is None else None
        """What is applied to targets and outputs: a name, function or Loss, or several."""
        if isinstance(loss, str):
            self.output_loss = own_keras.losses.get(loss)
        elif is_keras(loss, "losses.Loss"):
            self.output_loss = loss
        elif loss is not None:
            self.own_loss = loss
        self._compiled = loss is None
        if self.optimizer is None or (loss is None and not is_model):
            raise InputError(
                "the model is not compiled; call model.compile(optimizer=..., loss=...), "
                "or give the loss and optimizer of your own loop"
            )
        require_full_weights(self.layers)

    def name_of(self, variable: Any) -> str:
        if id(held(variable)) not in self._names:
            raise InputError(f"the step trains {variable.name!r}, which is not the model's own")
        return self._names[id(held(variable))]

    def __call__(
        self, x: Any, y: Any, weights: Any, change: Change, *, with_gradients: bool = True
    ) -> Result:
        """Call it under `tf.function`, or eagerly. The optimizer updates nothing."""
        if change.ignores_sample_weights:
            weights = None
        if self.own_train_step:
            return self._follow_train_step(keras.utils.pack_x_y_sample_weight(x, y, weights))
        result = Result(None, {})
        with tf.GradientTape() as tape:
            if self.own_loss is None:
                result.loss = self._keras_loss(x, y, weights, change, result)
            else:
                result.loss = self._call_own_loss(self.own_loss, x, y, weights)
        if not with_gradients:
            return result
        sources = [held(self.weights[name]) for name in self._trainable]
        watched = [] if result.logits is None else [result.logits]
        gradients = tape.gradient(result.loss, sources + watched)
        result.logits_gradient = gradients.pop() if watched else None
        result.gradients = dict(zip(self._trainable, gradients, strict=True))
        return result

    def _call_own_loss(self, loss: Callable[..., Any], x: Any, y: Any, weights: Any) -> Any:
        if weights is None:
            return loss(self.model, x, y)
        try:
            inspect.signature(loss).bind(self.model, x, y, weights)
        except TypeError:
            raise InputError(
                "the run has sample weights; let the loss take them as a fourth argument"
            ) from None
        return loss(self.model, x, y, weights)

    def _keras_loss(self, x: Any, y: Any, weights: Any, change: Change, result: Result) -> Any:
        model = self.model
        outputs = model(x, **_training(getattr(model, "call", model.__call__)))
        if tf.is_symbolic_tensor(outputs):
            result.logits = getattr(outputs, LOGITS, outputs)
            result.squash = None if result.logits is outputs else outputs.op.type.lower()
            result.mask = getattr(outputs, "_keras_mask", None)
        if THE_LOSS in change.unmasked:
            outputs = tf.nest.map_structure(without_mask, outputs)
        others = (tf.cast(tf.reduce_sum(term), tf.float32) for term in getattr(model, "losses", ()))
        result.other_losses = sum(others, tf.zeros(()))
        if self._compiled:
            return model.compute_loss(x, y, outputs, weights, **_training(model.compute_loss))
        loss = self.output_loss(y, outputs, *([] if weights is None else [weights]))
        return tf.reduce_mean(loss) + result.other_losses

    def _follow_train_step(self, data: Any) -> Result:
        result = Result(None, {})

        def apply(optimizer: Any, gradients: Any, variables: Any = None) -> None:
            if result.updated_at is not None or variables is None:
                raise InputError(
                    f"{self.method} must call one optimizer once, with gradients and weights; "
                    "give the loss and optimizer of one update instead"
                )
            if not self._given_optimizer:  # It need not be the one that Keras compiled in.
                self.optimizer = optimizer
            # Keras 2 is given its gradients without the loss's scale.
            scale = 1.0 if is_keras_2(optimizer) else optimizer.scale_loss(1.0)
            unscaled = isinstance(scale, float) and scale == 1
            for gradient, variable in zip(gradients, variables, strict=True):
                plain = gradient if gradient is None or unscaled else gradient / scale
                result.gradients[self.name_of(variable)] = plain
            result.updated_at = len(tf.compat.v1.get_default_graph().get_operations())

        def apply_pairs(optimizer: Any, grads_and_vars: Any, *_: Any, **__: Any) -> None:
            apply(optimizer, *zip(*grads_and_vars, strict=True))

        with ExitStack() as stack:
            for optimizer in set(filter(is_optimizer, vars(self.model).values())):
                if is_keras_2(optimizer):
                    hook = shadowed(optimizer, "apply_gradients", partial(apply_pairs, optimizer))
                else:
                    hook = shadowed(optimizer, "apply", partial(apply, optimizer))
                stack.enter_context(hook)
            logs = self.model.train_step(data)
        if result.updated_at is None:
            raise InputError(f"{self.method} never calls the model's optimizer")
        logs = logs if isinstance(logs, dict) else {"loss": logs}
        losses = [name for name in ("loss", "total_loss") if name in logs]
        losses = losses or [name for name in logs if "loss" in name]
        if losses and (len(losses) == 1 or losses[0] == "loss"):
            result.loss = None if logs[losses[0]] is None else tf.convert_to_tensor(logs[losses[0]])
        return result


def held(variable: Any) -> Any:
    """The `tf.Variable` inside a Keras variable."""
    return variable.value if isinstance(variable, keras.Variable) else variable


def handle_id(variable: Any) -> int:
    """What identifies a variable in a graph that has captured it."""
    return id(held(variable).handle)


def _training(function: Callable[..., Any]) -> dict[str, bool]:
    return {"training": True} if "training" in inspect.signature(function).parameters else {}


def keras_layers(model: Any) -> list[Any]:
    """The layers at every depth, cells included, in order. Keras has no public way to them."""
    tops = [model] if is_layer(model) else members(model, is_layer).values()
    layers = (layer for top in tops for layer in top._flatten_layers())
    return [layer for layer in layers if is_layer(layer) and layer is not model]
