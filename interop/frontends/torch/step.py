"""The user's training step: their module and loss, on a batch in the shapes that those take."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from torch import Tensor, nn

from interop.base.arrays import Arrays, named
from interop.base.errors import InputError
from interop.frontends.torch.borrowing import borrowed
from interop.frontends.torch.inputs import (
    TRIED_ROWS,
    Form,
    as_given,
    as_integers,
    first_rows,
    in_forms,
    rows_to_try,
)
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
        self._of_outputs = getattr(getattr(loss, "func", loss), "__module__", "").startswith(
            "torch."
        ) or not any(self._takes(count) for count in (3, 4))
        """Whether it is called as loss(outputs, targets)."""
        self._forms: dict[Any, tuple[dict[str, Form], dict[str, Form]]] = {}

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
            loss = self._loss(
                module, as_given(inputs), y, *filter(_is_given, [as_given(sample_weights)])
            )
        if not isinstance(loss, Tensor) or not loss.is_floating_point():
            raise InputError(f"the loss must return a tensor of floats, not {type(loss).__name__}")
        return loss

    def tensors(self, batch: Steps) -> list[Group]:
        groups = batch.inputs, batch.targets, batch.sample_weights
        return list(map(self._network.inputs.tensors, groups))

    def in_model_shapes(self, batches: Steps) -> Steps:
        """In the first forms that the step accepts, or else as they are."""
        groups = named(batches.inputs), named(batches.targets)
        key = tuple(
            (name, values.shape[1:], values.dtype.kind)
            for group in groups
            for name, values in group.items()
        )
        if key not in self._forms:
            few = _first_rows(batches, TRIED_ROWS)
            inputs = self._network.inputs.options(named(few.inputs))
            options = list(product(inputs, _target_options(few.targets)))
            accepted = (
                forms
                for count in rows_to_try(int(batches.rows[0]))
                for forms in options
                if self._accepts(_first_rows(batches, count), *forms)
            )
            if (found := next(accepted, None)) is None:
                return batches
            self._forms[key] = found
        return _shaped(batches, *self._forms[key])

    def _accepts(self, batch: Steps, inputs: dict[str, Form], targets: dict[str, Form]) -> bool:
        try:
            with borrowed(self._network.module, {}, training=True), users_code():
                # PyTorch only warns when it pairs every output with every target.
                warnings.filterwarnings("error", "Using a target size")
                self(*self.tensors(_shaped(batch, inputs, targets)))
        except InputError:
            return False
        return True

    def _takes(self, count: int) -> bool:
        function: Callable[..., Any] = getattr(self._loss, "forward", self._loss)
        try:
            signature = inspect.signature(function)
            signature.bind(*[None] * count)
        except (TypeError, ValueError):
            return False
        # A module's further arguments are more likely options than the model.
        required = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.default is parameter.empty
        ]
        return len(required) > 2 or not isinstance(self._loss, nn.Module)


def _is_given(value: Any) -> bool:
    return value is not None


def _first_rows(batches: Steps, count: int) -> Steps:
    return replace(
        batches,
        inputs=first_rows(batches.inputs, count),
        targets=first_rows(batches.targets, count),
        sample_weights=first_rows(batches.sample_weights, count),
    )


def _shaped(batch: Steps, inputs: dict[str, Form], targets: dict[str, Form]) -> Steps:
    return replace(
        batch, inputs=in_forms(inputs, batch.inputs), targets=in_forms(targets, batch.targets)
    )


def _target_options(targets: Arrays) -> Iterator[dict[str, Form]]:
    yield {}
    for name, values in named(targets).items():
        floats = values.dtype.kind == "f"
        shapes: list[Form] = [lambda array: array, lambda array: array[..., np.newaxis]]
        if values.ndim > 1 and values.shape[-1] == 1:
            shapes.append(lambda array: array[..., 0])
        if values.ndim > 2:
            shapes.append(lambda array: np.moveaxis(array, -1, 1))
        types: list[Form] = [lambda array: array]
        types += [as_integers] if floats else [lambda array: array.astype(np.float32), as_integers]
        for shape, kind in list(product(shapes, types))[1:]:
            yield {name: lambda array, shape=shape, kind=kind: kind(shape(array))}  # type: ignore[misc]
