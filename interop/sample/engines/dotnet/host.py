"""Hosts the CLR and drives a C# engine. This is the only module that touches pythonnet.

A process can load one CLR and one build of the assembly, once, and it must hold no other copy of
TensorFlow's native library. So commands use this through `worker`, in a process of its own.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import EngineError, SetupError
from interop.experiment.spec import Experiment
from interop.runs.steps import Steps
from interop.sample.engines.dotnet.choose import Engine

_ELEMENTS = {"float32": "Single", "int32": "Int32", "int64": "Int64"}


class DotnetTrainer:
    """C# does every step. Only whole arrays cross over, each copied as one block."""

    def __init__(self, engine: Engine, experiment: Experiment, start: Tensors) -> None:
        self.name = engine.name
        self._experiment = experiment
        self._system = system = _load(engine.assembly.resolve(), engine.sdk.root.resolve())
        with self._short_errors():
            self._engine = import_module("TfMirror.Engines").Engine.Open(str(engine.library))
            if (held := self._engine.Name) != engine.name:
                raise SetupError(f"{engine.assembly} holds the {held} engine, not {engine.name}")
            self.versions: dict[str, str] = {
                "dotnet": str(system.Environment.Version),
                **{entry.Key: entry.Value for entry in self._engine.Versions},
            }
            self._trainer = self._build(start)

    def train(self, spans: Array) -> Array:
        with self._short_errors():
            return self._receive(self._trainer.Train(self._send(spans, np.int32)), -1)

    def record(self, spans: Array) -> Steps:
        data = self._experiment.data
        with self._short_errors():
            steps = self._trainer.Record(self._send(spans, np.int32))
            return Steps(
                rows=self._receive(steps.Rows, -1, dtype=np.int32).astype(np.int64),
                inputs=self._receive(steps.Inputs, -1, data.inputs.shape[1]),
                targets=self._receive(steps.Targets, -1, data.targets.shape[1]),
                weights=self._tensors(steps.Weights, len(spans)),
                loss=self._receive(steps.Loss, -1),
                gradients=self._tensors(steps.Gradients, len(spans)),
            )

    def weights(self) -> Tensors:
        with self._short_errors():
            return self._tensors(self._trainer.Weights())

    def close(self) -> None:
        with self._short_errors():
            self._engine.Dispose()

    def _build(self, start: Tensors) -> Any:
        csharp, experiment = import_module("TfMirror"), self._experiment
        rule, data = experiment.optimizer, experiment.data
        numbers = (rule.learning_rate, rule.beta_1, rule.beta_2, rule.epsilon)
        weights = [
            csharp.Weight(name, self._send(start[name].shape, np.int64), self._send(start[name]))
            for name in experiment.shapes
        ]
        train = csharp.Train(
            self._engine,
            weights,
            [layer.activation for layer in experiment.layers],
            experiment.loss,
            csharp.Optimizer(rule.kind, *map(float, numbers)),
        )
        return csharp.HostedTrainer(
            train, weights, self._send(data.inputs), self._send(data.targets)
        )

    def _send(self, values: Array | Sequence[int], dtype: type = np.float32) -> Any:
        """A flat C# array. Left to itself, pythonnet would convert one element at a time."""
        block: Array = np.ascontiguousarray(values, dtype)
        element = getattr(self._system, _ELEMENTS[block.dtype.name])
        array = self._system.Array.CreateInstance(element, block.size)
        self._copy(self._address(block), array, 0, block.size)
        return array

    def _receive(self, array: Any, *shape: int, dtype: type = np.float32) -> Array:
        block: Array = np.empty(array.Length, dtype)
        self._copy(array, 0, self._address(block), block.size)
        return block.reshape(shape)

    def _tensors(self, arrays: Any, *steps: int) -> Tensors:
        shapes = self._experiment.shapes.items()
        return {
            name: self._receive(array, *steps, *shape)
            for (name, shape), array in zip(shapes, arrays, strict=True)
        }

    def _address(self, block: Array) -> Any:
        return self._system.IntPtr(block.ctypes.data)

    def _copy(self, *arguments: Any) -> None:
        self._system.Runtime.InteropServices.Marshal.Copy(*arguments)

    @contextmanager
    def _short_errors(self) -> Iterator[None]:
        """A C# exception becomes one line, without its stack trace."""
        try:
            yield
        except self._system.Exception as error:
            root = error.GetBaseException()
            kind, cause = root.GetType().Name, root.Message.strip().partition("\n")[0]
            if kind == "SetupException":
                raise SetupError(cause) from None
            raise EngineError(f"the {self.name} engine failed: {kind}: {cause}") from None


@cache
def _load(assembly: Path, dotnet_root: Path) -> Any:
    """Start the CLR with the assembly in it, and return the `System` namespace."""
    import pythonnet

    if pythonnet.get_runtime_info() is not None:
        raise SetupError(f"{assembly} needs a process of its own: this one already hosts .NET")
    config = assembly.with_suffix(".runtimeconfig.json")
    for path in (assembly, config):
        if not path.is_file():
            raise SetupError(f"{path} is missing; build the engine again")
    os.environ["DOTNET_SYSTEM_GLOBALIZATION_INVARIANT"] = "1"
    try:
        pythonnet.load("coreclr", runtime_config=str(config), dotnet_root=str(dotnet_root))
    except RuntimeError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SetupError(f"the .NET runtime in {dotnet_root} did not start: {cause}") from None
    import_module("clr")
    system = import_module("System")
    try:
        system.Reflection.Assembly.LoadFrom(str(assembly))
    except system.Exception as error:
        raise SetupError(f"{assembly} cannot be loaded: {error.Message.strip()}") from None
    return system
