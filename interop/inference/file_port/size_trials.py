"""More sizes of a file's free axes, at which only its outputs are looked at.

A trial costs one call of the model and one of the file, on as few rows as both take. Only outputs
that are not plainly the same need the float64 reference and its bound.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors
from interop.base.errors import InputError
from interop.graph.calling import own_outputs
from interop.graph.graph import Network
from interop.inference.file_port.batches import (
    Axis,
    SizeNames,
    axis_groups,
    length_of,
    row_count,
    shapes_of,
    some_rows,
    with_length,
)
from interop.layers.records import Layout, layouts
from interop.numerics.measured import distances
from interop.numerics.precision import Precision
from interop.text.names import by_name

_PLAINLY_SAME = 1e-4
"""As a share of each element. Those near zero are held to the size of the smallest tenth."""
_SHORT = 64
"""An axis of up to this length is cheap to double."""


@dataclass(frozen=True, eq=False)
class Trial:
    inputs: Arrays
    expected: Tensors
    """What the model's own call gives."""

    def is_matched_by(self, outputs: Tensors, precision: Precision) -> bool:
        """Whether these are plainly the same. If not, they may still be within their bounds."""
        if len(outputs) != len(self.expected):
            return False
        pairs = by_name([name for name in outputs if not name.isdigit()], self.expected)
        unnamed = iter([name for name in outputs if name not in pairs.values()])
        tolerance = max(_PLAINLY_SAME, 2.0**-precision.factor_bits)
        return all(
            _is_same(outputs[pairs[name] if name in pairs else next(unnamed)], expected, tolerance)
            for name, expected in self.expected.items()
        )


def size_trials(
    network: Network,
    batches: list[Arrays],
    free: list[Axis],
    names: SizeNames,
    *,
    with_shorter: bool = False,
) -> list[Trial]:
    """A single row, and then each other axis alone at a new length, apart from these batches.

    A longer one shows a table that tracing cut to size, and an odd one after an even one shows
    padding that it fixed. Unequal ones show a height that is used as a width.
    """
    seen, trials = {shapes_of(batch) for batch in batches}, list[Trial]()

    def add(inputs: Arrays) -> bool:
        """Whether the model takes these."""
        if shapes_of(inputs) not in seen:
            if (trial := trial_of(network, inputs)) is None:
                return False
            seen.add(shapes_of(inputs))
            trials.append(trial)
        return True

    start = batches[0]
    if any(place == 0 for _, place in free):
        fewest = min(map(row_count, batches))
        for count in range(1, min(fewest, 2) + 1):
            if add(few := some_rows(batches[0], range(count))):
                start = few
                break
    axes = [axis for axis in free if axis[1] > 0]
    changed = set[Axis]()
    for group in sorted(axis_groups(start, axes, names), key=len):
        if changed.issuperset(group):
            continue
        size = length_of(start, group[0])
        if any(add(with_length(start, group, length)) for length in _lengths(size)):
            changed.update(group)
            if with_shorter and size > 3:
                add(with_length(start, group, size // 2))
    return trials


def takes(network: Network, inputs: Arrays) -> bool:
    """Whether the model makes numbers of these inputs, just as they are."""
    return trial_of(network, inputs) is not None


def trial_of(network: Network, inputs: Arrays) -> Trial | None:
    with suppress(InputError):
        if shapes_of(network.shaped(inputs)) == shapes_of(inputs):
            expected = own_outputs(network, inputs)
            if not any(np.isnan(values).any() for values in expected.values()):
                return Trial(inputs, expected)
    return None


def _lengths(size: int) -> list[int]:
    """The best first. The last are for models that take only multiples, or nothing longer."""
    lengths = [size + 1, 2 * size, size - 1]
    if size <= _SHORT:
        lengths.insert(0, 2 * size + 1 + size % 2)
    # One is no fair length: it broadcasts, and a squeeze removes it.
    return [length for length in dict.fromkeys(lengths) if length > 1]


@np.errstate(all="ignore")
def _is_same(found: Array, expected: Array, tolerance: float) -> bool:
    if not expected.size or found.size != expected.size:
        return found.shape == expected.shape
    sizes = np.abs(expected.astype(float).ravel())
    sizes[np.isinf(sizes)] = 0
    if expected.dtype.kind != "f":
        tolerance = 0
    elif sizes.any():
        sizes = np.maximum(sizes, np.quantile(sizes[sizes > 0], 0.1))

    def fits(layout: Layout) -> bool:
        moved = expected.transpose(layout.order).squeeze()
        if layout.is_hidden(expected.shape) or moved.shape != found.squeeze().shape:
            return False
        values = layout.convert(found, expected.shape).astype(float)
        gaps = distances(values.ravel(), expected.astype(float).ravel())
        return bool((gaps <= tolerance * sizes).all())

    return any(map(fits, layouts(found.shape, expected.shape)))
