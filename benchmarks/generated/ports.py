"""Runs a case's program as a port would, and gives what that port records."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import torch

from benchmarks.generated.cases import Case
from benchmarks.generated.in_pytorch import (
    Module,
    Ops,
    as_arrays,
    as_tensors,
    computing_in,
    in_onnx,
)
from benchmarks.generated.operations import Tensor
from interop.base.arrays import Array, Tensors
from interop.runs.values import as_array

STEPS = 2
_LOSS_SCALES = [2.0**power for power in range(16, -17, -4)]
"""A float16 port takes the largest at which its gradients stay finite."""


@dataclass
class Pass:
    """One prediction, or one step of training."""

    values: Tensors
    """Of every step of the program."""
    weights: Tensors = field(default_factory=dict)
    loss: Array | None = None
    gradients: Tensors = field(default_factory=dict)


@dataclass
class PortRun:
    passes: list[Pass]
    final: Tensors = field(default_factory=dict)


def targets_of(case: Case) -> Array:
    program = case.program.without_fault()
    shape = Module(program).example[program.outputs[0]].shape
    random = np.random.default_rng([program.seed, 4])
    if case.loss == "squared error":
        return random.normal(size=shape).astype(np.float32)
    return np.eye(shape[-1], dtype=np.float32)[random.integers(shape[-1], size=shape[:-1])]


def loss_of(case: Case, ops: Any, values: dict[str, Tensor], targets: Tensor) -> Tensor:
    output = ops.cast_like(values[case.program.outputs[0]], targets)
    if case.loss == "squared error":
        return ops.mean((output - targets) ** 2)
    return -ops.mean(ops.sum(ops.log_softmax(output, -1) * targets, -1))


def rate_of(case: Case) -> float:
    """SGD's is such that no weight moves by more than 0.05."""
    if case.optimizer == "adam":
        return 0.01
    module = Module(case.program.without_fault()).train()
    gradients = pytorch_pass(case, module, as_tensors(case.program.inputs()), "float32").gradients
    largest = max(np.abs(gradient).max() for gradient in gradients.values())
    return float(f"{0.05 / largest:.2g}") if 1e-20 < largest < np.inf else 0.05


def optimizer_of(case: Case, framework: str, model: Any) -> Any:
    if framework == "keras":
        from benchmarks.generated.in_keras import keras

        return keras.optimizers.get(case.optimizer).__class__(rate_of(case))
    kind = torch.optim.Adam if case.optimizer == "adam" else torch.optim.SGD
    return kind(model.parameters(), rate_of(case))


def run_port(case: Case) -> PortRun:
    return {"pytorch": _in_pytorch, "keras": _in_keras, "onnx": _in_onnx_runtime}[case.port](case)


def pytorch_pass(case: Case, module: Module, inputs: dict[str, Tensor], precision: str) -> Pass:
    """In training, it leaves each weight's gradient in the module."""
    if not case.trains:
        with torch.no_grad(), computing_in(precision):
            return Pass(as_arrays(module.values(inputs)))
    weights = as_arrays(module.state_dict())
    with computing_in(precision):
        values = module.values(inputs)
    targets = torch.tensor(targets_of(case), dtype=module.ops.dtype)
    loss = loss_of(case, Ops(), values, targets)
    parameters = dict(module.named_parameters())

    def gradients_at(scale: float) -> list[Tensor]:
        with computing_in(precision if precision == "tf32" else "float32"):
            scaled = torch.autograd.grad(
                loss * scale, list(parameters.values()), retain_graph=True, materialize_grads=True
            )
        return [gradient / scale for gradient in scaled]

    gradients = dict(zip(parameters, _with_loss_scale(gradients_at, precision), strict=True))
    for name, parameter in parameters.items():
        parameter.grad = gradients[name]
    return Pass(as_arrays(values), weights, loss.detach().numpy(), as_arrays(gradients))


def _with_loss_scale(gradients_at: Callable[[float], list[Tensor]], precision: str) -> list[Tensor]:
    for scale in _LOSS_SCALES if precision == "float16" else [1.0]:
        gradients = gradients_at(scale)
        if all(np.isfinite(as_array("", gradient)).all() for gradient in gradients):
            break
    return gradients


def cast_as_the_port(case: Case, module: Module) -> tuple[torch.dtype, str]:
    """Gives the type of its inputs, and the precision to compute in."""
    if not case.is_cast:
        return torch.float32, case.setting.precision
    dtype = getattr(torch, case.setting.precision)
    module.cast(dtype)
    return dtype, "float32"


def _in_pytorch(case: Case) -> PortRun:
    module = Module(case.program).train(case.trains)
    dtype, precision = cast_as_the_port(case, module)
    run = partial(pytorch_pass, case, module, as_tensors(case.program.inputs(), dtype), precision)
    if not case.trains:
        return PortRun([run()])
    optimizer, passes = optimizer_of(case, "pytorch", module), []
    for _ in range(STEPS):
        passes.append(run())
        optimizer.step()
    return PortRun(passes, as_arrays(module.state_dict()))


def _in_onnx_runtime(case: Case) -> PortRun:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(in_onnx(case.program)[1].SerializeToString(), options)
    inputs = case.program.inputs()
    results = session.run(None, {fed.name: inputs[fed.name] for fed in session.get_inputs()})
    names = [output.name for output in session.get_outputs()]
    return PortRun([Pass(dict(zip(names, results, strict=True)))])


def _in_keras(case: Case) -> PortRun:
    from benchmarks.generated.in_keras import Ops, in_keras, tf

    precision, inputs = case.setting.precision, case.program.inputs()
    model = in_keras(case.program, precision)[1]

    def arrays(tensors: dict[str, Any]) -> Tensors:
        widened = {
            name: tf.cast(tensor, "float32") if tensor.dtype.is_floating else tensor
            for name, tensor in tensors.items()
        }
        return {name: tensor.numpy() for name, tensor in widened.items()}

    def weights() -> Tensors:
        return {variable.path: variable.numpy() for variable in model.weights}

    def step() -> Pass:
        before, trained = weights(), model.trainable_weights
        with tf.GradientTape(persistent=True) as tape:
            values = model(inputs, training=True)
            loss = loss_of(case, Ops("float32"), values, tf.constant(targets_of(case)))

        def gradients_at(scale: float) -> list[Tensor]:
            scaled = tape.gradient(loss, trained, tf.constant(scale), "zero")
            return [tf.math.scalar_mul(1 / scale, gradient) for gradient in scaled]

        gradients = _with_loss_scale(gradients_at, precision)
        optimizer.apply(gradients, trained)
        by_name = {
            variable.path: tf.convert_to_tensor(gradient)
            for variable, gradient in zip(trained, gradients, strict=True)
        }
        return Pass(arrays(values), before, loss.numpy(), arrays(by_name))

    if not case.trains:
        return PortRun([Pass(arrays(model(inputs)))])
    optimizer = optimizer_of(case, "keras", model)
    return PortRun([step() for _ in range(STEPS)], weights())
