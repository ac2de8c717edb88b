"""Collects and names the layer outputs of a model's last forward pass, in any framework."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.runs import limits
from interop.runs.nested import leaves
from interop.runs.values import as_array

_log = logging.getLogger(__name__)

_Copies = list[tuple[Any, Array]]
"""Tensors, each with the values that it had when a layer gave it."""


@dataclass
class ForwardPass:
    inputs: list[Array] = field(default_factory=list)
    outputs: list[Array] = field(default_factory=list)
    layers: Tensors = field(default_factory=dict)
    problem: str | None = None
    """Why its layers cannot be recorded."""


class Passes:
    """What the hooks report to. It never raises inside the model, and keeps only the last pass."""

    def __init__(self) -> None:
        self._warned: set[str] = set()
        self._newest: _Copies = []
        self._is_early = False
        self._reset()

    def take(self) -> tuple[ForwardPass, int]:
        """The last pass, and how many began since the last `take`. It is then forgotten."""
        last, count = self._pass, self._count
        if self._running:
            last.problem = "the model's last call did not finish"
        self._reset()
        return last, count

    def begin(self, inputs: Any) -> None:
        if not self._is_early:
            self._reset(self._count + 1)
        self._running, self._is_early = True, False
        self._pass.inputs = [values for _, values in self._copies(inputs)]

    def begin_early(self) -> None:
        """The layers from now on belong to the next pass, as those of its encoder do."""
        self._reset(self._count + 1)
        self._running = self._is_early = True

    def end(self, outputs: Any) -> None:
        if self._running:
            self._pass.outputs = [values for _, values in self._copies(outputs)]
            self._running, self._newest = False, []

    def spoil(self, problem: str) -> None:
        """Give up the current pass."""
        self._reset(max(self._count, 1))
        self._pass.problem = problem

    def enter(self, name: str) -> None:
        self._kept_at_entry[name] = len(self._pass.layers)

    def leave(self, name: str, output: Any) -> None:
        """Keep a layer's output. Calls outside a pass, as in checkpointing, do not count."""
        if not self._running:
            return
        self._calls[name] += 1
        copies = self._copies(output, name)
        is_container = len(self._pass.layers) > self._kept_at_entry.get(name, 0)
        if not copies or (is_container and all(map(self._is_newest, copies))):
            return
        call = name if self._calls[name] == 1 else f"{name}#{self._calls[name]}"
        for index, (_, values) in enumerate(copies):
            self._pass.layers[f"{call}:{index}" if index else call] = values
            self._size += values.nbytes
        self._newest = copies
        if self._size > limits.MAX_BYTES:
            self.spoil(f"the layers up to {call!r} take {self._size:,} bytes: {limits.TOO_LARGE}")

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("tfmirror: %s", message)

    def _reset(self, count: int = 0) -> None:
        self._count = count
        self._running = self._is_early = False
        self._pass = ForwardPass()
        self._size = 0
        self._calls: Counter[str] = Counter()
        self._kept_at_entry: dict[str, int] = {}
        self._newest = []

    def _is_newest(self, copy: tuple[Any, Array]) -> bool:
        """Whether the last layer gave this very tensor, and nothing has changed it in place."""
        tensor, values = copy
        return any(
            tensor is given and np.array_equal(values, had, equal_nan=True)
            for given, had in self._newest
        )

    def _copies(self, value: Any, layer: str | None = None) -> _Copies:
        copies = []
        for _, tensor in leaves(value):
            try:
                values = as_array("its output", tensor)
            except ValueError as error:
                if layer is not None:
                    self.warn(f"the layer {layer!r} is not recorded: {str(error)[:200]}")
                continue
            if values.size:
                copies.append((tensor, values.copy()))
        return copies
