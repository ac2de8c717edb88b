"""Judges one batch of inference, with given weights."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.base.remarks import Doubt, Unchecked
from interop.base.verdict import Cause
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Network
from interop.inference.cubes import CUBE_CAUSE, other_readings
from interop.inference.filtered_outputs import filter_doubt, is_as_empty
from interop.inference.half_written import walk_so_far
from interop.inference.next_layer import Reached, reached
from interop.inference.output_shapes import (
    as_shown,
    hidden_swap,
    is_misshapen,
    shape_cause,
    swap_cause,
)
from interop.layers import findings
from interop.layers.outputs import distance, only_for, pair_outputs
from interop.layers.records import Layout
from interop.layers.walk import Walked, walk
from interop.numerics.precision import FLOAT32, Precision
from interop.runs.prediction import Prediction
from interop.system.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Judged:
    walked: Walked
    output_faults: dict[str, Cause]
    """By the names of the model's outputs that the port lacks, or arranges wrongly."""
    not_checked: list[Unchecked]
    plain_outputs: Callable[[], Tensors | None]
    """Makes the user's own call, with the same inputs and weights."""
    empty_outputs: list[str]
    """Those that have no elements, on either side."""
    doubt: Doubt | None
    """Why an output could not be compared."""
    reached: Callable[[], Reached | None] | None = None
    """For a port that gave no outputs: how far it has come."""
    own_weights: Collection[str] = ()
    """Those that it was judged with, in place of the model's."""

    @property
    def values_agree(self) -> bool:
        return all(match.judgement.passes for _, _, match in findings.stages(self.walked))

    @property
    def agrees(self) -> bool:
        return self.values_agree and not self.output_faults


@dataclass(frozen=True, eq=False)
class Settings:
    """What a port's predictions are judged by."""

    network: Network
    precision: Precision = FLOAT32
    outputs: Sequence[str] | None = None
    """The model's outputs that the port is meant to give, if the user has named them."""
    progress: Progress = silent


