"""Candidates in which the port computes a batch in parts, and averages the parts' means."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import ceil

import numpy as np

from interop.base.arrays import Array, each
from interop.base.errors import InputError
from interop.models.protocol import Effort, Evaluation, Gap, Reference
from interop.numerics.rounding import ROUNDING, Bounded
from interop.optimizers.chain import Flow
from interop.optimizers.transforms import summed_by_id
from interop.runs.steps import Steps
from interop.text.names import some_of
from interop.training.blocks import Block
from interop.training.causes.candidate import Candidate, fixed
from interop.training.causes.evidence import Evidence
from interop.training.prediction import StepVariant, evaluating

Split = Callable[[int], tuple[int, ...]]
"""The sizes of the parts, for a batch of this many rows."""

_MOST_PARTS = 32
_COUNTS = range(2, 9)
_ROUND_SIZES = sorted({base << n for base in (1, 3, 5, 25) for n in range(12)})


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    reference, block = evidence.reference, evidence.failing_step.block
    rows, most = int(block.batches.rows[0]), int(evidence.sample.block.batches.rows.max())
    if evidence.stage == "layer" or rows < 2 or not _is_a_mean_of_rows(evidence):
        return
    reaches = {"loss and gradient are": (True, True), "reported loss is": (True, False)}
    if evidence.stage != "loss":
        reaches = {"gradient is": (False, True)}
    splits = {(split(rows), split(most)): split for split in reversed(list(_splits(rows, most)))}
    for (sizes, _), split in reversed(splits.items()):
        for what, reach in reaches.items() if 1 < len(sizes) <= _MOST_PARTS else ():
            yield fixed(
                "loss-mean-of-means",
                StepVariant(
                    reference.optimizer, model=partial(_in_parts, reference, split, *reach)
                ),
                f"the port's {what} the mean of the means of {_described(sizes)}; weight each part "
                "by its share of the terms that count, or sum them and divide once",
            )


def _described(sizes: tuple[int, ...]) -> str:
    if len(set(sizes)) == 1:
        rows = "one row" if sizes[0] == 1 else f"{sizes[0]} rows"
        return f"{len(sizes)} parts of {rows}, which masks or weights make unequal"
    return f"parts of {some_of(map(str, sizes))} rows"


def _splits(rows: int, most: int) -> Iterator[Split]:
    """As `torch.split`, `torch.chunk` and `numpy.array_split` make them, or one cut anywhere."""

    def of_size(size: int, rows: int) -> tuple[int, ...]:
        return tuple(min(size, rows - start) for start in range(0, rows, size))

    def chunks(count: int, rows: int) -> tuple[int, ...]:
        return of_size(ceil(rows / count), rows)

    def even(count: int, rows: int) -> tuple[int, ...]:
        return tuple(filter(None, (rows // count + (n < rows % count) for n in range(count))))

    def cut(place: int, rows: int) -> tuple[int, ...]:
        return (place, rows - place) if place < rows else (rows,)

    every = range(1, rows if rows <= _MOST_PARTS else 0)
    sizes = [*_ROUND_SIZES, *(ceil(most / count) for count in _COUNTS), *every]
    yield from (partial(of_size, size) for size in sizes)
    yield from (partial(form, count) for form in (chunks, even) for count in _COUNTS)
    yield from (partial(cut, place) for place in every)


def _is_a_mean_of_rows(evidence: Evidence) -> bool:
    """Whether the gradient is a weighted mean of two halves'. If rows meet, as in a batch
    normalization, no weighting of parts is right, and the parts themselves are the fault."""
    own = evidence.failing_step
    rows, (whole, error) = int(own.block.batches.rows[0]), own.evaluation.gradient.at(0)
    evaluate = partial(evidence.reference.evaluate, weights=own.block.weights, effort=Effort.VALUES)
    try:
        halves = _parts(own.block.batches, (rows // 2, rows - rows // 2))
        first, second = (evaluate(half).gradient.value for half in halves)
    except InputError:  # The model takes batches of one size only.
        return False
    apart, wanted = (first - second)[0], whole - second[0]
    share = apart @ wanted / (apart @ apart)
    return bool((np.abs(wanted - share * apart) <= error + ROUNDING * np.abs(apart)).all())


def _parts(step: Steps, sizes: Sequence[int]) -> Iterator[Steps]:
    total = sum(sizes)

    def part(rows: slice) -> Steps:
        def of_layer(values: Array) -> Array:
            axis = values.shape.index(total, 1) if total in values.shape[1:] else 1
            return values[(slice(None),) * axis + (rows,)]

        groups = step.inputs, step.targets, step.sample_weights
        inputs, targets, weights = (each(lambda values: values[rows], group) for group in groups)
        layers = {name: of_layer(values) for name, values in step.layers.items()}
        size = np.array([rows.stop - rows.start])
        return Steps(size, inputs, targets, {}, None, {}, weights, layers)

    return (part(slice(*ends)) for ends in pairwise(np.cumsum([0, *sizes]).tolist()))


def _in_parts(
    reference: Reference,
    split: Split,
    in_loss: bool,
    in_gradient: bool,
    block: Block,
    effort: Effort,
    gap: Gap | None,
) -> Evaluation:
    whole_effort, whole_gap = (Effort.USUAL, None) if gap and in_gradient else (effort, gap)
    whole = evaluating(reference)(block, whole_effort, whole_gap)
    steps = [
        _each_part(reference, split, block[n : n + 1], effort, gap if in_gradient else None)
        for n in range(len(block) if in_loss or effort is not Effort.FORWARD else 0)
    ]
    if in_loss:
        whole = replace(whole, loss=_stacked([[part.loss for part in step] for step in steps]))
    if not in_gradient or effort is Effort.FORWARD:
        return whole
    gradient = _stacked([[part.gradient for part in step] for step in steps])
    # Parts that are added up give dense gradients, with each id once.
    slices = summed_by_id(Flow(gradient, slices=whole.slices), block.packing) or None
    return replace(whole, gradient=gradient, kink_slack=None, squares=None, slices=slices)


def _each_part(
    reference: Reference, split: Split, step: Block, effort: Effort, gap: Gap | None
) -> list[Evaluation]:
    batches = list(_parts(step.batches, split(int(step.batches.rows[0]))))
    first_look = Effort.USUAL if gap else effort
    found = [reference.evaluate(batch, step.weights, effort=first_look) for batch in batches]
    if gap is not None:
        for place, batch in enumerate(batches):
            rest = sum(part.gradient.value[0] for n, part in enumerate(found) if n != place)
            own_gap = partial(_gap_of_one, gap, np.asarray(rest), len(found))
            found[place] = reference.evaluate(batch, step.weights, effort=effort, gap=own_gap)
    return found


def _gap_of_one(gap: Gap, rest: Array, parts: int, gradient: Array) -> Array:
    return parts * gap((gradient + rest) / parts)


def _stacked(steps: list[list[Bounded]]) -> Bounded:
    """Each step's mean of its parts."""
    values = [np.mean([part.value for part in step], 0) for step in steps]
    errors = [
        np.mean([part.error + (len(step) + 1) * ROUNDING * np.abs(part.value) for part in step], 0)
        for step in steps
    ]
    return Bounded(np.concatenate(values), np.concatenate(errors))
