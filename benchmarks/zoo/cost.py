"""The time and the memory that a check takes. Each function is meant for a fresh process."""

import resource
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness.answers import ask
from benchmarks.zoo import keras_training
from benchmarks.zoo.models import MODELS
from benchmarks.zoo.models.tabular import wide_perceptron
from benchmarks.zoo.results import Peak, Timing

TIMED_STEPS = 3
MEMORY_RUNS = ((1000, 10), (1000, 100), (5000, 3))
"""Widths and steps. At 1,000 wide, the 90 further steps are 0.7 GB; 5,000 is 25 million weights."""


def record_for_timing(model: str, run: Path) -> None:
    keras_training.record(MODELS[model], run, steps=TIMED_STEPS)


def time_check(model: str, run: Path) -> Timing:
    """The check goes first, so whatever the two share is cached in favour of Keras."""
    _warm_up()
    entry = MODELS[model]
    answer = ask(run, entry.reference())
    _, train_on_batch = keras_training.trainer(entry, entry.build())
    batches = list(entry.batches(0, TIMED_STEPS))
    started = time.perf_counter()
    for batch in batches:
        train_on_batch(batch)
    return Timing(model, time.perf_counter() - started, answer)


def _warm_up() -> None:
    """Train and check another, tiny model, so that neither side pays for imports."""
    entry = wide_perceptron(4)
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder) / "warm-up.run"
        keras_training.record(entry, run, steps=TIMED_STEPS)
        ask(run, entry.reference())


def record_for_memory(width: int, steps: int, run: Path) -> None:
    keras_training.record(wide_perceptron(width), run, steps=steps)


def measure_memory(width: int, steps: int, run: Path) -> Peak:
    reference = wide_perceptron(width).reference()
    answer = ask(run, reference)
    return Peak(reference["model"].count_params(), steps, _peak_bytes() / 1e9, answer)


def _peak_bytes() -> int:
    if sys.platform == "linux":
        # Here `getrusage` would start from the peak of the parent process.
        status = Path("/proc/self/status").read_text(encoding="utf-8")
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
