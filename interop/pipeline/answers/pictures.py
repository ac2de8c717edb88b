"""Both sides' boxes on their source, for the page."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from interop.base.exhibits import LONGEST_SIDE, BoxPair
from interop.pipeline.answers.batch import Batch
from interop.pipeline.answers.boxes import BOX
from interop.pipeline.answers.geometry import corners, likely_form
from interop.pipeline.sources import kind_of
from interop.system.images import open_image

_LARGEST_FRACTION = 2
"""Boxes that end before this are given as fractions of the image."""


def _image_at(batch: Batch, row: int) -> Path | None:
    source = batch.source_at(row)
    return source if isinstance(source, Path) and kind_of(source) == "image" else None


def size_of_source(batch: Batch, row: int) -> tuple[int, int] | None:
    if path := _image_at(batch, row):
        with open_image(path) as image:
            return image.size
    return None


def box_pair(batch: Batch, row: int) -> BoxPair:
    """The port's numbers are drawn as the reference's are read."""
    pair, path = batch.pairs[row], _image_at(batch, row)
    form = likely_form(pair.expected[BOX])
    reference, port = (
        corners(np.nan_to_num(side[BOX], posinf=0, neginf=0), form)
        for side in (pair.expected, pair.actual)
    )
    extent = np.concatenate([reference, port]).reshape(-1, 2).max(axis=0, initial=1e-6)
    size = np.array(size_of_source(batch, row) or extent.clip(min=extent.max() / 4))
    zoom = LONGEST_SIDE / size.max() if path is None else min(1, LONGEST_SIDE / size.max())
    width, height = (max(1, round(side * zoom)) for side in size)
    are_fractions = (reference if len(reference) else port).max(initial=0) < _LARGEST_FRACTION
    scale = np.tile(np.array([width, height]) / (1 if path and are_fractions else size), 2)
    picture = Image.new("RGB", (width, height), "white")
    if path:
        # If its header was whole and its pixels are not, the boxes still show.
        with suppress(OSError), open_image(path) as image:
            picture = image.convert("RGB").resize((width, height))
    name = path.name if path else f"row {row} of prediction {batch.answered.batch}"
    return BoxPair(name, np.asarray(picture), reference * scale, port * scale)
