"""Composes a random program from a seed."""

from dataclasses import replace
from math import prod

import numpy as np
import torch

from benchmarks.generated.in_pytorch import Module
from benchmarks.generated.programs import FIRST_STEPS, KINDS, MASK_WIDTH, Program, Step

_VALUES = {
    "normal": 9,
    "wide columns": 3,
    "wide rows": 1,
    "outlier": 2,
    "pixels": 2,
    **dict.fromkeys(FIRST_STEPS, 1),
}
_MOST_ROWS, _MOST_NUMBERS = 1000, 40_000


def compose(seed: int, *, for_training: bool, largest: float) -> Program:
    """One for training has weights, and one output of finite floats."""
    random = np.random.default_rng([seed, 0])
    row = [(4,), (8,), (24,), (5, 4), (12, 8), (6, 6, 3), (9, 8, 4)][random.integers(7)]
    rows = int(min(_MOST_ROWS + 0.5, _MOST_NUMBERS / prod(row)) ** random.random() + 0.5)
    values = _weighted_choice(random, _VALUES)
    # A batch normalization needs several rows to train on.
    program = Program(seed, (max(rows, 3) if for_training else rows, *row), values, largest)
    composer = _Composer(program, random)
    last = composer.add(FIRST_STEPS[values], "x") if values in FIRST_STEPS else "x"
    length = random.integers(1, 8)
    trained = random.integers(length) if for_training else None
    for place in range(length):
        last = composer.add("dense", last) if place == trained else composer.add_any(last)
    if for_training:
        return replace(composer.module.program, outputs=(last,))
    earlier = [step.name for step in composer.module.program.steps]
    outputs = [composer.add_any(last, is_last=True) if random.random() < 0.25 else last]
    # Most real programs that decide something also give the scores that they went by.
    decides = composer.module.program.steps[-1].kind in ("argmax", "positive")
    if decides and np.random.default_rng([seed, 6]).random() < 0.75:
        outputs.append(last)
    while random.random() < 0.25:
        operand = earlier[random.integers(len(earlier))]
        outputs.append(composer.add_any(operand, is_last=random.random() < 0.5))
    return replace(composer.module.program, outputs=tuple(outputs))


class _Composer:
    def __init__(self, program: Program, random: np.random.Generator) -> None:
        self.module, self._random = Module(program), random

    def add(self, kind: str, operand: str, other: str = "") -> str:
        name = f"step{len(self.module.program.steps)}"
        self.module.append(Step(name, kind, operand, int(self._random.integers(2**31)), other))
        return name

    def add_any(self, operand: str, *, is_last: bool = False) -> str:
        x = self.module.example[operand]
        alike = [
            name
            for name, value in self.module.example.items()
            if name not in (operand, "mask") and value.shape == x.shape
            if value.is_floating_point() and torch.isfinite(value).all()
        ]
        if 2 * x.shape[-1] > MASK_WIDTH:
            alike = []
        frequencies = {
            name: kind.frequency
            for name, kind in KINDS.items()
            if x.ndim in kind.ranks and kind.is_last == is_last
            if alike or kind.reads != "other"
        }
        kind = _weighted_choice(self._random, frequencies)
        needs_other = KINDS[kind].reads == "other"
        return self.add(
            kind, operand, alike[self._random.integers(len(alike))] if needs_other else ""
        )


def _weighted_choice(
    random: np.random.Generator, weights: dict[str, float] | dict[str, int]
) -> str:
    chances = np.array(list(weights.values()), float)
    return list(weights)[random.choice(len(weights), p=chances / chances.sum())]
