"""Trains one case, and asks for the verdict through its public entry points."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.faults.cases import LONG_STEPS, ON_KERAS, Case
from benchmarks.faults.truth import Place, Truth, find_truth, movement
from benchmarks.ports import experiments, keras_models
from benchmarks.ports.loop import record, train, without_gradients
from benchmarks.ports.switches import Forward, Port, Problem
from benchmarks.ports.tensorflow_port import keras_update
from benchmarks.zoo import rule
from interop.base.verdict import Cause, Verdict
from interop.frontends.dense import DenseReference
from interop.runs.reader import Run
from interop.sample.compare import compare_runs
from interop.training.check import check_run

TOLERANCES = (1e-3, 1e-5, 1e-7)
CORRECT_KERAS_STEPS = 100


@dataclass(frozen=True)
class Result:
    case: Case
    gradients: bool
    truth: Truth | None
    """None for a correct run."""
    allclose_fails: tuple[bool, ...]
    """Whether `numpy.allclose` rejects the loss curve, with each of TOLERANCES as `rtol`."""
    outcome: str
    """The verdict's, or `crashed`."""
    summary: str = ""
    place: Place | None = None
    cause: Cause | None = None


def examine_all(batch: list[Case], keep: Path | None) -> list[Result]:
    return [result for case in batch for result in examine(case, keep)]


def examine(case: Case, keep: Path | None = None) -> list[Result]:
    """One result for an experiment; for a Keras model, one with gradients and one without."""
    with TemporaryDirectory(prefix="tfmirror-faults-") as temporary:
        folder = keep / case.name.replace("/", "_") if keep else Path(temporary)
        return (_examine_keras if case.part in ON_KERAS else _examine_experiment)(case, folder)


def _examine_experiment(case: Case, folder: Path) -> list[Result]:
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

    return [_result(case, True, problem, port, run, reference.losses(), judge)]


def _examine_keras(case: Case, folder: Path) -> list[Result]:
    fault = case.fault
    base = replace(case, id=None, variant="")
    problem, reference, curve = _keras_side(base, fault.scale if fault else 1)
    port: Port | None
    if fault:
        port, update = fault.plant(problem), None
    else:
        update = keras_update(problem.rule, problem.start)
        if case.part == "long":
            by_hand = case.network == "sample"
            port = Port(forward=Forward(formula="by_hand") if by_hand else Forward("blocks"))
        else:
            problem = replace(problem, steps=CORRECT_KERAS_STEPS)
            port = Port(order="reshuffled")
            curve = [step.loss for step in train(problem, port)]
    assert port is not None
    with_data = case.part == "keras" and (case.id is None or case.id.startswith("data-"))
    data = (problem.inputs, problem.targets) if with_data else None
    full = record(folder / "port.run", problem, port, update=update)
    runs = {True: full, False: without_gradients(full, folder / "no-gradients.run")}
    judge = partial(check_run, model=reference, data=data)
    return [
        _result(case, gradients, problem, port, run, curve, partial(judge, run))
        for gradients, run in runs.items()
    ]


@lru_cache(maxsize=4)
def _keras_side(case: Case, scale: float) -> tuple[Problem, Any, list[Any]]:
    """The problem, its reference and a correct loss curve, which neighbouring cases share."""
    if case.part == "keras":
        problem = keras_models.small_problem(case.network, case.optimizer, case.seed, scale)
    elif case.network == "sample":
        problem = keras_models.sample_problem(case.seed, LONG_STEPS[case.network])
    else:
        problem = keras_models.wide_problem(case.seed, LONG_STEPS[case.network])
    steps = train(problem, Port(), keras_update(problem.rule, problem.start))
    curve = [step.loss for step in steps]
    from interop.frontends.tensorflow.model import TensorFlowModel  # It takes seconds.

    return problem, TensorFlowModel(keras_models.keras_model(problem)), curve


def _result(
    case: Case,
    gradients: bool,
    problem: Problem,
    port: Port,
    run: Run,
    curve: Any,
    judge: Callable[[], Verdict],
) -> Result:
    losses = np.asarray(run.losses())
    fails = tuple(not np.allclose(losses, curve, rtol=rtol) for rtol in TOLERANCES)
    truth = find_truth(problem, port, run) if case.id else None
    result = partial(Result, case, gradients, truth, fails)
    try:
        verdict = judge()
    except Exception:  # One crash is a finding, and must not hide the other cases.
        return result("crashed", traceback.format_exc(limit=-3))
    if verdict.finding is None:
        if truth and truth.counts:
            truth = replace(truth, visible=rule.counts(movement(problem, port, run)))
        return replace(result(verdict.outcome, verdict.summary), truth=truth)
    at = verdict.finding.divergence
    summary = f"{verdict.finding.cause.summary} [{at.tensor}: {at.mismatch}]"
    return result(verdict.outcome, summary, (at.step, at.stage), verdict.finding.cause)
