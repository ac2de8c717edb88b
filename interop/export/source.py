"""A model on one batch of inputs, and all that the targets make of it."""

import hashlib
from functools import cached_property
from importlib import import_module
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from interop.base.arrays import Arrays, Tensors, named
from interop.base.errors import InputError
from interop.export.further_rows import FurtherRows
from interop.export.interface import Interface, Slot
from interop.export.mps.plan import OPERATORS, MpsLayer, Plan, UnsupportedError
from interop.export.original import Original
from interop.graph.evaluator import Evaluator
from interop.inference.file_port.batches import row_count
from interop.inference.file_port.size_trials import Trial, size_trials
from interop.ops.windows import Window

if TYPE_CHECKING:
    from onnx import ModelProto

LARGE_PICTURE = 100_000
"""Numbers in one row."""


class Source:
    def __init__(self, original: Original, batch: Tensors, given_rows: int = 0) -> None:
        """The batch's first `given_rows` are the user's own, and may be private."""
        self.further = FurtherRows()
        self.original, self.given_rows = original, given_rows
        self.inputs: Arrays = batch.get("", batch)
        self.batch, self.rows = batch, row_count(batch)
        self.graph = original.network.graph(self.inputs, {})
        self.evaluator = Evaluator(self.graph)
        self.expected = self.evaluator.outputs()

    @cached_property
    def plan(self) -> Plan | UnsupportedError:
        try:
            return Plan(self.graph)
        except InputError as error:  # A layer may also fail on the plan's probes.
            return UnsupportedError(f"MPS cannot take this model: {error}")

    @cached_property
    def chain(self) -> list[MpsLayer]:
        """Its layers, if it is only a chain of dense ones. Its files then take flat rows."""
        windows = any(isinstance(operation, Window) for operation in self.graph.operations)
        if self.original.network.name == "pytorch" or windows or not isinstance(self.plan, Plan):
            return []
        plain = all(
            layer.entry["kind"] == "fullyConnected"
            and not layer.entry["folded"]
            and all(activation["name"] in OPERATORS for activation in layer.entry["activations"])
            for layer in self.plan.layers
        )
        fits = self.plan.layers[0].entry["source"][:2] == (1, 1) and self.plan.places.ndim == 1
        return self.plan.layers if plain and fits else []

    @cached_property
    def interface(self) -> Interface:
        inputs = self._slots("input", self.batch, taken=[])
        for (name, slot), declared in zip(inputs.items(), self.original.declared, strict=False):
            flat = (None, prod(size or 0 for size in slot.shape[1:]))
            inputs[name] = slot._replace(shape=flat if self.chain else declared.shape)
        outputs = self._slots("output", self.expected, [slot.name for slot in inputs.values()])
        if any(None in slot.shape[1:] for slot in inputs.values()):
            for name, slot in outputs.items():  # A free length may end up on any axis but the last.
                free = (None,) * (len(slot.shape) - 1)
                outputs[name] = slot._replace(shape=free + slot.shape[-1:])
        data = self.original.experiment.data if self.original.experiment else None
        y, *others = map(np.atleast_2d, self.expected.values())
        has_classes = not others and y.size > 0 and y.shape[-1] > 1
        chances = has_classes and y.min() >= 0 and np.allclose(y.sum(-1), 1)
        return Interface(
            outline=self._outline(),
            inputs=inputs,
            outputs=outputs,
            input_names=data.feature_names if data else _names("x", inputs),
            output_names=data.output_names if data else _names("y", outputs),
            kind="logits" if self.original.link else "probabilities" if chances else "values",
            link=self.original.link,
            mean=data.mean if data else None,
            scale=data.scale if data else None,
        )

    def _slots(self, side: str, tensors: Tensors, taken: list[str]) -> dict[str, Slot]:
        slots = {}
        for own, tensor in tensors.items():
            name = f"{side}_{own}" if own.isdigit() or own in taken else own
            kind = "float32" if tensor.dtype.kind == "f" else str(tensor.dtype)
            shape = (None, *tensor.shape[1:]) if tensor.shape[:1] == (self.rows,) else tensor.shape
            slots[own] = Slot(name if len(tensors) > 1 else side, kind, shape)
        return slots

    def _outline(self) -> str:
        if self.chain:
            steps = [str(self.chain[0].entry["inputs"])]
            for layer in self.chain:
                activations = [activation["name"] for activation in layer.entry["activations"]]
                steps.append(" ".join([str(layer.entry["outputs"]), *activations]))
            return " -> ".join(steps)
        takes, gives = (
            ", ".join("×".join(map(str, tensor.shape[1:])) or "1" for tensor in side.values())
            for side in (self.batch, self.expected)
        )
        count = sum(weight.size for weight in self.original.network.start.values())
        return f"{takes} -> {gives}, with {count:,} weights"

    @cached_property
    def layer_rows(self) -> int:
        """How many rows are checked layer by layer. One large picture uses every weight often."""
        slots = *self.interface.inputs.values(), *self.interface.outputs.values()
        large = sum(prod(tensor.shape[1:]) for tensor in self.batch.values()) > LARGE_PICTURE
        return 1 if large and all(slot.shape[:1] == (None,) for slot in slots) else self.rows

    def first_rows(self, tensors: Tensors) -> Tensors:
        return {name: tensor[: self.layer_rows] for name, tensor in tensors.items()}

    @property
    def batches(self) -> list[Tensors]:
        """What a target is run on: the first batch, the further rows, and then the trials."""
        further = [part.batch for part in self.further.parts]
        return [self.batch, *further, *(named(trial.inputs) for trial in self.trials)]

    def feeds(self, batch: Tensors) -> Tensors:
        """A batch as the files take it."""
        if self.chain:
            batch = {name: values.reshape(len(values), -1) for name, values in batch.items()}
        return {slot.name: batch[name] for name, slot in self.interface.inputs.items()}

    @property
    def layer_feeds(self) -> Tensors:
        return self.first_rows(self.feeds(self.batch))

    @cached_property
    def trials(self) -> list[Trial]:
        """The other sizes of the files' free axes. Another count of rows comes first."""
        free = [
            (name, axis)
            for name, slot in self.interface.inputs.items()
            for axis, size in enumerate(slot.shape)
            if size is None
        ]
        return size_trials(self.original.network, [self.inputs], free, {}, with_shorter=True)

    @cached_property
    def value_branches(self) -> list[str]:
        """Where the model's Python reads its inputs' values. A file holds one outcome of each.

        TensorFlow's tracing turns a branch into an operation, or fails.
        """
        if self.original.network.name != "pytorch":
            return []
        from interop.export.value_branches import value_branches

        return value_branches(self.original.network, self.batch)

    @cached_property
    def onnx(self) -> "ModelProto":
        kind = {"pytorch": "torch"}.get(self.original.network.name, "keras")
        converter = import_module(f"interop.export.convert.{'dense' if self.chain else kind}")
        finish = import_module("interop.export.convert.finish").finish
        return finish(converter.convert(self), self.interface)

    def fingerprint(self) -> str:
        """Two models with the same weights may differ in a setting, which their outputs show."""
        digest = hashlib.sha256(ascii((self.interface.outline, self.interface.to_dict())).encode())
        for values in (*self.original.network.start.values(), *self.expected.values()):
            digest.update(values.astype(np.float32).tobytes())
        return digest.hexdigest()


def _names(letter: str, slots: dict[str, Slot]) -> tuple[str, ...]:
    first, *others = slots.values()
    if others or len(first.shape) != 2 or first.type != "float32":
        return tuple(slot.name for slot in slots.values())
    return tuple(f"{letter}{n}" for n in range(first.shape[1] or 0)) or (first.name,)
