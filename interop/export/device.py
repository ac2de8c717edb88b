"""Explains the outputs that a network gave on a device, by trying each way it may have run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from interop.arrays import Array
from interop.export.network import Dense, Network, forward, to_half
from interop.export.rounding import HALF_ROUNDING, limits
from interop.export.typed_numbers import Printed

Cause = Literal["float32-rounding", "float16-weights", "kernel-not-transposed"]
ENOUGH_DIGITS = 3


@dataclass(frozen=True, eq=False)
class Candidate:
    cause: Cause
    summary: str
    outputs: Array
    limits: Array
    """What float32 rounding can add to each output."""

    def fits(self, values: Array, slack: Array | float) -> bool:
        with np.errstate(invalid="ignore"):
            gap = np.abs(values - self.outputs)
        return bool((np.isfinite(gap + self.limits) & (gap <= self.limits + slack)).all())

    def difference(self, values: Array) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.abs(values - self.outputs).max())


@dataclass(frozen=True, eq=False)
class Explanation:
    candidates: list[Candidate]
    """The closest of each cause that could apply, the likeliest cause first."""
    fitting: list[Candidate]
    verdict: Literal["equivalent", "diverged", "inconclusive"]
    notes: list[str]

    @property
    def exit_code(self) -> int:
        return {"equivalent": 0, "diverged": 1, "inconclusive": 3}[self.verdict]


def explain(network: Network, row: Array, got: Printed) -> Explanation:
    """`row` holds the values that the device's model was fed."""
    x = row.astype(np.float32)[None]
    closest: dict[Cause, Candidate] = {}
    for candidate in _candidates(network, x):
        best = closest.setdefault(candidate.cause, candidate)
        if _rank(candidate, got) < _rank(best, got):
            closest[candidate.cause] = candidate
    candidates = list(closest.values())
    fitting = [it for it in candidates if it.fits(got.values, got.slack)]
    causes = {it.cause for it in fitting}
    if not fitting:
        return Explanation(candidates, [], "diverged", list(_hints(network, row, got)))
    if causes == {"kernel-not-transposed"}:
        return Explanation(candidates, fitting, "diverged", [])
    notes = []
    if got.digits < ENOUGH_DIGITS and not fitting[0].fits(got.values, 0):
        notes.append("The outputs have too few digits to judge; print seven or more.")
    elif "kernel-not-transposed" in causes:
        notes.append("A wrong layout gives the same outputs on this input; try another input.")
    return Explanation(candidates, fitting, "inconclusive" if notes else "equivalent", notes)


def _rank(candidate: Candidate, got: Printed) -> tuple[bool, float]:
    """Of those that fit, the first stands; of those that do not, the closest."""
    if candidate.fits(got.values, got.slack):
        return False, 0
    return True, float(np.nan_to_num(candidate.difference(got.values), nan=np.inf))


def _candidates(network: Network, x: Array) -> Iterator[Candidate]:
    def tried(cause: Cause, summary: str, changed: Network) -> Candidate:
        return Candidate(cause, summary, changed(x)[0], limits(changed, x)[0])

    yield tried("float32-rounding", "float32 rounding", network)
    half_kernels = network.with_kernels(to_half)
    half_biases = [replace(layer, bias=to_half(layer.bias)) for layer in half_kernels.layers]
    half_both = replace(network, layers=tuple(half_biases))
    for summary, half in (("weights", half_kernels), ("weights and biases", half_both)):
        plain = tried("float16-weights", f"float16 {summary}", half)
        yield plain
        stored = x
        for layer in half.layers:
            stored = forward([layer], to_half(stored))
        yield replace(
            plain,
            summary=f"float16 {summary}, with each layer's values stored as float16",
            outputs=to_half(stored)[0].astype(np.float64),
        )
    # A kernel with one row or one column lies the same in memory either way.
    movable = [layer for layer in network.layers if min(layer.kernel.shape) > 1]
    for chosen in [movable, *([it] for it in movable if len(movable) > 1)] if movable else []:
        layers = tuple(_misread(it) if it in chosen else it for it in network.layers)
        wrong = replace(network, layers=layers)
        summary = f"a kernel not transposed, in {', '.join(it.name for it in chosen)}"
        yield tried("kernel-not-transposed", summary, wrong)
        halved = wrong.with_kernels(to_half)
        yield tried("kernel-not-transposed", f"{summary}, with float16 weights", halved)


def _misread(layer: Dense) -> Dense:
    """The layer that a reader of [outputs][inputs] finds in Keras's [inputs][outputs]."""
    return replace(layer, kernel=layer.kernel.reshape(layer.kernel.shape[::-1]).T)


def _hints(network: Network, row: Array, got: Printed) -> Iterator[str]:
    """Other things that would give these outputs, when no cause does."""
    x = row.astype(np.float32)[None]
    if not np.isfinite(got.values).all():
        yield "Some outputs are not finite, and those equal nothing."
        return
    if network.mean is not None:
        standardized = ((row - network.mean) / np.array(network.scale)).astype(np.float32)
        if _roughly(network, standardized[None], got):
            yield (
                "They match if --input is raw and the device standardized it. "
                f"Give --input {','.join(f'{value:.9g}' for value in standardized)}"
            )
    if network.link is not None and _roughly(network.with_probabilities(), x, got):
        yield f"They match after {network.link}: they are probabilities. Give the logits."
    if _roughly(network, x, got):
        yield (
            "The differences are small enough for float16 arithmetic, "
            "though no simulation of it gives these very numbers."
        )


def _roughly(network: Network, x: Array, got: Printed) -> bool:
    outputs = network(x)[0]
    limit = limits(network, x, half_weights=True)[0] + HALF_ROUNDING * np.abs(outputs)
    return Candidate("float16-weights", "", outputs, limit).fits(got.values, got.slack)
