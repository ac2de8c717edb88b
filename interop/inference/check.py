"""Judges batches of inference against a reference, and sums them up in a verdict."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from interop.base.arrays import named
from interop.base.errors import InputError
from interop.base.remarks import Difference, Note, Unchecked
from interop.base.verdict import STAGES, Cause, Verdict
from interop.data.given import Data, read_inputs
from interop.data.predictions import data_finding, missing_input
from interop.inference.batch import Batch, Settings
from interop.inference.cubes import as_in_the_data
from interop.inference.decoding.judge import (
    Decoded,
    is_padded_on_the_left,
    is_prompt_alone,
    judge_chain,
)
from interop.inference.ports import Port
from interop.inference.prediction_weights import BatchResult, JudgeBatch, with_model_weights
from interop.inference.tally import Tally
from interop.layers import findings
from interop.numerics.arithmetic import widest
from interop.numerics.precision import Precision
from interop.runs.prediction import Prediction
from interop.system.heap import reuse_freed_memory

_CACHE_KEPT = Cause(
    "cache-differs",
    "the port decodes on from the batch before. If it is meant to, record this call with "
    "continues=True; if not, empty its cache for each new sequence",
)


@np.errstate(all="ignore")  # A faulty run may hold anything; non-finite results are judged.
def check_predictions(
    settings: Settings,
    port: Port,
    *,
    data: Data | None = None,
    judge: JudgeBatch = with_model_weights,
) -> Verdict:
    """The batches are judged in order, up to the first that diverges."""
    reuse_freed_memory()
    network, precision, given = settings.network, settings.precision, None
    if data is not None:
        if port.continuing_calls:
            raise InputError("decoded tokens are in no data, so check this run without --data")
        # A model that takes one batch size learns from a real batch which form its inputs have.
        with suppress(InputError):
            network.shaped(port.predict(0).inputs)
        given = read_inputs(data, network, takes_nan=True)
        port = as_in_the_data(port, given.inputs, network)
    in_data = missing_input(network, port.predict(0), given)
    if given is not None and in_data is None:
        in_data = data_finding(network, port, given, precision)

    def batch(index: int, settings: Settings = settings) -> Batch:
        number, prediction = port.number(index), port.predict(index)
        return Batch(
            settings, number, prediction, layouts_shown=tally.layouts, earlier=tally.walked
        )

    tally = Tally(port)
    for index in range(port.batches if in_data is None else in_data.divergence.step):
        if index and not port.is_file and _has_tokens(port.predict(index)):
            _add_later_tokens(tally, index, batch, judge)
        else:
            tally.add(*_judge(port, index, batch(index), judge))
        if tally.finding:
            break
    if in_data:
        number = port.number(in_data.divergence.step)
        in_data = replace(in_data, divergence=replace(in_data.divergence, step=number))
    later = tally.finding or in_data
    finding = tally.wrong_weights or later

    remarks, agrees_at = list(tally.remarks), None
    if not finding:
        remarks += tally.sight.unchecked()
    unjudged = range(tally.count, port.batches)
    if tally.count and unjudged:
        later_calls = port.batches + port.continuing_calls - tally.calls
        remarks.append(Unchecked("later-batches", count=later_calls))
    if tally.wrong_weights and not later:
        remarks.append(Note("own-weights", reason=tally.reason()))
    if finding and finding is tally.finding and not (in_data or tally.misshapen):

        def later_agree(lower: Precision) -> bool:
            coarser = replace(settings, precision=lower)
            return all(_agrees(port, index, batch(index, coarser), judge) for index in unjudged)

        agrees_at, notes = tally.in_lower_precision(precision, later_agree)
        finding, remarks = tally.finding, remarks + notes
    for cause in tally.misshapen:
        if finding and cause is not finding.cause:
            remarks.append(Note("other-cause", cause=cause))

    stages = set(tally.shares)
    if given is not None:
        stages.add("data")
    if tally.compared_weights:
        stages.add("weights")
    if tally.misshapen:
        stages.add("output")
    where = finding and Difference("in-batch", at=finding.divergence, wrong=tally.wrong)
    reason = where or tally.reason()
    is_right_so_far = reason.id == "half-written"
    return Verdict(
        reason=reason,
        engines=(network.name, port.name),
        checked_stages=tuple(stage for stage in STAGES if stage in stages),
        finding=finding,
        after_start=later if tally.wrong_weights else None,
        remarks=tuple(remarks),
        shares={stage: np.array(shares) for stage, shares in tally.shares.items()},
        versions=network.versions | port.versions,
        resolution=tally.resolution,
        coverage={stage: seen.share for stage, seen in tally.coverage.items()},
        arithmetic=str(widest(tally.profiles)) if tally.profiles and not finding else None,
        wrong_layers=tuple(tally.wrong),
        layers=findings.layer_reports(tally.walked) if tally.walked else (),
        checked_predictions=max(tally.calls, bool(in_data)),
        precision=precision.name,
        agrees_at=agrees_at.name if agrees_at else None,
        agrees_through=tally.reached.layer if tally.reached and is_right_so_far else None,
    )


def _judge(
    port: Port, index: int, batch: Batch, judge: JudgeBatch
) -> tuple[Batch, BatchResult, Decoded | None]:
    """With the calls that continue it, if there are any."""
    later = port.continuing(index)
    if not later and not port.is_file and is_padded_on_the_left(batch):
        result = judge(replace(batch, with_causes=False))
        if result.judged is None or result.judged.agrees:
            return batch, result, None
    elif not later:
        result = judge(batch)
        run_decodes = bool(port.continuing_calls)
        if port.is_file or not is_prompt_alone(batch, result, run_decodes=run_decodes):
            return batch, result, None

    def before() -> list[Prediction]:
        return [port.predict(index - 1), *port.continuing(index - 1)] if index else []

    decoded = judge_chain(batch, later, judge, before)
    return decoded.batch, decoded.result, decoded


def _has_tokens(prediction: Prediction) -> bool:
    return all(values.dtype.kind in "biu" for values in named(prediction.inputs).values())


def _add_later_tokens(
    tally: Tally, index: int, batch: Callable[[int], Batch], judge: JudgeBatch
) -> None:
    """They may decode on without saying so. That is tried before the dear search for a cause."""
    port, own = tally.port, batch(index)
    quick = _judge(port, index, replace(own, with_causes=False), judge)
    judged = quick[1].judged
    if judged is None or judged.agrees:
        tally.add(*quick)
        return
    with suppress(InputError):
        first = replace(batch(index - 1), with_causes=False)
        later = [*port.continuing(index - 1), own.prediction]
        joined = None if port.continuing(index) else judge_chain(first, later, judge, list).result
        if joined and joined.judged and joined.judged.agrees and not joined.doubt:
            tally.add(*quick)
            tally.name_the_cause(_CACHE_KEPT)
            return
    tally.add(*_judge(port, index, own, judge))


def _agrees(port: Port, index: int, batch: Batch, judge: JudgeBatch) -> bool:
    _, result, _ = _judge(port, index, replace(batch, with_causes=False), judge)
    judged = result.judged
    return judged is not None and judged.agrees and not judged.doubt
