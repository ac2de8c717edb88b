"""Quick measures of how well a recipe fits, whatever its scale and shift. They only rank.

Each is the share of the variance of a side's values that the recipe leaves unexplained.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from interop.base.arrays import Array
from interop.pipeline.images.kernels import weights_of
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.placements import Placement, Size, Span
from interop.pipeline.images.recipe import Recipe, unweighted, weighted
from interop.pipeline.images.tensors import Arrangement, content_of

_BANDS, _BAND_ROWS, _COLUMNS = 6, 5, 56
_LONG = 512
"""A longer axis is read a few samples at a time, so that the gaps between them are not."""
_CELLS, _SOURCE_CELLS = 28, 96


class Samples:
    """Scores on some of the output's pixels, each computed in full."""

    def __init__(self, picture: Picture, planes: Array) -> None:
        self._picture, self._planes = picture, planes
        self._samples: dict[Arrangement, tuple[tuple[int, ...], tuple[int, ...], Array]] = {}
        self._lowered: dict[tuple[object, ...], Array] = {}
        self._scores: dict[Recipe, float] = {}

    def score(self, recipe: Recipe) -> float:
        if recipe not in self._scores:
            self._scores[recipe] = self._score(recipe)
        return self._scores[recipe]

    def _score(self, recipe: Recipe) -> float:
        rows, columns, values = self._sampled(recipe.arrangement)
        down, across = recipe.placement
        key = (recipe.reading, recipe.arrangement, down, recipe.resampler)
        if key not in self._lowered:
            if len(self._lowered) > 64:
                self._lowered.clear()
            weights = weights_of(down, recipe.resampler, rows, block_size=_at_once(down))
            self._lowered[key] = weights.down(weighted(recipe.source(self._picture)))
        weights = weights_of(across, recipe.resampler, columns, block_size=_at_once(across))
        replayed = recipe.mixed(unweighted(weights.across(self._lowered[key])).clip(0, 255))
        inside = np.outer(_is_inside(rows, down), _is_inside(columns, across))
        if inside.sum() < 8:
            return 1.0
        x, y = _centred(replayed[:, inside]), _centred(values[:, inside])
        if not np.ptp(values, axis=(1, 2)).any():
            return round(float(np.square(x / 255).mean()), 9)  # It has no variance to explain.
        slopes = (x * y).sum(axis=1, keepdims=True) / (np.square(x).sum(axis=1, keepdims=True) + 1)
        unexplained = np.square(y - slopes * x).sum()
        if not inside.all():
            unexplained += np.square(_centred(values[:, ~inside])).sum()
        return float(unexplained / values.size)

    def _sampled(self, arrangement: Arrangement) -> tuple[tuple[int, ...], tuple[int, ...], Array]:
        if arrangement not in self._samples:
            planes = arrangement.undo(self._planes)
            down, across = content_of(planes)
            starts = np.linspace(down.start, max(down.stop - _BAND_ROWS, down.start), _BANDS)
            rows = np.unique(starts.astype(int)[:, np.newaxis] + np.arange(_BAND_ROWS))
            rows = rows[rows < planes.shape[1]]
            columns = np.unique(np.linspace(across.start, across.stop - 1, _COLUMNS).astype(int))
            values = planes[:, rows][:, :, columns].astype(float)
            values /= values.std(axis=(1, 2)).mean() or 1
            self._samples[arrangement] = tuple(rows.tolist()), tuple(columns.tolist()), values
        return self._samples[arrangement]


def _at_once(span: Span) -> int:
    return _BAND_ROWS if span.count > _LONG else _COLUMNS


def _is_inside(outputs: tuple[int, ...], span: Span) -> Array:
    positions, inside = np.array(outputs), span.inside
    return (positions >= inside.start) & (positions < inside.stop)


def _centred(values: Array) -> Array:
    return values - values.mean(axis=1, keepdims=True)


class Thumbnails:
    """Scores on grey thumbnails, which a placement that is only roughly right still fits."""

    def __init__(self, source: Array, outputs: Sequence[Array]) -> None:
        """`outputs` are one side's planes, with one arrangement or another undone."""
        self._size: Size = source.shape[1], source.shape[2]
        self._source = np.mean([_shrunk(plane, _SOURCE_CELLS) for plane in source[:3]], axis=0)
        greys = [planes.mean(axis=0, dtype=np.float32) for planes in outputs]
        cells = _centred(np.array([_shrunk(grey, _CELLS).ravel() for grey in greys], float))
        self._outputs = cells / (np.linalg.norm(cells, axis=1, keepdims=True) + 1e-30)

    def scores(self, placement: Placement) -> Array:
        """One for each of the outputs."""
        down, across = map(_overlaps, placement, self._size)
        shown = np.outer(down.sum(axis=1), across.sum(axis=1))
        image, shown = _centred(np.stack([down @ self._source @ across.T, shown]).reshape(2, -1))
        explained = np.zeros(len(self._outputs))
        if shown @ shown > 1e-6:  # The fill may have any value.
            shown /= np.linalg.norm(shown)
            image -= (image @ shown) * shown
            explained += np.square(self._outputs @ shown)
        return 1 - explained - np.square(self._outputs @ image) / (image @ image + 1e-6)


def _shrunk(plane: Array, cells: int) -> Array:
    image = Image.fromarray(np.ascontiguousarray(plane))
    return np.asarray(image.resize((cells, cells), Image.Resampling.BILINEAR))


def _overlaps(span: Span, source_length: int) -> Array:
    """The share that each cell of the source has in each cell of the output."""
    resized = np.linspace(0, span.length, _CELLS + 1)[:, np.newaxis] - span.offset
    edges = (span.first + resized * span.count / span.size) * _SOURCE_CELLS / source_length
    kept = np.array([span.first, span.first + span.count]) * _SOURCE_CELLS / source_length
    covered = (edges.clip(*kept) - np.arange(_SOURCE_CELLS)).clip(0, 1)
    return np.diff(covered, axis=0) / np.diff(edges, axis=0)
