"""One recorded step, set up so that it can be run again and again: exactly, or with noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors, named
from interop.frontends.tensorflow.randomness import Source
from interop.frontends.tensorflow.trace import Trace, batch_arrays
from interop.models.losses import Loss, loss_of_rows, noisy_slope
from interop.models.measuring.draws import either_way, read_gate, read_noise, surely_read
from interop.models.measuring.passes import as_one_step
from interop.models.protocol import Change, Draws
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32, Precision
from interop.numerics.rounding import Bounded
from interop.runs.steps import Steps


class Passes:
    """`layers` holds the port's outputs under the reference's names. What follows a layer starts
    from its record, so that each stretch between records is judged alone."""

    def __init__(
        self,
        trace: Trace,
        batch: Steps,
        weights: Tensors,
        layers: Tensors,
        change: Change,
        extra: Tensors,
        switched_off: frozenset[str],
        precision: Precision,
    ) -> None:
        self.precision, self.channels = precision, dict[str, int]()
        self.trace, self.layers, self._batch, self._change = trace, layers, batch, change
        feeds = dict(zip(trace.batch, batch_arrays(batch), strict=True))
        feeds |= trace.fresh_metrics | extra
        feeds |= {
            trace.weights[name]: values for name, values in weights.items() if name in trace.weights
        }
        feeds |= {trace.layers[name]: values for name, values in layers.items()}
        self.kinks, self.jumps = dict(trace.kinks.kinks), trace.kinks.jumps
        for tensor, output in trace.kinks.outputs.items():
            if output in feeds and tensor in self.kinks:
                del self.kinks[tensor]
                feeds[tensor] = feeds[output]
        for source in trace.sources:
            if source.node in switched_off:
                feeds |= source.scaled_by(1.0)
            elif change.dropout_scale is not None and source.layer in change.layers:
                feeds |= source.scaled_by(change.dropout_scale)
        self.feeds = trace.program.tensors(feeds)
        self.draws: dict[str, Draws] = {}
        self._doubts: dict[Source, tuple[Array, Array]] = {}
        self._feed_draws(switched_off)

    def run(
        self, fetches: list[str], feeds: Mapping[str, Any] = {}, noise: Noise | None = None
    ) -> Tensors:
        given = {**self.feeds, **(self._other_draws(noise.seed) if noise else {}), **feeds}
        trace, loss = self.trace, self._change.loss
        if loss is None or not (trace.loss and trace.logits and trace.other_losses):
            return trace.program.run(fetches, given, noise)
        # Another loss is computed here, and its slope takes the place of the model's.
        ends = [trace.logits, trace.other_losses, *filter(None, [trace.mask])]
        first = trace.program.run(ends, given, noise)
        total, slope = self.loss_of(loss, first)
        results = {trace.loss: total.value[0] + first[trace.other_losses]}
        fed = str(trace.logits_gradient)
        given[fed] = results[fed] = noisy_slope(slope, noise).reshape(first[trace.logits].shape)
        rest = [tensor for tensor in fetches if tensor not in results]
        return results | (trace.program.run(rest, given, noise) if rest else {})

    def shared(self, feeds: Tensors) -> Mapping[str, Any]:
        return self.trace.program.tensors(feeds)

    def run_in_float32(self) -> tuple[bool, Tensors]:
        """Whether the user's own arithmetic stays finite, and its gradients and kinks' tensors."""
        trace = self.trace
        program, kinks = trace.single
        theirs = {
            tensor: kinks.by_node.get(node, tensor) for node, tensor in trace.kinks.by_node.items()
        }
        feeds = {
            theirs.get(k) or trace.in_single(k): values.numpy() for k, values in self.feeds.items()
        }
        results = [trace.in_single(tensor) for tensor in trace.results]
        found = program.run([*results, *(theirs[tensor] for tensor in self.kinks)], feeds)
        finite = all(np.isfinite(found[tensor]).all() for tensor in results)
        gradients = {tensor: found[trace.in_single(tensor)] for tensor in trace.gradients.values()}
        return finite, gradients | {tensor: found[theirs[tensor]] for tensor in self.kinks}

    def loss_of(self, loss: Loss, results: Tensors) -> tuple[Bounded, Bounded]:
        """A loss of the one output, weighted and masked as Keras does, and its slope."""
        z = as_one_step(results[str(self.trace.logits)])
        (targets,) = named(self._batch.targets).values()
        mask = results[self.trace.mask] if self.trace.mask else None
        return loss_of_rows(loss, z, targets, mask, *named(self._batch.sample_weights).values())

    def _feed_draws(self, switched_off: frozenset[str]) -> None:
        program = self.trace.program
        sources = [source for source in self.trace.sources if source.fed]
        if not sources:
            return
        found = program.run([source.shape for source in sources], self.feeds)
        shapes = {source: tuple(found[source.shape].tolist()) for source in sources}
        blanks = {source.fed: np.full(shapes[source], source.open) for source in sources}
        self.feeds |= program.tensors(blanks)
        active = (source for source in sources if source.node not in switched_off)
        read = [source for source in active if source.layer in self.layers]
        if not read:
            return
        outputs = [str(source.output) for source in read]

        def all_drawn_as(value: float) -> Tensors:
            draws = {source.fed: np.full(shapes[source], value) for source in read}
            return program.run(outputs, self.feeds | draws)

        at_0, at_1 = all_drawn_as(0.0), all_drawn_as(1.0)
        for source, output in zip(read, outputs, strict=True):
            evidence = self.layers[source.layer], at_0[output], at_1[output], shapes[source]
            seed = self.trace.seed_of(source.layer)
            if source.keep is None:
                values, doubt = read_noise(*evidence)
                self._doubts[source] = np.nan_to_num(values), doubt
                self.draws[source.layer] = Draws(values, None, seed)
            else:
                values = read_gate(*evidence)
                self._doubts[source] = np.nan_to_num(values, nan=1 - source.open), np.isnan(values)
                sure = surely_read(values, at_0[output], at_1[output])
                self.draws[source.layer] = Draws(
                    sure if source.open else 1 - sure, source.keep, seed
                )
        self.feeds |= program.tensors(
            {source.fed: draws for source, (draws, _) in self._doubts.items()}
        )

    def _other_draws(self, seed: int) -> Tensors:
        """Draws that would have left the same record: other hidden gates, and rounded noise."""
        random, feeds = np.random.default_rng(seed), {}
        for source, (values, doubt) in self._doubts.items():
            if source.keep is None:
                coarser = self.precision.rounding / FLOAT32.rounding
                feeds[source.fed] = values + coarser * doubt * random.standard_normal(values.shape)
            elif doubt.any():
                feeds[source.fed] = either_way(values, doubt, seed)
        return feeds
