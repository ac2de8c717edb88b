"""Judges the answers that a port made from its outputs."""

import numpy as np

from interop.base.verdict import Cause
from interop.numerics.precision import Precision
from interop.pipeline.findings import Fault, Findings
from interop.pipeline.postprocess import AnsweredBatches
from interop.pipeline.rows import Place


def judge(batches: AnsweredBatches, precision: Precision) -> Findings:
    places = []
    for answered in batches:
        expected = answered.postprocess(answered.outputs)
        if expected.keys() != answered.actual.keys() or not all(
            np.array_equal(values, answered.actual[name]) for name, values in expected.items()
        ):
            places.append(Place(answered.batch, 0))
    cause = Cause("unknown", "the port's answers are not Python's")
    return Findings(faults=[Fault(cause=cause, places=places)] if places else [])
