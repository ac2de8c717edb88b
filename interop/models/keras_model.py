"""Any deterministic Keras model as a reference, with a bound that is measured, not derived.

Each step runs in float64, then again with many roundings' worth of noise on the weights and at
every activation, then with derivatives taken on either side of each kink, and once in float32.
A tensor's bound is the most that any of its elements moved.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod, sqrt
from typing import Any

import numpy as np

from interop.arrays import Array
from interop.errors import InputError, TfmirrorError
from interop.experiment.spec import Experiment
from interop.models.batches import RowShape, fit_classes, fit_rows
from interop.models.keras_copy import all_layers, require_replayable
from interop.models.keras_file import gist, import_keras, named_weights
from interop.models.keras_passes import Pass, Passes, as_one_step, on_logits
from interop.models.keras_settings import known_loss, loss_name, read_rule
from interop.models.losses import may_overflow
from interop.models.protocol import UNCHANGED, Change, Effort, Evaluation
from interop.numerics.packing import Packing
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded
from interop.quiet_tensorflow import import_tensorflow
from interop.runs.steps import Steps

MARGIN = 32
"""The noise, in roundings. Correct ports use a small part of the bound that it gives."""

_TRIES = {Effort.USUAL: (2, 1), Effort.SECOND_LOOK: (8, 4)}
"""Passes with noise, and pairs of passes across kinks."""


class KerasReference:
    name = "keras"
    experiment: Experiment | None = None

    def __init__(self, model: Any) -> None:
        keras = import_keras()
        if not isinstance(model, keras.Model):
            raise InputError(f"the model must be a Keras model, not {type(model).__name__}")
        require_replayable(model)
        names = {id(variable): name for name, variable in named_weights(model).items()}
        trained = {names[id(variable)]: variable for variable in model.trainable_weights}
        self.packing = Packing({name: tuple(it.shape) for name, it in trained.items()})
        self.start = {name: it.numpy() for name, it in trained.items()}
        self.untrained = {names[id(it)]: tuple(it.shape) for it in model.non_trainable_weights}
        self.versions = {"tensorflow": import_tensorflow().__version__, "keras": keras.__version__}
        self._exact, self._single = Passes(model, "float64"), Passes(model, "float32")
        assert self._exact.probes is not None
        self._probes = self._exact.probes
        self.activations = self._probes.activations
        self._penalized = any(it.regularizer for it in trained.values())
        self._signs = np.random.RandomState(0).uniform(-1, 1, self.packing.size + 4096)
        self._read_ends(model)

        rule = read_rule(model.optimizer, trained)
        self.rule = None if isinstance(rule, str) else rule
        self.unchecked_updates = frozenset(name for name, it in trained.items() if it.constraint)
        gaps = [f"the updates: {rule}"] if isinstance(rule, str) else []
        if self.unchecked_updates:
            gaps.append(f"the update of constrained {', '.join(sorted(self.unchecked_updates))}")
        if self.untrained:
            gaps.append(f"weights that no optimizer moves: {', '.join(self.untrained)}")
        self.not_checked = tuple(gaps)
        taken = int(model.optimizer.iterations.numpy())
        warning = f"the model's optimizer has taken {taken} steps; the replay starts a fresh one"
        self.warnings: tuple[str, ...] = (warning,) if taken else ()

    def _read_ends(self, model: Any) -> None:
        """Learn what the model takes and gives, from one pass on made-up inputs."""
        shape = getattr(model, "input_shape", None) or model.get_build_config()["input_shape"]
        self._input_shape: RowShape = tuple(shape[1:])
        self._classes = "categorical" in loss_name(model)
        with _keras_errors():
            found = [
                self._single.outputs(np.zeros((2, *(n or free for n in self._input_shape)), "f4"))
                for free in ((64, 96) if None in self._input_shape else (0,))
            ]
        sizes = zip(found[0][0][1:], found[-1][0][1:], strict=True)
        self._output_shape: RowShape = tuple(a if a == b else None for a, b in sizes)
        self._exact.row_shapes = self._single.row_shapes = self._input_shape, self._output_shape
        self.outputs = (self._output_shape or (1,))[-1] or 1
        last = [it.name for it in self.activations.values()][-1:]
        softmax = last == ["softmax"] or type(all_layers(model)[-1]).__name__ == "Softmax"
        self.loss = known_loss(
            model, ("softmax" if softmax else "sigmoid") if found[0][1] else None
        )

    def fit(self, inputs: Array, targets: Array) -> tuple[Array, Array]:
        inputs = fit_rows("inputs", inputs, self._input_shape)
        if self._classes:
            return inputs, fit_classes(targets, self._output_shape)
        return inputs, fit_rows("targets", targets, self._output_shape)

    def evaluate(
        self,
        batches: Steps,
        weights: Array,
        change: Change = UNCHANGED,
        effort: Effort = Effort.USUAL,
    ) -> Evaluation:
        count = len(batches)
        loss = Bounded(np.empty(count), np.zeros(count))
        gradient = Bounded(np.empty(weights.shape), np.zeros(weights.shape))
        kink_slack = np.zeros(weights.shape)
        out_of_range, risky = np.zeros(count, bool), np.zeros(count, bool)
        edges = np.cumsum([0, *batches.rows])
        for n, w in enumerate(weights):
            x, y = (it[edges[n] : edges[n + 1]] for it in (batches.inputs, batches.targets))
            with _keras_errors():
                exact = self._exact.run(w, x, y, change)
                loss.value[n], gradient.value[n] = exact.loss, exact.gradient
                if effort is Effort.VALUES:
                    continue
                single = self._single.run(w, x, y) if change == UNCHANGED else exact
                bounds = self._bounds(w, x, y, change, effort, exact, single)
            loss.error[n], gradient.error[n], kink_slack[n] = bounds
            out_of_range[n] = not np.isfinite(single.loss + single.gradient.sum())
            risky[n] = (
                self.loss is not None and may_overflow(self.loss, as_one_step(exact.logits))[0]
            )
        penalties = [self._exact.penalties(w) for w in weights] if self._penalized else []
        parts = (np.array(part) for part in zip(*penalties, strict=True))
        return Evaluation(loss, gradient, kink_slack, out_of_range, risky, *parts)

    def _bounds(
        self,
        w: Array,
        x: Array,
        y: Array,
        change: Change,
        effort: Effort,
        exact: Pass,
        single: Pass,
    ) -> tuple[float, Array, Array]:
        """The bound on the loss, the bound on the gradient, and the part of it due to kinks."""
        packing, noise = self.packing, MARGIN * ROUNDING
        # A port may add up a gradient's terms one by one, over every row and pixel.
        positions = max(self._probes.positions, prod(x.shape[1:-1]))
        summing = noise + 2 * ROUNDING * sqrt(len(x) * positions)
        tries, pairs = _TRIES[effort]
        noisy = []
        for seed in range(tries):
            nudged = w * (1 + noise * self._signs[seed * 509 :][: len(w)])
            noisy.append(
                self._exact.run(nudged, x, y, change, seed=seed, sizes=(noise, summing, 0))
            )
        sided = [
            self._exact.run(w, x, y, change, seed=seed, sizes=(0, 0, side * noise))
            for seed in range(pairs)
            for side in (1, -1)
        ]

        def moved(passes: list[Pass]) -> Array:
            return np.max(
                [packing.largest(np.abs(it.gradient - exact.gradient)) for it in passes], 0
            )

        jumps = 2 * moved(sided)
        gap = MARGIN * np.maximum(np.nan_to_num(moved([single]), posinf=0) - jumps, 0)
        smooth = np.max([moved(noisy), gap, summing * packing.largest(np.abs(exact.gradient))], 0)
        # A gradient that is zero in every pass is so by structure, as for an unused embedding.
        live = np.any([it.gradient != 0 for it in (exact, single, *noisy, *sided)], 0)
        kink_slack = packing.spread(jumps) * live
        error = packing.spread(smooth) * live + kink_slack + FLOOR

        loss_error = max(
            *(abs(it.loss - exact.loss) for it in noisy),
            MARGIN * float(np.nan_to_num(abs(single.loss - exact.loss), posinf=0)),
            (summing + ROUNDING * exact.logits.size / 4) * abs(exact.loss),
        )
        if loss := change.loss or self.loss:
            loss_error += 2 * on_logits(loss, exact.logits, y)[0].error[0]
        elif self._exact.cancels:
            loss_error += noise
        return loss_error + FLOOR, error, kink_slack


@contextmanager
def _keras_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, TfmirrorError):
        raise
    except Exception as error:  # Layers and TensorFlow's kernels raise what they like.
        text = getattr(error, "message", "").strip().rpartition("\n\n")[2].split("\n\t [[")[0]
        raise InputError(f"the model cannot evaluate a batch: {text or gist(error)}") from None
