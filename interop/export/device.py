"""Explains the outputs that a model gave on a device, by trying each way it may have run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Outcome
from interop.export.source import Source
from interop.export.typed_numbers import Printed
from interop.graph.evaluator import Evaluator
from interop.graph.faults import edit
from interop.graph.graph import Graph, Layer, Node
from interop.layers.causes.search import explain as search
from interop.layers.judge import judge
from interop.layers.judgement import Judgement
from interop.numerics.measured import MARGIN
from interop.numerics.precision import FLOAT16, FLOAT32, Precision
from interop.ops.activation import ACTIVATIONS
from interop.ops.convolution import Convolution
from interop.ops.dense import Dense
from interop.ops.weights import Weights

ENOUGH_DIGITS = 3
BY_CHANCE = 1e-4
"""A fault is named only if wrong numbers would fit it less often than this."""
_PRINTED, _LAYOUT = "printed outputs", "kernel-not-transposed"


@dataclass(frozen=True, eq=False)
class Candidate:
    cause: str
    summary: str
    outputs: Array
    difference: float
    fits: bool


@dataclass(frozen=True, eq=False)
class Explanation:
    candidates: list[Candidate]
    """The closest of each cause that was simulated, the likeliest cause first."""
    verdict: Outcome
    notes: list[str]


class _Trial:
    """The model on one row, with a last node that joins its outputs and rounds as printing did."""

    def __init__(self, graph: Graph, got: Printed) -> None:
        def printed(outputs: list[Array], noise: object) -> list[Array]:
            joined = np.concatenate([np.ravel(output) for output in outputs])[None]
            return [joined + got.slack / MARGIN if noise else joined.astype(float)]

        node = Node(tuple(graph.outputs.values()), (_PRINTED,), printed, only_moves=True)  # type: ignore[arg-type]
        self.evaluator = Evaluator(
            replace(graph, nodes=[*graph.nodes, node], outputs={"": _PRINTED})
        )
        self.got = got.values[None]

    def judged(self, nodes: list[Node], precision: Precision = FLOAT32) -> Judgement:
        return judge(self.evaluator.fork(nodes), _PRINTED, self.got, precision)

    def __call__(self, cause: str, summary: str, nodes: list[Node]) -> Candidate:
        outputs = self.evaluator.fork(nodes).computed(_PRINTED)
        difference = float(np.abs(outputs - self.got).max())
        near = difference <= np.abs(self.got).max() / 2 + 1e-3
        return Candidate(cause, summary, outputs[0], difference, near and self.judged(nodes).passes)


@np.errstate(all="ignore")
def explain(source: Source, got: Printed) -> Explanation:
    graph = source.graph
    trial, closest = _Trial(graph, got), dict[str, Candidate]()
    for cause, summary, nodes in _simulations(graph):
        if (best := closest.get(cause)) is None or not best.fits:
            tried = trial(cause, summary, nodes)
            if best is None or tried.fits or tried.difference < best.difference:
                closest[cause] = tried
    candidates = list(closest.values())
    fitting = [candidate for candidate in candidates if candidate.fits]
    if fitting and fitting[0].cause != _LAYOUT:
        notes = []
        if got.digits < ENOUGH_DIGITS and fitting[0].difference > 1e-6 * np.abs(got.values).max():
            notes.append("The outputs have too few digits to judge; print seven or more.")
        elif fitting[-1].cause == _LAYOUT:
            notes.append("A wrong layout gives the same outputs on this input; try another input.")
        return Explanation(candidates, "inconclusive" if notes else "equivalent", notes)
    if not np.isfinite(got.values).all():
        return Explanation(candidates, "diverged", ["Some outputs are not finite."])
    if fitting:
        return Explanation(candidates, "diverged", [])
    notes = list(_hints(source, trial, got))
    candidates += _faults(trial, notes)
    return Explanation(candidates, "diverged", notes)


def _faults(trial: _Trial, notes: list[str]) -> Iterator[Candidate]:
    """The causes that `tfmirror check` searches."""
    plain = trial.judged([])
    found = search(trial.evaluator, Layer(_PRINTED, "", ""), trial.got, plain, FLOAT32)
    gaps = np.abs(trial.got - trial.evaluator.value(_PRINTED))
    if found.faults and np.prod(np.minimum(np.asarray(plain.limits) / gaps, 1)) > BY_CHANCE:
        notes.append("A known fault fits, but so few digits might by chance; print more of them.")
    elif found.faults:
        for faults in (found.faults, *((fault,) for fault in found.alternatives)):
            summary = "; ".join(f"{fault.layer} {fault.summary}".strip() for fault in faults[:3])
            nodes = [node for fault in faults for node in fault.overrides()]
            tried = trial(faults[0].id, summary, nodes)
            if tried.fits:
                yield tried


def _simulations(graph: Graph) -> Iterator[tuple[str, str, list[Node]]]:
    def halved(tensors: list[str]) -> list[Node]:
        return edit(list(dict.fromkeys(tensors)), _half)()

    yield "float32-rounding", "float32 rounding", []
    weighted = [operation for operation in graph.operations if isinstance(operation, Weights)]
    kernels = [kernel for operation in weighted for kernel in operation.kernels]
    biases = [bias for operation in weighted for bias in operation.biases]
    layer_values = {layer.name: layer.tensor for layer in graph.layers}
    values = [*graph.inputs.values(), *layer_values.values()]
    for what, weights in (("weights", kernels), ("weights and biases", kernels + biases)):
        yield "float16-weights", f"float16 {what}", halved(weights)
        summary = f"float16 {what}, with each layer's values stored as float16"
        yield "float16-weights", summary, halved(weights + values)
    layers = [layer for layer in graph.operations if isinstance(layer, Dense | Convolution)]
    # A kernel with one row or one column lies the same in memory either way.
    evaluator = Evaluator(graph)
    layers = [layer for layer in layers if np.squeeze(evaluator.value(layer.kernel)).ndim > 1]
    singles = [[layer] for layer in layers if 1 < len(layers) <= 16]
    for chosen, half in product([layers, *singles] if layers else [], (False, True)):
        nodes = halved(kernels) if half else []
        for layer in chosen:
            nodes += edit([layer.kernel], partial(_misread, half))()
        names = ", ".join(layer.layer for layer in chosen) if len(chosen) < 5 else "every layer"
        weights_too = ", with float16 weights" if half else ""
        yield _LAYOUT, f"a kernel not transposed, in {names}{weights_too}", nodes


def _half(values: Array) -> Array:
    return values.astype(np.float16).astype(float) if values.dtype.kind == "f" else values


def _misread(half: bool, kernel: Array) -> Array:
    """What a reader that expects the last axis first finds in it."""
    found = np.moveaxis(kernel.reshape(kernel.shape[-1], *kernel.shape[:-1]), 0, -1)
    return _half(found) if half else found


def _hints(source: Source, trial: _Trial, got: Printed) -> Iterator[str]:
    """Other things that would give these outputs, when no simulation does."""
    original, inputs = source.original, source.batch
    if original.experiment and (data := original.experiment.data).mean:
        standardized = ((inputs[""] - data.mean) / np.array(data.scale)).astype(np.float32)
        if _Trial(original.network.graph(standardized, {}), got).judged([], FLOAT16).passes:
            yield (
                "They match if --input is raw and the device standardized it. "
                f"Give --input {','.join(f'{value:.9g}' for value in standardized[0])}"
            )
    link = original.link
    if link and trial.judged(edit([_PRINTED], ACTIVATIONS[link])(), FLOAT16).passes:
        yield f"They match after {link}: they are probabilities. Give the logits."
    if trial.judged([], FLOAT16).passes:
        yield (
            "The differences are small enough for float16 arithmetic, "
            "though no simulation of it gives these very numbers."
        )
