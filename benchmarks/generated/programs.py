"""A program as plain values, whatever the framework, and its seeded inputs."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.generated.layers import LAYERS, VOCABULARY, LayerKind
from benchmarks.generated.operations import OPERATIONS, SENTINEL, Operation
from interop.base.arrays import Array, Tensors

KINDS: dict[str, Operation | LayerKind] = {**OPERATIONS, **LAYERS}
MASK_WIDTH = 64
FIRST_STEPS = {"bytes": "wrapped", "sentinel": "without sentinel", "nan": "without nan"}
"""The step that each of these kinds of input needs."""


@dataclass(frozen=True)
class Step:
    name: str
    kind: str
    operand: str
    seed: int
    """Of its weights and constants."""
    other: str = ""
    fault: str | None = None

    def __str__(self) -> str:
        operands = ", ".join(filter(None, (self.operand, self.other)))
        fault = f"  # {self.fault}" if self.fault else ""
        return f"{self.name} = {self.kind}({operands}){fault}"


@dataclass(frozen=True)
class Program:
    seed: int
    shape: tuple[int, ...]
    """Of the input `x`."""
    values: str
    """The kind of values in it."""
    largest: float
    """The most that an input or a constant may be."""
    steps: tuple[Step, ...] = ()
    outputs: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [f"x = {self.values} {self.shape}", *map(str, self.steps)]
        return "\n".join([*lines, f"return {', '.join(self.outputs)}"])

    def with_fault(self, name: str, fault: str) -> "Program":
        steps = (replace(step, fault=fault) if step.name == name else step for step in self.steps)
        return replace(self, steps=tuple(steps))

    def without_fault(self) -> "Program":
        return replace(self, steps=tuple(replace(step, fault=None) for step in self.steps))

    def pruned(self) -> "Program":
        """Without the steps that no output needs."""
        wanted, kept = set(self.outputs), []
        for step in reversed(self.steps):
            if step.name in wanted:
                wanted |= {step.operand, step.other}
                kept.append(step)
        return replace(self, steps=tuple(reversed(kept)))

    def all_inputs(self) -> Tensors:
        random = np.random.default_rng([self.seed, 1])
        rows = self.shape[0]
        lengths = random.integers(1, 12, (rows, 1))
        padded = np.arange(MASK_WIDTH) < lengths
        scattered = random.random((rows, MASK_WIDTH)) < 0.6
        scattered[:, 0] = True
        mask = padded if random.random() < 0.5 else scattered
        ids = random.integers(VOCABULARY, size=(rows, 1))
        return {"x": self._x(random), "mask": mask.astype(np.float32), "ids": ids}

    def inputs(self) -> Tensors:
        """Those that it reads."""
        read = {"x", *(KINDS[step.kind].reads for step in self.steps)}
        return {name: values for name, values in self.all_inputs().items() if name in read}

    def _x(self, random: np.random.Generator) -> Array:
        x = random.normal(size=self.shape)
        some = random.random(self.shape) < 0.1
        match self.values:
            case "bytes":
                return random.integers(256, size=self.shape, dtype=np.uint8)
            case "wide columns":
                x *= 10.0 ** random.uniform(-6, np.log10(self.largest), self.shape[-1])
            case "wide rows":
                sizes = 10.0 ** random.uniform(-6, np.log10(self.largest), self.shape[0])
                x = (x.T * sizes).T
            case "outlier":
                x.flat[random.integers(x.size)] = min(1e6, self.largest)
            case "pixels":
                x = np.floor(random.uniform(0, 256, self.shape)) * (random.random(self.shape) < 0.7)
            case "sentinel":
                x[some] = SENTINEL
            case "nan":
                x[some] = np.nan
        return x.astype(np.float32)
