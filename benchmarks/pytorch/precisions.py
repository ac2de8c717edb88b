"""In each precision: whether right ports agree, and the smallest errors that are still caught."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torch import nn

import interop
from benchmarks.harness.answers import ask
from benchmarks.harness.marks import Case
from benchmarks.pytorch.planted import GRADIENTS, INFERENCE, LAYERS
from benchmarks.pytorch.references import CLASSES, REFERENCES, Entry
from benchmarks.pytorch.simulated import record

STEPS = 3
PROBED = Entry(
    lambda: nn.Sequential(nn.Linear(6, 16), nn.LayerNorm(16), nn.Linear(16, CLASSES)),
    REFERENCES["mlp"].batch,
    REFERENCES["mlp"].optimizer,
)

_ERRORS = [digit * 10.0**power for power in range(-7, 5) for digit in (1, 2, 5)]

Plant = Callable[[dict[str, Any], float], object]


def _setting(name: str) -> Plant:
    def plant(port: dict[str, Any], factor: float) -> None:
        port["optimizer"].param_groups[0][name] *= factor

    return plant


def _norm_epsilon(port: dict[str, Any], factor: float) -> None:
    port["model"][1].eps *= factor


def _scale(port: dict[str, Any], factor: float) -> None:
    def scaled(module: Any, inputs: Any, output: Any) -> Any:
        return (output.float() * factor).to(output.dtype)

    port["model"][1].register_forward_hook(scaled)


PROBES: dict[str, tuple[Plant, str]] = {
    "learning rate": (_setting("lr"), GRADIENTS),
    "Adam's ε": (_setting("eps"), GRADIENTS),
    "a normalization's ε": (_norm_epsilon, INFERENCE),
    "one layer's scale, in inference": (_scale, INFERENCE),
    "one layer's scale, in training": (_scale, LAYERS),
}


def right_ports(name: str, precision: str, seeds: int, folder: Path) -> Iterator[Case]:
    entry = REFERENCES[name]
    for seed in range(seeds):
        for mode in (INFERENCE, LAYERS, GRADIENTS):
            run = folder / f"{name} {precision} {seed} {mode}"
            record(run, entry.parts(seed), entry.batches(seed, STEPS), precision, mode)
            answer = ask(run, entry.parts(seed))
            yield Case(f"{precision}, {mode}", name, f"seed {seed}", answer, may_be_unresolved=True)


def smallest_caught(probe: str, precision: str, folder: Path) -> float | None:
    """As a share of the right value, among 1, 2 and 5 times the powers of ten. By bisection."""
    entry, (plant, mode) = PROBED, PROBES[probe]

    def is_caught(error: float) -> bool:
        plant(port := entry.parts(0), 1 + error)
        run = folder / f"{probe} {precision} {error:g}"
        record(run, port, entry.batches(0, STEPS), precision, mode)
        return interop.check(run, **entry.parts(0)).outcome == "diverged"

    place = bisect_left(_ERRORS, True, key=is_caught)
    return _ERRORS[place] if place < len(_ERRORS) else None
