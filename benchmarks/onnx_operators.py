"""Takes ONNX's own operator tests as references, and their expected outputs as the port.

Every case counts that gives a float64, float32, float16 or bfloat16 tensor that is not empty.
Exits with 1 if under 95% are `equivalent`, if one ends in a traceback, if one is `diverged`
though its expected values are not rounded, or if a planted fault passes.
"""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

import interop
from benchmarks.harness.answers import answer_of
from benchmarks.harness.command import parser_of, scratch
from benchmarks.harness.report import conclude, show
from interop.base.verdict import Divergence, Verdict

GOAL = 0.95
FAULT = 0.05
OUTCOMES = ("equivalent", "inconclusive", "diverged, rounded", "diverged", "refused", "traceback")
_FLOATS = ("float64", "float32", "float16", "bfloat16")
_DECIMALS = 4
"""Of the expected values that were typed in."""


class Result(NamedTuple):
    name: str
    outcome: str
    detail: str
    faults: int = 0
    faults_passed: int = 0


def float_cases() -> list[TestCase]:
    with warnings.catch_warnings(action="ignore"):  # Some cases overflow on purpose.
        cases = collect_testcases()
    return [case for case in cases if any(map(_is_float, _values(case)[1].values()))]


def examine(case: TestCase) -> Result:
    inputs, outputs = _values(case)
    outcome, detail = _check(case, inputs, outputs)
    if outcome in ("refused", "traceback"):
        return Result(case.name, outcome, detail)
    planted = [_check(case, inputs, faulty) for faulty in _with_faults(outputs)]
    for fault_outcome, fault_detail in planted:
        if fault_outcome == "traceback":
            outcome, detail = fault_outcome, f"with a fault: {fault_detail}"
    passed = sum(fault_outcome == "equivalent" for fault_outcome, _ in planted)
    return Result(case.name, outcome, detail, len(planted), passed)


def misses(results: Sequence[Result]) -> list[str]:
    """The ways in which these results fall short of the goal."""
    counts = Counter(result.outcome for result in results)
    found = []
    if counts["equivalent"] < GOAL * len(results):
        found.append(f"under {GOAL:.0%} are equivalent")
    for outcome in ("diverged", "traceback"):
        if counts[outcome]:
            found.append(f"{counts[outcome]} ended as {outcome}")
    if passed := sum(result.faults_passed for result in results):
        found.append(f"{passed} planted faults passed")
    return found


def _values(case: TestCase) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its inputs and its expected outputs, by name."""
    assert case.model is not None and case.data_sets is not None
    [(inputs, outputs)] = case.data_sets
    graph = case.model.graph
    return _named(graph.input, inputs), _named(graph.output, outputs)


def _named(declared: Sequence[onnx.ValueInfoProto], values: Sequence[Any]) -> dict[str, Any]:
    named = {}
    for place, value in zip(declared, values, strict=False):
        if isinstance(value, onnx.TensorProto):
            value = onnx.numpy_helper.to_array(value)
        if isinstance(value, np.ndarray | np.generic):
            value = np.asarray(value)
            if value.dtype.name in ("int2", "uint2", "int4", "uint4"):
                value = value.astype(np.int8)  # A run holds nothing smaller.
            if not value.size:
                continue  # Nor does it hold an empty array.
        named[place.name] = value
    return named


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.name in _FLOATS


def _precision(inputs: dict[str, Any], outputs: dict[str, Any]) -> str:
    types = {
        value.dtype.name for value in (*inputs.values(), *outputs.values()) if _is_float(value)
    }
    return next((name for name in ("bfloat16", "float16") if name in types), "float32")


def _check(case: TestCase, inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[str, str]:
    def judge() -> Verdict:
        assert case.model is not None
        with scratch() as folder:
            run, precision = folder / "port.run", _precision(inputs, outputs)
            onnx.save(case.model, model := folder / "model.onnx")
            with interop.Recorder(run, precision=precision) as recorder:
                recorder.predict(inputs, outputs)
            return interop.check(run, model=model, progress=False)

    answer = answer_of(judge)
    is_rounded = answer.divergence and _is_rounded(outputs, answer.divergence)
    return "diverged, rounded" if is_rounded else answer.outcome, answer.summary


def _with_faults(outputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """For each float output, a copy in which its largest finite element is off by 5%."""
    for name, values in outputs.items():
        if _is_float(values) and np.isfinite(values).any():
            faulty = values.astype(np.float64)
            largest = np.where(np.isfinite(faulty), np.abs(faulty), -1).argmax()
            faulty.flat[largest] -= FAULT * (faulty.flat[largest] or 1)
            yield outputs | {name: faulty}


def _is_rounded(outputs: dict[str, Any], divergence: Divergence) -> bool:
    """Whether the output was typed in with four decimals, and is off by less than the last."""
    values = outputs.get(divergence.tensor or next(iter(outputs)))
    if values is None or divergence.mismatch is None:
        return False
    typed = values.astype(np.float64).round(_DECIMALS).astype(values.dtype)
    gap = abs(divergence.mismatch.actual - divergence.mismatch.expected)
    return values.itemsize >= 4 and np.array_equal(typed, values) and gap < 10.0**-_DECIMALS


def _counts(label: str, results: Sequence[Result]) -> tuple[str, ...]:
    counts = Counter(result.outcome for result in results)
    share = counts["equivalent"] / max(len(results), 1)
    return (
        label,
        str(len(results)),
        *(str(counts[outcome]) for outcome in OUTCOMES),
        f"{share:.1%}",
    )


def failures() -> list[str]:
    parser = parser_of("onnx_operators", __doc__)
    parser.add_argument("--only", metavar="TEXT", default="", help="cases with this in their name")
    args = parser.parse_args()
    results = []
    for case in float_cases():
        if args.only in case.name:
            results.append(result := examine(case))
            if result.outcome != "equivalent":
                print(f"{result.name}: {result.outcome}: {result.detail}", flush=True)
            if result.faults_passed:
                print(f"{result.name}: a planted fault passed", flush=True)
    # Many cases come twice: as one node, and as the nodes that its definition expands to.
    rows = [
        (f"onnx {onnx.__version__}", "cases", *OUTCOMES, "share"),
        _counts("as one node", [result for result in results if "_expanded" not in result.name]),
        _counts("expanded", [result for result in results if "_expanded" in result.name]),
        _counts("all", results),
    ]
    show("ONNX's operator tests", rows)
    passed = sum(result.faults_passed for result in results)
    print(f"{passed} of {sum(result.faults for result in results)} planted faults passed")
    return misses(results)


if __name__ == "__main__":
    conclude(failures())
