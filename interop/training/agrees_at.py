"""Finds the finest precision at which a training run that failed as float32 has no failing step."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

from interop.base.errors import InputError
from interop.matching.tensors import Matching
from interop.models.protocol import Model
from interop.numerics.precision import BFLOAT16, FLOAT16, FLOAT32, TF32, Precision
from interop.runs.reader import Run
from interop.training.blocks import batches_of, read_blocks
from interop.training.replay import Replay


class Lower(NamedTuple):
    precision: Precision
    is_conclusive: bool
    """False if no step fails there, but the bound is past the ceiling on resolution."""


def agrees_at(run: Run, model: Model, matching: Matching, failed: Replay) -> Lower | None:
    at = failed.divergence
    if at is None or model.precision is not FLOAT32 or not failed.reference.measured:
        return None
    if at.stage == "update" and "gradient" in failed.shares:
        return None
    # Only TF32 may leave what came before as fine as float32: a library picks it for each product.
    passed = at.step > 0 or (at.stage in ("gradient", "update") and "loss" in failed.shares)
    options = [TF32] if passed else [TF32, FLOAT16, BFLOAT16]
    gain = 2.0 ** (FLOAT32.factor_bits - options[-1].factor_bits + 2)
    if at.stage in ("layer", "loss") and not failed.shares[at.stage][at.step] < gain:
        return None

    steps = next(run.blocks(size=1))
    first = replace(batches_of(run, model, 0, steps), weights=matching.convert(steps.weights))

    def passing(precision: Precision) -> Lower | None:
        lower = copy(model)
        lower.precision = precision
        reference = lower.reference_for(first)
        replay = Replay(reference, run.steps)
        for block in read_blocks(run, lower, reference, matching):
            replay.add(block)
            if replay.divergence or replay.draws.finding:
                return None
        return Lower(precision, replay.resolutions.blind_spot() is None)

    try:  # Most faults fail even at the coarsest, so that goes first.
        coarsest = passing(options[-1])
        return coarsest and next(filter(None, map(passing, options[:-1])), coarsest)
    except InputError:
        return None
