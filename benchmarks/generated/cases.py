"""A program, with the way in which it is run and recorded."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.generated.compose import compose
from benchmarks.generated.programs import Program

SETTINGS = {
    ("pytorch", "inference"): 0.30,
    ("onnx", "inference"): 0.28,
    ("keras", "inference"): 0.20,
    ("pytorch", "training"): 0.14,
    ("keras", "training"): 0.08,
}
"""The share of the seeds that each framework and mode gets. The slow ones get fewer."""
PRECISIONS = {"float32": 0.55, "tf32": 0.15, "float16": 0.15, "bfloat16": 0.15}


@dataclass(frozen=True)
class Setting:
    framework: str
    """The reference's."""
    mode: str
    precision: str


@dataclass(frozen=True)
class Case:
    program: Program
    setting: Setting
    port: str
    """The framework that computes the port."""
    is_cast: bool
    """Whether a PyTorch port in half precision is cast as a whole, not mixed."""
    recorded: tuple[str, ...]
    """The steps that the port records as layers."""
    has_own_names: bool
    optimizer: str
    loss: str

    @property
    def trains(self) -> bool:
        return self.setting.mode == "training"

    def with_program(self, program: Program) -> "Case":
        names = {step.name for step in program.steps}
        recorded = tuple(name for name in self.recorded if name in names)
        return replace(self, program=program, recorded=recorded)

    def __str__(self) -> str:
        setting = self.setting
        how = [f"{setting.framework} {setting.mode} in {setting.precision}", f"run by {self.port}"]
        if self.is_cast:
            how.append("cast as a whole")
        if self.trains:
            how.append(f"{self.loss} and {self.optimizer}")
        how.append(f"recording {', '.join(self.recorded) or 'no layer'}")
        return f"seed {self.program.seed}: {'; '.join(how)}\n{self.program}"


def setting_of(seed: int) -> Setting:
    random = np.random.default_rng([seed, 2])
    framework, mode = list(SETTINGS)[random.choice(len(SETTINGS), p=list(SETTINGS.values()))]
    precision = list(PRECISIONS)[random.choice(len(PRECISIONS), p=list(PRECISIONS.values()))]
    return Setting(framework, mode, precision)


def case_of(seed: int) -> Case:
    setting, random = setting_of(seed), np.random.default_rng([seed, 3])
    trains, precision = setting.mode == "training", setting.precision
    # Most programs that are written for float16 keep within its range.
    largest = 1e3 if precision == "float16" and random.random() < 0.8 else 1e9
    program = compose(seed, for_training=trains, largest=largest)
    port = setting.framework
    if not trains and random.random() < 0.2:
        port = ("pytorch", "onnx")[random.integers(2)]
    # Only PyTorch can be made to compute in TF32 here, and ONNX Runtime has float32 alone.
    if not trains and (precision == "tf32" or (port == "onnx" and precision != "float32")):
        port = "pytorch"
    share = (0.0, 0.0, 0.5, 1.0)[random.integers(4)]
    return Case(
        program,
        setting,
        port=port,
        is_cast=random.random() < 0.4 and port == "pytorch" and "16" in precision and not trains,
        recorded=tuple(step.name for step in program.steps if random.random() < share),
        has_own_names=random.random() < 0.5,
        optimizer=("sgd", "adam")[random.integers(2)],
        loss=("squared error", "cross-entropy")[random.integers(2)],
    )
