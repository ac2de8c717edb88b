"""Checks an `.onnx` file as the port: runs it on the first batches of the data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from interop.arrays import Arrays, each, named
from interop.checks.inference import check_predictions
from interop.checks.layers.walk import Walked
from interop.errors import InputError
from interop.models.graph import Network
from interop.numerics.precision import FLOAT32, Precision
from interop.report.progress import Progress, silent
from interop.runs.prediction import Prediction
from interop.verdict import Cause, Verdict, WrongLayer

if TYPE_CHECKING:
    from interop.onnx_tools.port import OnnxPort

_MOST_BATCHES, _MOST_ROWS = 4, 32
_NUMBERS = 1 << 17
"""In one batch of inputs, unless one example has more."""


class _Batches(Sequence[Prediction]):
    def __init__(self, port: "OnnxPort", inputs: Arrays, size: int, count: int) -> None:
        def predict(index: int) -> Prediction:
            return port.predict(each(lambda it: it[index * size : (index + 1) * size], inputs))

        self._predict, self._count = lru_cache(1)(predict), count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._predict(range(self._count)[index])


def check_onnx_port(
    network: Network,
    port: "OnnxPort",
    inputs: Arrays,
    precision: Precision = FLOAT32,
    *,
    outputs: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Verdict:
    """`inputs` are in the reference's shapes."""
    rows = len(next(iter(named(inputs).values())))
    numbers = sum(it.size for it in named(inputs).values()) // rows
    size = port.batch_size or min(rows, _MOST_ROWS, max(1, _NUMBERS // numbers))
    if rows < size:
        raise InputError(f"{port.path} takes batches of {size}, and the data has {rows} rows")
    count = min(_MOST_BATCHES, rows // size if port.batch_size else -(-rows // size))
    verdict = check_predictions(
        network,
        _Batches(port, inputs, size, count),
        port.path.name,
        precision,
        outputs=outputs,
        is_file=True,
        explain=partial(_quantized, port),
        progress=progress,
    )
    not_checked = verdict.not_checked
    not_checked += (f"the data after its first {size * count:,} rows",) * (size * count < rows)
    verdict = replace(verdict, not_checked=not_checked, versions=verdict.versions | port.versions)
    if verdict.finding and (node := port.quantizer(None, ())):
        verdict = replace(verdict, summary=f"{verdict.summary}; the port is quantized")
        if verdict.finding and verdict.finding.cause.id == "unknown" and not verdict.wrong_layers:
            cause = Cause("weights-rounded", f"the port is quantized, as in {node}")
            verdict = replace(verdict, finding=replace(verdict.finding, cause=cause))
    return verdict


def _quantized(port: "OnnxPort", walked: Walked, wrong: WrongLayer) -> Cause | None:
    node = port.quantizer(wrong.port, [it.option.record.name for it in walked.layers])
    summary = f"{wrong.layer} is quantized, in {node}; check the file from before quantization"
    return Cause("weights-rounded", summary) if node else None
