"""Settles from a run's first step how it holds the model's tensors and state."""

from dataclasses import replace

from interop.checks.blocks import batches_of, read_blocks
from interop.checks.matching import Matching, best_matchings, same_start
from interop.checks.theory import Theory, evaluating, predict_with_second_look
from interop.errors import InputError
from interop.models.protocol import Model, Reference
from interop.optimizers.chain import Memory
from interop.runs.reader import Run
from interop.text.names import some_of


def match_run(run: Run, model: Model) -> tuple[Reference, Matching, list[str]]:
    """The reference for this run, the matching of its tensors, and warnings where it is a guess."""
    steps = next(run.blocks(size=1))
    first, batch = steps.weights, batches_of(run, model, 0, steps)
    packing = model.packing_for(batch)
    try:
        options = best_matchings(first, packing, model.start)
    except InputError as error:
        raise InputError(f"{run.folder}: {error}") from None

    references: dict[int, Reference] = {}

    def reference_for(matching: Matching) -> Reference:
        if (key := id(matching.pairs)) not in references:
            references[key] = model.reference_for(replace(batch, weights=matching.convert(first)))
        return references[key]

    def fits_first_step(matching: Matching) -> bool:
        reference = reference_for(matching)
        block = next(read_blocks(run, model, reference, matching))[:1]
        theory = Theory(reference.optimizer)
        return not predict_with_second_look(theory, evaluating(reference), block, Memory()).failure

    matching, warnings = options[0], []
    if len(options) > 1:
        matching = next(filter(fits_first_step, options), matching)
        warnings.append(
            "the matching is ambiguous: neither shapes nor starting weights tell how the port's "
            f"tensors are laid out; the layout was taken to be {matching.layout}"
        )
    if doubtful := matching.doubts(first, model.start):
        warnings.append(
            f"the matching is ambiguous: only their order tells {some_of(doubtful)} from "
            "tensors of the same shape; record them under the model's names to be sure"
        )
    own = matching.convert(first)
    state = {name: model.start[name] for name in own if name in packing.state}
    moved = [name for name in own if not same_start(own[name][0], model.start[name])]
    if state.keys() & moved and not fits_first_step(matching):
        # A forward pass moves the averages, and most loops record after it.
        late = replace(matching, earlier_state=state)
        matching = late if state.keys() >= {*moved} or fits_first_step(late) else matching
    return reference_for(matching), matching, warnings
