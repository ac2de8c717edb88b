"""Candidates in which the port computes another function than the model and its loss."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from interop.causes.candidate import Candidate, Unknown, fixed, listed, powers_of_ten
from interop.causes.evidence import Evidence
from interop.checks.blocks import Block
from interop.checks.theory import Theory
from interop.experiment import spec
from interop.models.activations import Activation
from interop.models.losses import ENTROPIES, KINDS, ClipForm, Loss, Squash
from interop.models.protocol import Change, Effort, Evaluation, Reference
from interop.numerics.rounding import FLOOR, Bounded

_SLOPES = Unknown([0.01, 0.1, 0.2, 0.3])
_MAX_BROADCAST_ROWS = 2048


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    reference = evidence.reference
    yield from _loss_faults(evidence)
    yield from _tensor_faults(reference)
    yield from _activation_faults(reference)
    yield fixed(
        "loss-read-after-update",
        Theory(reference.rule, model=partial(_read_late, reference)),
        "the port reports each loss from after the step's update; take it from before",
    )


def _changed(reference: Reference, change: Change) -> Theory:
    def model(block: Block, effort: Effort) -> Evaluation:
        return reference.evaluate(block.batches, block.weights, change, effort)

    return Theory(reference.rule, model=model)


def _loss_faults(evidence: Evidence) -> Iterator[Candidate]:
    reference = evidence.reference
    own = reference.loss
    squashes: tuple[Squash, ...] = get_args(Squash) if reference.outputs > 1 else ("sigmoid",)

    def using(loss: Loss) -> Theory:
        return _changed(reference, Change(loss=loss))

    def clipping(loss: Loss, form: ClipForm, limit: float) -> Theory:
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
    rows = evidence.excerpt.block.batches.rows.max()
    if own is not None and reference.outputs == 1 and rows <= _MAX_BROADCAST_ROWS:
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
    own = reference.activations
    groups: list[tuple[str, ...]] = [(name,) for name in own]
    # One function may serve several layers.
    for activation in dict.fromkeys(own.values()):
        alike = tuple(name for name in own if own[name] == activation)
        groups += [alike] if len(alike) > 1 else []
    curved = tuple(name for name in own if own[name].name != "linear")

    def using(layers: tuple[str, ...], name: str, *slope: float) -> Theory:
        return _changed(reference, Change(frozenset(layers), Activation(name, *slope)))

    for layers in dict.fromkeys([*groups, curved] if curved else groups):
        wanted = listed(dict.fromkeys(str(own[name]) for name in layers))
        place = f"in {listed(layers)}, where the reference has {wanted}"
        for name in get_args(spec.Activation):
            theory = partial(using, layers, name)
            if name == "leaky_relu" and any("relu" in own[layer].name for layer in layers):
                summary = f"the port has leaky_relu with slope {{0}} {place}"
                yield Candidate("activation-differs", theory, summary, (_SLOPES,))
            elif name == "leaky_relu":
                for slope in _SLOPES.guesses:
                    summary = f"the port has {Activation(name, slope)} {place}"
                    yield fixed("activation-differs", theory(slope), summary)
            elif any(own[layer].name != name for layer in layers):
                summary = f"the port has {Activation(name)} {place}"
                yield Candidate("activation-differs", theory, summary)
        if set(layers) <= set(curved):
            yield fixed(
                "activation-gradient-missing",
                _changed(reference, Change(frozenset(layers), skips_derivative=True)),
                f"the port's backward pass skips the derivative of {wanted} in {listed(layers)}; "
                "multiply by it",
            )


def _tensor_faults(reference: Reference) -> Iterator[Candidate]:
    shapes = reference.packing.shapes
    square = [name for name, it in shapes.items() if len(it) > 1 and it[-1] == it[-2] > 1]
    for names in _each_and_all(square):
        for back in (True, False):
            yield fixed(
                "weights-transposed",
                Theory(reference.rule, model=partial(_transposed, reference, names, back)),
                f"the port uses {listed(names)} transposed; the reference computes x @ kernel, "
                "with the kernel as (inputs, outputs)",
            )
    for names in _each_and_all([name for name in shapes if name.endswith(("/bias", "/beta"))]):
        for trained in (False, True):
            yield fixed(
                "bias-missing",
                Theory(reference.rule, model=partial(_without, reference, names, trained)),
                f"the port leaves {listed(names)} out of the forward pass; add it",
            )


def _each_and_all(names: list[str]) -> list[list[str]]:
    return [[name] for name in names] + ([names] if len(names) > 1 else [])


def _transposed(
    reference: Reference, names: list[str], back: bool, block: Block, effort: Effort
) -> Evaluation:
    """With `back`, the gradient returns through the transpose too, as autodiff has it."""
    order = np.arange(block.packing.size)
    for name in names:
        columns = block.packing.columns[name]
        order[columns] = order[columns].reshape(block.packing.shapes[name]).swapaxes(-1, -2).ravel()
    evaluation = reference.evaluate(block.batches, block.weights[:, order], effort=effort)
    if not back:
        return evaluation
    return replace(evaluation, gradient=Bounded(*(it[:, order] for it in evaluation.gradient)))


def _without(
    reference: Reference, names: list[str], trained: bool, block: Block, effort: Effort
) -> Evaluation:
    """With `trained`, a hand-written backward pass still gives the unused bias a gradient."""
    kept = ~block.packing.mask(names)
    evaluation = reference.evaluate(block.batches, block.weights * kept, effort=effort)
    if trained:
        return evaluation
    value, error = evaluation.gradient
    return replace(evaluation, gradient=Bounded(value * kept, error * kept + FLOOR))


def _read_late(reference: Reference, block: Block, effort: Effort) -> Evaluation:
    known = len(block.after)
    later = np.vstack([block.after, block.weights[known:]])
    value, error = reference.evaluate(block.batches, later, effort=effort).loss
    loss = Bounded(value, np.where(np.arange(len(block)) < known, error, np.inf))
    return replace(reference.evaluate(block.batches, block.weights, effort=effort), loss=loss)
