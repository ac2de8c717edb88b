"""Pixel shuffle, or depth to space: r² channels become a block of r × r pixels."""

from dataclasses import dataclass, replace

import numpy as np

from interop.base.arrays import Array
from interop.graph.faults import Fault, FaultContext, Faults, instead
from interop.graph.operation import Sample, Unary

_ORDERS = {
    True: "side by side, as PyTorch's pixel_shuffle and ONNX's mode CRD do",
    False: "a whole set of channels apart, as TensorFlow's depth_to_space and ONNX's mode DCR do",
}


@dataclass(frozen=True, eq=False)
class PixelShuffle(Unary):
    channels_first: bool
    factor: int
    are_adjacent: bool
    """Whether the channels that make up one block lie side by side."""

    def formula(self, x: Array) -> Array:
        x = x if self.channels_first else np.moveaxis(x, -1, 1)
        (rows, _, height, width), r = x.shape, self.factor
        if self.are_adjacent:
            blocks = x.reshape(rows, -1, r, r, height, width)
        else:
            blocks = np.moveaxis(x.reshape(rows, r, r, -1, height, width), 3, 1)
        y = blocks.transpose(0, 1, 4, 2, 5, 3).reshape(rows, -1, height * r, width * r)
        return y if self.channels_first else np.moveaxis(y, 1, -1)

    def faults(self, context: FaultContext) -> Faults:
        other = replace(self, are_adjacent=not self.are_adjacent)
        summary = (
            f"takes the channels of a block {_ORDERS[other.are_adjacent]}; "
            f"take them {_ORDERS[self.are_adjacent]}"
        )
        shuffled = instead(self.output, [self.x], other.formula)
        yield Fault("shuffle-order-differs", "", summary, shuffled)


SAMPLES = {"by two": Sample(PixelShuffle("", "x", "y", True, 2, True), x=(2, 12, 4, 5))}
