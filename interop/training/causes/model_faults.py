"""Candidates in which the port computes another function than the model and its loss."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import get_args

import numpy as np

from interop.base.arrays import named
from interop.models.losses import ENTROPIES, KINDS, ClipForm, Loss, Squash
from interop.models.protocol import Change, Effort, Evaluation, Gap, Reference
from interop.numerics.fitting import Unknown
from interop.numerics.rounding import Bounded
from interop.ops.activation import Activation, common_substitutes
from interop.ops.normalization import EPSILONS
from interop.text.amounts import number
from interop.text.names import some_of
from interop.training.blocks import Block
from interop.training.causes import weight_faults
from interop.training.causes.candidate import Candidate, each_and_all, fixed, powers_of_ten
from interop.training.causes.evidence import Evidence
from interop.training.prediction import StepVariant, evaluating

_MAX_BROADCAST_ROWS = 2048
_FEW_ACTIVATIONS = 16


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    reference = evidence.reference
    if evidence.stage != "layer":
        yield from _loss_faults(evidence)
        yield fixed(
            "loss-read-after-update",
            StepVariant(reference.optimizer, model=partial(_read_late, reference)),
            "the port reports each loss from after the step's update; take it from before",
        )
    yield from _dropout_faults(evidence)
    yield from _mask_faults(reference)
    if evidence.stage not in ("layer", "loss"):  # There, the search by layer finds these.
        yield from _epsilon_faults(reference)
    yield from weight_faults.candidates(reference)
    yield from _activation_faults(reference)


def _changed(reference: Reference, change: Change) -> StepVariant:
    return StepVariant(reference.optimizer, model=evaluating(reference, change))


def _dropout_faults(evidence: Evidence) -> Iterator[Candidate]:
    reference = evidence.reference
    rates, first = reference.anatomy.dropouts, evidence.tensor
    if first not in rates:
        return

    def scaled(layers: list[str], scale: float) -> StepVariant:
        return _changed(reference, Change(frozenset(layers), dropout_scale=scale))

    wanted = (
        f"the reference drops {rates[first]:.4g}, and multiplies by {1 / (1 - rates[first]):.4g}"
    )
    alike = [name for name, rate in rates.items() if rate == rates[first]]
    for layers in map(list, dict.fromkeys(map(tuple, ([first], alike, rates)))):
        summary = f"the port does not rescale what {some_of(layers)} keeps; {wanted}"
        yield fixed("dropout-differs", scaled(layers, 1.0), summary)
        guesses = [1 - rates[first], rates[first] ** 0.98, rates[first] ** 1.02]
        yield Candidate(
            "dropout-differs",
            lambda rate, layers=layers: scaled(layers, 1 / (1 - rate)),
            f"the port rescales {some_of(layers)} for a rate of {{0}}; {wanted}",
            (Unknown(guesses, below_one=True),),
        )


def _epsilon_faults(reference: Reference) -> Iterator[Candidate]:
    """A normalization after another can hide the first one's ε from the loss."""
    own = reference.anatomy.epsilons
    for layers, epsilon in product(reversed(each_and_all(own)), EPSILONS.guesses):
        if own[layers[0]] != epsilon:
            yield fixed(
                "norm-epsilon-differs",
                _changed(reference, Change(frozenset(layers), epsilon=epsilon)),
                f"the port has ε = {number(epsilon)} in {some_of(layers)}, and the reference "
                f"{number(own[layers[0]])}",
            )


def _mask_faults(reference: Reference) -> Iterator[Candidate]:
    for places in reversed(each_and_all(reference.anatomy.masked)):
        yield fixed(
            "mask-ignored",
            _changed(reference, Change(unmasked=frozenset(places))),
            f"the port ignores the mask in {some_of(places)}; leave the padding out",
        )


