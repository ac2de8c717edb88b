"""Judges the positions and token types that a port gives, where Python leaves them to the model.

The network's stage takes them as recorded, so no other stage would see a wrong one.
"""

from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.remarks import Doubt
from interop.base.verdict import Cause
from interop.pipeline.effects import moves_outputs
from interop.pipeline.findings import Fault, Findings
from interop.pipeline.pairing import is_assumed
from interop.pipeline.program import Program
from interop.pipeline.rows import Row, Rows
from interop.text.names import fold, quoted

_TRIED = 2
_VALUES_SAID = 8


class _Given(NamedTuple):
    row: Row
    name: str
    values: Array
    """Without the padding."""
    expected: Tensors
    """The reference's inputs, without theirs."""

    @property
    def is_usual(self) -> bool:
        """Positions from 0, and token types of 0, are what most models assume."""
        usual = np.arange(len(self.values)) if "position" in fold(self.name) else 0
        return bool((self.values == usual).all())

    @property
    def inputs(self) -> Tensors:
        return self.expected | {self.name: self.values}


def with_unprepared_inputs(findings: Findings, rows: Rows, program: Program) -> Findings:
    """The model says what it assumes. Without one, only the usual values can pass."""
    for name in list(filter(is_assumed, rows.extra_inputs)):
        telling = nlargest(
            _TRIED, _given(rows, name), key=lambda one: (not one.is_usual, len(one.values))
        )
        for given in telling:
            moves = moves_outputs([(given.expected, given.inputs)], program)
            if moves is None and not given.is_usual:
                doubt = findings.doubt or Doubt("input-not-prepared", name=name)
                findings = replace(findings, doubt=doubt)
            elif moves and all(fault.cause.id != "unknown" for fault in findings.faults):
                findings = replace(findings, faults=[*findings.faults, _fault(given)])
    return findings


def _given(rows: Rows, name: str) -> Iterator[_Given]:
    """In the rows where it has a value for each of the reference's tokens."""
    for row in rows:
        if name in row.extra:
            values = _shown(row.extra[name], row.actual | row.extra)
            expected = {own: _shown(part, row.expected) for own, part in row.expected.items()}
            if all(part.shape == values.shape for part in expected.values()):
                yield _Given(row, name, values, expected)


def _shown(values: Array, inputs: Tensors) -> Array:
    for name, mask in inputs.items():
        if "mask" in fold(name) and mask.size == values.size:
            return values.ravel()[mask.ravel() != 0]
    return values.ravel()


def _fault(given: _Given) -> Fault:
    said = " ".join(f"{value:g}" for value in given.values[:_VALUES_SAID].tolist())
    summary = (
        f"Python leaves {quoted(given.name)} to the model, and the port's change its outputs: for "
        f"{quoted(given.row.name)}, they begin {said}; leave them out, or give the model's own"
    )
    return Fault(
        cause=Cause("unknown", summary),
        places=[given.row.place],
        tensor=given.name,
        alone=lambda row: given.inputs,
    )
