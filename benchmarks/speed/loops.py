"""The rows that time a training loop or a verdict against a plain loop."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.harness.timing import CannotRun, Timing, Timings, WrongResult, interleave
from benchmarks.speed import plain_csharp, trainers
from benchmarks.speed.bench import Bench
from benchmarks.speed.table import Goal, Row
from interop.experiment.spec import Experiment
from interop.runs.reader import Run
from interop.system.quiet_tensorflow import import_tensorflow

_PLAIN = "one `Session.run` a step"
AGAINST_PYTHON = (
    Row("python", "the Python engine, losses only", _PLAIN, Goal("× faster", 8)),
    Row("python-record", "the Python engine, recording everything", _PLAIN, Goal("× faster", 5)),
    Row("capi", "`capi`, losses only", _PLAIN, Goal("× faster", 6)),
    Row("verdict", "the verdict on `python` and `capi`", _PLAIN, Goal("× faster", 1)),
)
TFNET = Row("tfnet", "`tfnet`, losses only", "plain TensorFlow.NET", Goal("× faster", 1, aim=1.5))
RECORDER = Row("recorder", "784-128-10 in C#, recording", "not recording", Goal("×", None, 1.25))

EARLY_STEPS = 10
"""For so long, two programs that round differently still have nearly the same losses."""


def against_python(bench: Bench) -> Iterator[Row]:
    """These rows share their baseline, and take turns with it and with one another."""
    import_tensorflow()
    from benchmarks.speed import plain_python

    job = trainers.job_for(Experiment(iterations=bench.sizes.steps))
    recorded = replace(job, folder=bench.scratch / "python.run")
    programs: dict[str, Callable[[], Timing]] = {"plain": partial(plain_python.time_loop, job)}
    if "python" in bench.wanted:
        programs["python"] = partial(trainers.time_python, job)
    if "python-record" in bench.wanted:
        programs["python-record"] = partial(trainers.time_python, recorded)
    if "capi" in bench.wanted:
        programs["capi"] = partial(trainers.time_in_fresh_host, bench.capi, job)
    if "verdict" in bench.wanted:
        folder = bench.scratch / "runs"
        programs["verdict"] = trainers.verdict_timer(job.experiment, bench.capi, folder)
    found = interleave(programs, bench.sizes.rounds)
    plain = found["plain"]
    for row in (row for row in AGAINST_PYTHON if row.name in found):
        ours = found[row.name]
        row = _timed(row, ours, plain, job.experiment.iterations)
        if row.name == "verdict":
            yield replace(row, note=f"{row.note}; `{ours.rounds[0].output.decode()}`")
            continue
        row = (with_same_start if row.name == "capi" else with_same_bits)(row, ours, plain)
        ratio = plain.with_setup / ours.with_setup
        yield replace(row, note=f"{row.note}; {ratio:.2f}× faster with set-up")


def tfnet(bench: Bench) -> Iterator[Row]:
    engine, steps = bench.default_engine, bench.sizes.steps
    if engine.name != "tfnet":
        raise CannotRun("TensorFlow.NET could not be restored; `tfmirror doctor` says more")
    job = trainers.job_for(Experiment(iterations=steps))
    kernels = [float(w) for values in job.start.values() if values.ndim == 2 for w in values.flat]
    plain = plain_csharp.build(plain_csharp.TFNET, bench.scratch / "build")
    programs: dict[str, Callable[[], Timing]] = {
        "ours": partial(trainers.time_in_fresh_host, engine, job),
        "plain": partial(plain, engine.library, steps, *kernels),
    }
    ours, theirs = interleave(programs, bench.sizes.rounds).values()
    yield with_same_start(_timed(TFNET, ours, theirs, steps), ours, theirs)


def recorder(bench: Bench) -> Iterator[Row]:
    steps, folder = bench.sizes.recorder_steps, bench.scratch / "port.run"
    network = plain_csharp.build(plain_csharp.NETWORK, bench.scratch / "build")

    def recording() -> Timing:
        timing = network(steps, folder)
        if Run(folder).steps != steps:
            raise WrongResult("the recorder did not keep every step")
        shutil.rmtree(folder)
        return timing

    programs = {"ours": recording, "plain": lambda: network(steps)}
    ours, theirs = interleave(programs, bench.sizes.rounds).values()
    yield with_same_bits(_timed(RECORDER, ours, theirs, steps), ours, theirs)


def with_same_bits(row: Row, ours: Timings, plain: Timings) -> Row:
    same = len(ours.outputs | plain.outputs) == 1
    return replace(row, failed=not same, note=f"{row.note}; {'same' if same else 'OTHER'} bits")


def with_same_start(row: Row, ours: Timings, plain: Timings) -> Row:
    """Where bits may differ, the first losses still show that both trained the same thing."""
    one, *others = (
        np.frombuffer(output, np.float32, EARLY_STEPS) for output in ours.outputs | plain.outputs
    )
    if all(np.allclose(other, one, rtol=1e-4, atol=0) for other in others):
        return row
    return replace(row, failed=True, note=f"{row.note}; the first losses DIFFER")


def _timed(row: Row, ours: Timings, plain: Timings, steps: int) -> Row:
    return replace(row, figures=(ours.seconds, plain.seconds), note=f"{steps:,} steps")