def _loss_faults(evidence: Evidence) -> Iterator[Candidate]:
    reference = evidence.reference
    own, outputs = reference.anatomy.loss, reference.anatomy.outputs
    if named(evidence.failing_step.block.batches.sample_weights):
        yield fixed(
            "loss-differs",
            _changed(reference, Change(ignores_sample_weights=True)),
            "the port's loss ignores the sample or class weights; multiply each term by its own",
        )
    if reference.anatomy.penalized:
        yield fixed(
            "regularizer-missing",
            _changed(reference, Change(without_penalties=True)),
            "the port leaves out the penalty on the weights; add it to the loss",
        )
    if outputs is None:
        return
    squashes: tuple[Squash, ...] = get_args(Squash) if outputs > 1 else ("sigmoid",)

    def using(loss: Loss) -> StepVariant:
        return _changed(reference, Change(loss=loss))

    def clipping(loss: Loss, form: ClipForm, limit: float) -> StepVariant:
        return using(replace(loss, clip=min(limit, 0.49), clip_form=form))

    if own is not None and own.kind in ENTROPIES:
        for squash in squashes:
            yield fixed(
                "logits-squashed-twice",
                using(replace(own, squash=squash)),
                f"the port applies {squash} before a loss that takes logits; pass it the logits",
            )
        for form in get_args(ClipForm):
            does = "adds {0} to probabilities" if form == "added" else "clips probabilities at {0}"
            yield Candidate(
                "loss-clipped",
                partial(clipping, own, form),
                f"the port {does} before the logarithm; compute the loss from the logits",
                (powers_of_ten(-15, -1),),
            )
    rows = evidence.sample.block.batches.rows.max()
    if own is not None and outputs == 1 and rows <= _MAX_BROADCAST_ROWS:
        yield fixed(
            "loss-broadcast",
            using(replace(own, broadcast=True)),
            "the port's loss pairs every output with every target, as shapes (n,) and (n, 1) do; "
            "give both the same shape",
        )
    for kind in KINDS:
        if kind in ENTROPIES:
            others = [Loss(kind)] if kind in squashes else []
        else:
            others = [Loss(kind), *(Loss(kind, squash) for squash in squashes)]
        for other in others:
            if other != own:
                wanted = f", the reference {_named(own)}" if own else "; use the model's loss"
                summary = f"the port's loss is {_named(other)}{wanted}"
                yield fixed("loss-differs", using(other), summary)


def _named(loss: Loss) -> str:
    name = f"{loss.kind} cross-entropy" if loss.kind in ENTROPIES else loss.kind
    return f"{name} of the {loss.squash} outputs" if loss.squash else name


def _activation_faults(reference: Reference) -> Iterator[Candidate]:
    activations = reference.anatomy.activations

    def using(layers: tuple[str, ...], name: str, *slope: float) -> StepVariant:
        return _changed(reference, Change(frozenset(layers), Activation(name, *slope)))

    for layers in _layer_groups(activations):
        own = [activations[layer] for layer in layers]
        wanted = some_of(dict.fromkeys(map(str, own)))
        place = f"in {some_of(layers)}, where the reference has {wanted}"
        for other in common_substitutes(own):
            if isinstance(other, Activation):
                summary = f"the port has {other} {place}"
                yield fixed("activation-differs", using(layers, *other), summary)
                continue
            guesses = list(other.guesses)
            if reference.measured:  # It is fitted only if some guess comes nearer.
                slopes = {slope for name, slope in own if name == "leaky_relu"}
                guesses += [slope * factor for slope in slopes for factor in (0.95, 1.05)]
            summary = f"the port has leaky_relu with slope {{0}} {place}"
            leaky = partial(using, layers, "leaky_relu")
            yield Candidate("activation-differs", leaky, summary, (Unknown(guesses),))
        if all(activation.name != "linear" for activation in own):
            yield fixed(
                "activation-gradient-missing",
                _changed(reference, Change(frozenset(layers), skips_derivative=True)),
                f"the port's backward pass skips the derivative of {wanted} in {some_of(layers)}; "
                "multiply by it",
            )


def _layer_groups(own: dict[str, Activation]) -> list[tuple[str, ...]]:
    """Each layer alone; those that one function may serve; and all that have an activation."""
    curved = tuple(name for name in own if own[name].name != "linear")
    # In a deep model, most layers without an activation are followed by a normalization.
    few = len(own) <= _FEW_ACTIVATIONS
    alone = [(name,) for name in own if few or name in curved or name == [*own][-1]]
    alike = (tuple(name for name in own if own[name] == each) for each in own.values())
    groups = [*alone, *(group for group in alike if len(group) > 1), curved]
    return [group for group in dict.fromkeys(groups) if group]


def _read_late(reference: Reference, block: Block, effort: Effort, gap: Gap | None) -> Evaluation:
    known = len(block.after)
    later = np.vstack([block.after, block.weights[known:]])
    value, error = reference.evaluate(block.batches, later, effort=effort).loss
    loss = Bounded(value, np.where(np.arange(len(block)) < known, error, np.inf))
    return replace(evaluating(reference)(block, effort, gap), loss=loss)
