"""Each fault that the port can plant, and the layers that can have it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from benchmarks.layers.port import Port, activation_of
from benchmarks.models.framework import keras


class Planted(NamedTuple):
    id: str
    key: str
    """What the port calls it."""
    fits: Callable[[Any], Any]


def _is(*words: str) -> Callable[[Any], bool]:
    return lambda layer: any(word in type(layer).__name__ for word in words)


def _uneven(layer: Any) -> bool:
    if _is("ZeroPadding")(layer):
        return layer.padding[0][0] != layer.padding[0][1]
    window = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", (1,))
    return window[0] > 1 and layer.padding == "same" and layer.strides[0] > 1


def _wide(layer: Any) -> bool:
    return getattr(layer, "kernel_size", (1,))[0] > 1


def _activated(*names: str) -> Callable[[Any], bool]:
    return lambda layer: not _recurrent(layer) and activation_of(layer) in names


def _pools_padding(layer: Any) -> bool:
    return _is("AveragePooling2D")(layer) and getattr(layer, "padding", "") == "same"


def _square(layer: Any) -> bool:
    return _is("Dense")(layer) and len({*layer.kernel.shape}) == 1


def _biased(layer: Any) -> bool:
    return any(weight.name in ("bias", "beta") for weight in layer.weights)


def _along_an_axis(layer: Any) -> bool:
    return _is("LayerNorm", "Concatenate")(layer) or _activated("softmax")(layer)


_RECURRENT = ("GRU", "LSTM", "Bidirectional")
_recurrent = _is(*_RECURRENT)
_weighted = _is("Dense", "Conv")

PLANTED = [
    Planted("norm-epsilon-differs", "epsilon", _is("Normalization")),
    Planted("norm-epsilon-differs", "odd epsilon", _is("BatchNormalization")),
    Planted("norm-mode-differs", "mode", _is("BatchNormalization")),
    Planted("norm-variance-differs", "unbiased", _is("LayerNormalization")),
    Planted("padding-differs", "padding", _uneven),
    Planted("padding-differs", "counts", _pools_padding),
    Planted("kernel-flipped", "flipped", _wide),
    Planted("kernel-flipped", "swapped", _wide),
    Planted("flatten-order-differs", "flatten", _is("Dense")),
    Planted("weights-transposed", "transposed", _square),
    Planted("bias-missing", "no bias", _biased),
    Planted("weights-rounded", "float16", _weighted),
    Planted("weights-rounded", "int8", _weighted),
    Planted(
        "activation-differs", "linear", _activated("relu", "relu6", "tanh", "elu", "silu", "gelu")
    ),
    Planted("activation-differs", "leaky", _activated("relu")),
    Planted("activation-differs", "tanh form", _activated("gelu")),
    Planted("gate-order-differs", "gates", _recurrent),
    Planted("recurrent-form-differs", "hard", _recurrent),
    Planted("recurrent-form-differs", "reset", _is("GRU", "Bidirectional")),
    Planted("resize-differs", "corners", _is("UpSampling", "Resizing")),
    Planted("resize-differs", "nearest", _is("UpSampling", "Resizing")),
    Planted("attention-scale-differs", "unscaled", _is("Attention")),
    Planted("attention-scale-differs", "width", _is("Attention")),
    Planted("mask-ignored", "unmasked", _is(*_RECURRENT, "Attention", "Pooling1D")),
    Planted("axis-differs", "axis", _along_an_axis),
    Planted("dropout-differs", "drops", _is("Dropout")),
    Planted("dropout-differs", "scales", _is("Dropout")),
]


def placements(port: Port, inputs: Any) -> Iterator[tuple[Planted, Any]]:
    """Each fault in the first, middle and last of the layers in which it changes the output."""
    port.faults = {}
    correct = keras.tree.flatten(port(*inputs))
    layers = dict.fromkeys(result.layer for result in port.seen)
    for planted in PLANTED:
        fitting = [layer for layer in layers if planted.fits(layer)]

        def changes(layer: Any, key: str = planted.key) -> bool:
            port.faults = {layer: key}
            return not all(map(torch.equal, keras.tree.flatten(port(*inputs)), correct))

        searches = (fitting, fitting[len(fitting) // 2 :], fitting[::-1])
        chosen = dict.fromkeys(next(filter(changes, search), None) for search in searches)
        yield from ((planted, layer) for layer in chosen if layer is not None)
