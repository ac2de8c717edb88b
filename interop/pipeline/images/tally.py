"""Gathers the rows that show one cause into a fault."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from interop.base.arrays import Array, Tensors
from interop.base.exhibits import LONGEST_SIDE, ImagePair
from interop.base.verdict import Mismatch
from interop.pipeline.elements import shares_of
from interop.pipeline.findings import Fault
from interop.pipeline.images.direct import LARGEST_ERROR
from interop.pipeline.images.outcome import Difference
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.reference import Reference
from interop.pipeline.images.tensors import as_planes, mask_input, shaped_like, without_padding
from interop.pipeline.rows import Place, Row


class Tally:
    """Of one cause id. Its words and its exhibit are of the first source that shows all of it."""

    def __init__(self, name: str, reference: Reference) -> None:
        self._name, self._reference = name, reference
        self._alone: dict[Place, Callable[[Picture], Array] | None] = {}
        self._shown: tuple[Difference, ImagePair] | None = None
        self._first: Place | None = None
        self._mismatch: Mismatch | None = None

    def add(self, difference: Difference, row: Row) -> None:
        if self._first is None or row.place < self._first:
            self._first, self._mismatch = row.place, self._mismatch_in(row)
        self._alone[row.place] = difference.alone
        if self._shown is None or difference.is_telling > self._shown[0].is_telling:
            self._shown = difference, self._exhibit(row)

    def fault(self) -> Fault:
        assert self._shown
        difference, exhibit = self._shown
        return Fault(
            cause=difference.cause,
            places=sorted(self._alone),
            tensor=self._name or None,
            mismatch=self._mismatch,
            exhibit=exhibit,
            alone=self._inputs,
        )

    def _inputs(self, row: Row) -> Tensors:
        """In the reference's layout, with no padding."""
        example = row.expected[self._name]
        if make := self._alone.get(row.place):
            planes = make(Picture(Path(row.source)))
            planes = planes if example.dtype.kind == "f" else np.rint(planes).clip(0, 255)
            planes = planes.astype(example.dtype)
        else:
            planes = without_padding(row.actual, self._name)
        inputs = {**row.expected, self._name: shaped_like(planes, example)}
        if (mask := mask_input(row.expected, self._name)) is not None:
            ones = np.ones((1, *planes.shape[1:]), row.expected[mask].dtype)
            inputs[mask] = shaped_like(ones, row.expected[mask])
        return inputs

    def _mismatch_in(self, row: Row) -> Mismatch | None:
        """None if no single element is past what a resize may move it by."""
        example = row.expected[self._name]
        expected, actual = as_planes(example), as_planes(row.actual[self._name])
        levels = self._reference.levels_for(expected)
        if levels is None or expected.shape != actual.shape:
            return None
        limits = levels.steps * np.full(expected.shape, LARGEST_ERROR)
        shares = shares_of(expected, actual, limits)
        parts = (shaped_like(one, example) for one in (shares, expected, actual, limits))
        return Mismatch.at_worst(*parts) if shares.max() > 1 else None

    def _exhibit(self, row: Row) -> ImagePair:
        expected, actual = (without_padding(one, self._name) for one in (row.expected, row.actual))
        return ImagePair(row.name, self._drawn(expected, expected), self._drawn(actual, expected))

    def _drawn(self, planes: Array, expected: Array) -> Array:
        """As the model would see it, if the reference had made it."""
        recipe = self._reference.recipe
        if levels := self._reference.levels_for(planes):
            planes = levels.to_levels(planes)
        else:
            low, high = float(np.nanmin(expected)), float(np.nanmax(expected))
            planes = (planes.astype(float) - low) * 255 / (high - low or 1)
        order = [0, 0, 0] if len(planes) < 3 else [2, 1, 0] if recipe and recipe.bgr else [0, 1, 2]
        pixels = np.rint(np.nan_to_num(planes[order]).clip(0, 255)).astype(np.uint8)
        image = Image.fromarray(np.moveaxis(pixels, 0, 2))
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        return np.asarray(image)
