"""Finds the first slot at which a layer or an output is wrong."""

from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.inference.decoding.chain import Chain
from interop.inference.decoding.dependence import following_tokens
from interop.inference.decoding.outputs import Picks
from interop.layers.findings import stages
from interop.layers.judge import judge
from interop.layers.pins import Match
from interop.layers.walk import Walked
from interop.numerics.measured import distances
from interop.numerics.precision import Precision

_BY_CHANCE = 4.0
"""The bound of a wrong tensor comes from few reruns, so a right element may be this far out."""


def first_wrong_slot(
    walked: Walked, chain: Chain, picks: dict[str, Picks], precision: Precision
) -> int | None:
    """None if something without slots is wrong first, such as an encoder's layer."""
    following = following_tokens(walked.evaluator.graph, chain.tokens)
    first = None
    for stage, name, match in stages(walked):
        if match.judgement.passes or first == 0:
            continue
        slots = None
        if stage == "output" and name in picks:
            slots = np.expand_dims(picks[name].slots, tuple(range(2, len(match.shape))))
        elif match.layer.tensor in following:
            slots = _slots_of(match.shape, chain)
        if slots is None and first is None:
            return None
        if slots is not None:
            shares = np.where(slots < 0, 0, _shares(walked, match, precision))
            is_off = shares > max(1, min(_BY_CHANCE, shares.max() / _BY_CHANCE))
            wrong = np.broadcast_to(slots, match.shape)[is_off]
            if wrong.size and (first is None or wrong.min() < first):
                first = int(wrong.min())
    return first


def _slots_of(shape: tuple[int, ...], chain: Chain) -> Array | None:
    """Each element's, in a form that broadcasts. Padding has -1."""
    slots = np.where(chain.is_real, np.arange(chain.length), -1)
    if len(shape) == 2 and shape[0] == slots.size:
        return slots.reshape(-1, 1)
    for axis in reversed(range(1, len(shape) - 1)):
        if (shape[0], shape[axis]) == slots.shape:
            return np.expand_dims(slots, [own for own in range(1, len(shape)) if own != axis])
    return None


def _shares(walked: Walked, match: Match, precision: Precision) -> Array:
    """Each error, as a share of its bound."""
    evaluator, tensor = walked.evaluator, match.layer.tensor
    limits = match.judgement.limits
    if limits is None:  # Only an output keeps them.
        as_output = Evaluator(replace(evaluator.graph, outputs={"": tensor}))
        as_output.pins = evaluator.pins
        limits = judge(as_output, tensor, match.values(), precision, gives_up_early=True).limits
    return np.nan_to_num(distances(match.values(), evaluator.computed(tensor)) / limits)
