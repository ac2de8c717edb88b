"""Follows the advice on an unknown fault, round by round, until one step is left.

`python -m benchmarks.advice` plants such a fault after each operation of three small
transformers. It exits with 1 if a round does not narrow the span, or the wrong step is blamed.
"""

import re
from ast import literal_eval
from collections.abc import Callable, Iterator
from math import ceil, log2
from typing import Any

import numpy as np

from benchmarks.harness import report
from interop.base.arrays import Array, Tensors
from interop.frontends.loading import network_of
from interop.graph.evaluator import Evaluator
from interop.graph.faults import edit
from interop.graph.graph import Graph
from interop.layers.advice import record_name
from interop.layers.findings import wrong_layers
from interop.layers.inner.values import inner_values, opened
from interop.layers.outputs import only_for
from interop.layers.walk import walk
from interop.numerics.precision import FLOAT32

SPARE_ROUNDS = 3
"""Beyond log₂ of the steps. No one value halves a span that has parallel branches."""
_ADVICE = re.compile(r'record "(.+)".* next, under that name: its shape is (\(.*\))')
_COUNT = re.compile(r"one of the (\d+) steps")


def of_transformers(family: str, blocks: int) -> tuple[Any, Any]:
    from benchmarks.decoders.families import FAMILIES

    own = FAMILIES[family].with_blocks(blocks)
    return own.model(), own.inputs()


def of_keras(blocks: int) -> tuple[Any, Any]:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    x = start = keras.Input((12, 32))
    for block in range(blocks):
        attention = layers.MultiHeadAttention(4, 8, name=f"attention_{block}")
        x = layers.LayerNormalization(name=f"first_norm_{block}")(
            x + attention(x, x, use_causal_mask=True)
        )
        hidden = layers.Dense(48, "gelu", name=f"up_{block}")(x)
        x = layers.Add(name=f"sum_{block}")([x, layers.Dense(32, name=f"down_{block}")(hidden)])
        x = layers.LayerNormalization(name=f"last_norm_{block}")(x)
    inputs = np.random.default_rng(0).normal(0, 3, (2, 12, 32)).astype(np.float32)
    return keras.Model(start, x), inputs


MODELS: dict[str, Callable[[int], tuple[Any, Any]]] = {
    "bert": lambda blocks: of_transformers("bert", blocks),
    "llama": lambda blocks: of_transformers("llama", blocks),
    "keras": of_keras,
}


class Loop:
    """The port is the model's own graph, with noise on one tensor."""

    def __init__(self, model: Any, inputs: Any) -> None:
        network = network_of(model)
        graph = network.graph(network.shaped(inputs), {})
        self.graph: Graph = only_for(graph, [next(iter(graph.outputs))])
        detailed = opened(self.graph, inner_values(Evaluator(self.graph)))
        self._tensors = {record_name(layer): layer.tensor for layer in detailed.layers}
        self._right = Evaluator(self.graph).value(*self.graph.outputs.values())

    def places(self) -> list[str]:
        """The values that a port can record, each once."""
        graph = self.graph
        tensors = (tensor for tensor in self._tensors.values() if tensor in graph.varying)
        return list(dict.fromkeys(tensors))

    def computed(self) -> list[str]:
        """Every tensor that an operation computes from the layers' outputs, or as one."""
        graph, evaluator = self.graph, Evaluator(self.graph)
        carried, found = set(self.places()), []
        for node in graph.nodes:
            if not carried.isdisjoint((*node.inputs, *node.outputs)):
                carried.update(node.outputs)
                if not node.only_moves and evaluator.value(node.outputs[0]).dtype.kind == "f":
                    found.append(node.outputs[0])
        return found

    def _port(self, faulty: str) -> Evaluator:
        return Evaluator(self.graph).fork(edit([faulty], _spoiled)())

    def shows(self, faulty: str) -> bool:
        """A factor on a value that is all but zero changes nothing."""
        (output,) = self.graph.outputs.values()
        return not np.allclose(self._port(faulty).value(output), self._right, rtol=1e-3, atol=1e-3)

    @np.errstate(all="ignore")
    def follow(self, faulty: str) -> tuple[list[int], str | None]:
        """The number of steps in each round, and what went wrong, if anything."""
        graph, counts = self.graph, list[int]()
        port = self._port(faulty)
        outputs = {name: _as_recorded(port, tensor) for name, tensor in graph.outputs.items()}
        names: list[str] = []
        while True:
            names.sort(key=lambda name: graph.producers[self._tensors[name]])
            records: Tensors = {name: _as_recorded(port, self._tensors[name]) for name in names}
            walked = walk(graph, records, outputs, FLOAT32, with_causes=False)
            finding, _ = wrong_layers(walked, 0)
            if finding is None or walked.unmatched:
                return counts, f"nothing is wrong, or {walked.unmatched} match nothing"
            summary = finding.cause.summary
            counts.append(int(count[1]) if (count := _COUNT.search(summary)) else 1)
            if faulty not in walked.evaluator.span(walked.wrong[0].layer.tensor).computed:
                return counts, f"the fault is not in the span: {summary}"
            if len(counts) > 1 and counts[-1] >= counts[-2]:
                return counts, f"the span has not shrunk: {summary}"
            if counts[-1] == 1:
                is_quick = len(counts) - 1 <= ceil(log2(counts[0])) + SPARE_ROUNDS
                return counts, None if is_quick else "it took too many rounds"
            if not (advice := _ADVICE.search(summary)) or advice[1] in names:
                return counts, f"there is no new advice: {summary}"
            if port.value(self._tensors[advice[1]]).shape != literal_eval(advice[2]):
                return counts, f"the shape is wrong: {summary}"
            names.append(advice[1])


def _spoiled(values: Array) -> Array:
    return values * np.random.default_rng(0).uniform(0.5, 1.5, values.shape)


def _as_recorded(port: Evaluator, tensor: str) -> Array:
    return port.value(tensor).astype(np.float32)


def failures() -> Iterator[str]:
    for name, build in MODELS.items():
        loop, rounds, steps = Loop(*build(2)), [], 0
        for tensor in filter(loop.shows, loop.computed()):
            counts, failure = loop.follow(tensor)
            rounds.append(len(counts) - 1)
            steps = max([steps, *counts])
            if failure:
                yield f"{name}, {tensor}, {counts}: {failure}"
        print(
            f"{name}: {len(rounds)} faults among {steps} steps took {np.mean(rounds):.1f} rounds "
            f"on average, and at most {max(rounds)}"
        )


if __name__ == "__main__":
    report.conclude(failures())
