"""Whether a fault is visible. It is decided in float64, with no code of the check's."""

import numpy as np
import torch

from benchmarks.generated.cases import Case
from benchmarks.generated.in_pytorch import Module, as_tensors
from benchmarks.generated.operations import SENTINEL
from benchmarks.generated.ports import Pass, cast_as_the_port, pytorch_pass
from interop.base.arrays import Array, Tensors

LEAST_MOVE, LEAST_ERRORS = 0.01, 100
"""An element shows a fault that moves it by this share of itself, and this many times its error."""
GROSS_MOVE = 0.1
"""So does a tensor most of whose elements move by this share, whatever their errors."""
_JITTERS = (1,) * 4 + (8,) * 8
"""Of the right runs, in roundings. The wide ones find the elements that rounding can push over an
edge, and their errors are scaled back."""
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
        self._note(self._seen(own, gradients=case.port == "pytorch"), 1)
        random = np.random.default_rng(0)
        for roundings in _JITTERS:
            self._note(self._right_run(random, roundings), roundings)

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

    def _note(self, run: Tensors, roundings: int) -> None:
        for name, values in run.items():
            errors = _gap(values, self._exact[name]) / roundings
            self._errors[name] = np.maximum(self._errors[name], errors)

    def _right_run(self, random: np.random.Generator, roundings: int) -> Tensors:
        """In the port's precision, from inputs and weights that differ by so many roundings."""
        case, rounding = self._case, self._rounding

        def jitter(shape: tuple[int, ...]) -> Array:
            return random.uniform(-roundings, roundings, shape)

        def approximated(part: object, arguments: object, y: torch.Tensor) -> torch.Tensor:
            return y + torch.tensor(_FUNCTION_ERROR * jitter(y.shape), dtype=y.dtype)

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
        return self._seen(pytorch_pass(case, module, as_tensors(inputs, dtype), precision))


def _gap(one: Array, other: Array) -> Array:
    same = (one == other) | (np.isnan(one) & np.isnan(other))
    return np.where(same, 0.0, np.nan_to_num(np.abs(one - other), nan=np.inf, posinf=np.inf))
