"""One batch of inference. Read from a run, its layers and weights stay on disk until asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Arrays, Shapes, Tensors
from interop.base.errors import InputError
from interop.runs.sources import StoredSource


@dataclass(frozen=True, eq=False)
class Prediction:
    """Every group is in the order recorded. The arrays need not share a first axis."""

    inputs: Arrays
    outputs: Arrays
    """Empty if the port gave none."""
    layers: Mapping[str, Array] = field(default_factory=dict)
    weights: Mapping[str, Array] = field(default_factory=dict)
    trained_steps: int | None = None
    """How many steps the run had trained when it was made, if its file says so."""
    sources: Sequence[StoredSource] = ()
    answers: Tensors = field(default_factory=dict)
    """As `read_answers` gives them. Empty if none were recorded."""
    continues: bool = False
    """Whether it decodes on from the one before it, and so holds only the new tokens."""


class Place(NamedTuple):
    """Where a tensor lies in its file."""

    offset: int
    dtype: str
    shape: tuple[int, ...]


class StoredTensors(Mapping[str, Array]):
    """Tensors by name. Each lookup reads one from the file, and nothing is kept."""

    def __init__(self, path: Path, places: dict[str, Place]) -> None:
        self.path = path
        self.places = places

    def __getitem__(self, name: str) -> Array:
        offset, dtype, shape = self.places[name]
        try:
            return np.fromfile(self.path, dtype, prod(shape), offset=offset).reshape(shape)
        except (OSError, ValueError):
            raise InputError(f"{self.path} changed while it was being read") from None

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


def shapes(tensors: Mapping[str, Array]) -> Shapes:
    """The shape of each tensor. For those of a run, it reads no values."""
    described = tensors.places if isinstance(tensors, StoredTensors) else tensors
    return {name: entry.shape for name, entry in described.items()}
