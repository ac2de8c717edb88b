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
from interop.ops.embedding import Embedding
from interop.ops.factor import Factor
from interop.ops.heads import Heads
from interop.ops.normalization import Normalization
from interop.ops.operands import Ordered
from interop.ops.padding import Padding
from interop.ops.pixel_shuffle import PixelShuffle
from interop.ops.pooling import Pooling
from interop.ops.recurrence import Recurrence
from interop.ops.resize import Resize
from interop.ops.rotary import Rotary
from interop.ops.sliding_window import SlidingWindow
from interop.ops.soft_cap import SoftCap
from interop.ops.softmax import Softmax
from interop.ops.sums import Sum
from interop.ops.twin_weights import TwinWeights
from tests.conformance.tables import angles_of, window_of

CURVES = {
    "Keras 2's hard_sigmoid": lambda x: ops.clip(0.2 * x + 0.5, 0, 1),
    "gelu's tanh form": partial(ops.gelu, approximate=True),
    "gelu's sigmoid form": lambda x: x * ops.sigmoid(1.702 * x),
}
FIRST = {"data_format": "channels_first"}


def model_of(op, weights, shapes):
    layer, values = _layer(op, weights, shapes)
    x = keras.Input(shapes["x"][1:])
    model = keras.Model(x, layer(x))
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
    return _part_of_a_transformer(op, weights, shapes)


def _part_of_a_transformer(op, weights, shapes):
    length, values = shapes["x"][1], list(weights.values())
    dense = partial(layers.Dense, length, use_bias=False)
    match op:
        case Embedding():
            return _Positions(op.first, shapes["table"]), values
        case Factor():
            return layers.Lambda(lambda x: op.own * x), []
        case Heads():
            return _grouped_attention(op, *values)
        case Ordered():
            function = ops.divide if op.divides else ops.subtract
            return layers.Lambda(lambda x: function(x, ops.flip(x, -1))), []
        case Rotary():
            return layers.Lambda(partial(_rotary_attention, op, angles_of(op, length))), []
        case SlidingWindow():
            return layers.Lambda(partial(_windowed_attention, window_of(op, length))), []
        case SoftCap(of_scores=True):
            return layers.Lambda(partial(_capped_attention, op)), []
        case SoftCap():
            return layers.Lambda(partial(_capped, op)), []
        case Sum():
            return lambda x: layers.Add()([x, dense()(x)]), values
        case TwinWeights():
            first, second = dense(), dense()
            return lambda x: second(first(x)), values
    raise NotImplementedError(op)


class _Positions(layers.Layer):
    def __init__(self, first, shape):
        super().__init__()
        self.first, self.table = first, layers.Embedding(*shape)
        self.table.build()

    def call(self, x):
        return x + self.table(ops.arange(x.shape[1]) + self.first)


def _grouped_attention(op, query, key, value, out):
    depth = query.shape[1] // op.heads
    if op.key_heads < op.heads:
        layer = layers.GroupQueryAttention(depth, op.heads, op.key_heads, use_bias=False)
    else:
        layer = layers.MultiHeadAttention(op.heads, depth, use_bias=False)
    split = [kernel.reshape(len(kernel), -1, depth) for kernel in (query, key, value)]
    return lambda x: layer(x, x), [*split, out.reshape(op.heads, depth, -1)]


def _capped(op, x):
    return ops.tanh(x / op.cap) * op.cap


def _capped_attention(op, x):
    return ops.softmax(_capped(op, ops.einsum("bqd,bkd->bqk", x, ops.flip(x, -1)) / 2)) @ x


def _windowed_attention(seen, x):
    head = x[:, :, None]
    return ops.dot_product_attention(head, ops.flip(head, -1), head, mask=seen[None, None])[:, :, 0]


def _rotary_attention(op, angles, x):
    cos, sin, pairs = np.cos(angles[:, None]), np.sin(angles[:, None]), angles.shape[1]

    def rotated(heads):
        if op.pairing == "halves":
            a, b = ops.split(heads, 2, -1)
            return ops.concatenate([a * cos - b * sin, a * sin + b * cos], -1)
        a, b = heads[..., : 2 * pairs : 2], heads[..., 1 : 2 * pairs : 2]
        turned = ops.stack([a * cos - b * sin, a * sin + b * cos], -1)
        turned = ops.reshape(turned, (-1, *heads.shape[1:3], 2 * pairs))
        return ops.concatenate([turned, heads[..., 2 * pairs :]], -1)

    heads = ops.reshape(x, (-1, x.shape[1], x.shape[2] // op.depth, op.depth))
    y = ops.dot_product_attention(rotated(heads), rotated(ops.flip(heads, -1)), heads)
    return ops.reshape(y, (-1, *x.shape[1:]))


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
