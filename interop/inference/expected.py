"""The reference's outputs from end to end, with bounds that hold for later versions of a port."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.base.verdict import Verdict
from interop.graph.evaluator import Evaluator
from interop.inference.batch import Batch, Judged, Settings
from interop.inference.check import check_predictions
from interop.inference.output_shapes import as_shown
from interop.inference.ports import Port
from interop.inference.prediction_weights import BatchResult, with_model_weights
from interop.layers.fixed_ties import nearest_side, tie_sides
from interop.layers.pins import Match
from interop.numerics.arithmetic import layer_profiles, widest
from interop.numerics.coverage import Coverage, coverage, exact_coverage
from interop.numerics.measured import Spread, distances, margin, own_rounding
from interop.numerics.noise import Noise
from interop.numerics.precision import Precision
from interop.numerics.rounding import Bounded
from interop.runs.expected_file import ExpectedBatch
from interop.runs.prediction import Prediction
from interop.runs.reader import Run
from interop.text.names import called

_RERUNS = 12
"""As many as a check ever makes. It stops at the first bound that holds for the port at hand."""


class _Measured(NamedTuple):
    batch: ExpectedBatch
    coverage: dict[str, Coverage]


def expected_outputs(
    run: Run, port: Port, settings: Settings, *, any_start: bool
) -> tuple[Verdict, list[ExpectedBatch]]:
    """The verdict on the outputs without the layers, and if it agrees, what they must be."""
    continued = {chain.start for chain in run.chains if len(chain) > 1}
    measured: dict[int, _Measured] = {}

    def judge(batch: Batch) -> BatchResult:
        result = with_model_weights(batch, any_start=any_start)
        if result.judged and result.judged.agrees and not result.judged.doubt:
            recorded = run.prediction(batch.index)
            if batch.index in continued:
                recorded = _whole_sequence(batch.prediction, first_call=recorded)
            measured[batch.index] = _measure(batch, result.judged, recorded)
        return result

    verdict = check_predictions(settings, _without_layers(port), judge=judge)
    if not verdict.agrees:
        return verdict, []
    seen = defaultdict[str, Coverage](Coverage)
    for one in measured.values():
        for name, counts in one.coverage.items():
            seen[name] += counts
    for name, counts in seen.items():
        if not counts.is_enough(settings.precision):
            raise InputError(
                f"from end to end, the bounds of {1 - counts.share:.0%} of the {called(name)} "
                "could not show a 5% error"
            )
    return verdict, [one.batch for one in measured.values()]


def _without_layers(port: Port) -> Port:
    return replace(
        port,
        predict=lambda index: replace(port.predict(index), layers={}),
        continuing=lambda index: [replace(call, layers={}) for call in port.continuing(index)],
    )


def _whole_sequence(joined: Prediction, *, first_call: Prediction) -> Prediction:
    """Joining the calls has named their arrays. One that the port gave alone stays so."""

    def like(own: Arrays, arrays: Arrays) -> Arrays:
        return arrays if isinstance(own, dict) else next(iter(named(arrays).values()))

    inputs = like(first_call.inputs, joined.inputs)
    return replace(joined, inputs=inputs, outputs=like(first_call.outputs, joined.outputs))


def _measure(batch: Batch, judged: Judged, recorded: Prediction) -> _Measured:
    precision, free = batch.settings.precision, dict(named(recorded.outputs))
    outputs: Tensors = {}
    bounds: Tensors = {}
    seen = {}
    for name, match in judged.walked.outputs.items():
        expected, seen[name] = _full_bound(judged.walked.evaluator, match, precision)
        if np.isnan(expected.value).any():
            raise InputError(f"in batch {batch.index}, the model's own {called(name)} holds NaN")
        order = _ports_order(batch, name, match)
        value, bound = (part.ravel()[order] for part in expected)
        own = _holder(free, Bounded(value, bound))
        if own is None:
            raise InputError(
                f"in batch {batch.index}, the port's {called(name)} agrees only in part, as it "
                "does where padding is left out"
            )
        shape = free.pop(own).shape
        outputs[own], bounds[own] = value.reshape(shape), bound.reshape(shape)
    for own, values in free.items():
        if judged.empty_outputs and not values.size:
            outputs[own] = bounds[own] = np.zeros(values.shape)
    return _Measured(ExpectedBatch(batch.index, named(recorded.inputs), outputs, bounds), seen)


def _full_bound(
    evaluator: Evaluator, match: Match, precision: Precision
) -> tuple[Bounded, Coverage]:
    """It is never below the bound that the port has just passed in."""
    tensor, judgement = match.layer.tensor, match.judgement
    if not precision.is_half and (sides := tie_sides(evaluator, tensor, judgement.arithmetic)):
        evaluator = nearest_side(sides, tensor, match.values())
    computed = np.atleast_1d(evaluator.computed(tensor))
    value = computed.astype(np.float64)
    profile = widest([layer_profiles(precision)[-1], judgement.arithmetic])
    reruns = (evaluator.computed(tensor, Noise(seed, profile)) for seed in range(_RERUNS))
    spread = Spread(
        value,
        # An output that keeps the elements above some threshold may change its size.
        (rerun.reshape(value.shape) if rerun.size == value.size else value for rerun in reruns),
        evaluator.graph.channel_axis(value.ndim),
    )
    assert judgement.limits is not None
    passed_in = judgement.limits.reshape(value.shape)
    if computed.dtype.kind in "biu":
        expected = Bounded(value, np.maximum(np.sqrt(spread.squares), passed_in))
        return expected, exact_coverage(expected)
    bound = margin(precision) * spread.deviation() + own_rounding(value, precision)
    expected = Bounded(value, np.fmax(bound, passed_in))
    return expected, coverage(expected, match.values(), precision)[0]


def _ports_order(batch: Batch, name: str, match: Match) -> Array:
    """For each element as the port holds them, its place among the model's."""
    places = np.arange(np.prod(match.shape, dtype=int))
    shape = match.option.record.shape
    held = places.reshape(shape)
    if name in batch.layouts_shown:
        held = as_shown(held, batch.layouts_shown[name])
    return np.argsort(match.option.layout.convert(held, match.shape), axis=None)


def _holder(outputs: Tensors, expected: Bounded) -> str | None:
    """The first of the port's outputs that lies within these flat bounds."""
    for name, values in outputs.items():
        fits = values.size == expected.value.size
        if fits and (distances(values.ravel(), expected.value) <= expected.error).all():
            return name
    return None
