"""A traced model as the reference for one run: its state, layers and draws as that records them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from interop.base.arrays import Array, Tensors, named
from interop.base.errors import InputError
from interop.base.remarks import Caution, Remark, Unchecked
from interop.frontends.tensorflow.batches import known_loss
from interop.frontends.tensorflow.graph import graph_of
from interop.frontends.tensorflow.holding import holding
from interop.frontends.tensorflow.hooks import switch_settings
from interop.frontends.tensorflow.optimizers import read_optimizer, steps_taken
from interop.frontends.tensorflow.passes import Passes
from interop.frontends.tensorflow.penalties import Penalties
from interop.frontends.tensorflow.randomness import Source
from interop.frontends.tensorflow.trace import Trace
from interop.frontends.users_code import users_code
from interop.graph.graph import Graph
from interop.layers.pairs import LayerPair, match_layers, match_random_layer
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
from interop.numerics.packing import Packing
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
        shapes = {
            name: weight.shape for name, weight in model.start.items() if name in first.weights
        }
        self.packing = Packing(shapes, shapes.keys() - trace.gradients)
        trained = {name: step.weights[name] for name in self.packing.trained}
        self.optimizer = read_optimizer(step.optimizer, trained, sparse=bool(trace.ids))
        self._penalties = Penalties(trained, [step.model, *step.layers], self.packing)
        self._measurer = Measurer(self._measurement, _require_repeatable)
        self._pairs: dict[str, LayerPair] = {}
        self._doubt: str | None = None
        weights = {name: values[0] for name, values in first.weights.items()}
        self._match_layers(trace, first, weights)
        self._require_recorded(trace, first)
        losses = model.arrangement.losses
        plain = trace.logits_gradient and len(named(first.targets)) == len(losses) == 1
        self.anatomy = Anatomy(
            trace.activations,
            known_loss(losses[0], trace.squash) if plain else None,
            trace.outputs if plain and _pairs_with_targets(trace, first) else None,
            trace.masked,
            {
                source.layer: 1 - source.keep
                for source in self._read(trace)
                if source.keep is not None
            },
            {name: average for name, average in trace.averages().items() if name in shapes},
        )
        if self.anatomy.outputs is None:
            self.anatomy = replace(self.anatomy, loss=None)
        self.about = self._about(trace, first)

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
        return graph_of(trace.program, trace.hooks, given, inputs, end)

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
        extra = (
            {trace.switches: switch_settings(list(trace.activations), change)}
            if trace.switches
            else {}
        )
        passes = self._passes(trace, batches, tensors, change, extra)
        if not change.without_randomness:
            self._require_draws(trace, passes.layers)
        return Measurement(
            passes, self.packing, batches, weights[0], change.loss or self.anatomy.loss
        )

    def _passes(
        self, trace: Trace, batch: Steps, weights: Tensors, change: Change, extra: Tensors
    ) -> Passes:
        off = [
            source
            for source in trace.sources
            if change.without_randomness or self._is_off(trace, source)
        ]
        layers = {
            name: pair.convert(batch.layers[pair.port_name][0])
            for name in trace.layers
            if (pair := self._pairs.get(name)) and pair.port_name in batch.layers
        }
        if change.without_randomness:
            layers = {}
        nodes = frozenset(source.node for source in off)
        return Passes(trace, batch, weights, layers, change, extra, nodes, self._model.precision)

    def _is_off(self, trace: Trace, source: Source) -> bool:
        gaussian = "Dropout" in trace.layer_kinds.get(source.layer, "") and source.keep is None
        return self._model.without_dropout and bool(source.scale or (source.fed and gaussian))

    def _read(self, trace: Trace) -> list[Source]:
        """The random operations whose draws must come from the run."""
        return [source for source in trace.sources if not self._is_off(trace, source)]

    def _match_layers(self, trace: Trace, first: Steps, weights: Tensors) -> None:
        """Random layers first, in order, since what follows one depends on its record."""

        def outputs(names: list[str]) -> Tensors:
            passes = self._passes(trace, first, weights, UNCHANGED, {})
            found = passes.run([trace.layers[name] for name in names])
            return {name: found[trace.layers[name]] for name in names}

        left = {name: values[0] for name, values in first.layers.items()}
        known = (
            output.shape
            for output in trace.hooks.outputs.values()
            if output.shape.is_fully_defined()
        )
        shapes = [tuple(shape) for shape in known]
        for source in self._read(trace):
            if source.output and left:
                kept = outputs([source.layer])[source.layer]
                pair = match_random_layer(source.layer, kept, left, self._model.precision, shapes)
                if pair:
                    self._pairs[source.layer] = pair
                    del left[pair.port_name]
        if left and trace.layers:
            self._require_draws(trace, self._pairs)
            graph = self._graph(trace, first, weights)
            found, self._doubt = match_layers(graph, first, self._model.precision)
            self._pairs |= {
                name: pair
                for name, pair in found.items()
                if name in trace.layers and pair.port_name in left
            } | self._pairs

    def _require_draws(self, trace: Trace, layers: Any) -> None:
        missing = [
            source for source in self._read(trace) if not (source.output and source.layer in layers)
        ]
        if not missing:
            return
        source = next((source for source in missing if not source.output), missing[0])
        owner = (
            source.layer if source.layer in trace.layer_kinds else source.layer.rpartition("/")[0]
        )
        where = (
            f"layer {owner!r} ({trace.layer_kinds[owner]})"
            if owner in trace.layer_kinds
            else "the step"
        )
        remedy = (
            "its draws cannot be read from a record; move it into the data pipeline, "
            "or take it out on both sides for the check"
        )
        if source.output:
            names = some_of([repr(source.layer) for source in missing])
            remedy = f"record the output of {names} with layers="
            if source.scale or "Dropout" in where:
                remedy += ", or turn dropout off in the port and check with without_dropout"
                remedy += " (--without-dropout)"
        raise InputError(f"{where} is random, through {source.op} at {source.node}: {remedy}")

    def _require_recorded(self, trace: Trace, first: Steps) -> None:
        self._require_draws(trace, self._pairs)
        if missing := [name for name in trace.carried_state() if name not in first.weights]:
            remedy = "record it with the weights"
            if missing[0] not in self._model.start:
                remedy = "it is no weight of the model, so a run cannot record it; check without it"
            raise InputError(f"the step carries {missing[0]} over from the step before; {remedy}")

    def _about(self, trace: Trace, first: Steps) -> About:
        remarks: list[Remark] = []
        if state := [name for name in trace.written if name not in first.weights]:
            remarks += [Unchecked("state", names=state), Caution("state-unchecked")]
        matched = {pair.port_name for pair in self._pairs.values()}
        if unmatched := [name for name in first.layers if name not in matched]:
            remarks.append(Unchecked("unmatched-layers", names=unmatched))
        if trace.loss is None:
            remarks.append(Unchecked("unnamed-loss"))
        if len(self._read(trace)) < len(trace.sources):
            remarks.append(Unchecked("dropout"))
        if taken := steps_taken(self._model.step.optimizer):
            remarks.append(Caution("optimizer-replaced", steps=taken))
        keras = keras_of(self._model.step.model)
        versions = {"tensorflow": tf.__version__, "keras": keras.__version__}
        return About(versions, remarks=tuple(remarks), doubt=self._doubt)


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
