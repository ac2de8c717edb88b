"""Settles from a run's first step how it holds the model's tensors and state."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from interop.base.errors import InputError, errors_in
from interop.base.remarks import Caution
from interop.matching.tensors import Matching, best_matchings, same_start
from interop.models.protocol import Model, Reference
from interop.optimizers.chain import Memory
from interop.runs.reader import Run
from interop.training.blocks import batches_of, read_blocks
from interop.training.prediction import StepVariant, evaluating, predict_with_second_look

_MOST_TRIALS = 8


def match_run(run: Run, model: Model) -> tuple[Reference, Matching, list[Caution]]:
    """The reference for this run, the matching of its tensors, and warnings where it is a guess."""
    steps = next(run.blocks(size=1))
    first, batch = steps.weights, batches_of(run, model, 0, steps)
    packing = model.packing_for(batch)
    with errors_in(run.folder):
        options = best_matchings(first, packing, model.start)

    references: dict[int, Reference] = {}

    def reference_for(matching: Matching) -> Reference:
        if (key := id(matching.pairs)) not in references:
            references[key] = model.reference_for(replace(batch, weights=matching.convert(first)))
        return references[key]

    def passed(matching: Matching) -> tuple[int, int]:
        """Whether the first step passes, and if not, how many of its stages do."""
        reference = reference_for(matching)
        block = next(read_blocks(run, model, reference, matching))[:1]
        variant = StepVariant(reference.optimizer)
        return predict_with_second_look(variant, evaluating(reference), block, Memory()).passed

    def fits_first_step(matching: Matching) -> bool:
        return passed(matching)[0] > 0

    matching, warnings = _furthest([*options, *filter(None, [options[0].fallback])], passed), []
    if matching.guesses or any(option.layout != matching.layout for option in options):
        warnings.append(Caution("layout-guessed", guesses=[matching.layout, *matching.guesses]))
    if doubtful := matching.doubts(first, model.start):
        warnings.append(Caution("matched-by-order", names=doubtful))
    own = matching.convert(first)
    state = {name: model.start[name] for name in own if name in packing.state}
    moved = [name for name in own if not same_start(own[name][0], model.start[name])]
    if state.keys() & moved:
        # A forward pass moves the averages, and most loops record after it.
        late = replace(matching, earlier_state=state)
        if state.keys() >= {*moved}:  # Where each batch is the same, both ways may fit.
            is_late = fits_first_step(late) or not fits_first_step(matching)
        else:
            is_late = not fits_first_step(matching) and fits_first_step(late)
        matching = late if is_late else matching
    return reference_for(matching), matching, warnings


def _furthest(options: list[Matching], passed: Callable[[Matching], tuple[int, int]]) -> Matching:
    """The matching that gets furthest through the first step, which a fault may still stop."""
    best, reached = options[0], (0, 0)
    for option in options[:_MOST_TRIALS] if len(options) > 1 else ():
        with suppress(InputError):  # Under a wrong one, a recorded dropout may match no layer.
            if (own := passed(option)) > reached:
                best, reached = option, own
        if reached[0]:
            break
    return best
