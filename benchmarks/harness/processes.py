"""Work in fresh processes, since TensorFlow never frees a traced graph."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, TypeVar
from unittest.mock import patch

from tqdm import tqdm

T = TypeVar("T")

_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
}


def alone(work: Callable[..., T], *args: Any) -> T:
    """With every core to itself, for a measurement."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *args).result()


def each(
    work: Callable[[Any], T], tasks: Sequence[Any], jobs: int, lifetime: int | None = None
) -> Iterator[T]:
    """In order, with one thread for each process. One lasts for about `lifetime` tasks, or all."""
    progress = tqdm(total=len(tasks), disable=None, leave=False)
    most = 1 if lifetime == 1 else None
    stride = len(tasks) if most or not lifetime else lifetime * jobs
    with progress, patch.dict(os.environ, _ONE_THREAD):
        for start in range(0, len(tasks), max(stride, 1)):
            pool = ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=most)
            try:
                for result in pool.map(work, tasks[start : start + stride]):
                    progress.update()
                    with progress.external_write_mode():
                        yield result
            finally:
                pool.shutdown(cancel_futures=True)
