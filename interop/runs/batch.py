"""Reads a batch as it is given. A list of arrays may be several tensors, or the rows of one."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from interop.base.arrays import Arrays, named
from interop.runs.nested import is_record
from interop.runs.values import as_array, as_arrays, as_tensors

FEW = 3
"""A model seldom has more inputs than this, and a batch seldom has as few rows."""

Names = tuple[frozenset[str], frozenset[str]]
"""The names of the inputs and of the targets."""


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: Arrays
    targets: Arrays
    sample_weights: Arrays

    @property
    def names(self) -> Names:
        return frozenset(named(self.inputs)), frozenset(named(self.targets))

    @property
    def rows(self) -> int:
        """How many rows every array has, or 0 if they do not agree."""
        groups = self.inputs, self.targets, self.sample_weights
        arrays = [values for group in groups for values in named(group).values()]
        counts = {len(values) if values.ndim and values.size else 0 for values in arrays}
        return counts.pop() if len(counts) == 1 else 0


def read_batch(
    inputs: Any, targets: Any, sample_weights: Any, before: Names | None
) -> tuple[Batch, bool]:
    """The batch, and whether its form had to be guessed. Raises ValueError.

    Of the ways to read its lists, the one is taken that gives every array the same number of rows
    and has the names of the step `before`.
    """
    forms = product(
        _readings("inputs", inputs),
        _readings("targets", targets),
        _readings("sample_weights", sample_weights),
    )
    batches = [Batch(*form) for form in forms]
    if not named(batches[0].inputs):
        raise ValueError("inputs must hold at least one array")
    fitting = [batch for batch in batches if batch.rows]
    if not fitting:
        raise ValueError(f"{_shapes(batches[0])}; each needs one row for each example in the batch")
    if before is not None:
        same = [batch for batch in fitting if batch.names == before]
        if not same:
            raise ValueError(_change(fitting[0].names, before))
        return same[0], False
    several, stacked = fitting[0], fitting[-1]
    most = max(map(len, several.names))
    chosen = several if most <= FEW and most < several.rows else stacked
    return chosen, several.names != stacked.names


def _readings(what: str, values: Any) -> list[Arrays]:
    """What the values can be: first several arrays, then one."""
    if values is None:
        return [{}]
    if is_record(values) or (isinstance(values, list | tuple) and any(map(_is_nested, values))):
        return [as_arrays(what, values)]
    if not isinstance(values, list | tuple) or not any(map(_is_entry, values)):
        return [as_array(what, values)]
    several = as_tensors(what, {str(index): entry for index, entry in enumerate(values)})
    if what == "inputs" and len(several) < len(values):
        raise ValueError("a list of inputs cannot hold None")
    if len(several) < len(values) or len({entry.shape for entry in several.values()}) > 1:
        return [several]
    return [several, as_array(what, list(several.values()))]


def _is_nested(value: Any) -> bool:
    """Whether it holds several arrays itself, as the state in `(x, (h, c))` does."""
    return is_record(value) or (isinstance(value, tuple) and any(map(_is_entry, value)))


def _is_entry(value: Any) -> bool:
    """Whether it can only be a whole array or a gap, unlike a number or a list of numbers."""
    return value is None or getattr(value, "shape", ()) != ()


def _shapes(batch: Batch) -> str:
    return ", ".join(
        f"{what}[{name!r}] has shape {values.shape}"
        if name
        else f"{what} have shape {values.shape}"
        for what, arrays in vars(batch).items()
        for name, values in named(arrays).items()
    )


def _change(now: Names, before: Names) -> str:
    def text(names: frozenset[str]) -> str:
        return "one array" if "" in names else ", ".join(map(repr, sorted(names))) or "left out"

    what, index = ("inputs", 0) if now[0] != before[0] else ("targets", 1)
    return f"the {what} are {text(now[index])}, and at step 0 they were {text(before[index])}"
