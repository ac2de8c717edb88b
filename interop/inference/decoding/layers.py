"""Joins each layer's records along the sequence."""

from math import prod

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.inference.decoding.chain import Chain
from interop.layers.records import Shape
from interop.runs import limits
from interop.runs.prediction import shapes


def join_layers(chain: Chain) -> tuple[Tensors, list[str]]:
    """Those that cover the whole sequence, and the names of the others."""
    by_call = [shapes(call.layers) for call in chain.calls]
    size = sum(4 * prod(shape) for own in by_call for shape in own.values())
    if size > limits.MAX_BYTES:
        raise InputError(
            f"the sequence from batch {chain.number} has {size:,} bytes of layers, and the limit "
            f"is {limits.MAX_BYTES >> 30} GiB; record fewer layers or tokens"
        )
    joined, left_out = {}, []
    for name in dict.fromkeys(name for own in by_call for name in own):
        parts = [call.layers[name] for call in chain.calls if name in call.layers]
        whole = _whole(chain, parts) if name in by_call[0] else None
        if whole is None:
            left_out.append(name)
        else:
            joined[name] = whole
    return joined, left_out


def _whole(chain: Chain, parts: list[Array]) -> Array | None:
    first = parts[0]
    if first.shape[:-1] == (chain.rows, 1) and chain.counts[0] > 1:
        return None  # The last position's only.
    if len(parts) == 1 and chain.fixed:
        return first  # An encoder's.
    if len(parts) < len(chain.calls):
        return None
    found = [part.shape for part in parts]
    if (axis := _axis_with(found, chain.counts)) is not None:
        return np.concatenate(parts, axis)
    if _axis_with(found, chain.ends.tolist()) is not None:
        return parts[-1]  # The cache itself.
    if chain.fixed and all(np.array_equal(part, first) for part in parts):
        return first
    widths = {part.size / count for part, count in zip(parts, chain.counts, strict=True)}
    if len(widths) > 1 or first.size % (chain.rows * chain.counts[0]) or len(parts) == 1:
        return None
    if first.ndim == 2 and len(first) > chain.rows * chain.counts[0]:
        return None  # Several rows to a token, which a mixture sorts by expert within each call.
    # It is flat, or a lone slot lacks its axis.
    slots = zip(parts, chain.counts, strict=True)
    return np.concatenate([part.reshape(chain.rows, count, -1) for part, count in slots], 1)


def _axis_with(found: list[Shape], sizes: list[int]) -> int | None:
    """The axis that has these sizes, while no other changes. Of several, the likeliest."""
    first = found[0]
    for axis in (*reversed(range(1, len(first) - 1)), 0, len(first) - 1):
        fits = (
            shape == (*first[:axis], size, *first[axis + 1 :])
            for shape, size in zip(found, sizes, strict=True)
        )
        if len(first) > 1 and all(fits):
            return axis
    return None
