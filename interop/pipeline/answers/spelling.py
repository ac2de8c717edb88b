"""One answer has many spellings. This reads each as rows, with an array for each named part."""

from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.pipeline.elements import is_float
from interop.runs.answers import TEXT, is_text
from interop.text.names import fold

Column = Array | list["Column"]
"""All that the answers hold under one name. It is a list only where lengths differ."""
Columns = dict[str, Column]

_SYNONYMS = {
    "box": ("bbox", "boundingbox", "bound", "rect", "rectangle", "xyxy"),
    "score": ("confidence", "conf", "probability", "prob"),
    "label": ("class", "cls", "classid", "labelid", "classname", "category", "index", "indice"),
}


def meaning(name: str) -> str:
    """The same for `Boxes`, `box` and `bbox`."""
    words = []
    for word in map(fold, name.split(".")):
        singulars = {word, word.removesuffix("s"), word.removesuffix("es"), word[:-3] + "y"}
        known = (key for key, others in _SYNONYMS.items() if singulars & {key, *others})
        words.append(next(known, word.removesuffix("s")))
    return ".".join(words)


def columns_of(answers: Tensors, rows: int, *, is_tuple: bool = False) -> Columns:
    """A list of dicts becomes a dict of lists. The parts of a tuple are named "0", "1", ..."""
    tree: dict[str | None, Any] = {}
    for name, values in answers.items():
        node = tree
        for key in name.split(".") if name else ():
            node = node.setdefault(key, {})
        node[None] = values
    return _columns(tree, rows, is_tuple)


def _columns(node: dict[str | None, Any], rows: int, is_tuple: bool = False) -> Columns:
    """`rows` is the length that a list must have here, or 1 if any will do."""
    is_list = list(node) == [str(index) for index in range(len(node))]
    if is_list and rows in (1, len(node)) and not is_tuple:
        items = [_columns(item, rows=1) for item in node.values()]
        if _are_alike(items):
            names = {name: None for item in items for name in item if not _is_blank(item)}
            return {
                name: _stacked([item.get(name, np.empty(0)) for item in items])
                for name in names or items[0]
            }
    columns: Columns = {"": node[None]} if None in node else {}
    for key, part in node.items():
        if key is not None:
            for name, column in _columns(part, rows).items():
                columns[f"{key}.{name}" if name else key] = column
    return columns


def _is_blank(item: Columns) -> bool:
    return list(item) == [""] and not size_of(item[""])


def _are_alike(items: list[Columns]) -> bool:
    """Whether they are the items of a list, and not the parts of a tuple."""
    forms: dict[str, set[tuple[bool, bool, int]]] = {}
    for item in items:
        for name, column in item.items():
            if isinstance(column, np.ndarray) and (column.size or column.ndim > 1):
                # In a list of dicts, Python may give 0 for one item and 0.5 for the next.
                form = is_text(column), is_float(column) and not name, column.ndim
                forms.setdefault(name, set()).add(form)
    if len(forms.get("", ())) == 2 and all(np.shape(item.get("", ())) == (4,) for item in items):
        return len({form[0] for form in forms[""]}) == 1  # A box that is clipped all round.
    return all(len(own) == 1 for own in forms.values())


def _stacked(items: list[Column]) -> Column:
    arrays = [item for item in items if isinstance(item, np.ndarray)]
    if len(arrays) == len(items) and len({(one.shape, is_text(one)) for one in arrays}) == 1:
        return np.stack(arrays)
    return items


def size_of(column: Column) -> int:
    return sum(map(size_of, column)) if isinstance(column, list) else column.size


def has_rows(column: Column, rows: int) -> bool:
    return len(column) == rows if isinstance(column, list) else column.shape[:1] == (rows,)


def rows_of(columns: Columns, rows: int) -> list[Tensors]:
    """Each column has so many rows. One row may come without its batch axis."""
    found: list[Tensors] = [{} for _ in range(rows)]
    for name, column in columns.items():
        for row, parts in enumerate(found):
            parts |= _parts(name, _item(column, row) if has_rows(column, rows) else column)
    return found


def _item(column: Column, index: int) -> Column:
    return column[index] if isinstance(column, list) else column[index, ...]


def _parts(name: str, column: Column) -> Tensors:
    if not isinstance(column, list):
        return {name: column}
    if not size_of(column):
        return {name: np.empty(0)}
    leaves = _leaves(column)
    if any(map(is_text, leaves)):
        leaves = [leaf.astype(TEXT) for leaf in leaves]
    values = np.concatenate([leaf.ravel() for leaf in leaves if leaf.size])
    return {name: values, lengths_of(name): np.array([leaf.size for leaf in leaves])}


def lengths_of(name: str) -> str:
    """Lists of several lengths within one row are joined, and this part says where they end."""
    return f"{name} (lengths)"


def _leaves(column: Column) -> list[Array]:
    if isinstance(column, list):
        return [leaf for item in column for leaf in _leaves(item)]
    return [column]
