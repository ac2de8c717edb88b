"""Records and checks the runs of one model: correct ones, planted faults and one-element errors."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmarks.harness import rule
from benchmarks.harness.answers import ask
from benchmarks.harness.command import scratch
from benchmarks.harness.marks import Case
from benchmarks.models.zoo import MODELS
from benchmarks.ports import truth
from benchmarks.ports.loop import Step, train, write_run
from benchmarks.zoo import faults, keras_training
from benchmarks.zoo.criteria import Coverage
from benchmarks.zoo.network import ROUNDINGS, STEPS, Training
from benchmarks.zoo.planted import PLANTED


def examine(model: str, options: Namespace) -> tuple[list[Case], list[Coverage]]:
    entry, training, cases, coverage = MODELS[model], Training(MODELS[model]), [], []

    def check(part: str, name: str, steps: Iterable[Step], reference: Any, **known: Any) -> None:
        with scratch(options.keep, f"{model} {part} {name}") as run:
            write_run(steps, run)
            cases.append(Case(part, model, name, ask(run, reference), **known))

    for seed in range(options.seeds) if "correct" in options.part else ():
        steps = keras_training.train(entry, seed, STEPS)
        check("correct", f"seed {seed}", steps, entry.reference(seed))
        if entry.cell_dropout:
            steps = keras_training.train(entry, seed, STEPS, cell_dropout=True)
            reference = entry.reference(seed) | {"without_dropout": False}
            check("correct", f"seed {seed}, dropout", steps, reference, refusal=r"Random[A-Z]\w+")
    for fault in PLANTED[model] if "faults" in options.part else ():
        if not options.fault or fault.id in options.fault:
            counts = truth.counts(training, fault.port, ROUNDINGS)
            name, steps = f"{fault.id}: {fault.variant}", train(training, fault.port)
            check("faults", name, steps, entry.reference(), planted=fault.id, counts=counts)
    if "elements" in options.part:
        sizes = truth.gradient_sizes(training, ROUNDINGS)
        flat = np.concatenate([values.ravel() for values in sizes.values()])
        nonzero, covered = int(np.count_nonzero(flat)), int(rule.covered(flat).sum())
        coverage.append(Coverage(model, flat.size, nonzero, covered))
        for tensor, index in faults.sample_elements(sizes, options.elements):
            fault = faults.one_element(tensor, sizes[tensor].shape, index)
            steps = train(training, fault.port)
            check("elements", fault.variant, steps, entry.reference(), planted=fault.id)
    return cases, coverage
