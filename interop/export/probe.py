"""The inputs that every target is tried on: the user's own rows, if any, and then seeded ones."""

from math import ceil, prod

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.export.interface import Slot
from interop.export.original import Original

FLAT_ROWS, OTHER_ROWS, LARGE_ROW = 256, 8, 4096
"""How many seeded rows a model of one flat input gets, and any other. A large row gets 2."""
MAX_NUMBERS = 1 << 21
"""Flat training rows beyond this many numbers in the widest layer are thinned evenly."""
FREE_SIZE = 32


def make_probe(original: Original, given: Tensors) -> tuple[Tensors, Array]:
    """The batch, and the numbers of the given rows that it begins with."""
    own, weights = list(given.values()), original.network.start
    slots = original.declared or [
        Slot(name, {"f": "float32", "b": "bool"}.get(tensor.dtype.kind, "int64"), (None,))
        for name, tensor in given.items()
    ]
    if not slots:
        raise InputError("it does not say what inputs it takes; give a few with --data FILE.npz")
    for slot in slots:
        if not slot.type.startswith(("float32", "int", "uint", "bool")):
            raise InputError(f"its input {slot.name!r} is {slot.type}, not float32 or integers")
    shapes = [tuple(size or FREE_SIZE for size in tensor.shape[1:]) for tensor in own or slots]
    embeddings = [weight for name, weight in weights.items() if "/embeddings" in name]
    words = min(map(len, embeddings), default=0)
    # Keras lets an input of floats index an embedding.
    all_ids = bool(words) and all(slot.type == "float32" for slot in slots)
    flat = len(slots) == 1 == len(shapes[0]) and slots[0].type == "float32" and not words
    seeded = FLAT_ROWS if flat else 2 if sum(map(prod, shapes)) > LARGE_ROW else OTHER_ROWS
    widest = max((max(weight.shape, default=1) for weight in weights.values()), default=1)
    most = max(MAX_NUMBERS // widest, FLAT_ROWS) if flat else seeded
    fixed = slots[0].shape[0]
    most = fixed // 2 if fixed else most
    total = len(own[0]) if own else 0
    taken = np.arange(0, total, max(1, ceil(total / max(most, 1))))[:most]
    kept, count = [values[taken] for values in own], len(taken)
    random, batch = np.random.RandomState(0), {}
    for place, slot in enumerate(slots):
        shape = (fixed - count if fixed else seeded, *shapes[place])
        whole = slot.type != "float32" or (all_ids and len(shape) == 2)
        if own:
            values = np.concatenate([kept[place], _like(random, own[place], shape, whole)])
        elif whole:
            top = {"bool": 2, "uint8": 256}.get(slot.type, words or 2)
            values = random.randint(1 if top > 2 else 0, top, shape)
            if len(shape) == 2:
                values[1::2, (shape[1] + 1) // 2 :] = 0  # Padding, in some rows.
        else:
            values = random.standard_normal(shape)
        batch[slot.name if len(slots) > 1 else [*given, ""][0]] = values.astype(slot.type)
    return batch, taken


def _like(random: np.random.RandomState, own: Array, shape: tuple[int, ...], whole: bool) -> Array:
    if whole:
        return random.randint(int(own.min()), int(own.max()) + 1, shape)
    # Half lie in each feature's range. The others go a little beyond it, and around a constant
    # feature, to use every weight.
    axis = 0 if own.ndim == 2 else None
    low, high = own.min(axis).astype(float), own.max(axis).astype(float)
    beyond = (np.arange(shape[0]) >= shape[0] // 2).reshape(-1, *[1] * (own.ndim - 1))
    margin = beyond * np.where(high > low, (high - low) / 4, 1)
    return random.uniform(low - margin, high + margin, shape)
