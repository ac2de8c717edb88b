"""Judges one run against a reference."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from interop.base.arrays import Array, named
from interop.base.remarks import Agreement, Caution, Difference, Doubt, Note, Unchecked
from interop.base.verdict import STAGES, Curve, Finding, TensorReport, Verdict
from interop.data.checks import AnyOrder, DataCheck, InOrder
from interop.data.given import Data, read_data
from interop.layers.causes.candidates import GENERAL
from interop.matching.start import start_finding
from interop.matching.tensors import Matching
from interop.matching.tied import untied_finding
from interop.models.protocol import Change, Effort, Model, Reference
from interop.numerics.precision import Precision
from interop.runs.reader import Run
from interop.runs.steps import Steps
from interop.system.heap import reuse_freed_memory
from interop.system.progress import Progress, silent
from interop.training import gaps, penalty
from interop.training.agrees_at import agrees_at
from interop.training.averaging import judge_average
from interop.training.blocks import final_weights, one_step, read_blocks
from interop.training.causes.evidence import Evidence
from interop.training.causes.search import UNKNOWN, name_cause
from interop.training.first_step import match_run
from interop.training.learning import learning_problem
from interop.training.penalty import Read
from interop.training.plain_step import doubt_about_the_step
from interop.training.replay import Replay
from interop.training.wrong_layers import StepLayers, examine_step

_IN_TRAINING = ("weights", "data", "loss", "gradient", "update")
_IN_A_LAYER = ("activation-differs", "bias-missing", "weights-transposed")


@np.errstate(all="ignore")  # A faulty run may hold anything; non-finite results are judged.
def check_run(
    run: Run,
    model: Model,
    *,
    data: Data | None = None,
    any_start: bool = False,
    progress: Progress = silent,
) -> Verdict:
    """`data` holds the examples that the port's batches must come from, in any order."""
    reuse_freed_memory()
    given = None if data is None else read_data(data, model.in_model_shapes)
    engines = model.name, run.manifest.engine
    if not run.steps:
        unseen = tuple(Unchecked("stage", stage=stage) for stage in _IN_TRAINING)
        return Verdict(reason=Doubt("no-steps"), engines=engines, remarks=unseen)
    progress(0, run.steps)
    reference, matching, guesses = match_run(run, model)
    read = partial(read_blocks, run, model, reference, matching)
    batches = _data_check(reference, given, model.precision)

    replay, is_weighted = Replay(reference, run.steps), False
    for block in read():
        if block.first == 0:
            first, unrecorded = block.weights[:1].copy(), not block.has_every_gradient
        replay.add(block)
        if batches is not None:
            batches.add(block.first, block.batches)
        is_weighted |= any((own != 1).any() for own in named(block.batches.sample_weights).values())
        progress(block.first + len(block), run.steps)
    del block

    def replayed(against: Reference, effort: Effort = Effort.USUAL) -> Replay:
        fresh = Replay(against, run.steps, effort)
        for block in read():
            fresh.add(block)
            progress(block.first + len(block), run.steps)
        return fresh

    def allowing_for_kinks(narrow: Replay) -> Replay:
        """Without gradients, a unit on the other side of a kink may pass unseen into the
        optimizer's moments, and only make a later step fail."""
        in_update = narrow.divergence and narrow.divergence.stage in ("gradient", "update")
        if reference.measured and unrecorded and in_update:
            return replayed(narrow.reference, Effort.EITHER_SIDE)
        return narrow

    start = None if any_start else start_finding(reference.packing, model.start, first)
    in_data = _data_finding(batches, reference, first, read)
    untied = untied_finding(run, matching.copies)
    replay = allowing_for_kinks(replay)
    later, layers = in_data or untied, StepLayers()
    if not (our_fault := _doubt_about_the_reference(replay, read)):
        replays = penalty.replays_to_explain(
            replay, read, lambda other: allowing_for_kinks(replayed(other))
        )
        for replay in replays:
            later, layers = _first_finding(replay, in_data, untied, read, model.precision, progress)
            if later is None or later.cause.id != UNKNOWN:
                break
    if reference.measured and not (later or our_fault) and replay.resolutions.blind_spot():
        # A stricter profile sees more, if the port keeps to it.
        strict = replayed(replay.reference, Effort.EXACT_FUNCTIONS)
        if not (strict.divergence or strict.resolutions.blind_spot()):
            replay = strict
    averaging, in_average = reference.about.averaging, None
    if averaging and not (later or our_fault) and replay.steps == run.steps:
        final = final_weights(run, matching, reference.packing)
        in_average = judge_average(averaging, replay, read(), final)
        later = in_average if isinstance(in_average, Finding) else None
    finding = start or later
    lower = None
    if later and not start and later not in (in_data, untied, in_average):
        lower = agrees_at(run, model, matching, replay)
    doubt = our_fault or gaps.why_inconclusive(run, replay)
    if isinstance(in_average, Doubt):
        doubt = doubt or in_average
    if not (doubt or later):
        doubt = penalty.unseen_decay(replay, read)
    if is_weighted and given is not None and not named(given.sample_weights):
        doubt = doubt or Doubt("sample-weights")
    reason = Difference("in-step", at=later.divergence) if later else doubt or _agreement(replay)

    remarks = [*reference.about.remarks, *guesses, *penalty.notes(replay.reference)]
    remarks += replay.resolutions.not_checked()
    remarks += replay.skips.not_checked()
    if any_start:
        remarks.append(Unchecked("start"))
    if batches is None:
        remarks.append(Unchecked("data"))
    remarks += gaps.unchecked(run, replay)
    if replay.kink_step is not None:
        remarks.append(Caution("kink", step=replay.kink_step))
    problem = learning_problem(replay, first) if replay.recent else None
    if not (finding or doubt):
        unused = batches.warning() if batches else None
        remarks += filter(None, [problem, _stopped_moving(run, matching, replay), unused])
    if matching.copies and not untied:
        twins = [(name, copies[0]) for name, copies in matching.copies.items()]
        remarks.append(Note("tied", twins=twins))
    if start and not later:
        remarks.append(Note("own-start", reason=reason))
    if lower and later and later.cause.may_be_rounding:
        remarks.append(Note("lower-precision", **lower._asdict()))

    is_checked = {"weights": not any_start, "data": batches is not None}
    stages = tuple(stage for stage in STAGES if is_checked.get(stage, stage in replay.shares))
    losses = run.losses()
    return Verdict(
        reason=Difference("in-step", at=start.divergence) if start else reason,
        caveat=None if batches else "no-data",
        engines=engines,
        reference=Curve(replay.losses),
        port=Curve() if losses is None else Curve(losses[: run.steps]),
        checked_stages=stages,
        checked_steps=replay.steps,
        finding=finding,
        after_start=later if start else None,
        remarks=tuple(remarks),
        learned=problem is None and bool(replay.recent),
        shares=replay.shares,
        tensors=tuple(_tensor_reports(run, matching, replay)),
        versions={**reference.about.versions, **run.manifest.versions},
        resolution=replay.resolutions.by_stage(),
        coverage={stage: seen.share for stage, seen in replay.resolutions.coverage.items()},
        arithmetic=None if later else str(replay.arithmetic),
        wrong_layers=layers.wrong,
        layers=layers.reports,
        precision=model.precision.name,
        agrees_at=lower.precision.name if lower else None,
    )


