"""In each precision: whether right ports agree, and the smallest errors that are still caught."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from torch import nn

from benchmarks.harness.answers import Answer, ask
from benchmarks.harness.command import scratch
from benchmarks.harness.marks import Case
from benchmarks.models.pytorch import CLASSES, REFERENCES, Entry
from benchmarks.pytorch.planted import GRADIENTS, INFERENCE, LAYERS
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


def _answer(entry: Entry, port: dict[str, Any], seed: int, precision: str, mode: str) -> Answer:
    with scratch() as run:
        record(run, port, entry.batches(seed, STEPS), precision, mode)
        return ask(run, entry.parts(seed))


def right_ports(name: str, precision: str, seeds: int) -> Iterator[Case]:
    entry = REFERENCES[name]
    for seed, mode in product(range(seeds), (INFERENCE, LAYERS, GRADIENTS)):
        answer = _answer(entry, entry.parts(seed), seed, precision, mode)
        yield Case(f"{precision}, {mode}", name, f"seed {seed}", answer, may_be_unresolved=True)


def smallest_caught(probe: str, precision: str) -> float | None:
    """As a share of the right value, among 1, 2 and 5 times the powers of ten. By bisection."""
    plant, mode = PROBES[probe]

    def is_caught(error: float) -> bool:
        plant(port := PROBED.parts(0), 1 + error)
        answer = _answer(PROBED, port, 0, precision, mode)
        if answer.is_error:
            raise RuntimeError(answer.summary)
        return answer.outcome == "diverged"

    place = bisect_left(_ERRORS, True, key=is_caught)
    return _ERRORS[place] if place < len(_ERRORS) else None
