"""Trains one case, and asks for the verdict through its public entry points."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.faults.cases import LONG_STEPS, ON_KERAS, Plan
from benchmarks.harness.answers import answer_of
from benchmarks.harness.command import scratch
from benchmarks.harness.marks import Case
from benchmarks.ports import experiments, keras_models, truth
from benchmarks.ports.experiments import record
from benchmarks.ports.keras_models import keras_update
from benchmarks.ports.loop import train
from benchmarks.ports.switches import ROUNDINGS, Forward, Port, Problem
from interop.base.verdict import Verdict
from interop.frontends.dense import DenseReference
from interop.runs.reader import Run
from interop.sample.compare import compare_runs
from interop.training.check import check_run

ALLCLOSE = {f"allclose {rtol:.0e}": rtol for rtol in (1e-3, 1e-5, 1e-7)}
"""The mark of a loss curve that `numpy.allclose` rejects at each `rtol`."""
CORRECT_KERAS_STEPS = 100


def examine_all(batch: list[Plan], keep: Path | None) -> list[Case]:
    return [result for case in batch for result in examine(case, keep)]


def examine(case: Plan, keep: Path | None = None) -> list[Case]:
    """One result for an experiment; for a Keras model, one with gradients and one without."""
    with scratch(keep, case.name) as folder:
        return (_examine_keras if case.part in ON_KERAS else _examine_experiment)(case, folder)


def _examine_experiment(case: Plan, folder: Path) -> list[Case]:
    if fault := case.fault:
        experiment = experiments.named_experiment(
            case.network, case.optimizer, case.seed, fault.scale
        )
        problem = experiments.as_problem(experiment)
        port = fault.plant(problem)
    else:
        experiment = experiments.random_experiment(case.seed)
        problem = experiments.as_problem(experiment)
        port = experiments.correct_ports(problem.rule)[case.variant]
    assert port is not None
    reference = record(folder / "reference.run", problem, Port(), experiment=experiment)
    # Two seeds in three go through `compare`. The others, and what no engine would write, go
    # through `check --experiment`.
    as_engine = case.seed % 3 != 2 and not port.outputs_first and case.variant != "absent"
    run = record(folder / "port.run", problem, port, experiment=experiment if as_engine else None)

    def judge() -> Verdict:
        if as_engine:
            return compare_runs(reference, run)
        return check_run(run, DenseReference(experiment, problem.start))

    return [_result(case, problem, port, run, reference.losses(), judge)]


def _examine_keras(case: Plan, folder: Path) -> list[Case]:
    fault = case.fault
    base = replace(case, id=None, variant="")
    problem, reference, curve = _keras_side(base, fault.scale if fault else 1)
    port: Port | None
    if fault:
        port = fault.plant(problem)
    elif case.part == "long":
        forward = Forward(formula="by_hand") if case.network == "sample" else Forward("blocks")
        port = Port(forward=forward, optimizer=keras_update)
    else:
        problem = replace(problem, steps=CORRECT_KERAS_STEPS)
        curve = [step.loss for step in train(problem, Port(order="reshuffled"))]
        port = Port(order="reshuffled", optimizer=keras_update)
    assert port is not None
    with_data = case.part == "keras" and (case.id is None or case.id.startswith("data-"))
    data = (problem.inputs, problem.targets) if with_data else None
    results = []
    for name, recording in ("with", port), ("without", replace(port, records_gradients=False)):
        run = record(folder / f"{name}-gradients.run", problem, recording)
        judge = partial(check_run, run, model=reference, data=data)
        result = _result(case, problem, recording, run, curve, judge)
        results.append(replace(result, part=f"{case.part}, {name} gradients"))
    return results


@lru_cache(maxsize=4)
def _keras_side(case: Plan, scale: float) -> tuple[Problem, Any, list[Any]]:
    """The problem, its reference and a correct loss curve, which neighbouring cases share."""
    if case.part == "keras":
        problem = keras_models.small_problem(case.network, case.optimizer, case.seed, scale)
    elif case.network == "sample":
        problem = keras_models.sample_problem(case.seed, LONG_STEPS[case.network])
    else:
        problem = keras_models.wide_problem(case.seed, LONG_STEPS[case.network])
    curve = [step.loss for step in train(problem, Port(optimizer=keras_update))]
    from interop.frontends.tensorflow.model import TensorFlowModel  # It takes seconds.

    return problem, TensorFlowModel(keras_models.keras_model(problem)), curve


def _result(
    case: Plan, problem: Problem, port: Port, run: Run, curve: Any, judge: Callable[[], Verdict]
) -> Case:
    """A fault counts if it opens a plain gap, unless the rule finds a missed one too small."""
    losses, answer = np.asarray(run.losses()), answer_of(judge)
    rejected = (mark for mark, rtol in ALLCLOSE.items() if not np.allclose(losses, curve, rtol))
    model = case.network or case.variant
    found = Case(case.part, model, case.name, answer, case.id, remarks=frozenset(rejected))
    if case.id is None:
        return found
    places, counts = truth.locate(problem, port)
    if counts and answer.outcome in ("identical", "equivalent", "inconclusive"):
        counts = truth.counts(problem, port, ROUNDINGS)
    return replace(found, counts=counts, places=places)
