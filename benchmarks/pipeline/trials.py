"""One port of a program, and the marks that its check earns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import interop
from benchmarks.harness.answers import ask
from benchmarks.harness.command import scratch
from benchmarks.harness.marks import ANY, UNKNOWN, Case

T = TypeVar("T")
Files = Mapping[str, bytes]
Record = Callable[[interop.Recorder, Path], None]
"""Runs a port. It may write its sources into the folder."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    group: str
    """A row of the table: "right", "alone", "in pairs", "public reports" or "generated"."""
    name: str
    planted: tuple[str, ...] = ()
    """The ids of its faults. Each changes what the port records, by more than rounding does."""
    reference: dict[str, Any]
    """The arguments of `interop.check`."""
    record: Record

    def run(self, folder: Path) -> Path:
        with interop.Recorder(folder / "port.run", max_steps=None) as recorder:
            self.record(recorder, folder)
        return folder / "port.run"


def pick(random: np.random.Generator, choices: Sequence[T]) -> T:
    return choices[int(random.integers(len(choices)))]


def written(files: Files, folder: Path) -> list[Path]:
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in files]


def one_by_one(port: Callable[[list[Path]], Any], files: Files) -> Record:
    """Of a port that takes one file at a time, and gives a batch of inputs."""

    def record(recorder: interop.Recorder, folder: Path) -> None:
        for path in written(files, folder):
            recorder.predict(port([path]), sources=[path])

    return record


def cases_of(part: str, trial: Trial, folder: Path) -> list[Case]:
    """One for a right port, and otherwise one for each fault."""
    answer = ask(trial.run(folder), trial.reference)
    if not trial.planted:
        return [Case(part, trial.group, trial.name, answer)]
    named = [*answer.pipeline_causes, *answer.wrong_layers.values()]
    strays = [cause for cause in named if cause not in (*trial.planted, UNKNOWN)]
    cases = []
    for planted in trial.planted:
        cause = planted if planted in named else UNKNOWN
        if strays and ANY not in trial.planted:
            cause = strays[0]
        own = replace(answer, cause=cause if answer.cause else None, alternatives=())
        cases.append(Case(part, trial.group, trial.name, own, planted=planted))
    return cases


def cases_of_part(task: tuple[str, range | None]) -> list[Case]:
    """Of a part's planted faults, or of its generated programs with these seeds."""
    part, seeds = task
    package = import_module(f"benchmarks.pipeline.{part}")
    cases = []
    for trial in package.trials() if seeds is None else map(package.generated, seeds):
        with scratch() as folder:
            cases += cases_of(part, trial, folder)
    return cases
