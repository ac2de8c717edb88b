"""Runs one family's right and wrong ports, and says what the check made of each."""

import re
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.decoders.experts import WITH_MIXTRAL
from benchmarks.decoders.planted import MISTAKES, Mistake, placements, planted
from benchmarks.decoders.port import Transformer
from benchmarks.harness import rule
from benchmarks.harness.answers import Answer, answer_of
from benchmarks.harness.marks import UNKNOWN, Case
from interop.base.arrays import Tensors
from interop.base.verdict import Verdict
from interop.frontends.loading import network_of
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.ports import Port, one_batch
from interop.runs.prediction import Prediction

RECORDS = ("blocks", "outputs")
"""What a port records: each block's output too, or its outputs alone."""


def cases_of(family: str, options: Namespace) -> list[Case]:
    """The right port first, and then the mistakes that the options choose."""
    bench, records = Bench(family, options.attention), options.records or RECORDS
    wrong = [
        (recorded, mistake, only)
        for recorded in records
        for mistake in MISTAKES
        if not options.fault or mistake.id in options.fault
        for only in placements(bench.port, mistake)
    ]
    start = list(WITH_MIXTRAL).index(family) % options.every
    right = [bench.case(recorded) for recorded in records]
    return right + [bench.case(*case) for case in wrong[start :: options.every]]


def run_of(port: Transformer, inputs: Tensors, recorded: str) -> Port:
    outputs = port(inputs)
    layers = port.block_outputs() if recorded == "blocks" else {}
    return one_batch("numpy", Prediction(inputs, outputs, layers))


class Bench:
    def __init__(self, name: str, attention: str | None = None) -> None:
        self.name, self.family = name, WITH_MIXTRAL[name]
        self.model, self.inputs = self.family.model(attention), self.family.inputs()
        self.port = self.family.port(self.model)
        self.network: Any = network_of(self.model)
        self._exact = self.family.port(self.model, np.float64)
        own = next(iter((self.network.plain_outputs(self.inputs, {}) or {}).values()))
        self._computations = [own, self.port(self.inputs)]

    def verdict(self, port: Transformer, recorded: str) -> Verdict:
        return check_predictions(Settings(self.network), run_of(port, self.inputs, recorded))

    def case(self, recorded: str, mistake: Mistake | None = None, only: str | None = None) -> Case:
        port = planted(self.port, mistake, only) if mistake else self.port
        answer = answer_of(partial(self.verdict, port, recorded))
        if mistake is None:
            return Case(recorded, self.name, "right", answer)
        moved = planted(self._exact, mistake, only)(self.inputs)
        movement = rule.movement(moved, self._exact(self.inputs), self._computations)
        return Case(
            recorded,
            self.name,
            f"{mistake.key} {f'in {only}' if only else 'everywhere'}",
            answer,
            planted=mistake.id,
            counts=rule.counts(movement),
            remarks=frozenset(self._marks_of_layers(answer, mistake, only)),
        )

    def _marks_of_layers(self, answer: Answer, mistake: Mistake, only: str | None) -> Iterator[str]:
        """The harness marks only the first cause. No later one may be wrong either."""
        for layer, cause in answer.wrong_layers.items():
            if cause not in (mistake.id, UNKNOWN):
                yield "wrong"
            elif only and cause != UNKNOWN and self._block_of(layer) != only:
                yield "another blamed"

    def _block_of(self, layer: str) -> str | None:
        stacks = {"block": self.family.names.blocks, "encoder": self.family.names.encoder}
        for name, stack in stacks.items():
            if stack and (match := re.match(rf"{re.escape(stack.prefix)}(\d+)", layer)):
                return f"{name}.{match[1]}"
        return None
