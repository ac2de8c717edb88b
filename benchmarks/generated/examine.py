"""Puts one case to both oracles."""

import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import interop
from benchmarks.generated import faults
from benchmarks.generated.cases import Case, Setting
from benchmarks.generated.in_pytorch import Module, Ops, in_onnx
from benchmarks.generated.ports import PortRun, loss_of, optimizer_of, run_port, targets_of
from benchmarks.generated.programs import KINDS
from benchmarks.generated.truth import Truth
from benchmarks.generated.unexplained import without_causes
from benchmarks.harness.answers import Answer, ask
from interop.base.arrays import Tensors

_MOST_FAULTS_TRIED = 8
EXPLAINED = 20
"""One wrong port in this many also gets its cause looked for, which must not end in a traceback."""
FAILURES = ("wrong pass", "false alarm", "traceback")


@dataclass(frozen=True)
class Result:
    seed: int
    setting: Setting
    right: Answer
    wrong: Answer | None = None
    """None if no fault was visible."""
    faulty: Case | None = None

    @property
    def failure(self) -> str | None:
        wrong = self.wrong and self.wrong.outcome
        if wrong == "equivalent":
            return "wrong pass"
        if self.right.outcome == "diverged":
            return "false alarm"
        return "traceback" if "traceback" in (self.right.outcome, wrong) else None


@np.errstate(all="ignore")
def examine(case: Case) -> Result:
    run = run_port(case)
    right, truth = judged(case, run), Truth(case, run.passes[0])
    for faulty in faulty_copies(case):
        if wrong := judged_if_visible(faulty, truth):
            return Result(case.program.seed, case.setting, right, wrong, faulty)
    return Result(case.program.seed, case.setting, right)


def judged_if_visible(faulty: Case, truth: Truth) -> Answer | None:
    if not truth.shows(faulty):
        return None
    run = run_port(faulty)
    if not truth.differs(run.passes[0]):
        return None
    with without_causes() if faulty.program.seed % EXPLAINED else nullcontext():
        return judged(faulty, run)


def judged(case: Case, run: PortRun) -> Answer:
    with tempfile.TemporaryDirectory() as scratch:
        _record(case, run, Path(scratch, "port.run"))
        return ask(Path(scratch, "port.run"), reference_of(case, Path(scratch)))


def faulty_copies(case: Case) -> Iterator[Case]:
    program, random = case.program, np.random.default_rng([case.program.seed, 5])
    example = Module(program).example
    for _ in range(_MOST_FAULTS_TRIED):
        step = program.steps[random.integers(len(program.steps))]
        options = [faults.OTHER_WEIGHTS]
        if example[step.name].is_floating_point():
            options += [name for name in faults.OF_RESULT if case.trains or "gradient" not in name]
        if step.kind in ("argmax", "integers", "levels"):
            options = [faults.OFF_BY_ONE, faults.OFF_BY_ONE, faults.OTHER_WEIGHTS]
        if KINDS[step.kind].reads == "mask":
            options.append(faults.MASK_IGNORED)
        fault = options[random.integers(len(options))]
        yield case.with_program(program.with_fault(step.name, fault))


def _record(case: Case, run: PortRun, folder: Path) -> None:
    inputs = case.program.inputs()

    def layers(values: Tensors) -> Tensors:
        prefix = "port_" if case.has_own_names else "step"
        return {name.replace("step", prefix): values[name] for name in case.recorded}

    with interop.Recorder(folder, precision=case.setting.precision) as recorder:
        for own in run.passes:
            if case.trains:
                parts = inputs, targets_of(case), own.weights, own.loss, own.gradients
                recorder.step(*parts, layers=layers(own.values))
            else:
                outputs = {name: own.values[name] for name in case.program.outputs}
                recorder.predict(inputs, outputs, layers=layers(own.values))
        if run.final:
            recorder.finish(run.final)


def reference_of(case: Case, folder: Path) -> dict[str, Any]:
    """The arguments of `interop.check`."""
    program, framework = case.program.without_fault(), case.setting.framework
    if framework == "onnx":
        onnx.save(in_onnx(program)[0], folder / "model.onnx")
        return {"model": folder / "model.onnx"}
    if framework == "keras":
        from benchmarks.generated import in_keras

        model = in_keras.in_keras(program)[0]

        def loss(model: Any, inputs: Any, targets: Any) -> Any:
            inputs = inputs if isinstance(inputs, dict) else {"x": inputs}
            return loss_of(case, in_keras.Ops("float32"), model(inputs, training=True), targets)
    else:
        model = Module(program).train(case.trains)

        def loss(model: Any, inputs: Any, targets: Any) -> Any:
            return loss_of(case, Ops(), model(**inputs), targets)

    if not case.trains:
        return {"model": model}
    return {"model": model, "loss": loss, "optimizer": optimizer_of(case, framework, model)}
