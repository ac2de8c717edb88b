"""Whether a fault is visible. It is decided in float64, with no code of the check's."""

from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.generated.cases import Case
from benchmarks.generated.in_pytorch import Module, as_tensors
from benchmarks.generated.operations import SENTINEL
from benchmarks.generated.ports import Pass, cast_as_the_port, pytorch_pass
from interop.arrays import Array, Tensors

LEAST_MOVE, LEAST_ERRORS = 0.01, 100
"""An element shows a fault that moves it by this share of itself, and this many times its error."""
GROSS_MOVE = 0.1
"""So does a tensor most of whose elements move by this share, whatever their errors."""
_RIGHT_RUNS = 6
_FRACTION_BITS = {"float32": 23, "tf32": 23, "float16": 10, "bfloat16": 7}
_SMALLEST = {"float16": 2.0**-24}
_APPROXIMATED = ("gelu", "silu", "tanh", "sigmoid", "softplus", "elu", "logarithm", "recurrent")
_FUNCTION_ERROR = 1e-7
"""A right port may compute these with a formula that is this far off, absolute."""


class Truth:
    """A case's right values, and the error that real rounding gives each."""

    def __init__(self, case: Case, own: Pass) -> None:
        """`own` is the first pass of the right port."""
        self._case, self._own = case, own
        self._rounding = 2.0 ** -_FRACTION_BITS[case.setting.precision]
        self._exact = self._in_float64(case)
        self._errors = {name: np.zeros(values.shape) for name, values in self._exact.items()}
        # Another framework holds its weights otherwise, so only PyTorch's gradients compare.
        for run in (self._seen(own, gradients=case.port == "pytorch"), *self._right_runs()):
            for name, values in run.items():
                self._errors[name] = np.maximum(self._errors[name], _gap(values, self._exact[name]))

    def shows(self, faulty: Case) -> bool:
        smallest = _SMALLEST.get(self._case.setting.precision, 1e-30)
        for name, values in self._in_float64(faulty).items():
            exact = self._exact[name]
            move, size = _gap(values, exact), np.abs(np.where(np.isfinite(exact), exact, 0))
            error = np.maximum(self._errors[name], np.maximum(size * self._rounding / 2, smallest))
            if ((move > LEAST_MOVE * size) & (move > LEAST_ERRORS * error)).any():
                return True
            is_gross = (move > GROSS_MOVE * size) & (move > 1e-3)
            if not name.startswith("gradient") and is_gross.mean() > 0.6:
                return True
        return False

    def differs(self, faulty: Pass) -> bool:
        """Whether the faulty port records anything else at all. Rounding may swallow a fault."""
        own = self._seen(self._own)
        return any(_gap(values, own[name]).any() for name, values in self._seen(faulty).items())

    def _seen(self, run: Pass, *, gradients: bool = True) -> Tensors:
        """What the port records of its first pass."""
        case = self._case
        names = case.recorded if case.trains else (*case.recorded, *case.program.outputs)
        seen = {name: run.values[name] for name in names}
        if run.loss is not None:
            seen["loss"] = run.loss
        if gradients:
            seen |= {f"gradient {name}": values for name, values in run.gradients.items()}
        return {name: np.atleast_1d(values).astype(float) for name, values in seen.items()}

    def _in_float64(self, case: Case) -> Tensors:
        module = Module(case.program).train(case.trains).cast(torch.float64)
        inputs = as_tensors(case.program.inputs(), torch.float64)
        return self._seen(pytorch_pass(case, module, inputs, "float32"))

    def _right_runs(self) -> Iterator[Tensors]:
        """In the port's precision, each from inputs and weights that differ by a rounding."""
        case, random, rounding = self._case, np.random.default_rng(0), self._rounding

        def jitter(shape: tuple[int, ...]) -> Array:
            return random.uniform(-1, 1, shape)

        def approximated(part: object, arguments: object, y: torch.Tensor) -> torch.Tensor:
            return y + torch.tensor(_FUNCTION_ERROR * jitter(y.shape), dtype=y.dtype)

        for _ in range(_RIGHT_RUNS):
            module, inputs = Module(case.program).train(case.trains), case.program.inputs()
            for weight in module.parameters():
                weight.data *= torch.tensor(1 + rounding * jitter(weight.shape))
            for step in case.program.steps:
                if step.kind in _APPROXIMATED:
                    module.parts[step.name].register_forward_hook(approximated)
            if (x := inputs["x"]).dtype.kind == "f":
                is_exact = (x % 1 == 0) | (x == np.float32(SENTINEL))
                inputs["x"] = np.where(is_exact, x, x * (1 + rounding * jitter(x.shape)))
            dtype, precision = cast_as_the_port(case, module)
            yield self._seen(pytorch_pass(case, module, as_tensors(inputs, dtype), precision))


def _gap(one: Array, other: Array) -> Array:
    same = (one == other) | (np.isnan(one) & np.isnan(other))
    return np.where(same, 0.0, np.nan_to_num(np.abs(one - other), nan=np.inf, posinf=np.inf))
