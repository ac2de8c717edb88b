"""What a replay leaves open: why it is inconclusive, and what it did not check."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from interop.base.remarks import Doubt, Unchecked
from interop.numerics.precision import FLOAT16
from interop.runs.reader import Run
from interop.training.replay import Replay
from interop.training.unreplayed import not_finite_later


def why_inconclusive(run: Run, replay: Replay) -> Doubt | None:
    if replay.out_of_range is not None:
        return Doubt("step-overflows", step=replay.out_of_range, range=_range(replay))
    if replay.chaotic:
        return Doubt("chaotic", at=replay.chaotic)
    if not run.manifest.closed:
        return Doubt("never-closed", steps=run.steps)
    if np.isnan(replay.tensor_shares.get("update", np.nan)).all():
        return Doubt("no-update")
    doubt = replay.not_finite or not_finite_later(run) or replay.skips.doubt(replay.steps)
    return doubt or replay.reference.about.doubt or replay.resolutions.blind_spot()


def unchecked(run: Run, replay: Replay) -> Iterator[Unchecked]:
    """What the run did not record, and the steps that were not replayed."""
    shares, packing = replay.shares, replay.reference.packing
    if "loss" not in shares and run.losses() is None:  # Or else the model has none, and says so.
        yield Unchecked("loss")
    if "gradient" not in shares:
        yield Unchecked("gradients")
    for stage, by_step in shares.items():
        count = int(np.isnan(by_step[: replay.steps]).sum())
        if stage == "gradient":
            count -= len(replay.skips.steps)
        if count and stage != "update":
            yield Unchecked("some-steps", stage=stage, count=count)
    if "gradient" in shares:
        never = np.isnan(replay.tensor_shares["gradient"])
        if names := [name for name in compress(packing.names, never) if name not in packing.state]:
            yield Unchecked("some-gradients", names=names)
    if replay.undecided_updates:
        yield Unchecked("undecided-updates", share=replay.undecided_updates / replay.updates)
    is_whole = replay.steps == run.steps and not replay.reference.about.averaging
    if "update" in shares and is_whole and np.isnan(shares["update"][-1]):
        yield Unchecked("last-update", step=run.steps - 1)
    if replay.steps < run.steps:
        yield Unchecked("overflowing-steps", first=replay.steps, range=_range(replay))
    elif run.steps < run.trained_steps:
        yield Unchecked("later-steps", first=run.steps, last=run.trained_steps - 1)


def _range(replay: Replay) -> str:
    return "float16" if replay.arithmetic.precision is FLOAT16 else "float32"
