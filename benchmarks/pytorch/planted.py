"""Each port's optimizer, and the mistakes that it is given, one at a time."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from benchmarks.ports.rules import Rule

INFERENCE, LAYERS, GRADIENTS, WEIGHTS = MODES = (
    "inference",
    "training with layers",
    "training with gradients",
    "training with weights alone",
)
"""What a run records."""


_rule = partial(Rule, epsilon=1e-8, adam="textbook", as_pytorch=True)
RULES = {
    "mlp": _rule("adam", 0.01),
    "lenet": _rule("sgd", 0.05, "halving", momentum=0.9),
    "resnet": _rule(
        "sgd", 0.05, momentum=0.9, nesterov=True, weight_decay=5e-4, coupled_decay=True
    ),
    "gpt": _rule(
        "adam", 0.01, "warm_cosine", beta_2=0.95, weight_decay=0.1, decays_vectors=False, clip=0.5
    ),
    "encoder": _rule("adam", 0.01),
    "gru": _rule("rmsprop", 0.01, rho=0.99),
    "autoencoder": _rule("adagrad", 0.05, epsilon=1e-10),
}


class Planted(NamedTuple):
    id: str
    mistake: str
    modes: tuple[str, ...] = (GRADIENTS,)
    rule: Mapping[str, Any] = {}
    """Other settings for the port's optimizer."""


def _in_layer(id: str, mistake: str) -> Planted:
    return Planted(id, mistake, (INFERENCE, LAYERS))


def _in_update(id: str, mistake: str, **rule: Any) -> Planted:
    return Planted(id, mistake, rule=rule)


_NO_SCHEDULE = {"schedule": "constant"}
_KERAS_ADAM = _in_update("adam-epsilon-form", "Keras's Adam", as_pytorch=False, epsilon=1e-7)

PLANTED = {
    "mlp": [
        _in_layer("activation-differs", "leaky"),
        Planted("dropout-differs", "dropout not rescaled"),
        Planted("activation-gradient-missing", "no derivative of tanh"),
        Planted("loss-scaled", "summed"),
        _KERAS_ADAM,
        _in_update("adam-bias-correction-missing", "no correction", bias_correction=False),
        _in_update("optimizer-state-reset", "a new optimizer each step", forgets=True),
    ],
    "lenet": [
        Planted("activation-differs", "no relu", (INFERENCE, LAYERS, GRADIENTS)),
        _in_layer("flatten-order-differs", "rows kept"),
        Planted("logits-squashed-twice", "softmax first"),
        _in_update("momentum-differs", "Keras's SGD", as_pytorch=False),
        Planted("learning-rate-differs", "no schedule", (GRADIENTS, WEIGHTS), _NO_SCHEDULE),
    ],
    "resnet": [
        _in_layer("norm-epsilon-differs", "Keras's ε in layer1.bn2"),
        _in_layer("padding-differs", "same padding"),
        Planted("norm-mode-differs", "training mode", (INFERENCE,)),
        Planted("norm-variance-differs", "biased variance"),
        Planted("norm-momentum-differs", "Keras's momentum"),
        _in_update("momentum-differs", "no Nesterov", nesterov=False),
        _in_update("weight-decay-differs", "no decay", weight_decay=0.0),
    ],
    "gpt": [
        _in_layer("activation-differs", "exact GELU"),
        _in_layer("attention-scale-differs", "unscaled"),
        Planted("mask-ignored", "no mask", (INFERENCE, LAYERS, GRADIENTS)),
        _in_layer("norm-epsilon-differs", "Keras's ε in ln_f"),
        _in_update("adam-beta-differs", "the default β2", beta_2=0.999),
        _in_update("weight-decay-differs", "vectors decay too", decays_vectors=True),
        _in_update("gradient-clipped", "no clipping", clip=0.0),
        _in_update("learning-rate-differs", "no warm-up", **_NO_SCHEDULE),
    ],
    "encoder": [
        _in_layer("mask-ignored", "no mask"),
        _in_layer("activation-differs", "relu"),
        Planted("norm-epsilon-differs", "Keras's ε in layer.norm1", (INFERENCE, LAYERS, GRADIENTS)),
        _KERAS_ADAM,
        _in_update("adam-epsilon-differs", "Keras's ε", epsilon=1e-7),
    ],
    "gru": [
        _in_layer("recurrent-form-differs", "hard sigmoid"),
        _in_update("rmsprop-epsilon-form", "ε in the root", as_pytorch=False),
        _in_update(
            "rmsprop-epsilon-form", "Keras's RMSprop", as_pytorch=False, epsilon=1e-7, rho=0.9
        ),
        _in_update("optimizer-differs", "Adam", kind="adam"),
    ],
    "autoencoder": [
        _in_layer("resize-differs", "nearest"),
        _in_layer("norm-epsilon-differs", "Keras's ε in 1"),
        Planted("loss-differs", "absolute error"),
        _in_update("learning-rate-differs", "another rate", rate=0.01),
    ],
}
