"""One prediction's answers on both sides, row by row, and their comparison."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.numerics.precision import Precision
from interop.pipeline.answers.box_sets import compare_boxes
from interop.pipeline.answers.comparison import Comparison, compare, is_exact
from interop.pipeline.answers.pairing import OtherRowsError, Pair, pair_rows
from interop.pipeline.answers.rounding import Rounding
from interop.pipeline.elements import is_float
from interop.pipeline.postprocess import Answered
from interop.pipeline.rows import Place
from interop.pipeline.sources import Source

_FEW_SHAKES, _MOST_SHAKES = 9, 65
_MOST_BYTES = 1 << 27
"""Of the answers to all shakes of one batch."""
_HOPELESS = 100
"""More shakes do not widen a bound by this factor."""


class Batch:
    """Raises OtherRowsError."""

    def __init__(self, answered: Answered, precision: Precision) -> None:
        self.answered, self.precision = answered, precision
        self.rounding = Rounding(answered.outputs, precision)
        self._rows = len(answered.sources) or _rows_in(answered.outputs)
        expected = answered.postprocess(answered.outputs)
        self._bytes = sum(values.nbytes for values in expected.values())
        self.pairs = pair_rows(expected, answered.actual, self._rows)
        self.places = [Place(answered.batch, row) for row in range(len(self.pairs))]

    def by_place(self) -> Iterator[tuple[Place, Pair]]:
        return zip(self.places, self.pairs, strict=True)

    def source_at(self, row: int) -> Source | None:
        """None unless each row of the answers has one."""
        sources = self.answered.sources
        return sources[row] if len(sources) == len(self.pairs) else None

    def float_outputs(self) -> Tensors:
        """In float64, each with a batch axis."""
        found = {}
        for name, values in self.answered.outputs.items():
            if len(self.pairs) == 1 and (values.ndim < 2 or len(values) > 1):
                values = values[None]
            if is_float(values) and values.ndim and len(values) == len(self.pairs):
                found[name] = values.astype(float)
        return found

    def answers_to(self, changed: Tensors) -> list[Tensors] | None:
        """The reference's, if these outputs were so. None if it does not take them."""
        outputs = dict(self.answered.outputs)
        for name, values in changed.items():
            outputs[name] = values.reshape(outputs[name].shape).astype(outputs[name].dtype)
        if (pairs := self._paired(outputs)) is None:
            return None
        return [
            other.expected or dict.fromkeys(own.expected, np.empty(0))
            for own, other in zip(self.pairs, pairs, strict=True)
        ]

    def _paired(self, outputs: Tensors) -> list[Pair] | None:
        try:
            pairs = pair_rows(self.answered.postprocess(outputs), self.answered.actual, self._rows)
        except (InputError, OtherRowsError):
            return None
        return pairs if len(pairs) == len(self.pairs) else None

    def compare(self) -> list[Comparison]:
        """The reference is called again only for rows that need more room than they had."""
        results = [self._compare(pair, []) for pair in self.pairs]
        open_rows = [row for row, result in enumerate(results) if result.wrong]
        shakes, variants = self._shakes(), list[list[Pair]]()
        most = min(_MOST_SHAKES, _MOST_BYTES // max(self._bytes, 1))
        for count in (_FEW_SHAKES, most - _FEW_SHAKES):
            if not open_rows or count <= 0:
                break
            variants += filter(None, map(self._paired, islice(shakes, count)))
            for row in list(open_rows):
                pair, own = self.pairs[row], [variant[row] for variant in variants]
                result = results[row] = self._compare(pair, own)
                is_near = 1 < result.share < _HOPELESS or (pair.has_boxes and _is_near(pair))
                has_ties = any(_decides_otherwise(pair, variant) for variant in own)
                if not result.wrong or not (is_near or has_ties):
                    open_rows.remove(row)
        return results

    def _compare(self, pair: Pair, variants: list[Pair]) -> Comparison:
        for variant in variants:
            # A tie decides whether the answer is empty, and an empty one has no parts of its own.
            is_other = variant.expected.keys() != pair.expected.keys()
            if is_other and not (variant.doubt or self._compare(variant, []).wrong):
                return Comparison()
        answers = [one.expected for one in variants if one.expected.keys() == pair.expected.keys()]
        if pair.has_boxes:
            return compare_boxes(pair, answers, self.rounding)
        return compare(pair, answers, self.rounding, len(self.pairs))

    def _shakes(self) -> Iterator[Tensors]:
        yield self.rounding.in_float64()
        yield from self.rounding.shaken(self._ids())

    def _ids(self) -> dict[str, Array]:
        """The outputs that the reference reads as whole numbers: int(2.9999999) is no tie."""
        whole = self.rounding.whole_columns()
        changes = 0
        for outputs in self.rounding.nudged(whole) if whole else ():
            pairs = self._paired(outputs)
            if pairs is None or any(map(_counts_otherwise, self.pairs, pairs)):
                return whole
            changes += any(map(_decides_otherwise, self.pairs, pairs))
        # A threshold answers to a step in one direction, and a test for equality to both.
        return whole if changes == 2 else {}


def _counts_otherwise(pair: Pair, other: Pair) -> bool:
    """Whether it has as many classes, but others."""
    return any(
        values.shape == other.expected[name].shape
        and is_exact(values, other.expected[name])
        and values.dtype != bool
        and bool((values != other.expected[name]).any())
        for name, values in pair.expected.items()
        if name in other.expected
    )


def _rows_in(outputs: Tensors) -> int:
    lengths = {len(values) for values in outputs.values() if values.ndim > 1}
    return lengths.pop() if len(lengths) == 1 else 1


def _decides_otherwise(pair: Pair, other: Pair) -> bool:
    expected, variant = pair.expected, other.expected
    return expected.keys() != variant.keys() or any(
        values.shape != variant[name].shape
        or (is_exact(values, variant[name]) and bool((values != variant[name]).any()))
        for name, values in expected.items()
    )


def _is_near(pair: Pair) -> bool:
    """Whether both sides have nearly the same numbers, in any order."""
    return all(
        values.shape == pair.actual[name].shape
        and np.allclose(np.sort(values, axis=0), np.sort(pair.actual[name], axis=0), 1e-3, 1e-3)
        for name, values in pair.expected.items()
        if is_float(values)
    )
