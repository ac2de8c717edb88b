"""The weights stage: whether the port starts where the reference does."""

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Cause, Divergence, Finding
from interop.matching.rounded import rounded_form
from interop.matching.tensors import same_start, starting_weights
from interop.numerics.comparison import Comparison
from interop.numerics.packing import Packing
from interop.text.names import some_of


def start_finding(packing: Packing, start: Tensors, first: Array) -> Finding | None:
    """`first` holds the port's weights at step 0, as one packed row."""
    own = packing.pack({name: start[name] for name in packing.names}, 1)
    comparison = Comparison(packing, starting_weights(own), first)
    differing = comparison.failing(0)
    if not differing:
        return None
    name = differing[0]
    mismatch = comparison.mismatch(0, name)
    port = packing.unpack(first)
    if all(_is_transposed(port[name][0], start[name]) for name in differing):
        cause = Cause(
            "weights-transposed",
            f"the port holds {some_of(differing)} transposed, unlike its other kernels; "
            "keep them all in one layout",
            ("initial-weights-differ",),
        )
    elif form := rounded_form({name: port[name][0] for name in differing}, start):
        cause = Cause(
            "weights-rounded",
            f"the port holds {some_of(differing)} {form}; load the reference's own values, "
            "or round the reference's likewise to check the rest",
        )
    else:
        cause = Cause(
            "initial-weights-differ",
            f"the port starts with other values in {some_of(differing)}; load those that "
            "`tfmirror weights` saves, or accept any start with --any-start",
        )
    return Finding(Divergence(0, "weights", name, mismatch), cause)


def _is_transposed(port: Array, model: Array) -> bool:
    return model.ndim == 2 and model.shape[0] == model.shape[1] and same_start(port.T, model)
