"""What the check of a quantized file costs, as a multiple of the check of its float file."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness.answers import Answer
from benchmarks.harness.command import scratch
from benchmarks.quantized.cases import QUANTIZERS, ask
from benchmarks.quantized.models import FULL_SIZE, SUBJECTS
from interop.api.reference import Reference


class Timed(NamedTuple):
    seconds: float
    """Of the CPU, with those of child processes."""
    answer: Answer
    is_complete: bool
    """A check that gave up early would look fast."""


def measure(runtimes: Sequence[str]) -> dict[str, tuple[Timed, Timed]]:
    """For each runtime, the float file's check and the quantized file's."""
    costs = {}
    # A small model goes first, so that neither check pays for the imports.
    for subject in SUBJECTS["detector-apart"], FULL_SIZE:
        model, inputs = subject.trained(), subject.checked_rows()
        for runtime in runtimes:
            with scratch() as folder:
                quantizer = QUANTIZERS[runtime](subject, model, folder)
                quantizer.plant({})
                path = quantizer.write_float()
                in_floats = Path(shutil.copy(path, path.with_stem("kept")))
                quantized = quantizer.write(quantizer.forms[0], subject.calibration())
                costs[runtime] = (
                    _timed(in_floats, model, inputs, None),
                    _timed(quantized, model, inputs, "quantized"),
                )
    return costs


def _timed(path: Path, model: Any, inputs: Any, precision: str | None) -> Timed:
    started = sum(os.times()[:4])
    answer, is_costly = ask(path, Reference(model, {}, without_dropout=False), inputs, precision)
    return Timed(sum(os.times()[:4]) - started, answer, answer.agrees or is_costly)
