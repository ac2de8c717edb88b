"""The list of cases. Each is planned as a few names and a seed, from which all else follows."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.ports import experiments, keras_models
from benchmarks.ports.faults import FAULTS, Fault
from benchmarks.ports.rules import Rule
from benchmarks.ports.switches import Problem

PARTS = ("long", "keras", "experiments", "correct")
ON_KERAS = ("long", "keras")
SEEDS = 5
KERAS_SEEDS = 1
CORRECT_RUNS = 1000
SAMPLED_FAULTS = 4
SAMPLED_CORRECT = 2
LONG_STEPS = {"784-128-10": 10_000, "sample": 3000}
_BY_NAME: dict[tuple[str | None, str], Fault] = {(own.id, own.variant): own for own in FAULTS}


@dataclass(frozen=True)
class Plan:
    part: str
    network: str
    optimizer: str
    seed: int
    id: str | None = None
    """The planted fault, or None for a correct run."""
    variant: str = ""

    @property
    def name(self) -> str:
        words = (self.part, self.id, self.variant, self.network, self.optimizer, str(self.seed))
        return "/".join(word.replace(" ", "-") for word in words if word)

    @property
    def fault(self) -> Fault | None:
        return _BY_NAME.get((self.id, self.variant))


def cases(part: str, seeds: int | None = None) -> list[Plan]:
    if part == "experiments":
        return list(_planted(part, experiments.NETWORKS, experiments.OPTIMIZERS, seeds or SEEDS))
    if part == "correct":
        styles = list(experiments.correct_ports(Rule("adam", 0)))
        return [
            Plan(part, "", "", seed, variant=styles[seed % len(styles)])
            for seed in range(CORRECT_RUNS)
        ]
    if part == "long":
        samples = [Plan(part, "sample", "adam", seed) for seed in range(seeds or 3)]
        return [Plan(part, "784-128-10", "adam", 0), *samples]
    models, rules, seeds = keras_models.MODELS, tuple(keras_models.RULES), seeds or KERAS_SEEDS
    found = [
        Plan(part, model, rule, seed) for model in models for rule in rules for seed in range(seeds)
    ]
    found += _planted(part, models, rules, seeds)
    # Against `data`, any order of rows is allowed.
    found = [plan for plan in found if plan.id != "data-order-differs"]
    return sorted(found, key=lambda case: (case.network, case.optimizer, case.seed))


def usual_cases(seeds: int | None = None) -> list[Plan]:
    """Every case on experiments, and a seeded sample of the far slower ones on Keras models."""
    keras, draw = cases("keras", seeds), random.Random(0).sample
    sampled = draw([case for case in keras if case.id], SAMPLED_FAULTS)
    sampled += draw([case for case in keras if not case.id], SAMPLED_CORRECT)
    return [*sampled, *cases("experiments", seeds), *cases("correct")]


def _planted(
    part: str, networks: tuple[str, ...], optimizers: tuple[str, ...], seeds: int
) -> Iterator[Plan]:
    for shift, network in enumerate(networks):
        problem = _example(part, network)
        for number, fault in enumerate(FAULTS):
            if fault.optimizer in (None, *optimizers) and fault.plant(problem):
                for seed in range(seeds):
                    any_optimizer = optimizers[(number + shift + seed) % len(optimizers)]
                    optimizer = fault.optimizer or any_optimizer
                    yield Plan(part, network, optimizer, seed, fault.id, fault.variant)


def _example(part: str, network: str) -> Problem:
    if part == "keras":
        return keras_models.small_problem(network, "adam", 0)
    return experiments.as_problem(experiments.named_experiment(network, "adam", 0))
