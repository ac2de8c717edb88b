"""One trace of the user's step, in float64, with the tensors that a check reads and feeds."""

from collections.abc import Collection
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf

from interop.base.arrays import Array, Tensors, named
from interop.base.errors import InputError
from interop.frontends.keras_file import metric_variables
from interop.frontends.tensorflow import bare_activations
from interop.frontends.tensorflow.batches import Arrangement, data_type
from interop.frontends.tensorflow.function import Function, data_inputs, is_added, node_of, outputs
from interop.frontends.tensorflow.hooks import SWITCHES_PER_SITE, Hooks, activation_sites
from interop.frontends.tensorflow.keras2.unfused import unfused
from interop.frontends.tensorflow.kinks import Kinks
from interop.frontends.tensorflow.policies import in_float32
from interop.frontends.tensorflow.program import Program
from interop.frontends.tensorflow.randomness import find_sources
from interop.frontends.tensorflow.step import THE_LOSS, Result, Step, handle_id, held
from interop.models.protocol import Change, MovingAverage
from interop.runs.steps import Steps
from interop.system.keras_versions import is_keras, is_keras_2, is_optimizer

Shapes = tuple[tuple[int | None, ...], ...]

_LAST_ACTIVATIONS = ("Softmax", "Sigmoid", "Identity", "Cast")
_WRITES = ("Assign", "ResourceScatter", "ResourceApply", "ResourceStridedSliceAssign")


def batch_groups(batch: Steps) -> list[Tensors]:
    return [named(group) for group in (batch.inputs, batch.targets, batch.sample_weights)]


def batch_arrays(batch: Steps) -> list[Array]:
    return [values for group in batch_groups(batch) for values in group.values()]