def _agreement(replay: Replay) -> Agreement:
    worst = max(float(np.nanmax(shares)) for shares in replay.shares.values())
    return Agreement("steps", steps=replay.steps, worst=worst)


def _doubt_about_the_reference(replay: Replay, read: Read) -> Doubt | None:
    """At the step that failed, or else at the first."""
    if not replay.reference.measured:
        return None
    at = replay.divergence
    block = next(islice(read(), at.step if at else 0, None))
    is_blamed = at is not None and (
        at.stage == "gradient" or (at.stage == "update" and not block.has_every_gradient)
    )
    return doubt_about_the_step(replay.reference, block, with_gradients=is_blamed)


def _data_check(reference: Reference, data: Steps | None, precision: Precision) -> DataCheck | None:
    if data is not None:
        return AnyOrder(data, precision, is_training=True)
    experiment = reference.about.experiment
    return None if experiment is None else InOrder(experiment)


def _data_finding(
    check: DataCheck | None, reference: Reference, weights: Array, read: Read
) -> Finding | None:
    def reread() -> Iterator[tuple[int, Steps]]:
        return ((block.first, block.batches) for block in read())

    def loss_and_gradient(batch: Steps) -> list[Array]:
        steady = Change(without_randomness=True)
        evaluation = reference.evaluate(batch, weights, steady, Effort.VALUES)
        return [evaluation.loss.value, evaluation.gradient.value]

    return None if check is None else check.finding(reread, loss_and_gradient)


