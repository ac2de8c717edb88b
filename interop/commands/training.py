"""What `compare`, `train-py` and `train-cs` share: their flags, their job and their engines."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from interop.base.arrays import Array
from interop.commands.reporting import warn
from interop.experiment.files import load_experiment
from interop.experiment.seeded import initial_weights
from interop.sample.engines.dotnet.choose import CHOICES, Engine, prepare_engine
from interop.sample.engines.protocol import Job, OnLosses, drive
from interop.sample.engines.python import PythonTrainer
from interop.system.progress import progress


def add_experiment_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "experiment",
        nargs="?",
        type=Path,
        metavar="EXPERIMENT.toml",
        help="what to train (default: the sample)",
    )
    parser.add_argument(
        "--seed",
        type=int,
        metavar="N",
        help="the seed of the starting weights (default: the experiment's, or 0)",
    )
    parser.add_argument(
        "--iterations",
        type=int,
        metavar="N",
        help="how many batches to train on (default: the experiment's, or 100)",
    )


def add_engine_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        choices=CHOICES,
        default="auto",
        help="the C# engine: TensorFlow.NET (tfnet), TensorFlow's C API (capi), or tfnet "
        "where it can be restored and capi elsewhere (auto, the default)",
    )


def chosen_job(args: argparse.Namespace) -> Job:
    experiment = load_experiment(args.experiment, seed=args.seed, iterations=args.iterations)
    return Job(experiment, initial_weights(experiment))


def chosen_engine(args: argparse.Namespace) -> Engine:
    """The C# engine, built. Its warnings are shown now, before any wait for training."""
    engine = prepare_engine(args.engine)
    warn(engine.warnings)
    return engine


def train_in_python(job: Job, on_losses: OnLosses | None = None) -> Array:
    with closing(PythonTrainer(job.experiment, job.start)) as trainer:
        return drive(trainer, job, on_losses)


@contextmanager
def printed_losses(engine: str, iterations: int) -> Iterator[OnLosses]:
    """Name the engine on standard error, and give a function that prints each loss's line."""
    print(f"engine: {engine}", file=sys.stderr, flush=True)
    non_finite: list[int] = []
    with ExitStack() as stack:
        # On a terminal the lines themselves show the progress, and a bar would tear them.
        update = None if sys.stdout.isatty() else stack.enter_context(progress("training"))

        def on_losses(first: int, losses: Array) -> None:
            numbered = enumerate(losses.tolist(), first)
            print("\n".join(f"iter {n:03d}: Loss={loss:.4f}" for n, loss in numbered), flush=True)
            non_finite.extend(first + np.flatnonzero(~np.isfinite(losses))[:1])
            if update is not None:
                update(first + len(losses), iterations)

        yield on_losses
    warn(f"the loss is not finite at iteration {step}" for step in non_finite[:1])
