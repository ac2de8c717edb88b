"""A program as a PyTorch module, its run as a port, and its export to ONNX."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.generated import faults, layers
from benchmarks.generated.layers import LAYERS
from benchmarks.generated.operations import OPERATIONS, Context
from benchmarks.generated.programs import KINDS, Program, Step
from benchmarks.pytorch.simulated import products_in
from interop.base.arrays import Array, Tensors

_RENAMED = {"hard_silu": "hardswish"}


class Ops:
    """What operations are written in. All that is not here is `torch`'s own."""

    def __init__(self) -> None:
        self.dtype = torch.float32

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def activation(self, name: str, x: Tensor) -> Tensor:
        if name == "leaky_relu":
            return functional.leaky_relu(x, 0.2)
        return getattr(functional, _RENAMED.get(name, name))(x)

    def constant(self, values: Array, like: Tensor) -> Tensor:
        return torch.tensor(values.astype(np.float32)).to(like.dtype)

    def literal(self, value: float) -> float:
        """In float64 it still stands for the number that float32 makes of it."""
        return float(np.float32(value)) if self.dtype == torch.float64 else value

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.to(self.dtype if dtype == "float" else getattr(torch, dtype))

    def cast_like(self, x: Tensor, like: Tensor) -> Tensor:
        return x.to(like.dtype)

    def fill(self, x: Tensor, where: Tensor, value: float) -> Tensor:
        if x.dtype == torch.float16 and value < -65504:  # PyTorch refuses to overflow here.
            value = -np.inf
        return x.masked_fill(where, value)

    def stop_gradient(self, x: Tensor) -> Tensor:
        return x.detach()


class Operation(nn.Module):
    def __init__(self, kind: str, ops: Ops) -> None:
        super().__init__()
        self.kind, self.ops = kind, ops

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return OPERATIONS[self.kind].function(self.ops, x, context)


class Module(nn.Module):
    def __init__(self, program: Program) -> None:
        """Each layer is made for the shape that it meets. Raises RuntimeError if none fits."""
        super().__init__()
        self.program, self.ops = replace(program, steps=()), Ops()
        self.parts = nn.ModuleDict()
        self.gives_every_value = False
        self.example = as_tensors(program.all_inputs())
        """Every value of the program without its fault, in inference."""
        self.small = 1.0
        """The size that a third of the elements of the faulty step are under."""
        for step in program.steps:
            self.append(step)

    def append(self, step: Step) -> None:
        if step.kind in LAYERS:
            shape = tuple(self.example[step.operand].shape)
            context = Context(step.seed, self.program.largest)
            part: nn.Module = layers.made(LAYERS[step.kind], shape, context)
        else:
            part = Operation(step.kind, self.ops)
        self.parts[step.name] = part.eval()
        with torch.no_grad():
            self.example[step.name] = self.step(replace(step, fault=None), self.example)
        if step.fault:
            sizes = np.abs(self.example[step.name].double().numpy())
            sizes = sizes[(sizes > 0) & np.isfinite(sizes)]
            self.small = 1.01 * float(np.quantile(sizes, 1 / 3)) if sizes.size else 1.0
        self.program = replace(self.program, steps=(*self.program.steps, step))

    def step(self, step: Step, values: dict[str, Any]) -> Tensor:
        part = self.parts[step.name]
        x = faults.spoiled_operand(step.fault, self.ops, values[step.operand])
        if step.kind in LAYERS:
            y = part(x, values["ids"]) if KINDS[step.kind].reads else part(x)
        else:
            other = values[step.other].to(x.dtype) if step.other else None
            context = Context(step.seed, self.program.largest, values.get("mask"), other)
            y = part(x, faults.spoiled_context(step.fault, context))
        return faults.spoiled_result(step.fault, self.ops, y, self.small)

    def values(self, inputs: dict[str, Any]) -> dict[str, Tensor]:
        values = dict(inputs)
        for step in self.program.steps:
            values[step.name] = self.step(step, values)
        return {step.name: values[step.name] for step in self.program.steps}

    def forward(self, x: Tensor, mask: Any = None, ids: Any = None) -> dict[str, Tensor]:
        values = self.values({"x": x, "mask": mask, "ids": ids})
        if self.gives_every_value:
            return values
        return {name: values[name] for name in self.program.outputs}

    def cast(self, dtype: torch.dtype) -> "Module":
        self.ops.dtype = dtype
        return self.to(dtype)


def as_tensors(arrays: Tensors, dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
    return {
        name: torch.tensor(values, dtype=dtype if values.dtype.kind == "f" else None)
        for name, values in arrays.items()
    }


def as_arrays(tensors: dict[str, Tensor]) -> Tensors:
    return {
        name: (tensor.float() if "16" in str(tensor.dtype) else tensor).detach().numpy().copy()
        for name, tensor in tensors.items()
    }


@contextmanager
def computing_in(precision: str) -> Iterator[None]:
    """The half precisions are the processor's own, under autocast. TF32 is simulated."""
    if precision == "tf32":
        with products_in(precision):
            yield
    else:
        is_half = precision.endswith("16")
        with torch.autocast("cpu", getattr(torch, precision) if is_half else None, is_half):
            yield


def in_onnx(program: Program) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """The file, and one that gives every step's value."""
    module, inputs = Module(program).eval(), program.inputs()
    module.gives_every_value = True
    tensors = as_tensors(inputs)
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (tensors["x"], tensors.get("mask"), tensors.get("ids")),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=[step.name for step in program.steps],
            opset_version=(14, 17, 20)[program.seed % 3],
            dynamo=False,
        )
    plain, exposed = (onnx.load_from_string(file.getvalue()) for _ in range(2))
    by_name = {output.name: output for output in exposed.graph.output}
    del plain.graph.output[:]
    plain.graph.output.extend(by_name[name] for name in program.outputs)
    return plain, exposed
