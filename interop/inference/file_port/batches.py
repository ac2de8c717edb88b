"""Chooses the batches that a file is judged on, so that each free axis gets two sizes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array, Arrays, each, named

Axis = tuple[str, int]
"""One of the model's inputs, and an axis of it."""
SizeNames = Mapping[Axis, str]
"""What a file calls the sizes of its free axes."""
Shapes = tuple[tuple[int, ...], ...]
Takes = Callable[[Arrays], bool]
"""Whether the model computes these inputs."""

_MOST_BATCHES, _MOST_ROWS = 4, 32
_NUMBERS = 1 << 17
"""In one batch of inputs, unless two examples have more."""


@dataclass(frozen=True)
class Plan:
    batches: list[Arrays]
    rows: int
    """How many of the data's rows, from the first, they hold unchanged."""
    one_size_only: list[Axis]
    """The free axes for which the model takes no second size."""


def row_count(inputs: Arrays) -> int:
    return len(next(iter(named(inputs).values())))


def shapes_of(inputs: Arrays) -> Shapes:
    return tuple(values.shape for values in named(inputs).values())


def in_shapes(inputs: Arrays, shapes: Shapes, first_row: int) -> Arrays:
    """A batch of these shapes, from this row of the inputs on."""
    inputs = some_rows(inputs, (first_row + np.arange(shapes[0][0])) % row_count(inputs))
    for name, shape in zip(named(inputs), shapes, strict=True):
        for axis in range(1, len(shape)):
            inputs = with_length(inputs, [(name, axis)], shape[axis])
    return inputs


def batch_sizes(inputs: Arrays) -> list[int]:
    """For a free batch: the best size, and then those for a model that does not take it.

    It takes two rows to show that a port mixes them.
    """
    best = min(row_count(inputs), max(2, _rows_that_fit(inputs)))
    return [best, *(size for size in (16, 8, 4, 2, 1) if size < best)]


def plan_batches(
    inputs: Arrays, size: int, free: list[Axis], names: SizeNames, takes: Takes
) -> Plan:
    """The first batches of the data, and one more in which every free axis has another size."""
    total = row_count(inputs)
    batch_axes = [axis for axis in free if axis[1] == 0]
    if batch_axes and size > max(1, _rows_that_fit(inputs)):  # Large examples are slow to judge.
        total = min(total, size + 1)
    rows = min(total // size, _MOST_BATCHES) * size
    batches = [some_rows(inputs, range(start, start + size)) for start in range(0, rows, size)]
    if batch_axes:
        batches[0] = _varied(batches[0])
    other, one_size_only = batches[0], []
    if batch_axes:
        rest = some_rows(inputs, range(rows, min(total, rows + size)))
        if len(batches) < _MOST_BATCHES and rows < total and takes(rest):
            batches.append(rest)
            other, rows = rest, total
        else:
            counts = [count for count in (1, 2, size // 2, 2 * size) if count not in (0, size)]
            trials = (
                _varied(some_rows(inputs, np.arange(n) % total)) for n in dict.fromkeys(counts)
            )
            if (found := next(filter(takes, trials), None)) is None:
                one_size_only += batch_axes
            else:
                other = found
    other, unchanged = _resized(other, [axis for axis in free if axis[1] > 0], names, takes)
    if not any(other is batch for batch in batches):
        batches.append(other)
    return Plan(batches, rows, one_size_only + unchanged)


def axis_groups(inputs: Arrays, axes: list[Axis], names: SizeNames) -> list[tuple[Axis, ...]]:
    """The sets of these axes that may change together, the widest first.

    Axes of one size, such as those of tokens and their mask, may have to. Those of one name must.
    """
    sizes = {axis: length_of(inputs, axis) for axis in axes}
    groups = [[axis for axis in axes if sizes[axis] == size] for size in sizes.values()]
    groups += [
        [axis for axis in group if axis[1] == place] for group in groups for _, place in group
    ]
    groups += [[axis] for axis in axes]

    def with_namesakes(group: list[Axis]) -> tuple[Axis, ...]:
        symbols = {(names.get(axis, axis), sizes[axis]) for axis in group}
        return tuple(axis for axis in axes if (names.get(axis, axis), sizes[axis]) in symbols)

    return list(dict.fromkeys(map(with_namesakes, groups)))


def length_of(inputs: Arrays, axis: Axis) -> int:
    name, place = axis
    return int(named(inputs)[name].shape[place])


def _resized(
    inputs: Arrays, axes: list[Axis], names: SizeNames, takes: Takes
) -> tuple[Arrays, list[Axis]]:
    """With other sizes along these axes; and those that had to stay."""
    unchanged = list(axes)
    for group in axis_groups(inputs, axes, names):
        if not set(group) <= set(unchanged):
            continue
        size = length_of(inputs, group[0])
        # One is no fair length: it broadcasts, and a squeeze removes it.
        lengths = [length for length in (size // 2, size - 1, 2 * size) if length > 1]
        for length in dict.fromkeys(lengths):
            if takes(trial := with_length(inputs, group, length)):
                inputs, unchanged = trial, [axis for axis in unchanged if axis not in group]
                break
    return inputs, unchanged


def with_length(inputs: Arrays, axes: Iterable[Axis], length: int) -> Arrays:
    """Evenly picked, with both ends, so that a row padded on either side keeps a real token."""
    resized = dict(named(inputs))
    for name, axis in axes:
        picks = np.linspace(0, resized[name].shape[axis] - 1, length).round().astype(int)
        resized[name] = resized[name].take(picks, axis)
    return resized if isinstance(inputs, dict) else resized[""]


def _varied(batch: Arrays) -> Arrays:
    """If it has several rows and all are equal, with another last one.

    Capped at their middle value, ids are still ids, and a mask is as it was.
    """
    if row_count(batch) == 1 or not _has_equal_rows(batch):
        return batch

    def capped(values: Array) -> Array:
        levels = np.unique(values[-1])
        return np.concatenate([values[:-1], np.minimum(values[-1:], levels[len(levels) // 2])])

    def moved(values: Array) -> Array:
        last = values[-1:] / 2 + 0.25 if values.dtype.kind == "f" else values[-1:] // 2
        return np.concatenate([values[:-1], last.astype(values.dtype)])

    changed = each(capped, batch)
    return each(moved, batch) if _has_equal_rows(changed) else changed


def _has_equal_rows(batch: Arrays) -> bool:
    return all((values == values[0]).all() for values in named(batch).values())


def _rows_that_fit(inputs: Arrays) -> int:
    numbers = sum(values[0].size for values in named(inputs).values())
    return min(_MOST_ROWS, _NUMBERS // numbers)


def some_rows(inputs: Arrays, rows: Iterable[int]) -> Arrays:
    picks = np.fromiter(rows, int)
    return each(lambda values: values[picks], inputs)
