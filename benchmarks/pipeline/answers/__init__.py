"""Ports of the code after a network: pooling, choosing classes, and decoding boxes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from benchmarks.pipeline.answers import classes, detectors, embeddings, libraries
from benchmarks.pipeline.answers.programs import FLOAT32, FLOAT64, Planted, Program
from benchmarks.pipeline.trials import Trial, pick


def programs() -> Iterator[Program]:
    families = (
        (embeddings.program, ("mean", "mean", *embeddings.WAYS)),
        (classes.program, ("probabilities", "top-k", *classes.KINDS)),
        (detectors.program, detectors.KINDS),
    )
    for program, kinds in families:
        for seed, kind in enumerate(kinds):
            yield program(np.random.default_rng(seed), kind)


def trials() -> Iterator[Trial]:
    for program in programs():
        for spelling in range(len(program.spellings)):
            for arithmetic in (FLOAT32, FLOAT64):
                yield program.trial("right", [], arithmetic, spelling)
        for group, count in (("alone", 1), ("in pairs", 2)):
            for number, faults in enumerate(combinations(program.faults, count)):
                if program.shows(faults):
                    yield program.trial(group, faults, FLOAT32, spelling=number)
    yield from libraries.right_ports()
    yield libraries.hugging_face_detr()
    yield from libraries.reports()


def generated(seed: int) -> Trial:
    random = np.random.default_rng([seed, 1])
    program = pick(random, (embeddings, classes, detectors)).program(random)
    count = pick(random, (0, 0, 1, 1, 2, 3))
    faults: list[Planted] = []
    for number in random.permutation(len(program.faults)):
        if len(faults) < count and program.shows([*faults, program.faults[number]]):
            faults.append(program.faults[number])
    arithmetic, spelling = pick(random, (FLOAT32, FLOAT32, FLOAT64)), int(random.integers(4))
    trial = program.trial("generated", faults, arithmetic, spelling)
    return replace(trial, name=f"seed {seed}: {trial.name}")
