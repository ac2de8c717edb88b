"""The sample of each kind of operation as a Keras model, whose channels come first."""

from functools import partial

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from interop.ops.activation import Nonlinearity
from interop.ops.attention import AttentionScale
from interop.ops.concatenation import Concatenation
from interop.ops.convolution import Convolution
from interop.ops.dense import Dense
from interop.ops.dropout import Dropout
from interop.ops.normalization import Normalization
from interop.ops.padding import Padding
from interop.ops.pixel_shuffle import PixelShuffle
from interop.ops.pooling import Pooling
from interop.ops.recurrence import Recurrence
from interop.ops.resize import Resize
from interop.ops.softmax import Softmax

CURVES = {
    "Keras 2's hard_sigmoid": lambda x: ops.clip(0.2 * x + 0.5, 0, 1),
    "gelu's tanh form": partial(ops.gelu, approximate=True),
    "gelu's sigmoid form": lambda x: x * ops.sigmoid(1.702 * x),
}
FIRST = {"data_format": "channels_first"}


def model_of(op, weights, shapes):
    layer, values = _layer(op, weights, shapes)
    model = keras.Sequential([keras.Input(shapes["x"][1:]), layer])
    model.set_weights(values)
    return model


def _layer(op, weights, shapes):
    """With its weights."""
    match op:
        case Nonlinearity(activation=("leaky_relu", slope)):
            return layers.LeakyReLU(slope), []
        case Nonlinearity(activation=(name, _)):
            return layers.Lambda(CURVES[name]) if name in CURVES else layers.Activation(name), []
        case AttentionScale():
            return layers.Lambda(partial(_attention, op)), []
        case Concatenation():
            return layers.Lambda(lambda x: ops.concatenate([x, x * x], op.axis)), []
        case Convolution():
            kernel = weights["kernel"].transpose(op.kernel_axes)
            padding = "same" if op.pads == "same" else "valid"
            layer = layers.Conv2D(kernel.shape[-1], kernel.shape[:2], op.strides, padding, **FIRST)
            return layer, [kernel, weights["bias"]]
        case Dense():
            return layers.Dense(len(weights["bias"])), list(weights.values())
        case Dropout():
            return layers.Dropout(op.rate), []
        case Normalization():
            return _normalization(op), list(weights.values())
        case Padding():
            return layers.ZeroPadding2D(op.pads[2:], **FIRST), []
        case PixelShuffle():
            return layers.Lambda(partial(_pixel_shuffle, op)), []
        case Pooling():
            kind = layers.MaxPooling2D if op.form == "max" else layers.AveragePooling2D
            return kind(op.size, op.strides, "same", **FIRST), []
        case Recurrence():
            kernel, recurrent, *biases = op.unpack(*weights.values())
            bias = np.stack(biases) if op.cell == "GRU" else sum(biases)
            layer = getattr(layers, op.cell)(len(recurrent), return_sequences=True)
            return layer, [kernel, recurrent, bias]
        case Resize():
            method = op.method if op.method == "nearest" else f"bi{op.method}"
            return layers.Resizing(*shapes["y"], method, **FIRST), []
        case Softmax():
            return layers.Softmax(op.axis), []
    raise NotImplementedError(op)


def _attention(op, x):
    heads = ops.reshape(x, (-1, x.shape[1], op.heads, op.depth))
    y = ops.dot_product_attention(heads, ops.flip(heads, -1), heads, is_causal=True)
    return ops.reshape(y, (-1, *x.shape[1:]))


def _pixel_shuffle(op, x):
    apart = np.arange(x.shape[1]).reshape(-1, op.factor**2).T.ravel()
    x = ops.take(ops.moveaxis(x, 1, -1), apart, -1)
    return ops.moveaxis(tf.nn.depth_to_space(x, op.factor), -1, 1)


def _normalization(op):
    if op.moving:
        return layers.BatchNormalization(1, epsilon=op.epsilon)
    if op.groups:
        return layers.GroupNormalization(op.groups, 1, op.epsilon)
    kind = layers.LayerNormalization if op.centres else layers.RMSNormalization
    return kind(epsilon=op.epsilon)
