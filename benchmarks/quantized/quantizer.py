"""What the benchmark needs of a runtime."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

from interop.base.arrays import Array

Fault = dict[Any, str]
"""For a layer of the model, the key of its fault in `benchmarks.layers.planted`."""


class Rounded(NamedTuple):
    """A tensor that a file computes in integers."""

    name: str
    values: Array
    """Dequantized, with an image's channels first."""
    step: float
    zero: int


class Quantizer(Protocol):
    name: str
    forms: list[str]
    """The first rounds what it computes, and `rounded` can read its files."""
    forms_for_faults: list[str]

    def can_plant(self, key: str, layer: Any) -> bool: ...

    def plant(self, fault: Fault) -> None:
        """Later calls write the model with this fault, which may be none."""

    def write_float(self) -> Path: ...

    def write(self, form: str, calibration: list[Array]) -> Path: ...

    def write_with_range(self, calibration: list[Array], tensor: Rounded, factor: float) -> Path:
        """In the first form, with the range of one tensor multiplied by the factor."""

    def rounded(self, path: Path, inputs: Array) -> list[Rounded]:
        """Empty for the forms that the runtime's own debugger does not take."""
