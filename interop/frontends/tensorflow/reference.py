"""A traced model as the reference for one run: its state, layers and draws as that records them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from interop.base.arrays import Array, Tensors, named
from interop.base.errors import InputError
from interop.base.remarks import Caution, Unchecked
from interop.frontends.recorded import OR_WITHOUT_DROPOUT, UNREADABLE_DRAWS, Recorded
from interop.frontends.tensorflow.batches import known_loss
from interop.frontends.tensorflow.graph import graph_of
from interop.frontends.tensorflow.holding import holding
from interop.frontends.tensorflow.hooks import switch_settings
from interop.frontends.tensorflow.optimizers import read_averaging, read_optimizer, steps_taken
from interop.frontends.tensorflow.passes import Passes
from interop.frontends.tensorflow.penalties import Penalties
from interop.frontends.tensorflow.randomness import Source
from interop.frontends.tensorflow.trace import Trace
from interop.frontends.users_code import users_code
from interop.graph.graph import Graph
from interop.layers.pairs import match_random_layer
from interop.models.measuring.measurement import Measurement, Measurer
from interop.models.measuring.reruns import Reruns
from interop.models.protocol import (
    UNCHANGED,
    About,
    Anatomy,
    Change,
    Effort,
    Evaluation,
    Gap,
    PlainStep,
)
from interop.numerics.precision import FLOAT64
from interop.runs.steps import Steps
from interop.system.keras_versions import keras_of
from interop.text.names import some_of

if TYPE_CHECKING:
    from interop.frontends.tensorflow.model import TensorFlowModel


class TensorFlowReference:
    measured = True

    def __init__(self, model: "TensorFlowModel", first: Steps) -> None:
        self._model, step = model, model.step
        trace = model.trace(first)
        self._recorded = Recorded(model, first)
        self.packing = self._recorded.packing(trace.gradients)
        trained = {name: step.weights[name] for name in self.packing.trained}
        self.optimizer = read_optimizer(step.optimizer, trained, sparse=bool(trace.ids))
        self._penalties = Penalties(trained, [step.model, *step.layers], self.packing)
        self._measurer = Measurer(self._measurement, _require_repeatable)
        self._match_layers(trace, first)
        self._recorded.require(trace.carried_state())
        losses = model.arrangement.losses
        plain = trace.logits_gradient and len(named(first.targets)) == len(losses) == 1
        outputs = trace.outputs if plain and _pairs_with_targets(trace, first) else None
        self.anatomy = Anatomy(
            trace.activations,
            None if outputs is None else known_loss(losses[0], trace.squash),
            outputs,
            trace.masked,
            dropouts={own.layer: 1 - own.keep for own in self._read(trace) if own.keep is not None},
            averages={name: own for name, own in trace.averages().items() if name in first.weights},
        )
        self.about = self._about(trace)

    def evaluate(
        self,
        batches: Steps,
        weights: Array,
        change: Change = UNCHANGED,
        effort: Effort = Effort.USUAL,
        gap: Gap | None = None,
    ) -> Evaluation:
        with users_code():
            evaluation = self._measurer.evaluate(batches, weights, change, effort, gap)
        return evaluation if effort is Effort.FORWARD else self._penalties.add(evaluation, weights)

    def plain_step(self, batch: Steps, weights: Tensors, with_gradients: bool) -> PlainStep | None:
        model = self._model
        trace = model.trace(batch)
        if trace.sources or trace.loss is None:
            return None
        with users_code(), holding(model.step.model, weights):
            result = model.step(*trace.eager_batch(batch), UNCHANGED, with_gradients=with_gradients)
        gradients = {
            name: tf.convert_to_tensor(result.gradients[name]).numpy()
            for name in self.packing.trained
            if with_gradients
        }
        return PlainStep(float(np.mean(result.loss)), gradients)

    def forward_graph(self, batch: Steps, weights: Tensors) -> Graph:
        with users_code():
            return self._graph(self._model.trace(batch), batch, weights)

    def _graph(self, trace: Trace, batch: Steps, weights: Tensors) -> Graph:
        fed = self._passes(trace, batch, weights, UNCHANGED, {}).feeds
        draws = {tensor for source in trace.sources for tensor in (source.fed, source.scale)}
        given = {
            name: values.numpy()
            for name, values in fed.items()
            if name in draws or trace.program.function.producer(name) is None
        }
        inputs = dict(zip(named(batch.inputs), trace.batch, strict=False))
        end = {"loss": trace.loss} if trace.loss else {"": [*trace.layers.values()][-1]}
        return graph_of(trace.program, trace.hooks, given, inputs, end, trace.layers.values())

    def _measurement(
        self, batches: Steps, weights: Array, change: Change, effort: Effort
    ) -> Measurement:
        tensors = {name: values[0] for name, values in self.packing.unpack(weights).items()}
        # A trace takes seconds, so quick trials of other activations share one.
        swaps = change.activation is not None or change.skips_derivative
        quick = effort in (Effort.FORWARD, Effort.VALUES)
        with_switches = swaps and quick and bool(self._model.step.layers)
        built_in = change if swaps and not with_switches else UNCHANGED
        built_in = replace(
            built_in, unmasked=change.unmasked, ignores_sample_weights=change.ignores_sample_weights
        )
        trace = self._model.trace(batches, built_in, with_switches)
        extra = {}
        if trace.switches:
            extra[trace.switches] = switch_settings(list(trace.activations), change)
        passes = self._passes(trace, batches, tensors, change, extra)
        if not change.without_randomness:
            self._require_draws(trace, passes.layers)
        return Measurement(
            passes, self.packing, batches, weights[0], change.loss or self.anatomy.loss
        )

    def _passes(
        self, trace: Trace, batch: Steps, weights: Tensors, change: Change, extra: Tensors
    ) -> Passes:
        plain = change.without_randomness
        nodes = frozenset(own.node for own in trace.sources if plain or self._is_off(trace, own))
        records = {} if plain else self._recorded.layers(batch)
        layers = {name: records[name] for name in trace.layers if name in records}
        return Passes(trace, batch, weights, layers, change, extra, nodes, self._model.precision)

    def _is_off(self, trace: Trace, source: Source) -> bool:
        gaussian = "Dropout" in trace.layer_kinds.get(source.layer, "") and source.keep is None
        return self._model.without_dropout and bool(source.scale or (source.fed and gaussian))

    def _read(self, trace: Trace) -> list[Source]:
        """The random operations whose draws must come from the run."""
        return [source for source in trace.sources if not self._is_off(trace, source)]

    def _match_layers(self, trace: Trace, first: Steps) -> None:
        """Random layers first, in order, since what follows one depends on its record."""
        recorded, precision = self._recorded, self._model.precision
        every = (output.shape for output in trace.hooks.outputs.values())
        shapes = [tuple(shape) for shape in every if shape.is_fully_defined()]
        for source in self._read(trace):
            if source.output and (left := recorded.unpaired):
                passes = self._passes(trace, first, recorded.weights, UNCHANGED, {})
                (kept,) = passes.run([trace.layers[source.layer]]).values()
                if pair := match_random_layer(source.layer, kept, left, precision, shapes):
                    recorded.pairs[source.layer] = pair
        self._require_draws(trace, recorded.pairs)
        if recorded.unpaired and trace.layers:
            recorded.pair_the_rest(self._graph(trace, first, recorded.weights), trace.layers)

    def _require_draws(self, trace: Trace, layers: Any) -> None:
        missing = [
            source for source in self._read(trace) if not (source.output and source.layer in layers)
        ]
        if not missing:
            return
        source = next((source for source in missing if not source.output), missing[0])
        kinds = trace.layer_kinds
        owner = source.layer if source.layer in kinds else source.layer.rpartition("/")[0]
        where = f"layer {owner!r} ({kinds[owner]})" if owner in kinds else "the step"
        remedy = UNREADABLE_DRAWS
        if source.output:
            names = some_of([repr(source.layer) for source in missing])
            remedy = f"record the output of {names} with layers="
            if source.scale or "Dropout" in where:
                remedy += OR_WITHOUT_DROPOUT
        raise InputError(f"{where} is random, through {source.op} at {source.node}: {remedy}")

    def _about(self, trace: Trace) -> About:
        remarks = self._recorded.gaps(trace.written, list(self._recorded.unpaired))
        if trace.loss is None:
            remarks.append(Unchecked("unnamed-loss"))
        if len(self._read(trace)) < len(trace.sources):
            remarks.append(Unchecked("dropout"))
        if taken := steps_taken(self._model.step.optimizer):
            remarks.append(Caution("optimizer-replaced", steps=taken))
        keras = keras_of(self._model.step.model)
        versions = {"tensorflow": tf.__version__, "keras": keras.__version__}
        averaging = read_averaging(self._model.step.optimizer)
        return About(
            versions, remarks=tuple(remarks), doubt=self._recorded.doubt, averaging=averaging
        )


def _pairs_with_targets(trace: Trace, batch: Steps) -> bool:
    """Whether the targets hold a number for each output, or a class for each row of outputs."""
    (targets,) = named(batch.targets).values()
    shape = tuple(trace.logits_shape)
    return None not in shape and targets.size in (np.prod(shape), np.prod(shape[:-1]))


def _require_repeatable(reruns: Reruns) -> None:
    """Randomness that no operation shows, as in a Python callback, would become the bound."""
    if not _differing(reruns.exact, reruns.run({})):
        return
    passes, layers = reruns.passes, reruns.passes.trace.layers
    differing = _differing(*(passes.run([*layers.values(), *reruns.measured]) for _ in range(2)))
    layer = next((name for name, tensor in layers.items() if tensor in differing), None)
    raise InputError(
        f"{f'layer {layer!r}' if layer else 'the step'} is random in a way that cannot be fed "
        "in: two evaluations of one batch differ; make it deterministic for the check"
    )


def _differing(one: Tensors, other: Tensors) -> set[str]:
    """Threads may add in another order, so float64's own rounding is allowed."""
    scale = max(
        float(np.abs(np.nan_to_num(values)).max(initial=0))
        for values in one.values()
        if values.dtype.kind == "f"
    )
    allowed = 1e5 * FLOAT64.rounding * scale
    return {
        name for name in one if not np.allclose(one[name], other[name], 0, allowed, equal_nan=True)
    }
