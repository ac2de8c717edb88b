"""Runs each part of the zoo in processes of its own."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tqdm import tqdm

from benchmarks.harness.processes import alone, each
from benchmarks.zoo import cost
from benchmarks.zoo.examine import Plan, examine
from benchmarks.zoo.results import Results


def run(models: Sequence[str], plan: Plan, jobs: int) -> Iterator[Results]:
    """The results, a model or a measurement at a time. Speed and memory are measured alone."""
    if {"correct", "faults", "elements"} & set(plan.parts):
        yield from each(partial(examine, plan=plan), models, jobs, lifetime=1)
    if "speed" in plan.parts:
        for model in tqdm(models, unit="model", disable=None, leave=False):
            with _run_path(plan.keep, f"{model}/speed.run") as path:
                alone(cost.record_for_timing, model, path)
                yield Results(timings=[alone(cost.time_check, model, path)])
    if "memory" in plan.parts:
        for width, steps in tqdm(cost.MEMORY_RUNS, unit="run", disable=None, leave=False):
            with _run_path(plan.keep, f"perceptron-{width}/{steps}-steps.run") as path:
                alone(cost.record_for_memory, width, steps, path)
                yield Results(peaks=[alone(cost.measure_memory, width, steps, path)])


@contextmanager
def _run_path(keep: Path | None, name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        path = (keep or Path(scratch)) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
