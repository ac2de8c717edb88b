"""Puts a program to both oracles as a file that ONNX Runtime's own quantizer has made.

The programs' values are so awkward that a range is often at fault in a right one. Then the file
must really be off, by this module's own measure, and one that is far off must not pass.
"""

import contextlib
import io
import logging
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from benchmarks.generated.cases import Case, Setting
from benchmarks.generated.compose import compose
from benchmarks.generated.examine import Result, faulty_copies, reference_of
from benchmarks.generated.in_pytorch import in_onnx
from benchmarks.generated.ports import run_port
from benchmarks.generated.truth import Truth
from benchmarks.harness.answers import Answer, ask
from interop.base.arrays import Tensors

_UNSIGNED = {"activation_type": quantization.QuantType.QUInt8}
FORMS: dict[str, dict[str, Any] | None] = {
    "by tensor": {},
    "by channel": {"per_channel": True},
    "unsigned": {"per_channel": True, **_UNSIGNED},
    "operators": {"quant_format": quantization.QuantFormat.QOperator, **_UNSIGNED},
    "only products": {"op_types_to_quantize": ["Conv", "Gemm", "MatMul"], "per_channel": True},
    "dynamic": None,
}
RANGE_CAUSES = ("quantization-clipped", "quantization-too-coarse")
_FRAMEWORKS = ("pytorch", "onnx", "pytorch", "onnx", "keras")
_CEILING, _HARMLESS = 0.05, 0.002
_FATAL_ONLY = 4
_ANY_ERROR = 0.999
"""A wrong file must fail for its fault, and not for what quantization costs."""


class _Judged(NamedTuple):
    answer: Answer
    error: float
    """How far quantization moves the worst output."""
    channel_error: float
    """The same, of the worst channel."""


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Tensors) -> None:
        self._batches: Iterator[Tensors] = iter([inputs])

    def get_next(self) -> Tensors | None:
        return next(self._batches, None)


def quantized_case(seed: int) -> Case:
    random = np.random.default_rng([seed, 7])
    program = compose(seed, for_training=False, largest=(1e9, 10.0)[random.integers(2)])
    framework = _FRAMEWORKS[random.integers(len(_FRAMEWORKS))]
    return Case(
        program,
        Setting(framework, "inference", "float32"),
        port="onnx",
        is_cast=False,
        recorded=(),
        has_own_names=False,
        optimizer="",
        loss="",
    )


def form_of(seed: int) -> str:
    return list(FORMS)[np.random.default_rng([seed, 8]).integers(len(FORMS))]


@np.errstate(all="ignore")
def examine_quantized(case: Case) -> Result | None:
    """None if the quantizer cannot make a file of it that runs."""
    setting = replace(case.setting, precision="quantized")
    if (right := _judged(case)) is None:
        return None
    answer = right.answer
    is_a_range = answer.outcome == "diverged" and answer.cause in RANGE_CAUSES
    if is_a_range and right.channel_error > _HARMLESS:
        answer = replace(answer, outcome="range at fault")
    if answer.agrees and not right.error <= _CEILING:
        return Result(case.program.seed, setting, answer, answer, case)
    truth = Truth(case, run_port(case).passes[0])
    for faulty in faulty_copies(case):
        if truth.shows(faulty) and (wrong := _judged(faulty, accept_error=_ANY_ERROR)):
            return Result(case.program.seed, setting, answer, wrong.answer, faulty)
    return Result(case.program.seed, setting, answer)


def _judged(case: Case, **options: Any) -> _Judged | None:
    inputs = case.program.inputs()
    with tempfile.TemporaryDirectory() as scratch:
        floats, port = Path(scratch, "floats.onnx"), Path(scratch, "port.onnx")
        onnx.save(model := in_onnx(case.program)[0], floats)
        fed = {value.name: inputs[value.name] for value in model.graph.input}
        try:
            _quantize(floats, port, fed, FORMS[form_of(case.program.seed)])
            pairs = list(zip(_outputs(port, fed), _outputs(floats, fed), strict=True))
        except Exception:  # Both the quantizer and the runtime have many kinds of error.
            return None
        reference = reference_of(case, Path(scratch))
        data = inputs if len(inputs) > 1 else inputs["x"]
        answer = ask(port, reference | {"data": data, "precision": "quantized"} | options)
    channels = (zip(actual.T, exact.T, strict=True) for actual, exact in pairs if exact.ndim > 1)
    error = max(_error(*pair) for pair in pairs)
    return _Judged(answer, error, max([error, *(_error(*pair) for pair in chain(*channels))]))


def _quantize(floats: Path, port: Path, fed: Tensors, form: dict[str, Any] | None) -> None:
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            if form is None:
                quantization.quantize_dynamic(
                    floats, port, weight_type=_UNSIGNED["activation_type"]
                )
            else:
                kept = _clamps_to_keep(onnx.load(floats)) if "quant_format" in form else []
                quantization.quantize_static(
                    floats, port, _Calibration(fed), nodes_to_exclude=kept, **form
                )
    finally:
        logging.disable(logging.NOTSET)


def _clamps_to_keep(model: onnx.ModelProto) -> list[str]:
    """In operator form the quantizer drops each ReLU, also where no range then does its work.

    Such a file is really wrong, so it would be no right port.
    """
    makers = {name: node.op_type for node in model.graph.node for name in node.output}
    uses = Counter(name for node in model.graph.node for name in node.input)
    uses.update(output.name for output in model.graph.output)
    return [
        node.name
        for node in model.graph.node
        if node.op_type in ("Relu", "Clip")
        if makers.get(node.input[0]) not in ("Conv", "Gemm", "Add") or uses[node.input[0]] > 1
    ]


def _outputs(path: Path, fed: Tensors) -> list[Any]:
    return onnxruntime.InferenceSession(path).run(None, fed)


def _error(actual: Any, expected: Any) -> float:
    """Of integers, the share that differs. What a mask hides is left out."""
    if expected.dtype.kind != "f":
        return float(np.mean(actual != expected))
    live = np.isfinite(expected) & (expected > -9e3)
    live = live if live.any() else np.isfinite(expected)
    gap = np.linalg.norm(actual[live].astype(float) - expected[live])
    return (
        float(np.nan_to_num(gap / np.linalg.norm(expected[live].astype(float)), nan=np.inf))
        if gap
        else 0.0
    )
