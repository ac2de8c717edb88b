"""What the comparison of one source gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.pipeline.images import summaries
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.recipe import Recipe
from interop.text.names import quoted


@dataclass(frozen=True)
class Difference:
    cause: Cause
    alone: Callable[[Picture], Array] | None = None
    """Makes the planes that have this difference and no other. The default is the port's own."""
    is_telling: bool = True
    """Whether this source shows all of it. One that is enlarged shows no antialiasing."""


@dataclass(frozen=True)
class Outcome:
    share: float
    faults: list[Difference] = field(default_factory=list)
    allowed: list[Difference] = field(default_factory=list)


def unknown(picture: Picture, expected: Array, actual: Array, recipe: Recipe | None) -> Difference:
    if expected.shape == actual.shape:
        errors = np.nan_to_num(np.abs(actual.astype(float) - expected), nan=np.inf)
        channel, y, x = worst = np.unravel_index(errors.argmax(), errors.shape)
        how = f"{actual[worst]:.6g} in channel {channel} at x = {x}, y = {y}"
        how += f", and Python {expected[worst]:.6g}"
    else:
        own, theirs = ("{2}×{1}×{0}".format(*planes.shape) for planes in (actual, expected))
        how = f"{own} values, and Python {theirs}"
    summary = f"for {quoted(picture.path.name)}, the port has {how}"
    if recipe:
        summary += f". Python {summaries.described(recipe)}"
    return Difference(Cause("unknown", summary))
