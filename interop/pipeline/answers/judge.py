"""Judges the answers that a port made from its outputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.base.remarks import Doubt, Unchecked
from interop.base.verdict import Cause
from interop.numerics.coverage import LEAST_COVERED, Coverage
from interop.numerics.precision import Precision
from interop.pipeline.answers.batch import Batch
from interop.pipeline.answers.causes import Diagnosis, Wrong
from interop.pipeline.answers.pairing import OtherRowsError
from interop.pipeline.findings import Fault, Findings
from interop.pipeline.postprocess import Answered, AnsweredBatches
from interop.pipeline.rows import Place


def judge(batches: AnsweredBatches, precision: Precision) -> Findings:
    wrong: Wrong = {}
    other_rows: dict[int, str] = {}
    share, total, rows, doubt, outputs_vary = 0.0, Coverage(), 0, None, False
    has_padding: set[bool] = set()
    for answered in batches:
        try:
            batch = Batch(answered, precision)
        except OtherRowsError as error:
            other_rows[answered.batch] = str(error)
            continue
        outputs_vary = outputs_vary or _outputs_vary(answered)
        has_padding |= {not mask.all() for mask in _token_masks(answered)}
        for place, pair, result in zip(batch.places, batch.pairs, batch.compare(), strict=True):
            rows, doubt = rows + 1, doubt or pair.doubt
            share, total = max(share, result.share), total + result.coverage
            if result.wrong:
                wrong[place] = result.wrong

    def paired() -> Iterator[Batch]:
        return (Batch(one, precision) for one in batches if one.batch not in other_rows)

    noun = batches.sources.kinds.get(next(iter(wrong), Place(0, 0)), "row")
    faults = Diagnosis(paired, wrong, noun).faults(rows) if wrong else []
    return Findings(
        faults=_with_other_rows(faults, other_rows),
        share=share,
        coverage=total.share if total.compared else 0.0,
        doubt=doubt or _doubt(total, outputs_vary),
        remarks=[Unchecked("padding-in-answers")] if has_padding == {False} else [],
    )


def _outputs_vary(answered: Answered) -> bool:
    return any(
        values.size == 1 or bool(np.any(values != values.flat[0]))
        for values in answered.outputs.values()
    )


def _token_masks(answered: Answered) -> list[Array]:
    """Those that say which tokens of some output are padding."""
    shapes = {values.shape[:2] for values in answered.outputs.values() if values.ndim == 3}
    inputs = answered.inputs.items()
    return [values for name, values in inputs if "mask" in name.lower() and values.shape in shapes]


def _doubt(total: Coverage, outputs_vary: bool) -> Doubt | None:
    if not total.compared:
        return Doubt("answers-empty")
    if not outputs_vary:
        return Doubt("outputs-constant")
    if total.telling_covered < LEAST_COVERED * total.telling:
        return Doubt("answers-unresolved")
    return None


def _with_other_rows(faults: list[Fault], other_rows: dict[int, str]) -> list[Fault]:
    if not other_rows:
        return faults
    places = [Place(batch, 0) for batch in other_rows]
    if faults and faults[-1].cause.id == "unknown":
        return [*faults[:-1], replace(faults[-1], places=[*faults[-1].places, *places])]
    batch, how = next(iter(other_rows.items()))
    cause = Cause("unknown", f"in prediction {batch}, the port's answers {how}")
    return [*faults, Fault(cause=cause, places=places)]
