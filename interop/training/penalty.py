"""Whether a run failed only because it has an L2 penalty for weight decay, or the reverse."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.base.remarks import Doubt, Note
from interop.models.protocol import Change, Effort, Evaluation, Reference
from interop.numerics.rounding import Bounded
from interop.optimizers import decay
from interop.optimizers.transforms import Clip
from interop.training.blocks import Block
from interop.training.l2_adjusted import L2Adjusted, Penalty
from interop.training.prediction import REPLAYED
from interop.training.replay import Replay

Read = Callable[[], Iterator[Block]]


def replays_to_explain(
    own: Replay, read: Read, replayed: Callable[[Reference], Replay]
) -> list[Replay]:
    """The replay that the verdict rests on, then any to fall back on if that names no cause."""
    reference = _adjusted(own, read)
    if reference is None:
        return [own]
    other = replayed(reference)
    if _reach(other) <= _reach(own):
        return [own]
    if other.divergence is None or reference.penalty.is_the_ports:
        return [other]
    undecayed = Replay(L2Adjusted(own.reference, reference.penalty, strength=0), len(own.losses))
    for block in read():
        undecayed.add(block)
        if undecayed.divergence or block.first >= other.divergence.step:
            break
    if undecayed.divergence is None:  # The port has neither the penalty nor the decay.
        return [own]
    return [other, own] if _reach(other)[0] == _reach(own)[0] else [other]


def unseen_decay(replay: Replay, read: Read) -> Doubt | None:
    """A port that records no penalty must show in its updates that it decays the weights instead:
    half of that decay must fail, in each tensor."""
    reference = replay.reference
    if not isinstance(reference, L2Adjusted):
        return None
    penalty = reference.penalty
    if penalty.is_the_ports or not penalty.in_gradient:
        return None
    weaker = Replay(L2Adjusted(reference.original, penalty, strength=0.5), len(replay.losses))
    names, unseen = reference.packing.names, list(penalty.factors)
    for block in read():
        weaker.add(block)
        if (shares := weaker.tensor_shares.get("update")) is not None:
            unseen = [name for name in unseen if not shares[names.index(name)] > 1]
        if not unseen:
            return None
    return Doubt("decay-unseen", names=unseen)


def notes(reference: Reference) -> list[Note]:
    if not isinstance(reference, L2Adjusted):
        return []
    one, other = "port", "reference"
    if not reference.penalty.is_the_ports:
        one, other = other, one
    return [Note("penalty-for-decay", side=one, other=other, names=list(reference.penalty.factors))]


def _reach(replay: Replay) -> tuple[int, int]:
    at = replay.divergence
    return (len(replay.losses), 0) if at is None else (at.step, REPLAYED.index(at.stage))


def _adjusted(failed: Replay, read: Read) -> L2Adjusted | None:
    """The reference in other terms, if the loss or gradient that failed is nearer to those."""
    reference, at = failed.reference, failed.divergence
    if at is None or at.stage not in ("loss", "gradient") or not reference.measured:
        return None
    if reference.optimizer.find(Clip):  # It comes after a penalty, but before decay.
        return None
    own = failed.since_failure[at.step]
    block = next(block for block in read() if block.first == at.step)
    for penalty in _penalties(reference, block, own):
        other = L2Adjusted(reference, penalty).adjust(own, block.weights)
        in_loss = in_gradient = None
        if block.loss is not None and own.has_loss:
            in_loss = _is_nearer(block.loss, other.loss, own.loss)
        if block.gradient is not None:
            part = np.s_[:, block.packing.mask(block.with_gradient & penalty.factors.keys())]
            in_gradient = _is_nearer(
                block.gradient[part], other.gradient.at(part), own.gradient.at(part)
            )
        if {"loss": in_loss, "gradient": in_gradient}[at.stage]:
            keeps_gradient = in_gradient is False and block.with_gradient >= penalty.factors.keys()
            penalty = replace(penalty, in_loss=in_loss is not False, in_gradient=not keeps_gradient)
            return L2Adjusted(reference, penalty)
    return None


def _is_nearer(recorded: Array, adjusted: Bounded, own: Bounded) -> bool | None:
    """None if the record is no nearer to the adjusted values, but within their bounds."""
    if np.linalg.norm(recorded - adjusted.value) < np.linalg.norm(recorded - own.value):
        return True
    return None if (np.abs(recorded - adjusted.value) <= adjusted.error).all() else False


def _penalties(reference: Reference, block: Block, own: Evaluation) -> Iterator[Penalty]:
    optimizer = reference.optimizer
    factors = decay.factors_of(decay.decays_of(optimizer), reference.packing)
    if factors and decay.acts_as_penalty(optimizer):
        yield Penalty(factors, is_the_ports=True)
    is_penalized = own.penalty_gradient is not None or reference.anatomy.penalized
    if is_penalized and (factors := _own_l2(reference, block)):
        yield Penalty(factors, is_the_ports=False)


def _own_l2(reference: Reference, block: Block) -> decay.Factors:
    """The tensors whose penalty has the slope λ · w. That is tried beside the weights, since a
    tensor of zeros or ones does not tell."""
    packing = reference.packing
    nudge = np.random.RandomState(0).uniform(0.001, 0.01, packing.size)
    weights = block.weights + nudge * packing.mask(packing.trained)
    steady = Change(without_randomness=True)
    evaluation = reference.evaluate(block.batches, weights, steady, Effort.VALUES)
    slopes = evaluation.penalty_gradient
    if slopes is None:
        change = replace(steady, without_penalties=True)
        plain = reference.evaluate(block.batches, weights, change, Effort.VALUES)
        slopes = evaluation.gradient.value - plain.gradient.value
    factors = {}
    for name in packing.trained:
        values, slope = weights[0, packing.columns[name]], slopes[0, packing.columns[name]]
        factor = float(f"{slope @ values / (values @ values):.7g}")
        unexplained = np.linalg.norm(slope - factor * values)
        if factor > 1e-12 and unexplained < 1e-6 * np.linalg.norm(slope):
            factors[name] = factor
    return factors
