"""One row for each kind of layer: the faults that ports have in it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from math import prod
from typing import Any, get_args, get_type_hints

import numpy as np

from interop.base.arrays import Array
from interop.graph import operations as kinds
from interop.graph.activations import Activation
from interop.graph.evaluator import overriding
from interop.graph.graph import Node
from interop.graph.operations import Operation, Pads
from interop.layers.causes import forms
from interop.layers.causes.fault import Fault, Scene, activating, edit, instead
from interop.numerics.fitting import Unknown
from interop.text.amounts import number

Faults = Iterator[Fault]

_EPSILONS = Unknown([1e-5, 1e-3, 1e-6, 1e-12, 0.1])
"""The last is a momentum that was passed in its place."""
_SLOPES = Unknown([0.01, 0.1, 0.2, 0.3])
_LSTM_ORDERS = ("iofc", "icfo", "ifoc", "fioc", "fico")


def _weights(op: kinds.Weights, scene: Scene) -> Faults:
    import ml_dtypes  # It is slow to import, and a port that agrees never needs it.

    if biases := [it for it in op.biases if scene.evaluator.value(it).any()]:
        yield Fault("bias-missing", "", "leaves its bias out; add it", edit(biases, np.zeros_like))
    remedy = "store them in float32, or give the reference the same weights"
    for dtype, (part, tensors) in product(
        (np.float16, ml_dtypes.bfloat16), {"": op.kernels + op.biases, "kernel": op.kernels}.items()
    ):
        name = np.dtype(dtype).name
        rounded = edit(tensors, lambda x, dtype=dtype: x.astype(dtype).astype(float))  # type: ignore[misc]
        if tensors:
            yield Fault(
                "weights-rounded", name + part, f"has its weights in {name}; {remedy}", rounded
            )
    if kernels := [it for it in op.kernels if scene.evaluator.value(it).ndim > 1]:
        for axis, levels in product((None, 0, -1), (127, 255)):
            summary = f"has its weights quantized to 8 bits; {remedy}"
            quantized = edit(kernels, partial(_quantized, axis, levels))
            yield Fault("weights-rounded", f"{axis} {levels}", summary, quantized)


def _quantized(axis: int | None, levels: int, x: Array) -> Array:
    """With one scale, or one for each slice along `axis`; about zero, or over the whole range."""
    others = tuple(it for it in range(x.ndim) if axis is None or it != axis % x.ndim)
    low, high = x.min(others, keepdims=True, initial=0), x.max(others, keepdims=True, initial=0)
    step = (np.maximum(high, -low) if levels == 127 else high - low) / levels
    return np.nan_to_num(np.round(x / step) * step)


def _dense(op: kinds.Dense, scene: Scene) -> Faults:
    shape = scene.evaluator.value(op.kernel).shape
    summary = "uses its kernel transposed; swap its two axes"
    if shape[0] == shape[1] > 1:
        yield Fault("weights-transposed", "", summary, edit([op.kernel], np.transpose))
    elif min(shape) > 1:
        summary = (
            "reads its kernel's numbers with the two axes exchanged; transpose, do not reshape"
        )
        for variant, read in enumerate(
            (lambda w: w.T.reshape(shape), lambda w: w.reshape(shape[::-1]).T)
        ):
            yield Fault("weights-transposed", str(variant), summary, edit([op.kernel], read))
    if flattened := scene.evaluator.unflattened(op.x)[1:]:
        first = scene.evaluator.graph.channels_first
        rows = np.arange(prod(flattened)).reshape(flattened)
        order = (np.moveaxis(rows, 0, -1) if first else np.moveaxis(rows, -1, 0)).ravel()
        port, own = ("last", "first") if first else ("first", "last")
        for (has, wants), index in {(port, own): np.argsort(order), (own, port): order}.items():
            summary = (
                f"gets its input flattened channels {has}, with a kernel made for channels "
                f"{wants}; permute before flattening, or reorder the kernel's rows"
            )
            reordered = edit(
                [op.kernel], partial(np.take, indices=index, axis=int(op.outputs_first))
            )
            yield Fault("flatten-order-differs", has, summary, reordered)


def _other_pads(op: kinds.Window, window: list[int], scene: Scene) -> tuple[Pads, dict[str, Pads]]:
    """The reference's padding, and by name the others that give an output of the same size."""
    shape = scene.evaluator.value(op.x).shape
    sizes = shape[2:] if op.channels_first else shape[1:-1]
    own = forms.same_pads(sizes, window, op.strides) if op.pads == "same" else op.pads
    if isinstance(op, kinds.Convolution) and op.form == "transposed" and op.pads == "same":
        own = tuple(
            ((k - s) // 2, k - s - (k - s) // 2) for k, s in zip(window, op.strides, strict=True)
        )
    starts = {
        "both sides alike": [k // 2 for k in window],
        "as TensorFlow's `same` does": [a for a, _ in forms.same_pads(sizes, window, op.strides)],
        "more before than after": [b for _, b in own],
        "only before": [a + b for a, b in own],
        "only after": [0] * len(own),
    }
    others = {
        tuple((start, a + b - start) for start, (a, b) in zip(it, own, strict=True)): name
        for name, it in reversed(starts.items())
    }
    padded = any(map(any, own))
    return own, {name: it for it, name in reversed(others.items()) if it != own and padded}


def _padded(how: str, own: Pads) -> str:
    amounts = ", ".join(dict.fromkeys(f"{a} before and {b} after" for a, b in own))
    return f"pads {how}, and the reference {amounts}; pad its input so, and the layer not at all"


def _convolution(op: kinds.Convolution, scene: Scene) -> Faults:
    kernel = scene.evaluator.value(op.kernel)
    own, others = _other_pads(op, forms.reach(op, kernel), scene)
    inputs = op.x, op.kernel, op.bias
    for how, pads in others.items():
        convolve = partial(forms.convolve, op, pads, "constant")
        yield Fault("padding-differs", how, _padded(how, own), instead(op.output, inputs, convolve))
    for mode, how in (
        ("reflect", "by reflection"),
        ("edge", "with its edge"),
        ("wrap", "in a circle"),
    ):
        if any(map(any, own)) and op.form != "transposed":
            convolve = partial(forms.convolve, op, own, mode)
            summary = f"pads {how}, and the reference with zeros"
            yield Fault("padding-differs", how, summary, instead(op.output, inputs, convolve))
    *space, ins, outs = op.kernel_axes
    long = [it for it in space if kernel.shape[it] > 1]
    if long:
        summary = "flips its kernel, as a true convolution does; the reference does not flip it"
        yield Fault("kernel-flipped", "", summary, edit([op.kernel], partial(np.flip, axis=long)))
    for one, other in combinations(long, 2):
        if kernel.shape[one] == kernel.shape[other]:
            axes = "height and width" if len(space) == 2 else f"axes {one} and {other}"
            swapped = edit([op.kernel], partial(np.swapaxes, axis1=one, axis2=other))
            summary = f"has its kernel's {axes} swapped; transpose them"
            yield Fault("kernel-flipped", axes, summary, swapped)
    if kernel.shape[ins] == kernel.shape[outs] > 1:
        summary = "has its kernel's input and output channels swapped; transpose them"
        yield Fault(
            "weights-transposed", "", summary, edit([op.kernel], lambda w: w.swapaxes(ins, outs))
        )
    yield from _misread_kernel(op, kernel)


def _misread_kernel(op: kinds.Convolution, kernel: Array) -> Faults:
    """The reference's numbers, copied in their own order to a library that keeps another."""
    *space, ins, outs = op.kernel_axes
    firsts = (ins, outs) if op.form == "depthwise" else (outs, ins)
    orders = {
        "inputs and outputs last, as Keras does": op.kernel_axes,
        "outputs and inputs first, as PyTorch and ONNX do": (*firsts, *space),
        "outputs first and inputs last, as MPS does": (firsts[0], *space, firsts[1]),
    }

    def read(order: tuple[int, ...], w: Array) -> Array:
        return w.reshape([w.shape[it] for it in order]).transpose(np.argsort(order).tolist())

    for how, order in orders.items():
        if not np.array_equal(read(order, kernel), kernel):
            summary = f"reads its kernel with {how}, and it was not stored so; transpose it"
            yield Fault("weights-transposed", how, summary, edit([op.kernel], partial(read, order)))


def _pooling(op: kinds.Pooling, scene: Scene) -> Faults:
    own, others = _other_pads(op, list(op.size), scene)
    other, does = {
        "max": ("max with zeros", "counts the padding as zeros in its maximum"),
        "average": ("average with padding", "counts the padding in its average"),
        "average with padding": ("average", "leaves the padding out of its average"),
    }[op.form]

    def fault(variant: str, summary: str, pads: Pads, form: str) -> Fault:
        pool = partial(forms.pool, op, pads, form)
        return Fault("padding-differs", variant, summary, instead(op.output, [op.x], pool))

    if any(map(any, own)):
        yield fault(other, f"{does}, unlike the reference", own, other)
    for how, pads in others.items():
        yield fault(how, _padded(how, own), pads, op.form)
        yield fault(how + other, f"{does}, and {_padded(how, own)}", pads, other)


def _padding(op: kinds.Padding, scene: Scene) -> Faults:
    def fault(how: str, pads: Pads, mode: Any) -> Fault:
        padded = instead(op.output, [op.x], partial(np.pad, pad_width=pads, mode=mode))
        own = _padded(how, tuple(it for it in op.pads if any(it))).partition(";")[0]
        return Fault("padding-differs", how, own + ", with zeros", padded)

    if any(a != b for a, b in op.pads):
        yield fault("both sides alike", tuple((b, a) for a, b in op.pads), "constant")
    yield fault("by reflection", op.pads, "reflect")
    yield fault("with its edge", op.pads, "edge")


def _normalization(op: kinds.Normalization, scene: Scene) -> Faults:
    inputs = op.x, op.scale, op.offset, *(op.moving or (None, None))

    def using(other: kinds.Normalization, **form: Any) -> Callable[..., list[Node]]:
        return instead(op.output, inputs, partial(forms.normalize, other, **form))

    own = _exponent(op.epsilon)
    summary = f"uses ε = {{0}}, and the reference {own}; set it to {own}"
    yield Fault(
        "norm-epsilon-differs", "", summary, lambda it: using(replace(op, epsilon=it))(), _EPSILONS
    )
    summary = "adds ε to the standard deviation; add it to the variance, under the root"
    yield Fault("norm-epsilon-differs", "outside", summary, using(op, outside_root=True))
    if op.moving:
        summary = "uses the moving statistics in training; put the port in training mode"
        if op.uses_moving:
            summary = "uses the batch's statistics, not the moving ones; put it in inference mode"
        yield Fault(
            "norm-mode-differs", "", summary, using(replace(op, uses_moving=not op.uses_moving))
        )
    if not op.uses_moving:
        summary = "divides the variance by n − 1; divide by n"
        yield Fault("norm-variance-differs", "", summary, using(op, unbiased=True))
    if not op.moving and not op.groups:
        rank = scene.evaluator.value(op.x).ndim
        for axes in dict.fromkeys([*((it,) for it in range(rank)), tuple(range(1, rank))]):
            if axes != op.axes:
                summary = f"normalizes {_along(axes)}, and the reference {_along(op.axes)}"
                yield Fault("axis-differs", str(axes), summary, using(replace(op, axes=axes)))


def _exponent(value: float) -> str:
    """1e-3 beside 1e-5, and not 0.001."""
    return np.format_float_scientific(float(f"{value:.6g}"), trim="-", exp_digits=1)


def _along(axes: tuple[int, ...]) -> str:
    return f"along axis {axes[0]}" if len(axes) == 1 else f"along axes {axes}"


def _nonlinearity(op: kinds.Nonlinearity, scene: Scene) -> Faults:
    own = op.activation
    # Between a convolution and its normalization, say, only a ReLU is ever added by mistake.
    inner = own.name == "linear" and op.output != scene.tensor
    for name, function in forms.ACTIVATIONS.items():
        if (name != own.name or name == "gelu") and not (inner and name != "relu"):
            summary = f"has {Activation(name)}, where the reference has {own}"
            swapped = activating(op, function)
            yield Fault("activation-differs", f"{own} {name}", summary, swapped)
    if not inner:
        summary = f"has leaky_relu with slope {{0}}, where the reference has {own}"
        leaky = activating(op, forms.leaky_relu)
        yield Fault("activation-differs", str(own), summary, leaky, _SLOPES)


def _softmax(op: kinds.Softmax, scene: Scene) -> Faults:
    rank = scene.evaluator.value(op.x).ndim
    for axis in set(range(rank)) - {op.axis % rank}:
        summary = (
            f"takes its softmax along axis {axis}, and the reference along axis {op.axis % rank}"
        )
        other = instead(op.output, [op.x], partial(forms.softmax, axis=axis))
        yield Fault("axis-differs", str(axis - rank), summary, other)


def _concatenation(op: kinds.Concatenation, scene: Scene) -> Faults:
    shapes = [scene.evaluator.value(it).shape for it in op.parts]
    shape, own = scene.evaluator.value(op.output).shape, op.axis % len(shapes[0])

    def join(axis: int, step: int, *parts: Array) -> Array:
        return np.concatenate(parts[::step], axis).reshape(shape)

    for axis in set(range(len(shape))) - {own} if len(set(shapes)) == 1 else ():
        summary = f"joins its inputs along axis {axis}, and the reference along axis {own}"
        yield Fault(
            "axis-differs", str(axis), summary, instead(op.output, op.parts, partial(join, axis, 1))
        )
    summary = f"joins its inputs in the opposite order along axis {own}"
    yield Fault(
        "axis-differs", "order", summary, instead(op.output, op.parts, partial(join, own, -1))
    )


def _resize(op: kinds.Resize, scene: Scene) -> Faults:
    shape, hints = scene.evaluator.value(op.output).shape, get_type_hints(kinds.Resize)
    # A port works out each pixel's position in float32, so the error grows with the size.
    grids = {"corners": "corners aligned", "asymmetric": "no half-pixel offset"}

    def named(it: kinds.Resize) -> str:
        return f"{it.method} interpolation with {grids.get(it.grid, 'half-pixel centres')}"

    for method, grid in product(get_args(hints["method"]), get_args(hints["grid"])):
        other = replace(op, method=method, grid=grid)
        for sharpness in (-0.75, -0.5) if method == "cubic" else (0.0,):
            if method == "cubic" or (method, grid) != (op.method, op.grid):
                summary = f"uses {named(other)}" + (f", a = {sharpness}" if sharpness else "")
                resize = partial(forms.resize, other, shape, sharpness=sharpness)
                summary, resized = (
                    f"{summary}; the reference uses {named(op)}",
                    instead(op.output, [op.x], resize, roundings=max(shape) * 4),
                )
                yield Fault("resize-differs", f"{method} {grid} {sharpness}", summary, resized)


def _attention_scale(op: kinds.AttentionScale, scene: Scene) -> Faults:
    def scaled(scale: float) -> list[Node]:
        return edit([op.query], lambda it: it * (scale / op.scale))()

    wanted = f"multiply them by {number(op.scale)}"
    for how, scale in {
        "does not scale its scores": 1.0,
        "divides its scores by d, not by √d": 1 / op.depth,
        "divides its scores by the root of the whole width": (op.depth * op.heads) ** -0.5,
        "multiplies its scores by √d": op.depth**0.5,
        "divides its scores by √d": op.depth**-0.5,
    }.items():
        if scale != op.scale:
            yield Fault("attention-scale-differs", how, f"{how}; {wanted}", partial(scaled, scale))
    summary = f"multiplies its scores by {{0}}; {wanted}"
    yield Fault("attention-scale-differs", "", summary, scaled, Unknown([0.9 * op.scale]))


_UNMASKED = "ignores a mask; hide the padded or later positions, as the reference does"


_NOT_ZEROED = (
    "keeps its results at the padded positions, where nn.TransformerEncoder gives zeros under "
    "torch.no_grad(); set them to zero, or build the model with enable_nested_tensor=False"
)


def _mask(op: kinds.Mask, scene: Scene) -> Faults:
    if (scene.evaluator.value(op.mask) != op.open).any():
        opened = edit([op.mask], partial(np.full_like, fill_value=op.open))
        yield Fault(
            "mask-ignored",
            "zeroes" if op.zeroes else "",
            _NOT_ZEROED if op.zeroes else _UNMASKED,
            opened,
        )


def _dropout(op: kinds.Dropout, scene: Scene) -> Faults:
    keep = 1 - op.rate
    for how, factor in (
        (f"multiplies by {number(keep)}", keep),
        (f"divides by {number(keep)}", 1 / keep),
    ):
        summary = f"{how} in inference; pass the values on unchanged"
        yield Fault(
            "dropout-differs", how[:3], summary, edit([op.output], partial(np.multiply, factor))
        )
    if op.output == scene.tensor and not scene.recorded.all():
        kept = scene.recorded != 0
        for scale in (1 / keep, 1.0):
            summary = "drops values in inference; put the port in inference mode"
            dropped = edit([op.output], partial(np.multiply, kept * scale))
            yield Fault("dropout-differs", f"drops {scale == 1}", summary, dropped)


def _gates(op: kinds.Gates, scene: Scene) -> Faults:
    own = op.order
    others = [own[1] + own[0] + own[2]] if len(own) == 3 else ["ifco", *_LSTM_ORDERS]

    def reordered(order: tuple[int, ...]) -> list[Node]:
        def reorder(axis: int, sets: int, w: Array) -> Array:
            index = np.arange(w.shape[axis]).reshape(sets, len(order), -1)[:, order]
            return w.take(index.ravel(), axis)

        return [
            node
            for it, axis, sets in op.weights
            for node in edit([it], partial(reorder, axis, sets))()
        ]

    seen = {tuple(range(len(own)))}
    for other in others:
        for stored, read in ((own, other), (other, own)):
            if (
                order := tuple(map(read.index, own))
                if stored == own
                else tuple(map(own.index, stored))
            ) not in seen:
                seen.add(order)
                summary = (
                    f"reads its gates in the order {', '.join(read)}, from weights in the order "
                    f"{', '.join(stored)}; reorder the weights"
                )
                yield Fault("gate-order-differs", str(order), summary, partial(reordered, order))


def _recurrence(op: kinds.Recurrence, scene: Scene) -> Faults:
    if not {op.gate, op.activation} <= forms.ACTIVATIONS.keys():
        return

    def using(**settings: Any) -> Callable[[], list[Node]]:
        other = replace(op, **settings)
        inputs = [op.x, *op.weights, *op.initial, *filter(None, [other.mask])]
        return lambda: [overriding(list(op.outputs.values()), inputs, partial(forms.recur, other))]

    if op.cell == "GRU":
        port, own = ("before", "after") if op.resets_after else ("after", "before")
        summary = f"applies the reset gate {port} the recurrent product, and the reference {own} it"
        yield Fault(
            "recurrent-form-differs", port, summary, using(resets_after=not op.resets_after)
        )
    for gate in (it for it in forms.ACTIVATIONS if "sigmoid" in it and "gelu" not in it):
        if gate != op.gate:
            summary = f"has {gate} gates, where the reference has {op.gate}"
            yield Fault("recurrent-form-differs", gate, summary, using(gate=gate))
    for name in {"tanh", "relu", "sigmoid", "linear"} - {op.activation}:
        summary = f"has {Activation(name)}, where the reference has {op.activation}"
        yield Fault("activation-differs", f"recurrent {name}", summary, using(activation=name))
    if op.mask:
        yield Fault("mask-ignored", "", _UNMASKED, using(mask=None))


ROWS: dict[type[Operation], Callable[[Any, Scene], Faults]] = {
    kinds.Normalization: _normalization,
    kinds.Convolution: _convolution,
    kinds.Pooling: _pooling,
    kinds.Padding: _padding,
    kinds.Dense: _dense,
    kinds.Nonlinearity: _nonlinearity,
    kinds.Softmax: _softmax,
    kinds.Concatenation: _concatenation,
    kinds.Resize: _resize,
    kinds.AttentionScale: _attention_scale,
    kinds.Mask: _mask,
    kinds.Dropout: _dropout,
    kinds.Gates: _gates,
    kinds.Recurrence: _recurrence,
    kinds.Weights: _weights,
}
