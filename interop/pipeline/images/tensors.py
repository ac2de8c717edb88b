"""A model's input as planes of shape (channels, height, width), and the ways to misplace them."""

from math import isqrt
from typing import Literal, NamedTuple, get_args

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.matching.images import channel_axis
from interop.pipeline.images.placements import Size

_FEWEST_PIXELS = 16
_BARE = 0.08

Flip = Literal["none", "rows", "columns", "both"]


class Arrangement(NamedTuple):
    memory: Literal["right", "interleaved", "planar"] = "right"
    """Or in that order, under a shape that says the other."""
    transposed: Literal["no", "indices", "shape"] = "no"
    """Height and width are swapped in the indices alone, or in the shape as well."""
    flip: Flip = "none"
    flips_source: bool = False
    """Whether the flip comes before the resize and the crop."""

    def flipped(self, planes: Array) -> Array:
        if self.flip in ("rows", "both"):
            planes = planes[:, ::-1]
        return planes[:, :, ::-1] if self.flip in ("columns", "both") else planes

    def undo(self, planes: Array) -> Array:
        """From what a side recorded to the image that it had made."""
        channels, height, width = planes.shape
        if self.memory == "interleaved":
            planes = planes.reshape(height, width, channels).transpose(2, 0, 1)
        elif self.memory == "planar":
            planes = planes.transpose(1, 2, 0).reshape(channels, height, width)
        if self.transposed == "indices":
            planes = planes.reshape(channels, width, height)
        if self.transposed != "no":
            planes = planes.swapaxes(1, 2)
        return planes if self.flips_source else self.flipped(planes)

    def apply(self, planes: Array) -> Array:
        shape = planes.swapaxes(1, 2).shape if self.transposed == "shape" else planes.shape
        arranged = np.empty(planes.size, planes.dtype)
        arranged[self.undo(np.arange(planes.size).reshape(shape))] = planes
        return arranged.reshape(shape)


def arrangements(shape: tuple[int, ...]) -> list[Arrangement]:
    """For planes of this shape. The right one comes first."""
    channels, height, width = shape
    layouts = [Arrangement(), Arrangement(transposed="indices")]
    if height != width:
        layouts += [Arrangement(transposed="shape")]
    if channels > 1:
        layouts += [Arrangement("interleaved"), Arrangement("planar")]
    return [layout._replace(flip=flip) for flip in get_args(Flip) for layout in layouts]


def as_planes(values: Array) -> Array:
    """By its own shape. What is no image becomes one plane, of which no recipe will be true."""
    values = np.squeeze(values)
    axis = channel_axis(values.shape)
    if axis is not None:
        return np.moveaxis(values, axis, 0)
    side = isqrt(values.size)
    if values.ndim < 2 and side * side == values.size:
        return values.reshape(1, side, side)
    return values.reshape(1, -1, values.shape[-1] if values.ndim else 1)


def shaped_like(planes: Array, example: Array) -> Array:
    """The reverse of `as_planes`, for an input that is laid out as `example` is."""
    if channel_axis(np.squeeze(example).shape) == 2:
        planes = np.moveaxis(planes, 0, 2)
    if np.squeeze(planes).shape == np.squeeze(example).shape or example.ndim < 2:
        return planes.reshape(example.shape if planes.size == example.size else -1)
    ones = [axis for axis, length in enumerate(example.shape) if length == 1]
    return np.expand_dims(np.squeeze(planes), ones)


def content_of(planes: Array) -> tuple[range, range]:
    """The rows and columns that are left without a margin of the last pixel's colour."""
    differs = (planes != planes[:, -1:, -1:]).any(axis=0)
    rows, columns = np.flatnonzero(differs.any(axis=1)), np.flatnonzero(differs.any(axis=0))
    if not rows.size:
        return range(planes.shape[1]), range(planes.shape[2])
    return range(rows[0], rows[-1] + 1), range(columns[0], columns[-1] + 1)


def is_bare(planes: Array) -> bool:
    """Whether it is so nearly of one colour that many recipes would fit it."""
    changes = np.abs(np.subtract(planes[:, 1:, 1:], planes[:, :-1, :-1], dtype=np.float32))
    rounding = 1e-5 * float(np.abs(planes).max())
    return bool(np.count_nonzero(changes > rounding) <= _BARE * planes.size)


def pixel_inputs(inputs: Tensors) -> list[str]:
    """The names of those that hold an image: the largest input, and any with channels."""
    largest = max(inputs, key=lambda name: (inputs[name].size, inputs[name].dtype.kind == "f"))
    return [
        name
        for name, values in inputs.items()
        if values.size >= _FEWEST_PIXELS
        and (name == largest or channel_axis(np.squeeze(values).shape) is not None)
    ]


def mask_input(inputs: Tensors, pixels: str) -> str | None:
    """The name of the one that says which part of the image is no padding."""
    size = as_planes(inputs[pixels]).shape[1:]
    masks = (name for name, values in inputs.items() if name != pixels and unmasked(values, size))
    return next(masks, None)


def unmasked(mask: Array, size: tuple[int, ...]) -> Size | None:
    """The size of its ones, if it has that `size` and they fill its top left corner."""
    mask = np.squeeze(mask)
    if mask.shape != size:
        return None
    height, width = int(np.count_nonzero(mask[:, 0])), int(np.count_nonzero(mask[0]))
    is_corner = np.count_nonzero(mask) == height * width > 0 and (mask[:height, :width] == 1).all()
    return (height, width) if is_corner else None


def without_padding(inputs: Tensors, pixels: str) -> Array:
    """The planes of that input, as far as a mask among the others shows them."""
    planes = as_planes(inputs[pixels])
    mask = mask_input(inputs, pixels)
    size = unmasked(inputs[mask], planes.shape[1:]) if mask is not None else None
    return planes[:, : size[0], : size[1]] if size else planes
