"""Times the engines and the verdict, without what it costs to start them."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness.timing import Timing, WrongResult
from interop.base.arrays import Array, Tensors
from interop.commands.training import train_in_python
from interop.experiment.seeded import batch_spans, initial_weights
from interop.experiment.spec import Experiment
from interop.report.wording import summary
from interop.runs.reader import Run
from interop.sample.compare import compare_runs
from interop.sample.engines.dotnet.choose import Engine
from interop.sample.engines.dotnet.host import DotnetTrainer
from interop.sample.engines.dotnet.worker import Worker
from interop.sample.engines.protocol import Job, Trainer, drive
from interop.sample.engines.python import PythonTrainer
from interop.system.quiet_tensorflow import QUIET_CPU


def job_for(experiment: Experiment, folder: Path | None = None) -> Job:
    return Job(experiment, initial_weights(experiment), folder)


def bits(losses: Array, weights: Iterable[Array]) -> bytes:
    return b"".join(values.tobytes() for values in (losses, *weights))


def time_python(job: Job) -> Timing:
    return _time(PythonTrainer, job)


@contextmanager
def hosted(engine: Engine) -> Iterator[Callable[[Job], Timing]]:
    """A function that times jobs on a C# engine, all in one process of its own."""
    environment = engine.sdk.environment() | QUIET_CPU
    with ProcessPoolExecutor(1, get_context("spawn"), _enter_host, (environment,)) as process:
        yield lambda job: process.submit(_time, partial(DotnetTrainer, engine), job).result()


def time_in_fresh_host(engine: Engine, job: Job) -> Timing:
    """As in a command, nothing has been compiled just in time by an earlier job."""
    with hosted(engine) as time_job:
        return time_job(job)


def verdict_timer(experiment: Experiment, engine: Engine, folder: Path) -> Callable[[], Timing]:
    """Record both sides now. The function times their verdict, and gives its outcome."""
    reference, port = folder / "reference.run", folder / "port.run"
    folder.mkdir()
    with Worker(engine, job_for(experiment, port)) as worker:
        train_in_python(job_for(experiment, reference))
        worker.wait()

    def time_verdict() -> Timing:
        begun = time.perf_counter()
        verdict = compare_runs(Run(reference), Run(port))
        seconds = time.perf_counter() - begun
        if not verdict.agrees or verdict.checked_steps != experiment.iterations:
            raise WrongResult(f"a correct run was {verdict.outcome}: {summary(verdict)}")
        return Timing(seconds, output=verdict.outcome.encode())

    return time_verdict


def _time(make: Callable[[Experiment, Tensors], Trainer], job: Job) -> Timing:
    """One step to warm up, and then the job. Its output is the losses and the last weights."""
    created = time.perf_counter()
    with closing(make(job.experiment, job.start)) as trainer:
        warm_up = trainer.train if job.folder is None else trainer.record
        warm_up(batch_spans(job.experiment, 0, 1))
        begun = time.perf_counter()
        losses = drive(trainer, job)
        seconds = time.perf_counter() - begun
        output = bits(losses, trainer.weights().values())
    if job.folder is not None:
        run = Run(job.folder)
        stored = run.losses()
        if run.steps != len(losses) or stored is None or stored.tobytes() != losses.tobytes():
            raise WrongResult(f"the run of {trainer.name} lacks steps that it trained")
        shutil.rmtree(job.folder)
    return Timing(seconds, begun - created, output)


def _enter_host(environment: dict[str, str]) -> None:
    os.environ.update(environment)
    # TensorFlow's start-up lines. An error still reaches the parent, as an exception.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
