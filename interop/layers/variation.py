"""How much one tensor varies, over all batches."""

import numpy as np

from interop.base.arrays import Array


class Variation:
    def __init__(self) -> None:
        self._first_rows: dict[tuple[int, ...], Array] = {}
        """By their shape."""
        self.between_rows: float | None = None
        """The farthest that an element gets from the first row's. None if there is one row."""
        self.between_elements: float | None = None
        """The widest range within a batch. None if each has one element."""

    def add(self, values: Array) -> None:
        if not values.size:
            return
        rows = np.nan_to_num(np.atleast_1d(values).astype(float), copy=False, posinf=0, neginf=0)
        if len(rows) > 1 or rows.shape[1:] in self._first_rows:
            first = self._first_rows.get(rows.shape[1:], rows[0])
            self.between_rows = max(self.between_rows or 0, np.abs(rows - first).max())
        if rows.size > 1:
            self.between_elements = max(self.between_elements or 0, np.ptp(rows))
        self._first_rows.setdefault(rows.shape[1:], rows[0].copy())
