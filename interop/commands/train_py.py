"""`tfmirror train-py`: train an experiment in Python, and print each iteration's loss."""

import argparse

from interop.commands import training
from interop.sample.engines.python import PythonTrainer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    training.add_experiment_arguments(parser)


def run(args: argparse.Namespace) -> int:
    job = training.chosen_job(args)
    with training.printed_losses(PythonTrainer.name, job.experiment.iterations) as on_losses:
        training.train_in_python(job, on_losses)
    return 0
