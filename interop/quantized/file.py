"""Checks a quantized file: its operations and weights, its runtime's kernels, and its ranges."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Arrays, named
from interop.base.verdict import Cause, Divergence, Finding, Quantization, Verdict, WrongLayer
from interop.inference.batch import Settings
from interop.inference.file_port.batches import row_count
from interop.port_files.quantized import QuantizedFile
from interop.quantized.cost import Losses
from interop.quantized.errors import OutputError, output_error
from interop.quantized.float_check import FloatCheck
from interop.quantized.kernels import KernelResult, judge_kernels
from interop.quantized.ranges import Ranges
from interop.quantized.verdicts import Intent, concluded, diverged
from interop.text.percent import percent

_OTHER_ROUNDINGS = 3
"""Two right ways to round a program have errors of one size, though seldom the same errors."""


class _Runs(NamedTuple):
    """The file in its runtime, on the batches that were judged."""

    kernels: list[tuple[int, KernelResult]]
    """Each with its batch."""
    shipped_error: float
    watched_error: float
    """At the outputs, in the worst of the runs whose kernels were judged."""
    worst_batch: int


@np.errstate(all="ignore")
def check_quantized_file(
    settings: Settings, file: QuantizedFile, inputs: Arrays, intent: Intent
) -> Verdict:
    """`inputs` are in the reference's shapes."""
    floats = FloatCheck(settings, file, inputs)
    verdict = floats.verdict()
    if not floats.outputs:
        return replace(verdict, caveat="quantized")
    runs, layers = _run(file, floats), floats.layers_of_sites()
    losses = Losses(file, floats.copy, floats.batches[runs.worst_batch], floats.outputs)
    verdict = _with_shares(verdict, runs, layers)
    if not verdict.finding:
        verdict = _with_kernel_faults(verdict, file, runs, layers)
    if not verdict.finding:
        verdict = _with_fault_as_shipped(verdict, file, runs, losses)
    if not verdict.finding:
        ranges = Ranges(
            losses=losses,
            kernels={own.site: (own, restored.values) for own, restored in floats.kernels()},
            output_error=runs.shipped_error,
            accepted_error=intent.accepted_error,
        )
        verdict = _with_range_faults(verdict, ranges, layers, runs.worst_batch)
    by_layer = losses.by_layer(layers, with_effects=not verdict.finding)
    return concluded(verdict, Quantization(runs.shipped_error, tuple(by_layer)), intent)


def _run(file: QuantizedFile, floats: FloatCheck) -> _Runs:
    dequantized = file.float_copy({}, {})
    kernels, by_batch = list[tuple[int, KernelResult]](), []
    shipped, watched = OutputError(), {way: OutputError() for way in file.ways}
    for index, (inputs, padded, is_data) in enumerate(floats.batches):
        exact = named(floats.copy.predict(inputs, with_layers=False).outputs)
        exact = {name: exact[name] for name in floats.outputs}
        outputs = named(file.predict(inputs, with_layers=False).outputs)
        if is_data:
            shipped.add(outputs, exact, padded)
        by_batch.append(output_error(outputs, exact, padded))
        for way in file.ways:
            results, outputs = judge_kernels(file, dequantized, inputs, way)
            kernels += [(index, result) for result in results]
            if is_data:
                watched[way].add(outputs, exact, padded)
    watched_error = max(error.worst for error in watched.values())
    # A lone row may leave much of a range unused.
    rows = [row_count(batch.inputs) for batch in floats.batches]
    full = (index for index, count in enumerate(rows) if count == max(rows))
    return _Runs(kernels, shipped.worst, watched_error, max(full, key=by_batch.__getitem__))


def _with_shares(verdict: Verdict, runs: _Runs, layers: dict[str, str]) -> Verdict:
    """A layer's kernel counts in its share only if it is wrong: a right one uses all of a step."""
    worst: dict[str, float] = {}
    for _, result in runs.kernels:
        if result.site and result.mismatch:
            layer = layers[result.site.name]
            worst[layer] = max(result.share, worst.get(layer, 0))
    reports = (
        replace(own, share=max(worst[own.name], own.share or 0)) if own.name in worst else own
        for own in verdict.layers
    )
    return replace(verdict, layers=tuple(reports))


def _with_kernel_faults(
    verdict: Verdict, file: QuantizedFile, runs: _Runs, layers: dict[str, str]
) -> Verdict:
    failed = [(batch, result) for batch, result in runs.kernels if result.mismatch]
    wrong: dict[str, WrongLayer] = {}
    for _, result in failed:
        ways = {other.way for _, other in failed if other.site is result.site}
        when = f", {result.way} only" if len(ways) < len(file.ways) else ""
        port = result.site.name if result.site else None
        layer = layers[port] if port else f"the output {result.output!r}"
        kernel = f"its {result.site.operator}" if result.site else "its last operators"
        summary = (
            f"{layer} is right in the file, but the runtime computes {kernel} wrongly{when}: from "
            f"its own inputs, that lands {result.share:.3g} times as far off as rounding allows"
        )
        wrong.setdefault(
            layer, WrongLayer(layer, port, Cause("unknown", summary), (), result.mismatch)
        )
    return _blaming(verdict, list(wrong.values()), failed[0][0]) if failed else verdict


def _with_fault_as_shipped(
    verdict: Verdict, file: QuantizedFile, runs: _Runs, losses: Losses
) -> Verdict:
    """To show a value, a runtime may have to leave out an optimization."""
    last_step = max([*losses.errors.values()][-1:], default=0.0)
    limit = _OTHER_ROUNDINGS * max(runs.watched_error, last_step)
    if runs.shipped_error <= max(limit, 2.0**-15):
        return verdict
    cause = Cause(
        "unknown",
        f"as it ships, {file.ways[-1]}, the file's outputs are {percent(runs.shipped_error, 2)} "
        f"off. When its inner values are shown, each is right and the outputs are "
        f"{percent(runs.watched_error, 2)} off, so the fault is in a fusion of the runtime's",
    )
    return diverged(verdict, Finding(Divergence(runs.worst_batch, "output"), cause))


def _with_range_faults(
    verdict: Verdict, ranges: Ranges, layers: dict[str, str], batch: int
) -> Verdict:
    wrong: dict[str, WrongLayer] = {}
    for site, cause in ranges.faults():
        layer = layers[site.name]
        cause = replace(cause, summary=f"{layer} {cause.summary}")
        wrong.setdefault(layer, WrongLayer(layer, site.name, cause))
    return _blaming(verdict, list(wrong.values()), batch) if wrong else verdict


def _blaming(verdict: Verdict, wrong: list[WrongLayer], batch: int) -> Verdict:
    at = Divergence(batch, "layer", wrong[0].layer, wrong[0].mismatch)
    return diverged(verdict, Finding(at, wrong[0].cause), wrong)
