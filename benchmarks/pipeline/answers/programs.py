"""What the programs here have in common: a reference, its batches, and a port with settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import interop
from benchmarks.pipeline.trials import Trial
from interop.base.arrays import Array

Settings = dict[str, Any]
Row = dict[str, Any]
"""One source's answer, by part. A lone part is named ""."""
Planted = tuple[str, Settings]
"""A fault's id, and the settings that it changes."""

_VISIBLE = 1e-3


@dataclass(frozen=True)
class Arithmetic:
    """A port's: plain loops, which add one by one."""

    dtype: type[np.floating[Any]]

    def of(self, values: Any) -> Array:
        return np.asarray(values, self.dtype)

    def sum(self, values: Array, axis: int = -1) -> Array:
        return np.take(np.cumsum(values, axis=axis, dtype=self.dtype), [-1], axis=axis)

    def activate(self, values: Array, functions: Sequence[str]) -> Array:
        values = self.of(values)
        for function in functions:
            if function == "sigmoid":
                values = 1 / (1 + np.exp(-values))
            else:
                terms = np.exp(values - values.max(axis=-1, keepdims=True))
                values = terms * (1 / self.sum(terms))
        return values


FLOAT32, FLOAT64 = Arithmetic(np.float32), Arithmetic(np.float64)


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: Any
    outputs: Any
    sources: Sequence[str | tuple[int, int]] | None = None
    """Texts, or the widths and heights of images."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    name: str
    postprocess: Callable[..., Any]
    batches: Sequence[Batch]
    port: Callable[[Batch, Settings, Arithmetic], list[Row]]
    settings: Settings
    """Those with which the port is right."""
    faults: Sequence[Planted]
    spellings: Sequence[Callable[[list[Row]], Any]] = field(default_factory=lambda: SPELLINGS)
    clashes: Callable[[Settings], bool] = lambda settings: False
    """Whether these settings leave no way to tell their faults apart."""

    def settings_with(self, faults: Sequence[Planted]) -> Settings:
        return self.settings | {key: value for _, own in faults for key, value in own.items()}

    def shows(self, faults: Sequence[Planted]) -> bool:
        """Whether they fit together, and each changes the answers, alone and beside the others."""
        keys = [key for _, changes in faults for key in changes]
        if len(set(keys)) < len(keys) or len({id for id, _ in faults}) < len(faults):
            return False
        return not self.clashes(self.settings_with(faults)) and all(
            self._differ([fault], [])
            and self._differ(faults, [other for other in faults if other is not fault])
            for fault in faults
        )

    def _differ(self, one: Sequence[Planted], other: Sequence[Planted]) -> bool:
        for batch in self.batches:
            sides = (self.port(batch, self.settings_with(own), FLOAT64) for own in (one, other))
            for rows in zip(*sides, strict=True):
                if any(_differs(rows[0][name], rows[1][name]) for name in rows[0]):
                    return True
        return False

    def trial(
        self, group: str, faults: Sequence[Planted], arithmetic: Arithmetic, spelling: int
    ) -> Trial:
        spell = self.spellings[spelling % len(self.spellings)]

        def record(recorder: interop.Recorder, folder: Path) -> None:
            for batch in self.batches:
                answers = spell(self.port(batch, self.settings_with(faults), arithmetic))
                sources = [_written(source, folder) for source in batch.sources or ()] or None
                recorder.predict(batch.inputs, batch.outputs, sources=sources, answers=answers)

        changes = [f"{key}={value}" for _, own in faults for key, value in own.items()]
        return Trial(
            group=group,
            name=", ".join([self.name, arithmetic.dtype.__name__, spell.__name__, *changes]),
            planted=tuple(id for id, _ in faults),
            reference={"postprocess": self.postprocess},
            record=record,
        )


def _differs(one: Any, other: Any) -> bool:
    one, other = np.asarray(one), np.asarray(other)
    if one.shape != other.shape or one.dtype.kind != "f" or not one.size:
        return not np.array_equal(one, other)
    return bool(np.abs(one - other).max() > _VISIBLE * np.abs(one).max())


def _written(source: str | tuple[int, int], folder: Path) -> str | Path:
    if isinstance(source, str):
        return source
    path = folder / f"{source[0]}x{source[1]}.png"
    Image.new("1", source).save(path)
    return path


def by_row(rows: list[Row]) -> Any:
    return [row.get("", row) for row in rows]


def by_part(rows: list[Row]) -> Any:
    """With C#'s names, and plain lists."""
    parts = {name.title(): [np.asarray(row[name]).tolist() for row in rows] for name in rows[0]}
    return parts.get("", parts)


def by_item(rows: list[Row]) -> Any:
    if "" in rows[0] or np.ndim(next(iter(rows[0].values()))) == 0:
        return by_row(rows)[0] if len(rows) == 1 else by_row(rows)
    names = [name.title().removesuffix("s").replace("Boxe", "Box") for name in rows[0]]
    return [
        [dict(zip(names, item, strict=True)) for item in zip(*row.values(), strict=True)]
        for row in rows
    ]


def as_floats(rows: list[Row]) -> Any:
    """One flat array of floats, where that can hold them."""
    arrays = [np.asarray(row.get("", "")) for row in rows]
    if any(array.dtype.kind == "U" or array.shape != arrays[0].shape for array in arrays):
        return by_row(rows)
    return np.ravel(arrays).astype(float) if arrays[0].size else by_row(rows)


SPELLINGS: Sequence[Callable[[list[Row]], Any]] = (by_row, by_part, by_item, as_floats)
