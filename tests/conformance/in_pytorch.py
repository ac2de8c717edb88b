"""The sample of each kind of operation as a PyTorch module, and so as an ONNX file."""

import warnings
from functools import partial

import torch
from torch import nn
from torch.nn import functional as F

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
    "hard_sigmoid": F.hardsigmoid,
    "Keras 2's hard_sigmoid": lambda x: (0.2 * x + 0.5).clamp(0, 1),
    "gelu's tanh form": partial(F.gelu, approximate="tanh"),
    "gelu's sigmoid form": lambda x: x * torch.sigmoid(1.702 * x),
    "hard_silu": F.hardswish,
}


class Function(nn.Module):
    """The function gets the input, and then the weights by name."""

    def __init__(self, function, **weights):
        super().__init__()
        self.function = function
        for name, values in weights.items():
            self.register_parameter(name, nn.Parameter(torch.tensor(values)))

    def forward(self, x):
        return self.function(x, **dict(self.named_parameters()))


def module_of(op, weights, shapes):
    match op:
        case Nonlinearity(activation=("leaky_relu", slope)):
            return nn.LeakyReLU(slope)
        case Nonlinearity(activation=(name, _)):
            return nn.Sequential(Function(CURVES.get(name) or getattr(F, name)))
        case AttentionScale():
            return Function(partial(_attention, op))
        case Concatenation():
            return Function(lambda x: torch.cat([x, x * x], op.axis))
        case Convolution():
            pads = "same" if op.pads == "same" else 0
            convolve = partial(F.conv2d, stride=op.strides, padding=pads)
            return Function(lambda x, kernel, bias: convolve(x, kernel, bias), **weights)
        case Dense():
            kernel, bias = weights["kernel"].T.copy(), weights["bias"]
            return Function(
                lambda x, kernel, bias: F.linear(x, kernel, bias), kernel=kernel, bias=bias
            )
        case Dropout():
            return nn.Dropout(op.rate)
        case Normalization():
            return _normalization(op, weights)
        case Padding():
            return nn.ZeroPad2d((*op.pads[3], *op.pads[2]))
        case PixelShuffle():
            return nn.PixelShuffle(op.factor)
        case Pooling(form="max"):
            return nn.MaxPool2d(op.size, op.strides, 1)
        case Pooling():
            return nn.AvgPool2d(op.size, op.strides, 1, count_include_pad=op.form != "average")
        case Recurrence():
            return _Recurrent(op, weights)
        case Resize():
            mode = op.method if op.method == "nearest" else f"bi{op.method}"
            return nn.Upsample(shapes["y"], mode=mode)
        case Softmax():
            return nn.Softmax(op.axis)
    return _part_of_a_transformer(op, weights, shapes)


def _part_of_a_transformer(op, weights, shapes):
    length = shapes["x"][1]
    match op:
        case Embedding():
            return Function(_with_positions, **weights)
        case Factor():
            return Function(lambda x: op.own * x)
        case Heads():
            return _Projected(partial(_grouped_attention, op), weights)
        case Ordered():
            return Function(lambda x: x / x.flip(-1) if op.divides else x - x.flip(-1))
        case Rotary():
            return Function(partial(_rotary_attention, op, angles_of(op, length)))
        case SlidingWindow():
            seen = torch.tensor(window_of(op, length))
            return Function(lambda x: F.scaled_dot_product_attention(x, x.flip(-1), x, seen))
        case SoftCap(of_scores=True):
            return Function(
                lambda x: _capped(op, x @ x.flip(-1).transpose(1, 2) / 2).softmax(-1) @ x
            )
        case SoftCap():
            return Function(partial(_capped, op))
        case Sum():
            return _Projected(lambda x, kernel: x + kernel(x), weights)
        case TwinWeights():
            return _Projected(lambda x, first, second: second(first(x)), weights)
    raise NotImplementedError(op)


