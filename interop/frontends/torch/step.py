"""The user's training step: their module and loss, on a batch in the shapes that those take."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from interop.base.arrays import Arrays
from interop.base.errors import InputError
from interop.frontends.batches import as_given
from interop.frontends.torch.borrowing import borrowed
from interop.frontends.torch.network import TorchNetwork
from interop.frontends.users_code import users_code
from interop.runs.nested import leaves
from interop.runs.steps import Steps

Group = dict[str, Tensor]


class Step:
    def __init__(self, network: TorchNetwork, loss: Any) -> None:
        if not callable(loss):
            raise InputError(
                "a PyTorch model needs its loss: a module such as nn.CrossEntropyLoss(), or a "
                "function loss(model, inputs, targets)"
                + ("" if loss is None else f", not {type(loss).__name__}")
            )
        self._network, self._loss = network, loss
        is_pytorchs = getattr(getattr(loss, "func", loss), "__module__", "").startswith("torch.")
        self._of_outputs = is_pytorchs or not any(self._takes(count) for count in (3, 4))
        """Whether it is called as loss(outputs, targets)."""

    def __call__(self, inputs: Group, targets: Group, sample_weights: Group) -> Tensor:
        module, y = self._network.module, as_given(targets)
        if sample_weights and (self._of_outputs or not self._takes(4)):
            raise InputError(
                "the run has sample weights; give the loss as a function that takes them as its "
                "fourth argument: loss(model, inputs, targets, sample_weights)"
            )
        if self._of_outputs:
            outputs = self._network.inputs.call(module, inputs)
            if isinstance(y, Tensor) and isinstance(self._loss, nn.modules.loss._Loss):
                outputs = next((leaf for _, leaf in leaves(outputs)), outputs)
            loss = self._loss(outputs, y)
        else:
            more = [as_given(sample_weights)] if sample_weights else []
            loss = self._loss(module, as_given(inputs), y, *more)
        if not isinstance(loss, Tensor) or not loss.is_floating_point():
            raise InputError(f"the loss must return a tensor of floats, not {type(loss).__name__}")
        return loss

    def tensors(self, batch: Steps) -> list[Group]:
        groups = batch.inputs, batch.targets, batch.sample_weights
        return list(map(self._network.inputs.tensors, groups))

    def in_model_shapes(self, batches: Steps) -> Steps:
        """In the first forms that the step accepts, or else as they are."""
        groups = batches.inputs, batches.targets, batches.sample_weights
        inputs, targets, _ = self._network.inputs.shaped(self._attempt, *groups)
        return replace(batches, inputs=inputs, targets=targets)

    def _attempt(self, *groups: Arrays) -> None:
        with borrowed(self._network.module, {}, training=True), users_code():
            # PyTorch only warns when it pairs every output with every target.
            warnings.filterwarnings("error", "Using a target size")
            self(*map(self._network.inputs.tensors, groups))

    def _takes(self, count: int) -> bool:
        function: Callable[..., Any] = getattr(self._loss, "forward", self._loss)
        try:
            signature = inspect.signature(function)
            signature.bind(*[None] * count)
        except (TypeError, ValueError):
            return False
        # A module's further arguments are more likely options than the model.
        required = [own for own in signature.parameters.values() if own.default is own.empty]
        return len(required) > 2 or not isinstance(self._loss, nn.Module)