@dataclass(frozen=True, eq=False)
class Batch:
    settings: Settings
    index: int
    prediction: Prediction
    with_causes: bool = True
    layouts_shown: Mapping[str, Layout] = field(default_factory=dict)
    """By output, the layout that its shape has shown in an earlier batch."""
    earlier: Walked | None = None
    """The walk of one of the batches before it."""

    @cached_property
    def inputs(self) -> Arrays:
        return self.settings.network.shaped(self.prediction.inputs)

    def judge(self, layouts: Sequence[Tensors]) -> Judged:
        """With the first of these layouts of the weights that agrees, or else with the first."""
        first = None
        for weights in layouts:
            judged = self._judge(self.inputs, weights)
            if judged.values_agree:
                return judged
            first = first or judged
        assert first is not None
        quick = replace(self, with_causes=False)
        for inputs, weights in product(other_readings(self.inputs), layouts):
            judged = quick._judge(inputs, weights)
            if judged.values_agree and judged.walked.outputs:
                name = next(iter(judged.walked.outputs))
                return replace(judged, output_faults={name: CUBE_CAUSE})
        return first

    def distance(self, weights: Tensors) -> float:
        """How far the port's outputs are from the model's with these weights."""
        graph = self.settings.network.graph(self.inputs, weights)
        evaluator, total = Evaluator(graph), 0.0
        recorded = pair_outputs(graph, self.prediction.outputs, self.settings.outputs).values
        for name, values in recorded.items():
            expected = evaluator.value(graph.outputs[name])
            if values.size == expected.size:
                total += distance(values, expected)
        return total

    def _judge(self, inputs: Arrays, weights: Tensors) -> Judged:
        graph = self.settings.network.graph(inputs, weights)
        if not named(self.prediction.outputs):
            return self._judge_so_far(graph, weights)
        paired = pair_outputs(graph, self.prediction.outputs, self.settings.outputs)
        outputs, faults = dict(paired.values), dict(paired.missing)
        for name in outputs.keys() & self.layouts_shown.keys():
            outputs[name] = as_shown(outputs[name], self.layouts_shown[name])
        # Nothing is compared in these, but the layers before them are.
        uncompared = _empty_on_both_sides(graph, outputs)
        empty, doubts = list(uncompared), list[Doubt]()

        def is_filtered(evaluator: Evaluator, name: str) -> bool:
            doubt = filter_doubt(evaluator, name, outputs[name], self.settings.precision)
            if doubt:
                doubts.append(doubt)
                uncompared.append(name)
            return doubt is not None

        try:
            walked = self._walk(graph, outputs, uncompared)
        except InputError:
            # It refuses an output of another size. To look for those first would cost a pass.
            evaluator = Evaluator(graph)
            for name, values in paired.values.items():
                expected = evaluator.value(graph.outputs[name])
                is_resized = values.size != expected.size or not values.size
                if is_resized and name not in empty and not is_filtered(evaluator, name):
                    faults[name] = shape_cause(name, values.shape, expected.shape)
                    uncompared.append(name)
            if uncompared == empty:
                raise
            walked = self._walk(graph, outputs, uncompared)
        wrong = [name for name, match in walked.outputs.items() if not match.judgement.passes]
        if [name for name in wrong if is_filtered(walked.evaluator, name)]:
            walked = self._walk(graph, outputs, uncompared)
        if unswapped := self._unswapped(graph, outputs, uncompared, walked):
            walked, swaps = unswapped
            faults |= swaps
        for name, match in walked.outputs.items():
            if is_misshapen(match):
                faults[name] = shape_cause(name, match.option.record.shape, match.shape)
        return Judged(
            walked,
            faults,
            paired.not_checked,
            plain_outputs=partial(self.settings.network.plain_outputs, inputs, weights),
            empty_outputs=empty,
            doubt=doubts[0] if doubts else None,
            own_weights=tuple(weights),
        )

    def _judge_so_far(self, graph: Graph, weights: Tensors) -> Judged:
        layers = self.prediction.layers
        walked = walk_so_far(graph, layers, self._walk_records)
        held = self.settings.network.start | weights
        return Judged(
            walked,
            output_faults={},
            not_checked=[],
            plain_outputs=lambda: None,
            empty_outputs=[],
            doubt=None,
            reached=partial(reached, graph, walked, held, list(layers)),
        )

    def _unswapped(
        self, graph: Graph, outputs: Tensors, uncompared: list[str], walked: Walked
    ) -> tuple[Walked, dict[str, Cause]] | None:
        """The walk with swapped axes of its wrong outputs put back, if those then agree."""
        restored, causes = {}, {}
        for name, match in walked.outputs.items():
            if not match.judgement.passes:
                expected = walked.evaluator.value(graph.outputs[name])
                if layout := hidden_swap(outputs[name], expected):
                    restored[name] = layout.convert(outputs[name], expected.shape)
                    causes[name] = swap_cause(name, layout.order)
        if not restored:
            return None
        again = self._walk(graph, outputs | restored, uncompared)
        if all(again.outputs[name].judgement.passes for name in restored):
            return again, causes
        return None

    def _walk(self, graph: Graph, outputs: Tensors, uncompared: list[str]) -> Walked:
        graph = only_for(graph, outputs)
        if uncompared:
            outputs = {name: values for name, values in outputs.items() if name not in uncompared}
            graph = replace(graph, outputs={name: graph.outputs[name] for name in outputs})
        return self._walk_records(graph, self.prediction.layers, outputs)

    def _walk_records(
        self, graph: Graph, layers: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> Walked:
        def progress(done: int, total: int, label: str | None = None, /) -> None:
            self.settings.progress(done, total, f"layers of batch {self.index}")

        return walk(
            graph,
            layers,
            outputs,
            self.settings.precision,
            with_causes=self.with_causes,
            earlier=self.earlier,
            progress=progress,
        )


def _empty_on_both_sides(graph: Graph, outputs: Tensors) -> list[str]:
    evaluator = Evaluator(graph)
    return [
        name
        for name, values in outputs.items()
        if not values.size and is_as_empty(values, evaluator.value(graph.outputs[name]))
    ]
