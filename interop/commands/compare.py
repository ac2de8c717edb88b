"""`tfmirror compare`: train an experiment in Python and in C#, and judge the two runs."""

import argparse
import math
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.base.verdict import Verdict
from interop.commands import training
from interop.commands.reporting import add_report_arguments, announce, report
from interop.sample.engines.dotnet.choose import Engine
from interop.sample.engines.dotnet.worker import Worker
from interop.sample.engines.protocol import Job
from interop.sample.run_folders import LOSSES, PORT, REFERENCE, RunFolders
from interop.system.progress import progress

REDRAW_SECONDS = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    training.add_experiment_arguments(parser)
    training.add_engine_argument(parser)
    limits = parser.add_argument_group(
        "a limit of your own on the loss curves",
        "Besides the check of each step, require |port - reference| <= atol + rtol * |reference|.",
    )
    limits.add_argument("--rtol", type=_tolerance, metavar="X", help="the relative part")
    limits.add_argument("--atol", type=_tolerance, metavar="X", help="the absolute part")
    runs = parser.add_argument_group("runs")
    runs.add_argument(
        "--record-steps",
        type=_count,
        metavar="N",
        help="record and replay only the first N steps (default: all)",
    )
    runs.add_argument(
        "--out", type=Path, metavar="DIR", help=f"keep {REFERENCE}, {PORT} and {LOSSES} in DIR"
    )
    runs.add_argument("--overwrite", action="store_true", help="replace earlier runs in DIR")
    add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.overwrite and args.out is None:
        raise InputError("--overwrite replaces the runs in --out DIR, which was not given")
    folders = RunFolders(args.out, args.overwrite)
    folders.check()
    job = replace(training.chosen_job(args), record_steps=args.record_steps)
    iterations = job.experiment.iterations
    with folders.scratch() as scratch:  # First, since it may free some space.
        folders.check_space(job.experiment, min(args.record_steps or iterations, iterations))
        engine = training.chosen_engine(args)
        reference, port = scratch / REFERENCE, scratch / PORT
        _train_both(engine, replace(job, folder=reference), replace(job, folder=port))
        verdict = _judge(reference, port, args)
        folders.keep(scratch, verdict)
    if args.out is not None:
        announce(f"wrote {REFERENCE}, {PORT} and {LOSSES} in {args.out}")
    return report(verdict, args, warned=engine.warnings)


def _train_both(engine: Engine, reference: Job, port: Job) -> None:
    """C# starts first, in its own process, and trains while this one imports TensorFlow."""
    iterations = reference.experiment.iterations
    port_steps = 0

    def on_port_losses(first: int, losses: Array) -> None:
        nonlocal port_steps
        port_steps = first + len(losses)

    # The worker is left first, and its end frees the thread that waits for it.
    with (
        ThreadPoolExecutor(1) as thread,
        Worker(engine, port) as worker,
        progress(f"training python and {engine.name}") as update,
    ):
        port_run = thread.submit(worker.wait, on_port_losses)

        def on_reference_losses(first: int, losses: Array) -> None:
            if port_run.done():
                port_run.result()  # If C# has failed, there is no use in training on.
            update(min(first + len(losses), port_steps), iterations)

        training.train_in_python(reference, on_reference_losses)
        while wait([port_run], REDRAW_SECONDS).not_done:
            update(port_steps, iterations)
        port_run.result()


def _judge(reference: Path, port: Path, args: argparse.Namespace) -> Verdict:
    # Imported here, so that neither --help, a bad flag nor the start of C# waits for them.
    from interop.runs.reader import Run
    from interop.sample.compare import compare_runs

    with progress("replaying") as update:
        return compare_runs(
            Run(reference), Run(port), rtol=args.rtol, atol=args.atol, progress=update
        )


def _tolerance(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"give a number from 0 up, such as 1e-5, not {text!r}")
    return value


def _count(text: str) -> int:
    try:
        value = int(text)
    except ValueError:
        value = 0
    if value < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 up, not {text!r}")
    return value