class Trace:
    """Attributes that hold text are the names of tensors in `program`."""

    def __init__(
        self,
        step: Step,
        arrangement: Arrangement,
        batch: Steps,
        shapes: Shapes,
        change: Change,
        with_switches: bool,
    ) -> None:
        self._step, self._arrangement, self._change = step, arrangement, change
        inputs, *others = batch_groups(batch)
        self._groups = [list(group) for group in (inputs, *others)]
        types = [arrangement.inputs.type_of(*named_input) for named_input in inputs.items()]
        types += [data_type(values) for group in others for values in group.values()]
        specs = [
            tf.TensorSpec(shape, dtype, f"batch_{index}")
            for index, (shape, dtype) in enumerate(zip(shapes, types, strict=True))
        ]
        self._types = types
        sites = {name: site[2] for name, site in activation_sites(step.layers).items()}
        shape = len(sites), SWITCHES_PER_SITE
        switches = tf.TensorSpec(shape, name="switches") if with_switches else None
        self._concrete = traced(self._record, (specs, switches), step.layers)
        self.program = program = Program(self._concrete)
        self.activations = sites if step.layers else bare_activations.find(program.function)
        if not step.layers:
            bare_activations.swap(program.function, change)
        name, names, result, hooks = program.find, program.names, self._result, self.hooks
        self.batch = list(map(program.name, self._batch))
        self.switches = name(self._switches)
        self.loss, self.mask = name(result.loss), name(result.mask)
        self.logits, self.logits_gradient = name(result.logits), name(result.logits_gradient)
        self.other_losses, self.squash = name(result.other_losses), result.squash
        self.outputs = result.logits.shape[1:][-1:].num_elements() if self.logits else None
        self.logits_shape = result.logits.shape if self.logits else ()
        slopes = result.gradients.items()
        sparse = {key: slope for key, slope in slopes if isinstance(slope, tf.IndexedSlices)}
        self.ids = names({key: gradient.indices for key, gradient in sparse.items()})
        self.gradients = names(
            result.gradients | {key: gradient.values for key, gradient in sparse.items()}
        )
        """By weight. One that has `ids` is a row for each of them."""
        if not self.gradients:
            raise InputError("the loss depends on none of the model's trainable weights")
        self.layer_kinds = {key: type(layer).__name__ for key, layer in hooks.kinds.items()}
        self.masked = tuple(hooks.masked) if self.mask is None else (*hooks.masked, THE_LOSS)
        self.weights = names(step.weights)
        self.written = names(self._written)
        """Each weight that the step itself assigns to, afterwards."""
        self.fresh_metrics = {
            argument: np.zeros(variable.shape)
            for variable in metric_variables(step.model)
            if (argument := name(variable))
        }
        self._loss_and_gradients = [*filter(None, [self.loss]), *self.gradients.values()]
        self.results = [*self._loss_and_gradients, *self.written.values()]
        live = program.function.upstream(self.results)
        layers = names(hooks.outputs).items()
        self.layers = {key: tensor for key, tensor in layers if self._is_at_hand(tensor, live)}
        self.logits_gradient = _live_twin(program.function, self.logits_gradient, live)
        self.sources = find_sources(program, self.results, self.layers)
        self.layers |= {source.layer: source.output for source in self.sources if source.output}
        self.kinks = Kinks(program.function, self.weights.values())
        self._live = program.function.upstream(self.results)  # Kinks have added nodes.
        self.kinks.kinks = {
            k: kink for k, kink in self.kinks.kinks.items() if node_of(k) in self._live
        }
        self._require_one_update()

    def _is_at_hand(self, tensor: str, live: Collection[str]) -> bool:
        """Keras takes a cross-entropy from the logits, which leaves the last activation unused."""
        function = self.program.function
        if node_of(tensor) in live:
            return True
        unused = map(function.nodes.get, function.upstream([tensor]).difference(live))
        return all(node and node.op in _LAST_ACTIVATIONS for node in unused)

    @cached_property
    def single(self) -> tuple[Program, Kinks]:
        """The same step in float32, as the user runs it."""
        program = Program(self._concrete, double=False)
        return program, Kinks(program.function, self.weights.values())

    def in_single(self, tensor: str) -> str:
        """The name in `single` of a tensor of `program`."""
        node = self.program.function.producer(tensor)
        return node.input[0] if node is not None and is_added(node.name) else tensor

    def carried_state(self) -> list[str]:
        """What the step both changes and computes its loss from, apart from seeds and metrics."""
        fed = {source.fed for source in self.sources}
        live = self.program.function.upstream(
            self._loss_and_gradients, lambda node: set(data_inputs(node)) - fed
        )
        changed, optimizer = _assigned(self._concrete.graph), self._step.optimizer
        if is_keras_2(optimizer) and is_optimizer(optimizer):
            changed.add(handle_id(optimizer.iterations))
        elif is_optimizer(optimizer):
            changed.add(handle_id(optimizer.variables[0]))  # It counts the steps.
        known = {argument: name for name, argument in self.weights.items()}
        return [
            known.get(argument, variable.name)
            for argument, variable in self.program.variables.items()
            if argument in live
            and handle_id(variable) in changed
            and argument not in self.fresh_metrics
        ]

    def averages(self) -> dict[str, MovingAverage]:
        found = {}
        for name, layer in self.hooks.kinds.items():
            if is_keras(layer, "layers.BatchNormalization"):
                mean, variance = map(self._step.name_of, (layer.moving_mean, layer.moving_variance))
                sizes = self.hooks.outputs[name].shape[1:]
                samples = prod(size or 1 for size in sizes) // prod(layer.moving_mean.shape)
                found[mean] = MovingAverage(layer.momentum)
                # Keras 2 fuses those of images, and that kernel divides by n − 1.
                unbiased = bool(getattr(layer, "fused", False))
                found[variance] = MovingAverage(layer.momentum, samples, unbiased)
        return {name: average for name, average in found.items() if name in self.written}

    def seed_of(self, name: str) -> object:
        """Of the layer that draws for this record. Code of the user's own may have any."""
        layer = self.hooks.kinds.get(name) or self.hooks.kinds.get(name.rpartition("/")[0])
        return getattr(layer, "seed", "unknown")

    def eager_batch(self, batch: Steps) -> tuple[Any, Any, Any]:
        """The inputs, targets and sample weights, as the user's own loop would give them."""
        typed = zip(batch_arrays(batch), self._types, strict=True)
        return self._structured([tf.constant(values.astype(dtype)) for values, dtype in typed])

    def _structured(self, batch: list[Any]) -> tuple[Any, Any, Any]:
        tensors = iter(batch)
        groups = [{name: next(tensors) for name in group} for group in self._groups]
        return self._arrangement.structured(*groups)

    def _record(self, batch: list[Any], switches: Any) -> None:
        self._batch, self._switches = batch, switches
        self.hooks = Hooks(self._step.layers, self._change, switches)
        with self.hooks.attached(), in_float32([self._step.model, *self._step.layers]):
            self._result: Result = self._step(*self._structured(batch), self._change)
        assigned = _assigned(tf.compat.v1.get_default_graph())
        self._written = {
            name: held(weight).read_value()
            for name, weight in self._step.weights.items()
            if handle_id(weight) in assigned
        }

    def _require_one_update(self) -> None:
        """The optimizer is replayed after the step, so the step may not depend on it or meddle."""
        method = self._step.method
        who = method if self._step.own_train_step else "the model"
        if both := [name for name in self.written if name in self.gradients]:
            raise InputError(f"{who} assigns to {both[0]}, which the optimizer also updates")
        trained = {self.weights[name] for name in self.gradients if name in self.weights}
        operations = self._concrete.graph.get_operations()
        for op in operations[self._result.updated_at or len(operations) :]:
            if op.name in self._live and trained.intersection(map(self.program.name, op.inputs)):
                raise InputError(
                    f"{method} reads the weights after its update, in {op.name}; "
                    "give the loss and optimizer of the update instead"
                )


