"""Measures faults and gradients against real float32 error, for `rule` to judge."""

from collections.abc import Sequence

import numpy as np

from benchmarks.harness import rule
from benchmarks.zoo.network import Network
from benchmarks.zoo.port import Port, Stepper
from benchmarks.zoo.steps import Step, Tensors

VARIATIONS = 5
"""How many correct float32 computations measure a number's real error."""


class Truth:
    def __init__(self, network: Network) -> None:
        self._single = network
        self._double = Network(network.entry, network.seed, "float64")

    def movement(self, port: Port, run: Sequence[Step]) -> float:
        """The most that the port's fault moves a number, in that number's real float32 errors.

        Every computation takes each step from the weights that the faulty `run` had, and keeps its
        own optimizer moments. The search ends with the first step at which the fault counts.
        """
        # Starting weights are given, not computed, so they have no float32 error.
        if any(not np.array_equal(it, run[0].weights[n]) for n, it in self._single.start.items()):
            return np.inf
        steppers = [Stepper(self._double, port), *self._correct_steppers()]
        largest = 0.0
        for step, (batch, draws) in zip(run, self._single.feeds(len(run)), strict=True):
            results = [stepper(step.weights, batch, draws).numbers() for stepper in steppers]
            for faulty, exact, *rounded in zip(*results, strict=True):
                largest = max(largest, rule.movement(faulty, exact, rounded))
            if rule.counts(largest):
                break
        return largest

    def gradient_sizes(self) -> Tensors:
        """Each element of the first step's gradients, as a multiple of its real float32 error."""
        feed = next(self._single.feeds(1))
        exact, *rounded = (
            stepper(self._single.start, *feed).gradients for stepper in self._correct_steppers()
        )
        return {
            name: rule.in_errors(values, rule.real_error(values, (it[name] for it in rounded)))
            for name, values in exact.items()
        }

    def _correct_steppers(self) -> list[Stepper]:
        """The float64 one, then the float32 ones."""
        rounded = (Stepper(self._single, variation=number) for number in range(VARIATIONS))
        return [Stepper(self._double), *rounded]
