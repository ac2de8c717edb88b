"""Runs each piece of work in a fresh process, since TensorFlow never frees a traced graph."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from benchmarks.threads import THREAD_LIMITS
from benchmarks.zoo import cost
from benchmarks.zoo.examine import Plan, examine
from benchmarks.zoo.results import Results

T = TypeVar("T")


def run(models: Sequence[str], plan: Plan, jobs: int) -> Iterator[Results]:
    """The results, a model or a measurement at a time. Speed and memory are measured alone."""
    if {"correct", "faults", "elements"} & set(plan.parts):
        with _one_thread_each(), ThreadPoolExecutor(jobs) as pool:
            examined = pool.map(lambda model: _in_fresh_process(examine, model, plan), models)
            yield from tqdm(examined, total=len(models), unit="model", disable=None, leave=False)
    if "speed" in plan.parts:
        for model in tqdm(models, unit="model", disable=None, leave=False):
            with _run_path(plan.keep, f"{model}/speed.run") as path:
                _in_fresh_process(cost.record_for_timing, model, path)
                yield Results(timings=[_in_fresh_process(cost.time_check, model, path)])
    if "memory" in plan.parts:
        for width, steps in tqdm(cost.MEMORY_RUNS, unit="run", disable=None, leave=False):
            with _run_path(plan.keep, f"perceptron-{width}/{steps}-steps.run") as path:
                _in_fresh_process(cost.record_for_memory, width, steps, path)
                yield Results(peaks=[_in_fresh_process(cost.measure_memory, width, steps, path)])


def _in_fresh_process(work: Callable[..., T], *args: Any) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *args).result()


@contextmanager
def _one_thread_each() -> Iterator[None]:
    added = [name for name in THREAD_LIMITS if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def _run_path(keep: Path | None, name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        path = (keep or Path(scratch)) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
