"""A run's steps in the reference's terms: its shapes, its layout, and float64."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.base.verdict import Stage
from interop.matching.tensors import Matching
from interop.models.protocol import Model, Reference
from interop.numerics.packing import Packing
from interop.runs.reader import Run
from interop.runs.steps import Steps


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive steps. Weights and gradients are [steps, columns] in `packing`."""

    first: int
    packing: Packing
    batches: Steps
    """Without weights, and with only the gradients that nothing is compared with."""
    weights: Array
    after: Array
    """The weights after each step. The run's last step may have none."""
    loss: Array | None
    gradient: Array | None
    with_gradient: frozenset[str]
    """The tensors whose gradient was recorded."""
    paces: dict[str, float] = field(default_factory=dict)
    """Where one side has two biases and the other their sum, each one's `Pair.pace`."""
    rounding: Array | None = None
    """What such a port's own tensors may lose in each update."""

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def has_every_gradient(self) -> bool:
        return len(self.with_gradient) == len(self.packing.trained)

    def records(self, stage: Stage) -> bool:
        recorded = {"loss": self.loss, "gradient": self.gradient, "update": self.after}
        return recorded.get(stage) is not None

    def __getitem__(self, part: slice) -> "Block":
        by_step = ("batches", "weights", "after", "loss", "gradient", "rounding")
        parts = {name: held[part] for name in by_step if (held := getattr(self, name)) is not None}
        return replace(self, first=self.first + part.indices(len(self))[0], **parts)


def batches_of(run: Run, model: Model, first: int, steps: Steps) -> Steps:
    """The steps without their weights and gradients, as the model takes them."""
    try:
        return model.in_model_shapes(replace(steps, weights={}, gradients={}))
    except InputError as error:
        raise InputError(f"{run.folder}, from step {first}: {error}") from None


def read_blocks(
    run: Run, model: Model, reference: Reference, matching: Matching
) -> Iterator[Block]:
    packing = reference.packing
    summed = {name: pair for name, pair in matching.pairs.items() if pair.twins}

    def started(first: int, steps: Steps) -> Block:
        recorded = matching.convert_gradients(steps.gradients)
        gradients = {
            name: gradient for name, gradient in recorded.items() if name not in packing.state
        }
        used = {port_name for name in gradients for port_name in matching.pairs[name].port_names}
        unused = {name: gradient for name, gradient in steps.gradients.items() if name not in used}
        rounding = {name: pair.rounding(steps.weights) for name, pair in summed.items()}
        return Block(
            first=first,
            packing=packing,
            batches=replace(batches_of(run, model, first, steps), gradients=unused),
            weights=packing.pack(matching.convert(steps.weights), len(steps)),
            after=np.empty((0, packing.size)),
            loss=None if steps.loss is None else steps.loss.astype(float),
            gradient=packing.pack(gradients, len(steps)) if gradients else None,
            with_gradient=frozenset(gradients),
            paces={name: pair.pace for name, pair in summed.items()},
            rounding=packing.pack(rounding, len(steps)) if summed else None,
        )

    late = packing.mask(matching.earlier_state)
    earlier = packing.pack(matching.earlier_state, 1)[:, late]

    def finished(block: Block, following: Array) -> Iterator[Block]:
        after = np.vstack([block.weights[1:], following]) if len(block) > 1 else following
        if matching.earlier_state:
            after, states = after.copy(), np.vstack([earlier, block.weights[:, late]])
            block.weights[:, late], after[:, late] = states[:-1], states[1 : len(after) + 1]
            earlier[:] = states[-1]
        block = replace(block, after=after)
        yield from (block[n : n + 1] for n in range(len(block))) if reference.measured else [block]

    held: Block | None = None
    for steps in run.blocks():
        block = started(held.first + len(held) if held else 0, steps)
        del steps
        if held is not None:
            yield from finished(held, block.weights[:1])
        held = block
    if held is not None:
        final = None if reference.about.averaging else final_weights(run, matching, packing)
        yield from finished(held, held.after if final is None else final)


def final_weights(run: Run, matching: Matching, packing: Packing) -> Array | None:
    """[1, columns], if they follow the last step that was recorded."""
    final = run.final_weights() if run.trained_steps == run.steps else None
    return packing.pack(matching.convert(one_step(final)), 1) if final else None


def one_step(tensors: Tensors) -> Tensors:
    return {name: values[np.newaxis] for name, values in tensors.items()}
