"""The mistakes that each port is given, one at a time."""

from collections.abc import Mapping
from typing import Any, NamedTuple

INFERENCE, LAYERS, GRADIENTS, WEIGHTS = MODES = (
    "inference",
    "training with layers",
    "training with gradients",
    "training with weights alone",
)
"""What a run records."""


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


_KERAS_ADAM = _in_update("adam-epsilon-form", "Keras's Adam", as_keras=True, epsilon=1e-7)

PLANTED = {
    "mlp": [
        _in_layer("activation-differs", "leaky"),
        Planted("dropout-differs", "dropout not rescaled"),
        Planted("activation-gradient-missing", "no derivative of tanh"),
        Planted("loss-scaled", "summed"),
        _KERAS_ADAM,
        _in_update("adam-bias-correction-missing", "no correction", corrects=False),
        _in_update("optimizer-state-reset", "a new optimizer each step", forgets=True),
    ],
    "lenet": [
        Planted("activation-differs", "no relu", (INFERENCE, LAYERS, GRADIENTS)),
        _in_layer("flatten-order-differs", "rows kept"),
        Planted("logits-squashed-twice", "softmax first"),
        _in_update("momentum-differs", "Keras's SGD", as_keras=True),
        Planted(
            "learning-rate-differs", "no schedule", (GRADIENTS, WEIGHTS), {"schedule": lambda _: 1}
        ),
    ],
    "resnet": [
        _in_layer("norm-epsilon-differs", "Keras's ε in layer1.bn2"),
        _in_layer("padding-differs", "same padding"),
        Planted("norm-mode-differs", "training mode", (INFERENCE,)),
        Planted("norm-variance-differs", "biased variance"),
        Planted("norm-momentum-differs", "Keras's momentum"),
        _in_update("momentum-differs", "no Nesterov", nesterov=False),
        _in_update("weight-decay-differs", "no decay", decay=0.0),
    ],
    "gpt": [
        _in_layer("activation-differs", "exact GELU"),
        _in_layer("attention-scale-differs", "unscaled"),
        Planted("mask-ignored", "no mask", (INFERENCE, LAYERS, GRADIENTS)),
        _in_layer("norm-epsilon-differs", "Keras's ε in ln_f"),
        _in_update("adam-beta-differs", "the default β2", rho=0.999),
        _in_update("weight-decay-differs", "vectors decay too", decays_vectors=True),
        _in_update("gradient-clipped", "no clipping", clip=0.0),
        _in_update("learning-rate-differs", "no warm-up", schedule=lambda _: 1),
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
        _in_update("rmsprop-epsilon-form", "ε in the root", as_keras=True),
        _in_update("rmsprop-epsilon-form", "Keras's RMSprop", as_keras=True, epsilon=1e-7, rho=0.9),
        _in_update("optimizer-differs", "Adam", kind="adam", rho=0.999),
    ],
    "autoencoder": [
        _in_layer("resize-differs", "nearest"),
        _in_layer("norm-epsilon-differs", "Keras's ε in 1"),
        Planted("loss-differs", "absolute error"),
        _in_update("learning-rate-differs", "another rate", rate=0.01),
    ],
}
