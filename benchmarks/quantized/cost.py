"""What the check of a quantized file costs, as a multiple of the check of its float file."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness.answers import Answer
from benchmarks.harness.command import scratch
from benchmarks.harness.processes import alone
from benchmarks.harness.report import show
from benchmarks.quantized.cases import QUANTIZERS, ask, is_over_ceiling
from benchmarks.quantized.models import FULL_SIZE, SUBJECTS
from interop.api.reference import Reference

LIMIT = 2.0


def failures(runtimes: Sequence[str]) -> Iterator[str]:
    rows = [["", "float, s", "quantized, s", "ratio"]]
    for runtime, answers in alone(_measure, runtimes).items():
        for answer in answers:  # A check that gave up early would look fast.
            if not (answer.agrees or is_over_ceiling(answer)):
                yield f"{runtime}: a timed check is {answer.outcome}: {answer.summary}"
        plain, quantized = (answer.cpu_seconds for answer in answers)
        rows.append([runtime, f"{plain:.1f}", f"{quantized:.1f}", f"{quantized / plain:.2f}"])
        if quantized > LIMIT * plain:
            yield f"{runtime}: a quantized file costs {quantized / plain:.2f} times its float file"
    show("CPU time to check MobileNetV2 at 224 × 224", rows)


def _measure(runtimes: Sequence[str]) -> dict[str, list[Answer]]:
    """For each runtime, the float file's check and the quantized file's."""
    answers = {}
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
                answers[runtime] = [
                    ask(file, Reference(model, {}, without_dropout=False), inputs, precision)
                    for file, precision in ((in_floats, None), (quantized, "quantized"))
                ]
    return answers
