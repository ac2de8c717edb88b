"""How far a file's layers are from the right ones. It shares no code with the check."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness.marks import Case, tally
from benchmarks.harness.report import show_beside
from benchmarks.layers.port import Port, channels_first
from benchmarks.quantized.models import SUBJECTS
from benchmarks.quantized.quantizer import Fault, Rounded
from interop.base.arrays import Array

DECIBELS = (10, 20, 30)
_MERGED = ("BatchNormalization", "ReLU")
"""A converter makes one operator of these and the layer before them."""


class Stage(NamedTuple):
    """The layers that a file computes as one."""

    layers: list[Any]
    right: Array
    planted: Array
    """In floats, with the fault."""
    rounded: Rounded
    """The file's tensor that is nearest to that."""

    @property
    def steps(self) -> float:
        """The most that the fault moves it."""
        return float(np.abs(self.planted - self.right).max() / self.rounded.step)

    @property
    def decibels(self) -> float:
        with np.errstate(divide="ignore"):
            return float(-20 * np.log10(error(self.rounded.values, self.right)))


def error(values: Array, right: Array) -> float:
    return float(np.linalg.norm(values.ravel() - right.ravel()) / np.linalg.norm(right))


def stages(model: Any, fault: Fault, inputs: Array, rounded: list[Rounded]) -> list[Stage]:
    """In order. Layers whose result the file does not round count with the next one."""
    found, layers = [], list[Any]()
    for (layer, right), (_, planted), is_kept in _results(model, fault, inputs):
        layers.append(layer)
        alike = [own for own in rounded if own.values.size == right.size]
        if is_kept and alike:
            nearest = min(alike, key=lambda own: error(own.values, planted))
            found.append(Stage(layers, right, planted, nearest))
            layers = []
    return found


def _results(model: Any, fault: Fault, inputs: Array) -> Iterator[tuple[Any, Any, bool]]:
    """Each layer's, right and with the fault, and whether a converter keeps it."""
    sides = []
    for port in Port(model), Port(model, fault):
        port(*channels_first(inputs))
        sides.append([(own.layer, own.values.numpy()) for own in port.seen if own.final])
    kinds = [type(layer).__name__ for layer, _ in sides[0]]
    kept = [after not in _MERGED for _, after in pairwise([*kinds, ""])]
    return zip(*sides, kept, strict=True)


def threshold_remarks(found: list[Stage], wrong: Stage | None, *, is_honest: bool) -> set[str]:
    """What a threshold on each tensor's signal-to-noise ratio makes of a file."""
    remarks = {"honest, with ratios" if is_honest else "wrong, with ratios"} if found else set()
    for limit in DECIBELS:
        under = [stage for stage in found if stage.decibels < limit]
        if is_honest and under:
            remarks.add(f"false alarm at {limit} dB")
        elif not is_honest and found and not under:
            remarks.add(f"passed at {limit} dB")
        elif wrong and under and under[0].rounded is not wrong.rounded:
            remarks.add(f"misplaced at {limit} dB")
        if wrong and any(stage.rounded is not wrong.rounded for stage in under):
            remarks.add(f"another blamed at {limit} dB")
    return remarks


def show_thresholds(title: str, cases: list[Case]) -> None:
    """A file that rounds only its products has no tensor for most layers, and is left out."""
    cases = [case for case in cases if case.remarks and not SUBJECTS[case.model].has_mask]
    total = tally(cases)
    wrong, honest = total["wrong, with ratios"], total["honest, with ratios"]
    if wrong or honest:
        limits = [f"{limit} dB" for limit in DECIBELS]
        show_beside(f"{title}: {wrong} wrong and {honest} honest files", cases, limits)