class _Projected(nn.Module):
    """The function gets the input, and then a linear layer for each kernel."""

    def __init__(self, function, kernels):
        super().__init__()
        self.function = function
        for name, kernel in kernels.items():
            self.add_module(name, nn.Linear(*kernel.shape, bias=False))
            getattr(self, name).weight.data = torch.tensor(kernel.T.copy())

    def forward(self, x):
        return self.function(x, **dict(self.named_children()))


def _with_positions(x, table):
    """Counted from 1 along a mask, as RoBERTa does. The exporter would fold a fixed slice."""
    return x + F.embedding(x[..., 0].isfinite().long().cumsum(1), table)


def _capped(op, x):
    return torch.tanh(x / op.cap) * op.cap


def _grouped_attention(op, x, query, key, value, out):
    queries = query(x).unflatten(-1, (op.heads, -1)).transpose(1, 2)
    shared = (own(x).unflatten(-1, (op.key_heads, -1)).transpose(1, 2) for own in (key, value))
    if torch.onnx.is_in_onnx_export():  # This exporter knows no shared heads.
        shared = (heads.repeat_interleave(op.heads // op.key_heads, 1) for heads in shared)
    y = F.scaled_dot_product_attention(
        queries, *shared, enable_gqa=not torch.onnx.is_in_onnx_export()
    )
    return out(y.transpose(1, 2).flatten(2))


def _rotary_attention(op, angles, x):
    cos, sin, pairs = torch.tensor(angles).cos(), torch.tensor(angles).sin(), angles.shape[1]

    def rotated(heads):
        if op.pairing == "halves":
            turned = torch.cat([-heads[..., pairs:], heads[..., :pairs]], -1)
            return heads * cos.repeat(1, 2) + turned * sin.repeat(1, 2)
        a, b = heads[..., : 2 * pairs : 2], heads[..., 1 : 2 * pairs : 2]
        turned = torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2)
        return torch.cat([turned, heads[..., 2 * pairs :]], -1)

    heads = x.unflatten(-1, (-1, op.depth)).transpose(1, 2)
    y = F.scaled_dot_product_attention(rotated(heads), rotated(heads.flip(-1)), heads)
    return y.transpose(1, 2).flatten(2)


def _attention(op, x):
    heads = x.unflatten(-1, (op.heads, op.depth)).transpose(1, 2)
    y = F.scaled_dot_product_attention(heads, heads.flip(-1), heads, is_causal=True)
    return y.transpose(1, 2).flatten(2)


def _normalization(op, weights):
    def normalize(x, scale, offset=None, mean=None, variance=None):
        if op.moving:
            return F.batch_norm(x, mean, variance, scale, offset, eps=op.epsilon)
        if op.groups:
            return F.group_norm(x, op.groups, scale, offset, op.epsilon)
        if op.centres:
            return F.layer_norm(x, scale.shape, scale, offset, op.epsilon)
        return scale * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + op.epsilon))

    moving = {name: torch.tensor(weights[name]) for name in op.moving or ()}
    trained = {name: values for name, values in weights.items() if name not in moving}
    if op.offset is None:
        return Function(partial(normalize, **moving), **trained)
    return Function(
        lambda x, scale, bias: normalize(x, scale, bias, **moving),
        scale=trained["scale"],
        bias=trained["offset"],
    )


class _Recurrent(nn.Module):
    def __init__(self, op, weights):
        super().__init__()
        sizes = weights["kernel"].shape[1], weights["recurrent"].shape[1]
        self.layer = getattr(nn, op.cell)(*sizes, batch_first=True)
        order = [1, 0, 2] if op.cell == "GRU" else [0, 1, 2, 3]
        for parameter, name in zip(self.layer.parameters(), op.weights, strict=True):
            parameter.data = (
                torch.tensor(weights[name]).unflatten(0, (len(order), -1))[order].flatten(0, 1)
            )

    def forward(self, x):
        return self.layer(x)[0]


def export(module, x, path, opset):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), torch.tensor(x), path, opset_version=opset, dynamo=False)
