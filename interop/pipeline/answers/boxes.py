"""Finds the boxes in a row's answer, however it spells them, and measures their overlaps."""

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.pipeline.answers.spelling import meaning
from interop.pipeline.elements import is_float, is_whole
from interop.runs.answers import is_text
from interop.text.names import fold

BOX, SCORE, LABEL = "box", "score", "label"
"""A row with boxes has the first of these parts, of shape (n, 4). All of its parts have n items."""

_MANY, _PIXELS = 6, 20
_SIDES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("left", "top", "right", "bottom"),
    ("left", "top", "width", "height"),
    ("x", "y", "width", "height"),
    ("x", "y", "w", "h"),
    ("cx", "cy", "w", "h"),
)


def as_boxes(parts: Tensors, *, is_expected: bool = False) -> Tensors | None:
    """None if it holds no boxes. With `is_expected`, the other side is known to hold some."""
    parts = _with_sides_joined(parts)
    named = [name for name in parts if means_boxes(name)]
    if len(parts) == 1:
        (lone,) = parts.values()
        if table := _from_table(lone, is_expected or bool(named)):
            return table
    if not named and all(name.isdigit() or not name for name in parts):
        named = [name for name in parts if _may_be_boxes(parts[name], is_expected, len(parts) > 1)]
    if len(named) != 1:
        return None
    boxes = parts[named[0]]
    if is_text(boxes) or boxes.size % 4 or (boxes.ndim > 1 and boxes.shape[-1] != 4 and boxes.size):
        return None
    found = {BOX: boxes.reshape(-1, 4)}
    count = len(found[BOX])
    for name, values in parts.items():
        if name == named[0]:
            continue
        if values.size == count:
            values = values.reshape(count)
        elif values.shape[:1] != (count,):
            if count != 1 or not values.size:
                return None
            values = values[None]
        role = _role(name, values)
        found[name if role in found else role] = values
    return found


def means_boxes(name: str) -> bool:
    last = fold(name.rpartition(".")[2])
    return meaning(last) == BOX or last.endswith(("box", "boxes"))


def _with_sides_joined(parts: Tensors) -> Tensors:
    by_ending = {fold(name.rpartition(".")[2]): name for name in parts}
    for sides in _SIDES:
        names = [by_ending[side] for side in sides if side in by_ending]
        values = [parts[name].ravel() for name in names if not is_text(parts[name])]
        if len(values) == 4 and len(set(map(len, values))) == 1:
            others = {name: part for name, part in parts.items() if name not in names}
            return {BOX: np.stack(values, axis=1), **others}
    return parts


def _may_be_boxes(values: Array, is_expected: bool, has_company: bool) -> bool:
    if is_expected and has_company and values.shape == (4,):
        values = values[None]
    if is_text(values) or values.ndim != 2 or values.shape[1] != 4:
        return False
    if is_expected or not values.size:
        return True
    if np.allclose(values.sum(axis=1), 1, atol=1e-3):  # The probabilities of four classes.
        return False
    return bool((values[:, 2:] > 0).all()) if has_company else _are_corners(values)


def _are_corners(values: Array) -> bool:
    """A few small numbers may look so by chance."""
    is_telling = len(values) >= _MANY or values.max(initial=0) > _PIXELS or not values.size
    return is_float(values) and is_telling and bool((values[:, 2:] >= values[:, :2]).all())


def _from_table(table: Array, is_expected: bool) -> Tensors | None:
    """From an array with a box, a score and perhaps a class in each row."""
    if table.ndim == 1 and is_expected and table.size % 6 == 0:
        table = table.reshape(-1, 6)
    if not is_float(table) or table.ndim != 2 or table.shape[1] not in (5, 6):
        return None
    if table.size and np.allclose(table.sum(axis=1), 1, atol=1e-3):
        return None
    orders: list[tuple[int, int, int | None]] = [(0, 4, None), (1, 0, None)]
    if table.shape[1] == 6:
        orders = [(0, 4, 5), (0, 5, 4), (2, 1, 0), (2, 0, 1), (1, 5, 0)]
    for start, score, label in orders:
        found = {BOX: table[:, start : start + 4], SCORE: table[:, score]}
        if label is not None:
            found[LABEL] = table[:, label]
        are_scores = bool(((found[SCORE] > 0) & (found[SCORE] <= 1)).all())
        if label is None:
            fits = are_scores and (is_expected or _are_corners(found[BOX]))
        else:
            is_fraction = not is_whole(found[SCORE])
            fits = is_whole(found[LABEL]) and (are_scores or (is_expected and is_fraction))
        if fits:
            return found
    return None


def _role(name: str, values: Array) -> str:
    if name.isdigit() and values.ndim == 1:
        is_score = is_float(values) and not (values.size and is_whole(values))
        return SCORE if is_score else LABEL
    last = meaning(name.rpartition(".")[2])
    if last not in (SCORE, LABEL):
        return name
    is_plain = values.ndim == 1 and not (last == SCORE and is_text(values))
    return last if is_plain else f"list of {last}s"


def taken(parts: Tensors, items: Array | list[int]) -> Tensors:
    return {name: values[items] for name, values in parts.items()}


def overlaps(box: Array, boxes: Array) -> Array:
    """Intersection over union, of corners."""
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    shared = sides.clip(min=0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) - shared
    return np.divide(shared, union, out=np.zeros(len(boxes)), where=union > 0)
