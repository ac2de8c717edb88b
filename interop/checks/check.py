"""Judges one run against a reference."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from interop.arrays import Array
from interop.causes.evidence import Evidence
from interop.causes.search import name_cause
from interop.checks import sentences
from interop.checks.blocks import Block, read_blocks
from interop.checks.data.checks import AnyOrder, DataCheck, InOrder
from interop.checks.learning import learning_problem
from interop.checks.matching import Matching, best_matchings
from interop.checks.replay import Replay
from interop.checks.start import start_finding
from interop.checks.theory import Theory, predict_fairly, reference_model
from interop.errors import InputError
from interop.models.protocol import Reference
from interop.optimizers.rules import Memory
from interop.runs.reader import Run
from interop.verdict import STAGES, Curve, Finding, Outcome, TensorReport, Verdict

Progress = Callable[[int, int], None]
"""Called with the steps done and their total."""


@np.errstate(all="ignore")  # A faulty run may hold anything; non-finite results are judged.
def check_run(
    run: Run,
    reference: Reference,
    *,
    data: tuple[Array, Array] | None = None,
    any_start: bool = False,
    progress: Progress | None = None,
) -> Verdict:
    """`data` holds the inputs and targets that the port's batches must come from, in any order."""
    engines = reference.name, run.manifest.engine
    if not run.steps:
        nothing = Curve(np.empty(0))
        summary = "the run holds no steps"
        return Verdict(
            "inconclusive", summary, engines, nothing, nothing, (), 0, None, None, STAGES
        )
    matching, doubts = _match(run, reference)
    read = partial(read_blocks, run, reference, matching)
    batches = _data_check(reference, data)
    replay = Replay(reference, run.steps)
    for block in read():
        if block.first == 0:
            first = block.weights[:1].copy()
        replay.add(block)
        if batches is not None:
            batches.add(block)
        if progress is not None:
            progress(block.first + len(block), run.steps)

    start = None if any_start else start_finding(reference, first)
    later = _first_finding(replay, batches.finding(read) if batches else None, read)
    finding = start or later
    stages = tuple(
        stage
        for stage in STAGES
        if {"weights": not any_start, "data": batches is not None}.get(
            stage, stage in replay.shares
        )
    )
    doubt = sentences.why_inconclusive(run, replay)
    outcome: Outcome = "diverged" if finding else "inconclusive" if doubt else "equivalent"
    problem = learning_problem(reference, first, replay.recent) if replay.recent else None
    warnings = [*reference.warnings, *doubts, *sentences.kinks(replay)]
    if outcome == "equivalent":
        warnings += [sentences.did_not_learn(problem)] if problem else []
        warnings += [unused] if batches and (unused := batches.warning()) else []
    if finding:
        summary = sentences.where(finding.divergence)
    else:
        summary = doubt or sentences.agreement(replay)
    losses = run.losses()
    return Verdict(
        outcome,
        summary + ("" if batches else "; the data was not checked"),
        engines,
        Curve(replay.losses),
        Curve(np.empty(0) if losses is None else losses[: run.steps]),
        stages,
        replay.steps,
        finding,
        later if start else None,
        sentences.not_checked(run, replay, stages),
        tuple(warnings),
        (f"From its own start, {doubt or sentences.agreement(replay)}.",)
        * bool(start and not later),
        problem is None and bool(replay.recent),
        replay.shares,
        _tensor_reports(run, matching, replay),
        {**reference.versions, **run.manifest.versions},
    )


def _data_check(reference: Reference, data: tuple[Array, Array] | None) -> DataCheck | None:
    if data is not None:
        return AnyOrder(*reference.fit(*data))
    return None if reference.experiment is None else InOrder(reference.experiment)


def _match(run: Run, reference: Reference) -> tuple[Matching, list[str]]:
    """The matching, and warnings where it is a guess."""
    first = next(run.blocks(size=1)).weights
    try:
        options = best_matchings(first, reference)
    except InputError as error:
        raise InputError(f"{run.folder}: {error}") from None

    def fits_first_step(matching: Matching) -> bool:
        block = next(read_blocks(run, reference, matching))[:1]
        theory, unchecked = Theory(reference.rule), reference.unchecked_updates
        failure = predict_fairly(theory, reference_model(reference), block, Memory(), unchecked)
        return failure.failure is None

    matching, warnings = options[0], []
    if len(options) > 1:
        matching = next(filter(fits_first_step, options), matching)
        warnings.append(
            "the matching is ambiguous: neither shapes nor starting weights tell how the port's "
            f"tensors are laid out; the layout was taken to be {matching.layout}"
        )
    if doubtful := matching.doubts(first, reference.start):
        warnings.append(
            f"the matching is ambiguous: only their order tells {', '.join(doubtful)} from "
            "tensors of the same shape; record them under the model's names to be sure"
        )
    return matching, warnings


def _first_finding(
    replay: Replay, in_data: Finding | None, read: Callable[[], Iterator[Block]]
) -> Finding | None:
    divergence = replay.divergence
    if divergence is None or (in_data and in_data.divergence.step <= divergence.step):
        return in_data
    return Finding(divergence, name_cause(Evidence(replay, divergence, read)))


def _tensor_reports(run: Run, matching: Matching, replay: Replay) -> tuple[TensorReport, ...]:
    reports = []
    for index, (name, pair) in enumerate(matching.pairs.items()):
        shares = {
            stage: float(values[index])
            for stage, values in replay.tensor_shares.items()
            if not np.isnan(values[index])
        }
        report = TensorReport(
            name,
            pair.shape,
            pair.port_name,
            run.manifest.tensors[pair.port_name],
            "name" if pair.by_name else "order",
            pair.outputs_first,
        )
        reports.append(
            replace(
                report, gradient_share=shares.get("gradient"), update_share=shares.get("update")
            )
        )
    return tuple(reports)
