"""`tfmirror train-cs`: train an experiment in C#, and print each iteration's loss."""

import argparse

from interop.commands import training
from interop.sample.engines.dotnet.worker import Worker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    training.add_experiment_arguments(parser)
    training.add_engine_argument(parser)


def run(args: argparse.Namespace) -> int:
    job = training.chosen_job(args)
    engine = training.chosen_engine(args)
    with (
        Worker(engine, job) as worker,
        training.printed_losses(engine.name, job.experiment.iterations) as on_losses,
    ):
        worker.wait(on_losses)
    return 0
