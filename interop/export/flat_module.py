"""A PyTorch model as its tracer takes it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from interop.runs.nested import leaves


class FlatModule(torch.nn.Module):
    """It takes the inputs of these names in order, and gives a tuple of tensors."""

    def __init__(self, network: Any, names: Iterable[str]) -> None:
        super().__init__()
        self.model = network.module
        self._inputs, self._names = network.inputs, list(names)
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self._inputs.call(self.model, dict(zip(self._names, inputs, strict=True)))
        return tuple(tensor for _, tensor in leaves(result) if isinstance(tensor, Tensor))
