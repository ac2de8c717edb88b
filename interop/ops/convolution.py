"""Convolutions: plain, grouped, depthwise and transposed."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from math import prod
from typing import Any, Literal

import numpy as np

from interop.base.arrays import Array
from interop.graph.faults import Fault, FaultContext, Faults, edit, instead
from interop.graph.operation import Sample
from interop.ops import windows
from interop.ops.windows import Geometry, Shape, Window, along_channels, padded

_PADDINGS = {"reflect": "by reflection", "edge": "with its edge", "wrap": "in a circle"}


def convolve(
    window: Geometry, x: Array, kernel: Array, bias: Array | None, mode: Any = "constant"
) -> Array:
    """The kernel is [outputs, inputs of a group, spatial axes...]."""
    groups, taps = x.shape[1] // kernel.shape[1], window.taps(x, mode=mode)
    if groups == x.shape[1] == len(kernel):
        y = np.zeros(taps[0].shape)
        for tap, weights in zip(taps, kernel.reshape(groups, -1).T, strict=True):
            y += tap * along_channels(weights, x.ndim)
    else:
        counts = taps[0].shape[2:]
        y = np.empty((len(x), len(kernel), *counts))
        rows = kernel.reshape(groups, len(kernel) // groups, -1)
        for row in range(len(x)):  # The patches of a whole batch may not fit in memory.
            patches = np.stack([tap[row] for tap in taps], 1).reshape(groups, -1, prod(counts))
            y[row] = (rows @ patches).reshape(y.shape[1:])
    return y if bias is None else y + along_channels(bias, x.ndim)


def convolve_transposed(
    window: Geometry, x: Array, kernel: Array, bias: Array | None, groups: int = 1
) -> Array:
    """The kernel is [inputs, outputs of a group, spatial axes...]."""
    image = x.shape[2:]
    axes = zip(image, window.strides, window.reach, strict=True)
    y = np.zeros((len(x), groups * kernel.shape[1], *((n - 1) * s + r for n, s, r in axes)))
    grouped = x.reshape(len(x), groups, -1, prod(image))
    by_tap = np.moveaxis(kernel, (0, 1), (-2, -1))
    for tap, where in window.places(image):
        weights = by_tap[tap].reshape(groups, -1, kernel.shape[1]).swapaxes(1, 2)
        y[where] += (weights @ grouped).reshape(len(x), -1, *image)
    y = padded(y, tuple((-before, -after) for before, after in window.pads))
    return y if bias is None else y + along_channels(bias, x.ndim)


@dataclass(frozen=True, eq=False)
class Convolution(Window):
    """Groups follow from the shapes. The `pads` of a transposed one are what it crops."""

    kernel: str
    kernel_axes: Shape
    """The transpose that gives (spatial axes..., inputs of a group, outputs)."""
    dilations: Shape
    bias: str | None = None
    """Given if `output` includes it."""
    form: Literal["plain", "depthwise", "transposed"] = "plain"
    """The kernel of a `depthwise` one ends in (channels, multiplier)."""

    @classmethod
    def as_in_pytorch(
        cls, layer: str, x: str, y: str, window: Geometry, kernel: str, bias: Any, transposed: bool
    ) -> "Convolution":
        """Or as in ONNX: the channels come first, in the kernel too."""
        _, strides, dilations, pads, _ = window
        axes = *range(2, len(strides) + 2), *((0, 1) if transposed else (1, 0))
        form: Any = "transposed" if transposed else "plain"
        return cls(layer, x, y, True, strides, pads, kernel, axes, dilations, bias, form)

    def geometry(self, image: Shape, kernel: Array) -> Geometry:
        size = tuple(kernel.shape[axis] for axis in self.kernel_axes[:-2])
        window = Geometry(size, self.strides, self.dilations, ())
        if self.pads != "same":
            return window._replace(pads=self.pads)
        if self.form == "transposed":
            overlaps = np.subtract(window.reach, self.strides).tolist()
            return window._replace(pads=tuple(map(windows.halves, overlaps)))
        return window._replace(pads=windows.same_pads(image, window.reach, self.strides))

    def formula(self, x: Array, kernel: Array, bias: Array | None, mode: str = "constant") -> Array:
        x = self.to_channels_first(x)
        window, kernel = self.geometry(x.shape[2:], kernel), kernel.transpose(self.kernel_axes)
        if self.form == "transposed":
            y = convolve_transposed(window, x, np.moveaxis(kernel, (-2, -1), (0, 1)), bias)
        else:
            kernel = kernel.reshape(*window.size, 1, -1) if self.form == "depthwise" else kernel
            y = convolve(window, x, np.moveaxis(kernel, (-1, -2), (0, 1)), bias, mode)
        return self.to_own_layout(y)

    def faults(self, context: FaultContext) -> Faults:
        kernel = context.value(self.kernel)
        yield from self._padding_faults(self.to_channels_first(context.value(self.x)), kernel)
        yield from self._transposed_kernels(kernel)
        yield from self._misread_kernels(kernel)

    def _padding_faults(self, x: Array, kernel: Array) -> Faults:
        window, inputs = self.geometry(x.shape[2:], kernel), (self.x, self.kernel, self.bias)
        for how, pads in windows.other_pads(window, x.shape[2:]).items():
            summary = windows.pads_otherwise(how, window.pads) + windows.PAD_BY_HAND
            other = instead(self.output, inputs, replace(self, pads=pads).formula)
            yield Fault("padding-differs", how, summary, other)
        if np.any(window.pads) and self.form != "transposed":
            for mode, how in _PADDINGS.items():
                summary = f"pads {how}, and the reference with zeros"
                other = instead(self.output, inputs, partial(self.formula, mode=mode))
                yield Fault("padding-differs", how, summary, other)

    def _transposed_kernels(self, kernel: Array) -> Faults:
        *space, inputs, outputs = self.kernel_axes
        long = [axis for axis in space if kernel.shape[axis] > 1]
        if long:
            summary = "flips its kernel, as a true convolution does; the reference does not flip it"
            flipped = edit([self.kernel], partial(np.flip, axis=long))
            yield Fault("kernel-flipped", "", summary, flipped)
        for one, other in combinations(long, 2):
            if kernel.shape[one] == kernel.shape[other]:
                axes = "height and width" if len(space) == 2 else f"axes {one} and {other}"
                summary = f"has its kernel's {axes} swapped; transpose them"
                swapped = edit([self.kernel], partial(np.swapaxes, axis1=one, axis2=other))
                yield Fault("kernel-flipped", axes, summary, swapped)
        if kernel.shape[inputs] == kernel.shape[outputs] > 1:
            summary = "has its kernel's input and output channels swapped; transpose them"
            swapped = edit([self.kernel], partial(np.swapaxes, axis1=inputs, axis2=outputs))
            yield Fault("weights-transposed", "", summary, swapped)

    def _misread_kernels(self, kernel: Array) -> Faults:
        """The reference's numbers, copied in their own order to a library that keeps another."""
        *space, inputs, outputs = self.kernel_axes
        first, second = (inputs, outputs) if self.form == "depthwise" else (outputs, inputs)
        for how, order in {
            "inputs and outputs last, as Keras does": self.kernel_axes,
            "outputs and inputs first, as PyTorch and ONNX do": (first, second, *space),
            "outputs first and inputs last, as MPS does": (first, *space, second),
        }.items():
            if not np.array_equal(_read_as(order, kernel), kernel):
                summary = f"reads its kernel with {how}, and it was not stored so; transpose it"
                misread = edit([self.kernel], partial(_read_as, order))
                yield Fault("weights-transposed", how, summary, misread)


def _read_as(order: Shape, kernel: Array) -> Array:
    read = kernel.reshape([kernel.shape[axis] for axis in order])
    return read.transpose(np.argsort(order).tolist())


_STRIDED = Convolution(
    "", "x", "y", True, (2, 2), "same", "kernel", (2, 3, 1, 0), dilations=(1, 1), bias="bias"
)
SAMPLES = {
    "strided": Sample(
        replace(_STRIDED, pads=((0, 0),) * 2), x=(2, 4, 7, 9), kernel=(4, 4, 3, 3), bias=(4,)
    ),
    "padded": Sample(
        replace(_STRIDED, strides=(1, 1)), x=(2, 4, 6, 8), kernel=(5, 4, 3, 3), bias=(5,)
    ),
}
