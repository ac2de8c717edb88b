"""The stage `preprocess`: each kind of source goes to its own judge."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from interop.base.errors import InputError
from interop.base.remarks import Doubt, Remark, Unchecked
from interop.numerics.precision import Precision
from interop.pipeline import plain
from interop.pipeline.findings import Findings
from interop.pipeline.images import judge as images
from interop.pipeline.rows import Rows, Sources
from interop.pipeline.sounds import judge as sounds
from interop.pipeline.sources import Kind
from interop.pipeline.texts import judge as texts
from interop.text.names import quoted

_JUDGES: dict[Kind, Callable[[Rows, Precision], Findings]] = {
    "image": images.judge,
    "text": texts.judge,
    "sound": sounds.judge,
    "file": plain.judge,
}


def judge_sources(sources: Sources, rows: Rows, precision: Precision) -> Findings:
    if next(iter(rows), None) is None:
        place, why = next(iter(rows.refused.items()))
        hint = "; it is given a list of sources, with one for each row" if "list" in why else ""
        raise InputError(f"on {quoted(sources.names([place])[0])}, {why}{hint}")
    findings = _JUDGES[rows.kind](rows, precision)
    remarks = [*findings.remarks, *_unchecked(sources, rows, findings)]
    doubt = findings.doubt or _doubt(sources, rows, findings.spared_inputs)
    return replace(findings, doubt=doubt, remarks=remarks)


def _unchecked(sources: Sources, rows: Rows, findings: Findings) -> Iterator[Remark]:
    if findings.unmet:
        yield Unchecked("kinds-unmet", kind=rows.kind, unmet=findings.unmet)
    if rows.refused:
        yield Unchecked("refused-sources", names=sources.names(list(rows.refused)))
    if rows.missing_inputs:
        yield Unchecked("inputs-not-recorded", names=list(rows.missing_inputs))
    if rows.extra_inputs:
        yield Unchecked("inputs-not-prepared", names=list(rows.extra_inputs))


def _doubt(sources: Sources, rows: Rows, spared_inputs: Sequence[str]) -> Doubt | None:
    for place, why in rows.refused.items():
        return Doubt("source-refused", name=sources.names([place])[0], why=why)
    for name, place in rows.missing_inputs.items():
        # A mask of ones, or token types of zero, are what a model assumes without them.
        values = rows.preprocess.alone(rows.at(place).source).get(name, np.empty(0))
        if name not in spared_inputs and np.unique(values).size > 1:
            return Doubt("input-not-recorded", name=name)
    return None
