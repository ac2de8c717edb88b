"""Peak memory of whole commands on long runs."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness.timing import CannotRun, WrongResult, time_command
from benchmarks.ports.experiments import as_problem
from benchmarks.ports.keras_models import keras_model
from benchmarks.speed.bench import FACTOR, Bench
from benchmarks.speed.growth import LINEAR
from benchmarks.speed.table import Goal, Row
from benchmarks.speed.trainers import job_for
from interop.commands.training import train_in_python
from interop.experiment.files import load_experiment
from interop.experiment.spec import Experiment
from interop.runs.reader import Run
from interop.sample.engines.protocol import step_bytes
from interop.sample.run_folders import PORT, REFERENCE

_SHORTER = "a tenth of the steps"
SAMPLE = Row("memory-sample", "`compare` on the sample", _SHORTER, Goal(" MB", None))
WIDE = Row("memory-wide", "`compare` on 784-128-10", _SHORTER, Goal(" MB", None))
CHECK = Row("memory-check", "`check --model`", "`import tensorflow`", Goal(" MB", 300))

_WIDE_TOML = """
data = { csv = "wide.csv", targets = ["label"], standardize = true, batch_size = 128 }
layers = [{ units = 128, activation = "relu" }, { units = 10 }]
init = { kind = "glorot_uniform" }
loss = { kind = "softmax_cross_entropy" }
optimizer = { kind = "adam", learning_rate = 0.0001 }
"""


class Usage(NamedTuple):
    main: float
    """Megabytes, as is `worker`."""
    worker: float
    seconds: float


def allowance(extra_steps: int, bytes_a_step: int) -> float:
    """The megabytes that more steps may add: eight float64 curves, and the allocator's noise.

    It must stay below what those steps take on disk, or holding a run in memory would pass.
    """
    return 2 + extra_steps * (64 + 0.01 * bytes_a_step) / 1e6


def sample(bench: Bench) -> Iterator[Row]:
    file = bench.scratch / "sample.toml"
    file.write_text('loss = { kind = "sigmoid_cross_entropy" }')
    steps = bench.sizes.growth_steps
    short, long = (_compare(bench, file, scale * steps) for scale in (1, FACTOR))
    yield from _memory_rows(bench, SAMPLE, load_experiment(file), steps, short, long)


def wide(bench: Bench) -> Iterator[Row]:
    file, steps = _write_wide(bench.scratch), bench.sizes.wide_steps
    experiment = load_experiment(file)
    bench.require_disk(2 * FACTOR * steps * step_bytes(experiment))
    # These two differ by little more than one start-up differs from another.
    rounds = [[_compare(bench, file, n) for n in (2, steps)] for _ in range(bench.sizes.rounds)]
    start_up, short = (Usage(*medians) for medians in np.median(rounds, axis=0).tolist())
    long = _compare(bench, file, FACTOR * steps)
    yield from _memory_rows(bench, WIDE, experiment, steps, short, long)

    what = f"its time, {FACTOR * steps:,} steps"
    row = replace(WIDE, what=what, against=f"{steps:,}", goal=LINEAR)
    if short.seconds <= start_up.seconds:
        yield replace(row, note="the shorter run took no longer than starting up")
        return
    yield replace(
        row,
        figures=(long.seconds - start_up.seconds, short.seconds - start_up.seconds),
        note=f"each less the {start_up.seconds:.1f} s of a two-step run",
    )


def check(bench: Bench) -> Iterator[Row]:
    bench.require_disk(bench.sizes.checked_bytes)
    experiment = load_experiment(_write_wide(bench.scratch))
    steps = -(-bench.sizes.checked_bytes // step_bytes(experiment))
    run, model = bench.scratch / "port.run", bench.scratch / "model.keras"
    train_in_python(job_for(replace(experiment, iterations=steps), run))
    keras_model(as_problem(experiment)).save(model)
    size = sum(file.stat().st_size for file in run.iterdir())
    ours, baseline = _usage(bench, "check", run, "--model", model), _usage(bench)
    note = f"a run of {size / 1e9:.2f} GB and {steps:,} steps, checked in {ours.seconds:.0f} s"
    yield replace(CHECK, figures=(ours.main, baseline.main), note=note)


def _memory_rows(
    bench: Bench, row: Row, experiment: Experiment, steps: int, short: Usage, long: Usage
) -> Iterator[Row]:
    goal = Goal(" MB", allowance((FACTOR - 1) * steps, step_bytes(experiment)))
    row = replace(row, against=f"{steps:,}", goal=goal, note="every loss finite")
    what = f"{row.what}, {FACTOR * steps:,} steps"
    yield replace(row, what=what, figures=(long.main, short.main))
    worker = f"its `{bench.default_engine.name}` process"
    yield replace(row, what=worker, figures=(long.worker, short.worker))


def _compare(bench: Bench, file: Path, steps: int) -> Usage:
    out, engine = bench.scratch / "out", bench.default_engine.name
    usage = _usage(bench, "compare", file, "--engine", engine, "--iterations", steps, "--out", out)
    for name in (REFERENCE, PORT):
        run = Run(out / name)
        losses = run.losses()
        if run.steps != steps or losses is None or np.isfinite(losses).sum() != steps:
            raise WrongResult(f"{name} does not hold {steps:,} steps with finite losses")
    shutil.rmtree(out)
    return usage


def _usage(bench: Bench, *arguments: object) -> Usage:
    if sys.platform == "win32":
        raise CannotRun("peak memory is read with `getrusage`, which Windows lacks")
    # On Linux a process's peak starts at its parent's, so a small shell stands in between.
    shell = ["/bin/sh", "-c", '"$@"; exit $?', "sh"]
    command = [*shell, sys.executable, "-m", "benchmarks.speed.peak", *arguments]
    timing = time_command(command, bench.environment)
    main, worker = (int(peak) / 1e6 for peak in timing.output.splitlines()[-1].split())
    return Usage(main, worker, timing.seconds)


def _write_wide(folder: Path) -> Path:
    """The 784-128-10 experiment, on ten batches of random pixels and labels."""
    cells = np.random.RandomState(0).randint(256, size=(1280, 785))
    cells[:, -1] %= 10
    header = ",".join([*(f"p{index}" for index in range(784)), "label"])
    np.savetxt(folder / "wide.csv", cells, "%d", ",", header=header, comments="")
    (folder / "wide.toml").write_text(_WIDE_TOML)
    return folder / "wide.toml"
