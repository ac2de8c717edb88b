"""Records and checks the runs of one model: correct ones, planted faults and one-element errors."""

import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import rule
from benchmarks.harness.answers import Answer, ask
from benchmarks.harness.marks import ANY, Case
from benchmarks.zoo import elements, faults, keras_training, port
from benchmarks.zoo.models import MODELS
from benchmarks.zoo.network import Network
from benchmarks.zoo.planted import PLANTED
from benchmarks.zoo.results import Coverage, Results
from benchmarks.zoo.steps import Step, write_run
from benchmarks.zoo.truth import Truth


@dataclass(frozen=True)
class Plan:
    parts: tuple[str, ...]
    fault: str | None
    seeds: int
    elements: int
    keep: Path | None


def examine(model: str, plan: Plan) -> Results:
    examiner = _Examiner(model, plan)
    if "correct" in plan.parts:
        examiner.own_training()
    if {"faults", "elements"} & set(plan.parts):
        network = Network(MODELS[model], seed=0)
        truth = Truth(network)
        if "faults" in plan.parts:
            examiner.planted_faults(network, truth)
        if "elements" in plan.parts:
            examiner.wrong_elements(network, truth)
    return examiner.results


class _Examiner:
    def __init__(self, model: str, plan: Plan) -> None:
        self._entry, self._plan = MODELS[model], plan
        self.results = Results()

    def own_training(self) -> None:
        entry = self._entry
        for seed in range(self._plan.seeds):
            run = keras_training.train(entry, seed)
            self._check("correct", f"seed {seed}", run, entry.reference(seed))
            if entry.cell_dropout:
                run = keras_training.train(entry, seed, cell_dropout=True)
                reference = entry.reference(seed) | {"without_dropout": False}
                variant = f"seed {seed} with dropout"
                self._check("correct", variant, run, reference, refusal=r"Random[A-Z]\w+")

    def planted_faults(self, network: Network, truth: Truth) -> None:
        for fault in PLANTED[self._entry.name]:
            if self._plan.fault in (None, fault.id):
                run = list(port.train(network, fault.port))
                counts = rule.counts(truth.movement(fault.port, run))
                variant, reference = f"{fault.id}: {fault.variant}", self._entry.reference()
                self._check("faults", variant, run, reference, planted=fault.id, counts=counts)

    def wrong_elements(self, network: Network, truth: Truth) -> None:
        sizes = truth.gradient_sizes()
        flat = np.concatenate([values.ravel() for values in sizes.values()])
        nonzero, covered = int(np.count_nonzero(flat)), int(rule.covered(flat).sum())
        self.results.coverage.append(Coverage(self._entry.name, flat.size, nonzero, covered))
        for tensor, index in elements.sample(sizes, self._plan.elements):
            fault = faults.one_element(tensor, sizes[tensor].shape, index)
            run = port.train(network, fault.port)
            self._check("elements", fault.variant, run, self._entry.reference(), planted=ANY)

    def _check(
        self, part: str, variant: str, run: Iterable[Step], reference: dict[str, Any], **known: Any
    ) -> None:
        answer = self._record_and_ask(f"{part} {variant}", run, reference)
        self.results.cases.append(Case(part, self._entry.name, variant, answer, **known))

    def _record_and_ask(self, name: str, run: Iterable[Step], reference: dict[str, Any]) -> Answer:
        with tempfile.TemporaryDirectory() as scratch:
            folder = self._plan.keep / self._entry.name if self._plan.keep else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / (re.sub(r"[^\w.-]+", "-", name).strip("-") + ".run")
            write_run(run, path)
            return ask(path, reference)
