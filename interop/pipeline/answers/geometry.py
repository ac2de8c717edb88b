"""Finds the format and the scale that turn the reference's boxes into the port's."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.pipeline.elements import is_whole

CORNERS, SIZED, CENTRED = "two corners", "a corner and a size", "a centre and a size"
_TO_CORNERS = {
    CORNERS: np.eye(4),
    SIZED: np.kron([[1, 1], [0, 1]], np.eye(2)),
    CENTRED: np.kron([[1, 1], [-0.5, 0.5]], np.eye(2)),
}
_SWAP = [1, 0, 3, 2]
_X, _Y = np.array([1.0, 0, 1, 0]), np.array([0.0, 1, 0, 1])
_FREEDOMS = ((), ("scale",), ("scales",), ("shifts",), ("scale", "shifts"), ("scales", "shifts"))


def corners(boxes: Array, form: str) -> Array:
    return np.asarray(boxes.astype(float) @ _TO_CORNERS[form])


def likely_form(boxes: Array) -> str:
    return CORNERS if (boxes[:, 2:] >= boxes[:, :2]).all() else SIZED


@dataclass(frozen=True, eq=False)
class Geometry:
    """The port's corners are the reference's, times `scale`, plus `shift`."""

    form: str
    port_form: str
    is_swapped: bool
    scale: Array
    shift: Array
    is_scaled: bool
    is_clipped_alike: bool

    @property
    def forms(self) -> tuple[str, str, bool]:
        return self.form, self.port_form, self.is_swapped

    def undone(self, boxes: Array) -> Array:
        """The port's boxes as corners in the reference's frame."""
        own = corners(boxes[:, _SWAP] if self.is_swapped else boxes, self.port_form)
        return np.asarray((own - self.shift) / self.scale)

    def causes(self) -> Iterator[Cause]:
        if self.form != self.port_form or self.is_swapped:
            port, own = self.port_form, self.form
            if self.is_swapped:
                port = f"{port}, with x and y the other way round"
            summary = f"the port gives a box as {port}, and Python as {own}; convert it"
            yield Cause("box-format-differs", summary)
        if self.is_scaled:
            x, y = (_line(axis, self.scale[at], self.shift[at]) for at, axis in enumerate("xy"))
            summary = (
                f"where Python has a corner at (x, y), the port has it at ({x}, {y}); "
                "undo any padding, and scale to the size that Python scales to"
            )
            yield Cause("box-scale-differs", summary)


def _line(axis: str, scale: float, shift: float) -> str:
    scaled = axis if abs(scale - 1) < 1e-5 else f"{scale:.5g} {axis}"
    return scaled if abs(shift) < 5e-3 else f"{scaled} {'+' if shift > 0 else '-'} {abs(shift):.4g}"


def fit(
    expected: Array,
    actual: Array,
    edges: Array,
    tolerance: float,
    first: tuple[str, str, bool] | None = None,
) -> Geometry | None:
    """The simplest that has numbers to spare. The boxes are in pairs.

    `edges` are the coordinates at which a side may have clipped. The forms `first` come first.
    """
    if not (np.isfinite(expected).all() and np.isfinite(actual).all()):
        return None
    own_forms = [form for form in _TO_CORNERS if form != CORNERS or likely_form(expected) == form]
    forms = list(product(own_forms, _TO_CORNERS, (False, True)))
    forms.sort(key=lambda own: (own != first, (own[0] != own[1]) + own[2]))
    for skips_edges, freedom, (form, port_form, is_swapped) in product(
        (False, True), _FREEDOMS, forms
    ):
        own = corners(expected, form)
        port = corners(actual[:, _SWAP] if is_swapped else actual, port_form)
        is_used = np.ones(own.shape, bool)
        if skips_edges:
            is_used = ~(at_edge(own, edges) | at_edge(port, edges))
        steps = float(is_whole(expected)), float(is_whole(actual))
        if skips_edges or freedom or form != port_form or is_swapped:
            steps = (steps[0] * (1 + (form != CORNERS)), steps[1] * (1 + (port_form != CORNERS)))
        if found := _solve(own, port, is_used, freedom, tolerance, steps):
            is_alike = not skips_edges or bool(freedom)
            return Geometry(form, port_form, is_swapped, *found, bool(freedom), is_alike)
    return None


def at_edge(boxes: Array, edges: Array) -> Array:
    return np.asarray((np.abs(boxes[..., None] - edges) < 1e-3).any(axis=-1))


def _solve(
    own: Array,
    port: Array,
    is_used: Array,
    freedom: tuple[str, ...],
    tolerance: float,
    steps: tuple[float, float],
) -> tuple[Array, Array] | None:
    """By least squares. `steps` is how far each side's rounding to whole pixels may move it."""
    ones = np.ones(own.shape)
    terms = {"scale": [own], "scales": [own * _X, own * _Y], "shifts": [ones * _X, ones * _Y]}
    columns = [term[is_used] for name in freedom for term in terms[name]]
    spare = 3 if any(steps) and columns else 1 if columns else 2
    if np.count_nonzero(is_used) < len(columns) + spare:
        return None
    scale, shift = np.ones(4), np.zeros(4)
    if columns:
        found = np.linalg.lstsq(np.stack(columns, axis=1), (port - own)[is_used])[0]
        if "scale" in freedom:
            scale += found[0]
        if "scales" in freedom:
            scale += np.tile(found[:2], 2)
        if "shifts" in freedom:
            shift += np.tile(found[-2:], 2)
    limit = tolerance * np.abs(port).max() + steps[0] * scale + steps[1]
    errors = np.abs(own * scale + shift - port)
    is_collapsed = np.ptp(port) <= 2 * limit.max()
    if (scale <= 0).any() or is_collapsed or not (errors <= limit)[is_used].all():
        return None
    return scale, shift
