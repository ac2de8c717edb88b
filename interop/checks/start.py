"""The weights stage: whether the port starts where the reference does."""

from interop.arrays import Array
from interop.causes.candidate import listed
from interop.checks.matching import same_start, starting_weights
from interop.checks.theory import Comparison
from interop.models.protocol import Reference
from interop.verdict import Cause, Divergence, Finding


def start_finding(reference: Reference, first: Array) -> Finding | None:
    """`first` holds the port's weights at step 0, as one packed row."""
    packing = reference.packing
    comparison = Comparison(starting_weights(packing.pack(reference.start, 1)), first)
    shares = packing.largest(comparison.share[0])
    differing = [name for name, share in zip(packing.names, shares, strict=True) if share > 1]
    if not differing:
        return None
    name = differing[0]
    mismatch = comparison.mismatch(0, packing.columns[name], packing.shapes[name])
    port = packing.unpack(first)
    if all(_is_transposed(port[name][0], reference.start[name]) for name in differing):
        cause = Cause(
            "weights-transposed",
            f"the port holds {listed(differing)} transposed, unlike its other kernels; "
            "keep them all in one layout",
            ("initial-weights-differ",),
        )
    else:
        cause = Cause(
            "initial-weights-differ",
            f"the port starts with other values in {listed(differing)}; load those that "
            "`tfmirror weights` saves, or accept any start with --any-start",
        )
    return Finding(Divergence(0, "weights", name, mismatch), cause)


def _is_transposed(port: Array, model: Array) -> bool:
    return model.ndim == 2 and model.shape[0] == model.shape[1] and same_start(port.T, model)