def _live_twin(function: Function, tensor: str | None, live: set[str]) -> str | None:
    """A tape sums a tensor's gradient twice: once to return it, and once to pass it on."""
    node = function.producer(tensor) if tensor else None
    if node is None or node.name in live:
        return tensor
    twins = (
        other for name, other in function.nodes.items() if name in live and other.op == node.op
    )
    return next((next(iter(outputs(twin))) for twin in twins if twin.input == node.input), None)


def _assigned(graph: Any) -> set[int]:
    """The ids of the handles of the variables that a graph writes to."""
    return {
        id(outer)
        for outer, inner in graph.captures
        if inner.dtype == tf.resource and any(_writes(op, inner) for op in inner.consumers())
    }


def _writes(op: Any, handle: Any) -> bool:
    try:  # A call or a loop lists the variables that it only reads.
        read_only = op.get_attr("_read_only_resource_inputs")
    except ValueError:
        return op.type.startswith(_WRITES)
    return any(
        tensor is handle and index not in read_only for index, tensor in enumerate(op.inputs)
    )


def traced(function: Any, specs: tuple[Any, ...], layers: list[Any]) -> Any:
    """Inner functions are inlined, so that their tensors can be fed, unless they need AutoGraph."""
    # Keras runs a grouped convolution in a function that XLA compiles. Nothing else can.
    inline = not any(
        hasattr(layer, "kernel_size") and getattr(layer, "groups", 1) > 1 for layer in layers
    )
    eagerly = tf.config.functions_run_eagerly()
    with unfused(layers):
        try:
            tf.config.run_functions_eagerly(inline)
            return tf.function(function, autograph=False).get_concrete_function(*specs)
        except tf.errors.OperatorNotAllowedInGraphError:
            tf.config.run_functions_eagerly(False)
            return tf.function(function).get_concrete_function(*specs)
        finally:
            tf.config.run_functions_eagerly(eagerly)
