"""A Keras model or `tf.Module`, with its loss and optimizer, and the traces of its step."""

from collections import OrderedDict
from typing import Any

from interop.base.arrays import Tensors
from interop.base.errors import InputError
from interop.frontends.recorded import packing_of
from interop.frontends.tensorflow.batches import Arrangement
from interop.frontends.tensorflow.reference import TensorFlowReference
from interop.frontends.tensorflow.step import Step, held
from interop.frontends.tensorflow.trace import Shapes, Trace, batch_arrays, batch_groups
from interop.frontends.users_code import users_code
from interop.models.protocol import UNCHANGED, Change
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT32, Precision
from interop.runs.steps import Steps
from interop.system.keras_versions import is_layer

_TRACES_KEPT = 8


class TensorFlowModel:
    def __init__(
        self,
        model: Any,
        loss: Any = None,
        optimizer: Any = None,
        without_dropout: bool = False,
        precision: Precision = FLOAT32,
    ) -> None:
        self.step = Step(model, loss, optimizer)
        self.name = "keras" if is_layer(model) else "tensorflow"
        self.arrangement = Arrangement(self.step)
        self.without_dropout, self.precision = without_dropout, precision
        self.start: Tensors = {
            name: held(weight).numpy() for name, weight in self.step.weights.items()
        }
        self._traces = OrderedDict[Any, Trace]()
        self._first_shapes: Shapes | None = None
        self._takes_any_size = True

    def in_model_shapes(self, batches: Steps) -> Steps:
        with users_code():
            return self.arrangement.in_model_shapes(batches)

    def packing_for(self, batch: Steps) -> Packing:
        return packing_of(self.start, self.trace(batch).gradients)

    def reference_for(self, first: Steps) -> TensorFlowReference:
        with users_code():
            return TensorFlowReference(self, first)

    def trace(self, batch: Steps, change: Change = UNCHANGED, with_switches: bool = False) -> Trace:
        """The first shapes get a trace of their own. Axes that then vary are left open."""
        own = tuple(values.shape for values in batch_arrays(batch))
        first = self._first_shapes = self._first_shapes or own
        if own != first and self._takes_any_size and list(map(len, own)) == list(map(len, first)):
            opened = tuple(
                (None, *(a if a == b else None for a, b in zip(now[1:], then[1:], strict=True)))
                for now, then in zip(own, first, strict=True)
            )
            try:
                return self._trace(batch, opened, change, with_switches)
            except InputError:
                self._takes_any_size = False
        return self._trace(batch, own, change, with_switches)

    def _trace(self, batch: Steps, shapes: Shapes, change: Change, with_switches: bool) -> Trace:
        names = tuple(name for group in batch_groups(batch) for name in group)
        kinds = tuple(values.dtype.kind for values in batch_arrays(batch))
        key = names, kinds, shapes, change, with_switches
        if key not in self._traces:
            with users_code():
                self._traces[key] = Trace(self.step, self.arrangement, batch, *key[2:])
            if len(self._traces) > _TRACES_KEPT:
                self._traces.popitem(last=False)
        self._traces.move_to_end(key)
        return self._traces[key]
