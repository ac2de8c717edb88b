"""A `torch.nn.Module` with its loss and optimizer."""

from typing import Any

from torch import nn

from interop.frontends.recorded import packing_of
from interop.frontends.torch.network import TorchNetwork
from interop.frontends.torch.optimizers import UsersOptimizer
from interop.frontends.torch.reference import TorchReference
from interop.frontends.torch.step import Step
from interop.frontends.torch.trace import Trace
from interop.models.protocol import UNCHANGED
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT32, Precision
from interop.runs.steps import Steps


class TorchModel:
    def __init__(
        self,
        model: nn.Module,
        loss: Any = None,
        optimizer: Any = None,
        without_dropout: bool = False,
        precision: Precision = FLOAT32,
    ) -> None:
        self.network = network = TorchNetwork(model)
        self.name, self.start = network.name, network.start
        self.without_dropout, self.precision = without_dropout, precision
        self.step = Step(network, loss)
        self.optimizer = UsersOptimizer(optimizer, network)
        self.optimized = self.optimizer.names

    def in_model_shapes(self, batches: Steps) -> Steps:
        return self.step.in_model_shapes(batches)

    def packing_for(self, batch: Steps) -> Packing:
        return packing_of(self.start, Trace(self, batch, {}, {}, UNCHANGED).gradients)

    def reference_for(self, first: Steps) -> TorchReference:
        return TorchReference(self, first)
