"""Judges one batch of inference, with given weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np

from interop.arrays import Array, Arrays, Tensors, each, named
from interop.checks.layers import findings
from interop.checks.layers.outputs import distance, only_for, pair_outputs
from interop.checks.layers.walk import Walked, walk
from interop.checks.output_shapes import is_misshapen, shape_cause
from interop.errors import InputError
from interop.models.evaluator import Evaluator
from interop.models.graph import Graph, Network
from interop.numerics.precision import Precision
from interop.report.progress import Progress, silent
from interop.runs.prediction import Prediction
from interop.verdict import Cause


@dataclass(frozen=True, eq=False)
class Judged:
    walked: Walked
    output_faults: dict[str, Cause]
    """By the names of the model's outputs that the port lacks, or gives in a wrong shape."""
    not_checked: list[str]
    plain_outputs: Callable[[], Tensors | None]
    """Makes the user's own call, with the same inputs and weights."""

    @property
    def values_agree(self) -> bool:
        return all(match.judgement.passes for _, _, match in findings.stages(self.walked))


@dataclass(frozen=True, eq=False)
class Batch:
    network: Network
    index: int
    prediction: Prediction
    precision: Precision
    outputs: Sequence[str] | None = None
    """The model's outputs that the port is meant to give, if the user has named them."""
    with_causes: bool = True
    progress: Progress = silent

    @cached_property
    def inputs(self) -> Arrays:
        return self.network.shaped(self.prediction.inputs)

    def judge(self, layouts: Sequence[Tensors]) -> Judged:
        """With the first of these layouts of the weights that agrees, or else with the first."""
        first = None
        for inputs, weights in product(_readings(self.inputs), layouts):
            judged = self._judge(inputs, weights)
            if judged.values_agree:
                return judged
            first = first or judged
        assert first is not None
        return first

    def distance(self, weights: Tensors) -> float:
        """How far the port's outputs are from the model's with these weights."""
        graph = self.network.graph(self.inputs, weights)
        evaluator, total = Evaluator(graph), 0.0
        recorded = pair_outputs(graph, self.prediction.outputs, self.outputs).values
        for name, values in recorded.items():
            expected = evaluator.value(graph.outputs[name])
            if values.size == expected.size:
                total += distance(values, expected)
        return total

    def _judge(self, inputs: Arrays, weights: Tensors) -> Judged:
        graph = self.network.graph(inputs, weights)
        paired = pair_outputs(graph, self.prediction.outputs, self.outputs)
        faults = dict(paired.missing)
        try:
            walked = self._walk(graph, paired.values)
        except InputError:
            # It refuses an output of another size. To look for those first would cost a pass.
            evaluator, comparable = Evaluator(graph), {}
            for name, values in paired.values.items():
                expected = evaluator.value(graph.outputs[name])
                if values.size == expected.size:
                    comparable[name] = values
                else:
                    faults[name] = shape_cause(name, values.shape, expected.shape)
            if len(comparable) == len(paired.values):
                raise
            walked = self._walk(graph, comparable)
        for name, match in walked.outputs.items():
            if is_misshapen(match):
                faults[name] = shape_cause(name, match.option.record.shape, match.shape)
        plain_outputs = partial(self.network.plain_outputs, inputs, weights)
        return Judged(walked, faults, paired.not_checked, plain_outputs)

    def _walk(self, graph: Graph, outputs: Tensors) -> Walked:
        def progress(done: int, total: int, label: str | None = None, /) -> None:
            self.progress(done, total, f"layers of batch {self.index}")

        return walk(
            only_for(graph, outputs),
            self.prediction.layers,
            outputs,
            self.precision,
            with_causes=self.with_causes,
            progress=progress,
        )


def _readings(inputs: Arrays) -> list[Arrays]:
    """The shape of an image with as many channels as rows and columns does not tell them apart."""

    def is_cube(values: Array) -> bool:
        return values.ndim > 3 and len({*values.shape[1:]}) == 1

    if not any(map(is_cube, named(inputs).values())):
        return [inputs]

    def moved(source: int, destination: int) -> Arrays:
        def move(values: Array) -> Array:
            return np.moveaxis(values, source, destination) if is_cube(values) else values

        return each(move, inputs)

    return [inputs, moved(1, -1), moved(-1, 1)]
