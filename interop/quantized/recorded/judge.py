"""Judges each batch of a quantized run with the weights that the port had for it."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Quantization
from interop.inference.batch import Batch, Settings
from interop.inference.prediction_weights import BatchResult, recorded_layouts
from interop.layers.walk import Walked
from interop.quantized.errors import OutputError
from interop.quantized.recorded.cost import Losses
from interop.quantized.recorded.inputs import InputRounding
from interop.quantized.recorded.network import QuantizedNetwork
from interop.quantized.recorded.weights import PortWeights
from interop.runs.reader import Run


class WeightsOfRun:
    """A batch without weights has those of the last one that had them, or else of the first."""

    def __init__(self, run: Run, settings: Settings, first_batch: int) -> None:
        self._run, self._settings, self.first_batch = run, settings, first_batch
        self.first = self._read(first_batch)
        self._changes, self._scanned = [first_batch], first_batch
        """The batches that record other weights than those before them, as far as scanned."""
        self._last = first_batch, self.first

    def of(self, batch: int) -> tuple[int, PortWeights]:
        """With the batch that recorded them."""
        while self._scanned < batch:
            self._scanned += 1
            recorded = self._run.prediction(self._scanned).weights
            if recorded and not _are_equal(
                recorded, self._run.prediction(self._changes[-1]).weights
            ):
                self._changes.append(self._scanned)
        source = self._changes[max(bisect_right(self._changes, batch) - 1, 0)]
        if source != self._last[0]:
            self._last = source, self.first if source == self.first_batch else self._read(source)
        return self._last

    def _read(self, number: int) -> PortWeights:
        settings = self._settings
        batch, start = Batch(settings, number, self._run.prediction(number)), settings.network.start
        return PortWeights.of(recorded_layouts(batch, start)[0], start, settings.precision)


class QuantizedJudge:
    """It keeps what each batch has shown, the last time that it was judged."""

    def __init__(
        self, settings: Settings, weights: WeightsOfRun, rounding: InputRounding | None
    ) -> None:
        self._weights, self.rounding = weights, rounding
        self._network = QuantizedNetwork(
            settings.network, weights.first, rounding, settings.precision
        )
        self.settings = replace(settings, network=self._network)
        self.not_nearest: dict[str, None] = {}
        self.last: tuple[Walked, PortWeights] | None = None
        self._last_batch = -1
        self._error, self._has_outputs = OutputError(), False

    def __call__(self, batch: Batch) -> BatchResult:
        source, weights = self._weights.of(batch.index)
        self._network.weights = weights
        self.not_nearest |= dict.fromkeys(weights.not_nearest)
        judged = batch.judge([{}])
        if batch.settings.precision is self.settings.precision:
            if self.last and batch.index != self._last_batch:
                self._add_error(self.last[0], Losses(self.last[0].evaluator, self.last[1]))
            self.last, self._last_batch = (judged.walked, weights), batch.index
        return BatchResult(judged, compared_weights=True, wrong_weights=weights.finding(source))

    def quantization(self) -> Quantization | None:
        """Once all have been judged. The layers are those of the last batch."""
        if self.last is None:
            return None
        walked, weights = self.last
        losses = Losses(walked.evaluator, weights)
        self._add_error(walked, losses)
        return Quantization(self._error.worst, losses.by_layer()) if self._has_outputs else None

    def _add_error(self, walked: Walked, losses: Losses) -> None:
        if walked.outputs:
            actual = {name: match.values() for name, match in walked.outputs.items()}
            self._error.add(actual, losses.outputs())
            self._has_outputs = True


def _are_equal(one: Mapping[str, Array], other: Mapping[str, Array]) -> bool:
    return list(one) == list(other) and all(np.array_equal(one[name], other[name]) for name in one)