def _stopped_moving(run: Run, matching: Matching, replay: Replay) -> Caution | None:
    """The weights after the last recorded step are known only as a prediction."""
    final = run.final_weights() if run.trained_steps > run.steps else None
    if final is None or replay.predicted is None:
        return None
    packed = replay.reference.packing.pack(matching.convert(one_step(final)), 1)
    value, error = replay.predicted
    if (packed == replay.last_weights).all() or (np.abs(packed - value) <= error).all():
        return Caution("stopped-moving", steps=run.trained_steps - run.steps)
    return None


def _first_finding(
    replay: Replay,
    in_data: Finding | None,
    untied: Finding | None,
    read: Read,
    precision: Precision,
    progress: Progress,
) -> tuple[Finding | None, StepLayers]:
    divergence = replay.divergence
    drawn = replay.draws.finding
    ready = min(filter(None, (in_data, drawn, untied)), key=_step_of, default=None)
    if divergence is None or (ready and _step_of(ready) < divergence.step):
        return ready, StepLayers()
    same_step = ready if ready and _step_of(ready) == divergence.step else None
    if same_step is untied and divergence.stage in ("layer", "loss"):
        same_step = None  # The two were still equal in this step's forward pass.
    if same_step and (same_step is in_data or divergence.stage != "layer"):
        return same_step, StepLayers()
    layers = StepLayers()
    if divergence.stage == "layer":
        layers = examine_step(replay.reference, read, divergence, precision)
        # A dropout with another rate is off by a factor too, and only the step's own causes say so.
        if layers.finding and layers.finding.cause.id not in (UNKNOWN, *GENERAL):
            return layers.finding, layers
    evidence = Evidence(replay, divergence, read)
    cause = name_cause(evidence, progress)
    # A fault before a dropout makes its mask read wrongly, so the draws alone do not convict it.
    if same_step and same_step.cause.id == cause.id == "dropout-differs":
        return same_step, layers.with_cause(same_step.cause)
    if divergence.stage == "loss" and cause.id in (UNKNOWN, *_IN_A_LAYER):
        layers = examine_step(replay.reference, read, divergence, precision)
        if not layers.finding or cause.id not in (UNKNOWN, layers.finding.cause.id):
            layers = StepLayers()
    if cause.id == UNKNOWN and layers.finding and (layers.wrong or not cause.alternatives):
        cause = layers.finding.cause
    return Finding(evidence.divergence, cause), layers.with_cause(cause)


def _step_of(finding: Finding) -> int:
    return finding.divergence.step


def _tensor_reports(run: Run, matching: Matching, replay: Replay) -> Iterator[TensorReport]:
    for index, (name, pair) in enumerate(matching.pairs.items()):
        shares = {
            stage: float(values[index])
            for stage, values in replay.tensor_shares.items()
            if not np.isnan(values[index])
        }
        yield TensorReport(
            name=name,
            shape=pair.shape,
            port_name=pair.port_name,
            port_shape=run.manifest.tensors[pair.port_name],
            matched_by="name" if pair.by_name else "order",
            outputs_first=pair.outputs_first,
            gradient_share=shares.get("gradient"),
            update_share=shares.get("update"),
        )
