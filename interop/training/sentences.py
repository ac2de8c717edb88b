"""What a verdict says about a replay."""

import numpy as np

from interop.base.verdict import Divergence, Stage
from interop.matching.tensors import Matching
from interop.numerics.precision import FLOAT16
from interop.runs.reader import Run
from interop.text.amounts import counted
from interop.text.names import some_of
from interop.text.percent import percent
from interop.training.replay import Replay
from interop.training.unreplayed import not_finite_later


def where(divergence: Divergence) -> str:
    tensor = f", in {divergence.tensor}" if divergence.tensor else ""
    return f"first at step {divergence.step}, stage {divergence.stage}{tensor}"


def agreement(replay: Replay) -> str:
    worst = max(float(np.nanmax(shares)) for shares in replay.shares.values())
    return (
        f"rounding explains every difference in {counted(replay.steps, 'step')}; "
        f"the worst used {percent(worst, 2)} of its bound"
    )


def did_not_learn(problem: str) -> str:
    return f"the run did not learn: {problem}. Agreement on such a run proves little"


def kinks(replay: Replay) -> list[str]:
    if replay.kink_step is None:
        return []
    return [
        f"from step {replay.kink_step}, a unit on or within rounding of a kink, such as a ReLU's "
        "zero, has the derivative of the other side. Both are right, but the curves may part there"
    ]


def why_inconclusive(run: Run, replay: Replay) -> str | None:
    """Why a run in which no step failed still cannot be called right."""
    if replay.out_of_range is not None:
        return (
            f"at step {replay.out_of_range} the model's own arithmetic leaves the range of "
            f"{_range(replay)}; no step before it failed"
        )
    if at := replay.chaotic:
        return (
            f"rounding alone moves most of {at.tensor} by more than its size, at step {at.step} "
            f"and stage {at.stage}, so it cannot be judged; record the outputs of more layers"
        )
    if not run.manifest.closed:
        return (
            f"the run was never closed; it stops after {counted(run.steps, 'step')}, all in bounds"
        )
    if np.isnan(replay.tensor_shares.get("update", np.nan)).all():
        remedy = "record a second step, or finish the run with its final weights"
        return f"the run has no update to check: {remedy}"
    doubt = replay.not_finite or not_finite_later(run) or replay.skips.doubt(replay.steps)
    return doubt or replay.reference.about.doubt or replay.resolutions.blind_spot()


def _range(replay: Replay) -> str:
    return "float16" if replay.arithmetic.precision is FLOAT16 else "float32"


def tied(matching: Matching) -> list[str]:
    if not matching.copies:
        return []
    pairs = some_of((f"{name} to {twins[0]}" for name, twins in matching.copies.items()), 4)
    return [f"The port ties {pairs}: they are equal at every recorded step."]


def not_checked(run: Run, replay: Replay, stages: tuple[Stage, ...]) -> tuple[str, ...]:
    reference = replay.reference
    phrases = [*reference.about.not_checked, *replay.resolutions.not_checked()]
    phrases += replay.skips.not_checked()
    absent: dict[Stage, str] = {
        "weights": "the starting weights",
        "data": "the data (give it with --data)",
        "loss": "the loss, which was not recorded",
        "gradient": "the gradients, which were not recorded, except through the updates",
    }
    if run.losses() is not None:  # Then it is the model that has none, and the reference says so.
        del absent["loss"]
    phrases += [phrase for stage, phrase in absent.items() if stage not in stages]
    for stage, shares in replay.shares.items():
        gaps = int(np.isnan(shares[: replay.steps]).sum())
        if stage != "update" and (gaps := gaps - len(replay.skips.steps) * (stage == "gradient")):
            phrases.append(f"the {stage} at {counted(gaps, 'step')} that did not record it")
    if "gradient" in stages:
        never = np.isnan(replay.tensor_shares["gradient"])
        names = [name for name, gap in zip(reference.packing.names, never, strict=True) if gap]
        if names := [name for name in names if name not in reference.packing.state]:
            phrases.append(f"the gradient of {some_of(names)}, which was not recorded")
    if replay.undecided_updates:
        share = replay.undecided_updates / replay.updates
        phrases.append(
            f"{percent(share, 2)} of the weights' updates, whose gradients are too near zero to "
            "predict; record gradients to check them"
        )
    if "update" in stages and replay.steps == run.steps and np.isnan(replay.shares["update"][-1]):
        phrases.append(f"the update at step {run.steps - 1}, which no recorded weights follow")
    if replay.steps < run.steps:
        phrases.append(f"steps from {replay.steps} on, which leave the range of {_range(replay)}")
    elif run.steps < run.trained_steps:
        phrases.append(f"steps {run.steps} to {run.trained_steps - 1}, which were not recorded")
    return tuple(phrases)
