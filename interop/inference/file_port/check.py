"""Checks a file as the port, on the first batches of the data and on a sample of the rest."""

from functools import lru_cache, partial

import numpy as np

from interop.base.arrays import Arrays, named
from interop.base.errors import InputError
from interop.base.remarks import Note, Unchecked
from interop.base.verdict import Verdict
from interop.graph.graph import Network
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.cubes import CUBE_CAUSE
from interop.inference.file_port.batches import (
    Plan,
    batch_sizes,
    plan_batches,
    row_count,
    shapes_of,
    some_rows,
)
from interop.inference.file_port.free_axes import FreeAxes
from interop.inference.file_port.later_rows import later_rows
from interop.inference.file_port.size_trials import size_trials, takes, trial_of
from interop.inference.ports import Port
from interop.inference.prediction_weights import JudgeBatch, with_model_weights
from interop.port_files.protocol import PortFile


def _as_port(file: PortFile, batches: list[Arrays]) -> Port:
    predict = lru_cache(1)(lambda index: file.predict(batches[index]))
    return Port(file.path.name, len(batches), predict, file.versions, is_file=True)


def check_file_port(
    settings: Settings, port: PortFile, inputs: Arrays, judge: JudgeBatch = with_model_weights
) -> Verdict:
    """`inputs` are in the reference's shapes."""
    port.pair_with(inputs)
    verdict = _check_paired(settings, port, inputs, judge)
    if verdict.finding and verdict.finding.cause is CUBE_CAUSE:
        # The shapes do not show the two layouts, but the framework and the file's operators may.
        before = port.feeds
        is_keras = settings.network.name in ("keras", "tensorflow")
        port.pair_with(inputs, cubes_are_channels_last=is_keras)
        if port.feeds != before:
            return _check_paired(settings, port, inputs, judge)
    return verdict


def _check_paired(settings: Settings, port: PortFile, inputs: Arrays, judge: JudgeBatch) -> Verdict:
    network, feeds, rows = settings.network, port.feeds.values(), row_count(inputs)
    fixed = next((feed.batch_size for feed in feeds if feed.batch_size), None)
    if fixed and rows < fixed:
        raise InputError(f"{port.path} takes batches of {fixed}, and the data has {rows} rows")
    free = [(feed.source, axis) for feed in feeds for axis in feed.free_axes if axis or not fixed]
    names = {(feed.source, axis): name for feed in feeds for axis, name in feed.size_names.items()}

    def check(batches: list[Arrays]) -> Verdict:
        axes = FreeAxes(settings, port, batches)
        if free and (failure := axes.failure()):
            return failure
        verdict = check_predictions(settings, _as_port(port, batches), judge=judge)
        if free:
            shapes = list(map(shapes_of, batches[: verdict.checked_predictions]))
            verdict = verdict.with_remarks(Note("sizes-run", shapes=shapes))
        if verdict.finding is None:
            return verdict
        return axes.with_cause(verdict, verdict.finding)

    def with_trials(verdict: Verdict, plan: Plan) -> Verdict:
        """A size at which the outputs are off is judged in full, as one more batch."""
        axes = FreeAxes(settings, port, plan.batches)
        off, agreeing = list[Arrays](), list[Arrays]()
        for trial in size_trials(network, plan.batches, free, names):
            (off if axes.is_off(trial) else agreeing).append(trial.inputs)
        if off:
            verdict = check([*plan.batches, *off])
        if agreeing:
            verdict = verdict.with_remarks(Note("sizes-tried", shapes=[*map(shapes_of, agreeing)]))
        return verdict

    def with_later_rows(verdict: Verdict, plan: Plan) -> Verdict:
        """So is the first batch of them whose outputs are off."""
        axes, sampled = FreeAxes(settings, port, plan.batches), set[int]()
        for picks in later_rows(inputs, plan) if verdict.finding is None else ():
            if (trial := trial_of(network, some_rows(inputs, picks))) is None:
                continue
            if axes.is_off(trial) and (longer := check([*plan.batches, trial.inputs])).finding:
                return longer.with_remarks(Note("rows-sampled", rows=picks.tolist()))
            sampled.update(picks.tolist())
        return verdict.with_remarks(Unchecked("later-rows", rows=plan.rows, sampled=len(sampled)))

    refusals = []
    for size in [fixed] if fixed else batch_sizes(inputs):
        plan = plan_batches(inputs, size, free, names, partial(takes, network))
        try:
            verdict = check(plan.batches)
        except InputError as error:
            # Few models refuse a batch size, and to ask each first would cost a trace.
            if fixed or takes(network, plan.batches[0]):
                raise
            refusals.append(error)
        else:
            # With as many rows as time steps, no shape shows that a file gives its time first.
            if not fixed and _may_hide_a_layout(plan, verdict):
                fewer = plan_batches(inputs, size - 1, free, names, partial(takes, network))
                if takes(network, fewer.batches[0]):
                    plan, verdict = fewer, check(fewer.batches)
            if verdict.finding is None:
                _require_numbers(network, plan)
                verdict = with_trials(verdict, plan)
            if plan.one_size_only:
                verdict = verdict.with_remarks(Unchecked("other-sizes", axes=plan.one_size_only))
            if plan.rows < rows:
                verdict = with_later_rows(verdict, plan)
            return verdict
    raise refusals[0]


def _require_numbers(network: Network, plan: Plan) -> None:
    """Other sizes are tried only where the model gives numbers, so none would be."""
    for batch in plan.batches:
        has_gaps = any(np.isnan(values).any() for values in named(batch).values())
        if has_gaps and not takes(network, batch):
            raise InputError("the data holds NaN, which the model passes on; leave those rows out")


def _may_hide_a_layout(plan: Plan, verdict: Verdict) -> bool:
    if verdict.finding is None or verdict.finding.cause.id != "output-axes-swapped":
        return False
    return any(shape[0] > 2 and shape[0] in shape[1:] for shape in shapes_of(plan.batches[0]))
