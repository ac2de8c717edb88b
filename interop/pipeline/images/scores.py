"""Quick measures of how well a recipe fits, whatever its scale and shift. They only rank.

Each is the share of the variance of a side's values that the recipe leaves unexplained.
"""

from bisect import bisect_left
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
_FEWEST, _HELD = 8, 64
_LONG = 512
"""A longer axis is read a few samples at a time, so that the gaps between them are not."""
_CELLS, _SOURCE_CELLS = 28, 96


class Samples:
    """Scores on some of the output's pixels, each computed in full."""

    def __init__(self, picture: Picture, planes: Array) -> None:
        self._picture, self._planes = picture, planes
        self._grids: dict[Arrangement, _Grid] = {}
        self._lowered: dict[tuple[object, ...], Array] = {}
        self._scores: dict[Recipe, float] = {}

    def score(self, recipe: Recipe) -> float:
        score = self._scores.get(recipe)
        if score is None:
            score = self._scores[recipe] = self._score(recipe)
        return score

    def _score(self, recipe: Recipe) -> float:
        if recipe.arrangement not in self._grids:
            self._grids[recipe.arrangement] = _Grid(recipe.arrangement.undo(self._planes))
        grid, (down, across) = self._grids[recipe.arrangement], recipe.placement
        key = (recipe.reading, recipe.arrangement, down, recipe.resampler)
        if key not in self._lowered:
            if len(self._lowered) > _HELD:
                self._lowered.clear()
            weights = weights_of(down, recipe.resampler, grid.rows, block_size=_at_once(down))
            self._lowered[key] = weights.down(weighted(recipe.source(self._picture)))
        weights = weights_of(across, recipe.resampler, grid.columns, block_size=_at_once(across))
        replayed = unweighted(weights.across(self._lowered[key]))
        return grid.unexplained(recipe.mixed(replayed.clip(0, 255)), recipe.placement)


class _Grid:
    """A few bands of rows and some columns, spread over what is no margin."""

    def __init__(self, planes: Array) -> None:
        down, across = content_of(planes)
        starts = np.linspace(down.start, max(down.stop - _BAND_ROWS, down.start), _BANDS)
        rows = np.unique(starts.astype(int)[:, np.newaxis] + np.arange(_BAND_ROWS))
        rows = rows[rows < planes.shape[1]]
        columns = np.unique(np.linspace(across.start, across.stop - 1, _COLUMNS).astype(int))
        self.rows, self.columns = tuple(rows.tolist()), tuple(columns.tolist())
        values = planes[:, rows][:, :, columns].astype(float)
        self._is_blank = not np.ptp(values, axis=(1, 2)).any()
        self._values = values if self._is_blank else values / values.std(axis=(1, 2)).mean()
        self._parts: dict[tuple[int, ...], tuple[Array, float]] = {}

    def unexplained(self, replayed: Array, placement: Placement) -> float:
        rows, columns = placement.rows.inside, placement.columns.inside
        top, bottom = bisect_left(self.rows, rows.start), bisect_left(self.rows, rows.stop)
        left, right = (bisect_left(self.columns, edge) for edge in (columns.start, columns.stop))
        if (bottom - top) * (right - left) < _FEWEST:
            return 1.0
        x = _centred(replayed[:, top:bottom, left:right].reshape(len(replayed), -1).astype(float))
        if self._is_blank:  # It has no variance to explain.
            return round(float(np.square(x / 255).mean()), 9)
        y, total = self._part(top, bottom, left, right)
        explained = np.einsum("ci,ci->c", x, y) ** 2 / (np.einsum("ci,ci->c", x, x) + 1e-3)
        return max(total - float(explained.sum()), 0) / self._values.size

    def _part(self, *box: int) -> tuple[Array, float]:
        """The centred values in a box, and the sum of squares of those and of the fill's."""
        if box not in self._parts:
            inside = np.zeros(self._values.shape[1:], bool)
            inside[box[0] : box[1], box[2] : box[3]] = True
            parts = [_centred(self._values[:, where]) for where in (inside, ~inside) if where.any()]
            self._parts[box] = parts[0], float(sum(np.square(part).sum() for part in parts))
        return self._parts[box]


def _at_once(span: Span) -> int:
    return _BAND_ROWS if span.kept > _LONG else _COLUMNS


def _centred(values: Array) -> Array:
    return values - values.mean(axis=1, keepdims=True)


class Thumbnails:
    """Scores on grey thumbnails, which a placement that is only roughly right still fits."""

    def __init__(self, source: Array, outputs: Sequence[Array], colours: Recipe) -> None:
        """`outputs` are one side's planes, with one arrangement or another undone.

        They mix the source's colours as the recipe `colours` does, as far as is known.
        """
        self._size: Size = source.shape[1], source.shape[2]
        shrunk = np.array([_shrunk(plane, _SOURCE_CELLS) for plane in source[:3]])
        self._source = colours.mixed(shrunk).mean(axis=0, dtype=float)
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
    edges = (span.first + resized * span.kept / span.size) * _SOURCE_CELLS / source_length
    kept = np.array([span.first, span.first + span.kept]) * _SOURCE_CELLS / source_length
    covered = (edges.clip(*kept) - np.arange(_SOURCE_CELLS)).clip(0, 1)
    return np.diff(covered, axis=0) / np.diff(edges, axis=0)
