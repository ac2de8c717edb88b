"""Whether a port's weights are the model's, stored in fewer bits."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from interop.base.arrays import Array, Tensors
from interop.matching.grids.fit import fit_to_grid

_LEAST_VALUES = 8
"""Fewer can lie on a grid by chance."""
_HALF_FORMS: list[tuple[str, Callable[[Array], Array]]] = [
    ("float16", lambda values: values.astype(np.float16)),
    ("bfloat16", lambda values: values.astype(ml_dtypes.bfloat16).astype(np.float32)),
    ("bfloat16", lambda values: (values.view(np.uint32) & 0xFFFF0000).view(np.float32)),  # Cut off.
]


def rounded_form(port: Tensors, model: Tensors) -> str | None:
    """How all of these tensors were rounded, as a phrase, or None if any has other values."""
    if precision := half_precision(port, model):
        return f"rounded to {precision}"
    bits, grouping = 0, None
    for name, values in port.items():
        is_large = values.size >= _LEAST_VALUES
        fit = fit_to_grid(values, model[name], grouping) if is_large else None
        if fit and not fit.mismatch:
            bits, grouping = max(bits, fit.bits), fit.grouping
        # Beside 8-bit kernels, a bias has a finer grid of its own.
        elif (is_large and values.ndim > 1) or not _within_a_step(values, model[name]):
            return None
    return f"quantized to {bits} bits" if bits else None


@np.errstate(all="ignore")
def half_precision(port: Tensors, model: Tensors) -> str | None:
    """The one in which all of these tensors are the model's."""
    for precision, stored in _HALF_FORMS:
        pairs = ((values, stored(model[name].astype(np.float32))) for name, values in port.items())
        if all(np.array_equal(values, own) for values, own in pairs):
            return precision
    return None


def _within_a_step(port: Array, model: Array) -> bool:
    return bool(np.abs(port - model).max() <= np.abs(model).max() / 126)
