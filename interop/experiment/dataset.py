"""Makes a data set from the text of a CSV file: features, targets, classes and scaling."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.experiment.cells import CellReader
from interop.experiment.classes import one_hot
from interop.experiment.sheet import Sheet, find_sheet
from interop.experiment.spec import Dataset, Loss
from interop.text.names import quoted

_CELLS_AT_ONCE = 50_000
# pandas calls a column without a name `Unnamed: 3`, and keeps that name when it saves again.
_NO_NAME = re.compile(r"(?:unnamed[:._ ]+(\d+)(?:\.\d+|_[xy]|_level_\d+)?)?", re.IGNORECASE)

log = logging.getLogger(__name__)


def parse_dataset(
    text: str,
    source: str,
    *,
    targets: Sequence[str],
    features: Sequence[str] | None,
    loss: Loss,
    standardize: bool,
    encoding_guess: str = "",
) -> Dataset:
    """`source` names the text in messages. Without `features`, every other column is one."""
    sheet = find_sheet(text, source, [*targets, *(features or ())], encoding_guess)
    target_columns = [sheet.column(name) for name in targets]
    feature_columns = _feature_columns(sheet, features, target_columns)
    width = len(feature_columns)
    if loss == "softmax_cross_entropy":
        values, lines, labels = _read(sheet, feature_columns, target_columns[0])
        outputs, output_names = one_hot(sheet, target_columns[0], labels, lines)
    else:
        values, lines, _ = _read(sheet, feature_columns + target_columns, None)
        outputs = values[:, width:]
        output_names = tuple(sheet.header[column] for column in target_columns)
        if loss != "mean_squared_error":
            _require_probabilities(sheet, target_columns, outputs, lines, loss)
    inputs = values[:, :width]
    mean, scale = _standardize(inputs) if standardize else (None, None)
    return Dataset(
        inputs=np.ascontiguousarray(inputs, np.float32),
        targets=np.ascontiguousarray(outputs, np.float32),
        feature_names=tuple(sheet.header[column] for column in feature_columns),
        output_names=output_names,
        mean=mean,
        scale=scale,
    )


def _feature_columns(sheet: Sheet, names: Sequence[str] | None, targets: list[int]) -> list[int]:
    if names is not None:
        columns = [sheet.column(name) for name in names]
    else:
        others = sorted(set(range(len(sheet.header))) - set(targets))
        columns = [column for column in others if not _NO_NAME.fullmatch(sheet.header[column])]
        sheet.require_distinct_names(columns)
        _account_for_unnamed(sheet, sorted(set(others) - set(columns)))
    for column, count in Counter(columns + targets).items():
        if count > 1:
            raise InputError(
                f"{sheet.source}: the column {quoted(sheet.header[column])} is listed twice "
                "in `features` and `targets`"
            )
    if not columns:
        raise InputError(f"{sheet.source}: every column is a target, so there is no feature")
    return columns


def _account_for_unnamed(sheet: Sheet, columns: list[int]) -> None:
    """Columns without a name are no features: they must be empty, or be a row index."""
    for column, line in _first_values(sheet, columns).items():
        if not _is_row_index(sheet, column):
            raise InputError(
                f"{sheet.place(line, column)}: the column has values but no name; "
                "name it, remove it, or list the other columns in `features`"
            )
        log.warning(
            "warning: %s: column %d has no name of its own, so it is left out as a row index; "
            "to train on it, name it",
            sheet.source,
            column + 1,
        )


def _first_values(sheet: Sheet, columns: list[int]) -> dict[int, int]:
    """For each of `columns` that is not empty, the line of its first value."""
    first: dict[int, int] = {}
    for line, cells in sheet.rows():
        if len(first) == len(columns):
            break
        first = {column: line for column in columns if cells[column].strip()} | first
    return first


def _is_row_index(sheet: Sheet, column: int) -> bool:
    """pandas and R write the index before every named column. A merge may move it later."""
    names = [_NO_NAME.fullmatch(name) for name in sheet.header[: column + 1]]
    return all(names) or (names[-1] is not None and names[-1][1] == "0")


def _read(
    sheet: Sheet, columns: list[int], label_column: int | None
) -> tuple[Array, list[int], list[str]]:
    """The numbers in `columns`, each row's line, and the text in `label_column`."""
    reader, rows = CellReader(sheet, columns), sheet.rows()
    buffer, lines, labels = bytearray(), [], []
    while block := list(islice(rows, _CELLS_AT_ONCE // len(sheet.header) + 1)):
        block_lines = [line for line, _ in block]
        cells = [row[column] for _, row in block for column in columns]
        buffer += reader.numbers(block_lines, cells).tobytes()
        lines += block_lines
        if label_column is not None:
            labels += [row[label_column] for _, row in block]
    if not lines:
        raise InputError(f"{sheet.source}: there are no rows under the header")
    return np.frombuffer(buffer, np.float64).reshape(len(lines), -1), lines, labels


def _require_probabilities(
    sheet: Sheet, columns: list[int], targets: Array, lines: list[int], loss: Loss
) -> None:
    outside = (targets < 0) | (targets > 1)
    if outside.any():
        row, column = np.unravel_index(outside.argmax(), outside.shape)
        raise InputError(
            f"{sheet.place(lines[row], columns[column])}: {loss} needs targets from 0 to 1, not "
            f"{targets[row, column]:g}; use softmax_cross_entropy for classes, or "
            "mean_squared_error for quantities"
        )


def _standardize(inputs: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Scale `inputs` in place, and return the means and scales."""
    # The mean of equal values can be a rounding away from them, so constants are found by range.
    constant = np.ptp(inputs, axis=0) == 0
    mean = np.where(constant, inputs[0], inputs.mean(axis=0))
    inputs -= mean
    scale = np.sqrt(np.einsum("ij,ij->j", inputs, inputs) / len(inputs))
    scale[scale == 0] = 1
    inputs /= scale
    return tuple(mean.tolist()), tuple(scale.tolist())
