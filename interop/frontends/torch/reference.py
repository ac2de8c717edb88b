"""A PyTorch step as the reference for one run: its state, layers and masks as that records them."""

import random
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.base.remarks import Caution, Unchecked
from interop.frontends.recorded import OR_WITHOUT_DROPOUT, Recorded
from interop.frontends.torch.borrowing import borrowed, own_randomness
from interop.frontends.torch.draws import RecordedDraws, Site
from interop.frontends.torch.layers import Layers
from interop.frontends.torch.network import require_same
from interop.frontends.torch.passes import Passes
from interop.frontends.torch.tensors import to_array
from interop.frontends.torch.trace import Trace
from interop.frontends.users_code import users_code
from interop.graph.graph import Graph
from interop.layers.pairs import match_random_layer, noise_pair
from interop.models.measuring.measurement import Measurement, Measurer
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
from interop.runs.steps import Steps
from interop.text.names import by_name, some_of

if TYPE_CHECKING:
    from interop.frontends.torch.model import TorchModel


class TorchReference:
    measured = True

    def __init__(self, model: "TorchModel", first: Steps) -> None:
        self._model, self._measurer = model, Measurer(self._measurement)
        self._recorded = Recorded(model, first)
        weights = self._recorded.weights
        passes = self._passes(first, weights, UNCHANGED)
        trace, loss = passes.trace, [str(passes.trace.loss)]
        self._recorded.require(trace.carried)
        with own_randomness():
            random.random(), np.random.random()  # So that the second trace would draw otherwise.
            require_same(passes.run(loss), self._passes(first, weights, UNCHANGED, False).run(loss))
        self._match_layers(passes, first, weights)
        self.packing = self._recorded.packing(trace.gradients)
        self.optimizer = model.optimizer.rule(self.packing.trained)
        known, parts = trace.known, trace.parts
        self._is_repeatable_in_float32 = not (parts.sites or parts.uses_autocast)
        self.anatomy = Anatomy(
            parts.activations,
            known.loss if known else None,
            (known.logits.shape[-1] if known.logits.ndim > 1 else 1) if known else None,
            tuple(parts.masked),
            {name: site.rate for name, site in self._read(trace).items() if site.rate is not None},
            {name: average for name, average in trace.averages.items() if name in weights},
            parts.epsilons,
            parts.penalized,
        )
        self.about = self._about(trace, first)

    def evaluate(
        self,
        batches: Steps,
        weights: Array,
        change: Change = UNCHANGED,
        effort: Effort = Effort.USUAL,
        gap: Gap | None = None,
    ) -> Evaluation:
        return self._measurer.evaluate(batches, weights, change, effort, gap)

    def plain_step(self, batch: Steps, weights: Tensors, with_gradients: bool) -> PlainStep | None:
        if not self._is_repeatable_in_float32:
            return None
        model = self._model
        with borrowed(model.network.module, weights, training=True), users_code():
            loss = model.step(*model.step.tensors(batch))
            gradients = {}
            if with_gradients:
                loss.sum().backward()
                for name in self.packing.trained:
                    gradient = model.network.weights[name].grad
                    assert gradient is not None
                    gradients[name] = to_array(gradient.to_dense()).copy()
        return PlainStep(float(loss.detach().mean()), gradients)

    def forward_graph(self, batch: Steps, weights: Tensors) -> Graph:
        model, records = self._model, self._recorded.layers(batch)
        _, *others = model.step.tensors(batch)

        def run(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
            return {"loss": model.step(inputs, *others)}

        def draws(layers: Layers) -> RecordedDraws:
            return RecordedDraws(layers, records, model.without_dropout)

        with borrowed(model.network.module, weights, training=True):
            return model.network.taped(batch.inputs, weights, run, draws)[0]

    def _passes(
        self, batch: Steps, weights: Tensors, change: Change, backward: bool = True
    ) -> Passes:
        records = {} if change.without_randomness else self._recorded.layers(batch)
        trace = Trace(self._model, batch, weights, records, change, backward)
        return Passes(trace, records, self._model.precision)

    def _measurement(
        self, batch: Steps, weights: Array, change: Change, effort: Effort
    ) -> Measurement:
        tensors = {name: values[0] for name, values in self.packing.unpack(weights).items()}
        passes = self._passes(batch, tensors, change, backward := effort is not Effort.FORWARD)
        if not change.without_randomness:
            self._require_draws(passes.trace, set(passes.draws))
        if backward and (differing := sorted(passes.trace.gradients.keys() ^ self.packing.trained)):
            raise InputError(
                f"{differing[0]} gets a gradient at some steps and none at others, so PyTorch's "
                "optimizer would skip it; let the loss depend on it at every step, or freeze it"
            )
        return Measurement(
            passes, self.packing, batch, weights[0], change.loss or self.anatomy.loss
        )

    def _match_layers(self, passes: Passes, first: Steps, weights: Tensors) -> None:
        """Random layers first, in order, since what follows one depends on its record."""
        recorded, trace = self._recorded, passes.trace
        for name, site in self._read(trace).items():
            left = recorded.unpaired
            if site.rate is None:
                if port := by_name(left, [name]).get(name):
                    (zeros,) = passes.run([trace.layers[name]]).values()
                    recorded.pairs[name] = noise_pair(port, left[port], zeros.shape)
            elif left:
                if recorded.pairs:
                    passes = self._passes(first, weights, UNCHANGED, backward=False)
                (kept,) = passes.run([trace.layers[name]]).values()
                if pair := match_random_layer(name, kept, left, self._model.precision):
                    recorded.pairs[name] = pair
        self._require_draws(trace, set(recorded.pairs))
        if recorded.unpaired:
            recorded.pair_the_rest(self.forward_graph(first, weights), trace.layers)

    def _read(self, trace: Trace) -> dict[str, Site]:
        """The random layers whose draws must come from the run."""
        off = self._model.without_dropout
        return {
            name: site for name, site in trace.parts.sites.items() if site.rate is None or not off
        }

    def _require_draws(self, trace: Trace, read: set[str]) -> None:
        sites = self._read(trace)
        if missing := [name for name in sites if name not in read]:
            remedy = ", under that name" if sites[missing[0]].rate is None else OR_WITHOUT_DROPOUT
            raise InputError(
                f"layer {missing[0]!r} ({trace.kinds[missing[0]]}) is random: record the output of "
                f"{some_of(map(repr, missing))} with layers={remedy}"
            )

    def _about(self, trace: Trace, first: Steps) -> About:
        model, recorded = self._model, self._recorded
        paired = [first.layers[pair.port_name] for pair in recorded.pairs.values()]
        unmatched = [
            name
            for name, values in first.layers.items()
            if not any(np.array_equal(values, record) for record in paired)
        ]
        remarks = recorded.gaps(trace.written, unmatched)
        if len(self._read(trace)) < len(trace.parts.sites):
            remarks.append(Unchecked("dropout"))
        if model.optimizer.has_stepped:
            remarks.append(Caution("moments-reset"))
        return About(model.network.versions, remarks=tuple(remarks), doubt=recorded.doubt)
