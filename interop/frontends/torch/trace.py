"""One training step on one batch, traced so that it can be run again."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.backends import mkldnn

from interop.base.arrays import Tensors
from interop.base.errors import InputError
from interop.frontends.recorded import UNREADABLE_DRAWS
from interop.frontends.torch.borrowing import borrowed, held_tensors, named_weights
from interop.frontends.torch.changes import LOGITS, Changes
from interop.frontends.torch.kinks import TRAINED, Kinks
from interop.frontends.torch.layers import Layers
from interop.frontends.torch.program import BATCH
from interop.frontends.torch.randomness import outside_pytorch, random_in
from interop.frontends.torch.tensors import to_array, to_tensor
from interop.frontends.torch.tracing import Tracer
from interop.frontends.users_code import users_code
from interop.models.protocol import Change
from interop.numerics.precision import FLOAT16
from interop.runs.steps import Steps

if TYPE_CHECKING:
    from interop.frontends.torch.model import TorchModel

_HELD, _RANDOM = "held: ", "random: "
"""What the tag of a module's tensor, and of a random draw, starts with."""


class Trace:
    """Attributes that hold text are the names of tensors in `program`."""

    mask: str | None = None

    def __init__(
        self,
        model: "TorchModel",
        batch: Steps,
        weights: Tensors,
        records: Tensors,
        change: Change,
        backward: bool = True,
    ) -> None:
        """`records` are the port's layers, under the reference's names and in its layout."""
        module, self._records = model.network.module, records
        self._layers = Layers(module, self._gave)
        self._tracer = tracer = Tracer(self._random)
        self._kinks, self.program = Kinks(tracer), tracer.program
        tracer.intercept = self._kinks.apply if backward else tracer.apply
        off = model.without_dropout or change.without_randomness
        self.parts = Changes(self._layers, records, off, change, tracer)
        self.layers: dict[str, str] = {}
        self.fed: Tensors = {}
        self.ids: dict[str, str] = {}
        self.channels: dict[str, int] = {}
        self.weights = {name: f"the weights {name}" for name in model.start}
        # With oneDNN, an LSTM becomes one operator, which has no float64 form.
        with borrowed(module, weights, training=True), users_code(), mkldnn.flags(enabled=False):
            held = held_tensors(module)
            for name, tensor in held.items():
                values = weights.get(name, model.start.get(name))
                tag = TRAINED if name in model.optimized else _HELD + name
                known = to_array(tensor).copy() if values is None else values
                tracer.give(tensor, known, self.weights.get(name, ""), tag)
            inputs, targets, sample_weights = groups = model.step.tensors(batch)
            for index, tensors in enumerate(groups):
                for name, tensor in tensors.items():
                    tracer.give(tensor, to_array(tensor).copy(), f"{BATCH} {index} {name}", BATCH)
            if change.ignores_sample_weights:
                sample_weights = {
                    name: torch.ones_like(tensor) for name, tensor in sample_weights.items()
                }
            with tracer:
                with self._layers.attached(), self.parts:
                    loss = model.step(inputs, targets, sample_weights)
                self.loss: str | None = tracer.mark("the loss", loss)
                if not loss.requires_grad:
                    raise InputError("the loss depends on none of the model's trainable weights")
                self.jumps, self._kinks.in_forward = self.program.jumps(), False
                if backward:
                    loss.backward(torch.ones_like(loss))
            self._finish(model, held, loss)
        if backward and not self.gradients:
            raise InputError("the loss depends on none of the weights that the optimizer has")
        # A port in float16 scales its loss, so that no gradient underflows in such a cast.
        self.program.narrows = not self.parts.uses_autocast and model.precision is not FLOAT16
        self.in_float32 = loss.dtype != torch.float64
        self.kinks, self.kinds = self._kinks.kinks, self._layers.kinds
        self.known = self.parts.losses[0] if len(self.parts.losses) == 1 else None
        self.logits: str | None = LOGITS if self.known else None

    def _finish(self, model: "TorchModel", before: dict[str, Tensor], loss: Tensor) -> None:
        tracer, module = self._tracer, model.network.module
        slopes = {
            name: slope for name in model.optimized if (slope := before[name].grad) is not None
        }
        self.gradients = {
            name: tracer.mark(f"the gradient {name}", slope) for name, slope in slopes.items()
        }
        self.channels |= {
            self.gradients[name]: 0 for name, slope in slopes.items() if slope.ndim > 1
        }
        after = held_tensors(module)
        changed = [
            name
            for name, tensor in before.items()
            if (now := after.get(name)) is None
            or (buffer := tracer.view(now).buffer) in self.program.written
            or self.program.given.get(buffer) is None
            or now is not tensor
        ]
        if both := [name for name in changed if name in slopes]:
            raise InputError(f"the model assigns to {both[0]}, which the optimizer also updates")
        saved = named_weights(module)
        self.written = {
            name: tracer.mark(f"the state {name}", saved[name]) for name in changed if name in saved
        }
        self.averages = {
            name: average
            for name, tensor in before.items()
            if name in self.written and (average := self.parts.averages.get(id(tensor)))
        }
        sources = tracer.in_python.union(*map(tracer.sources, (loss, *slopes.values())))
        self.carried = [name for name in changed if _HELD + name in sources]
        """What the step both changes and computes its loss from."""
        if random := sorted(source for source in sources if source.startswith(_RANDOM)):
            raise InputError(f"{random[0].removeprefix(_RANDOM)}: {UNREADABLE_DRAWS}")
        constants = (given for given in self.program.given.values() if not given.name)
        if self.parts.to_arrays and any(
            constant.view.buffer >= self.parts.buffers_then and constant.values.dtype.kind == "f"
            for constant in constants
        ):
            raise InputError(outside_pytorch(self.parts.to_arrays))

    def _random(self, operator: str) -> str:
        layer = self._layers.current
        return _RANDOM + random_in(layer, self._layers.kinds.get(layer), operator)

    def _gave(self, layer: str, kind: str, tensor: Tensor) -> None:
        if not tensor.is_floating_point():
            return
        tracer, record = self._tracer, self._records.get(layer)
        self.layers[layer] = name = tracer.mark(f"the output {layer}", tensor, rounds=True)
        self.channels |= {name: 1} if tensor.ndim > 3 else {}
        if record is None:
            return
        if record.shape != tensor.shape:
            raise InputError(
                f"the record of layer {layer!r} has shape {record.shape}, "
                f"and the model's output {tuple(tensor.shape)}"
            )
        # A view of a weight or an input has nothing to start afresh from.
        own = tracer.view(tensor).buffer not in self.program.given
        if own and all(
            step or size == 1 for size, step in zip(tensor.shape, tensor.stride(), strict=True)
        ):
            self.fed[name] = record
            self._kinks.fed(tensor)
            with tracer.paused():
                tensor.data.copy_(to_tensor(record))
