"""Judges a quantized file as the float file that it was made from, with that one's sharpness."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Arrays, named
from interop.base.errors import InputError
from interop.base.remarks import Caution, Doubt
from interop.base.verdict import Verdict
from interop.graph.graph import Graph
from interop.inference.batch import Batch, Settings
from interop.inference.file_port.batches import batch_sizes, row_count, shapes_of, some_rows
from interop.inference.file_port.check import check_file_port
from interop.inference.prediction_weights import BatchResult
from interop.layers.findings import layers_in
from interop.layers.padding import padded_positions
from interop.layers.walk import Walked
from interop.ops.dataflow import Dataflow
from interop.port_files.quantized import Constant, QuantizedFile, before_its_clamp
from interop.quantized.errors import Padded
from interop.quantized.other_weights import with_other_weights
from interop.quantized.untraced import is_excused, jitter
from interop.quantized.weights.restoring import Restored, restore

_MOST_REVISIONS = 3


class JudgedBatch(NamedTuple):
    inputs: Arrays
    padded: Padded
    is_data: bool
    """Whether it holds further rows of the data, and not some again in other sizes."""


class FloatCheck:
    def __init__(self, settings: Settings, file: QuantizedFile, inputs: Arrays) -> None:
        self._settings, self._file, self._inputs = settings, file, inputs
        file.pair_with(inputs)
        self.restoration = restore(file, self._some_graph())
        self.copy = file.float_copy(self.restoration.values, self.restoration.clamps)
        self.batches: list[JudgedBatch] = []
        """Those that were judged."""
        self.outputs: set[str] = set()
        """The file's names for those that were compared."""
        self._layers: dict[str, str] = {}
        """By record."""
        self._refuted: set[str] = set()
        """The sites whose clamp has given what no layer of the model gives."""

    def verdict(self) -> Verdict:
        verdict = check_file_port(self._settings, self.copy, self._inputs, self._judge)
        self._file.feeds = self.copy.feeds  # It may have found that the channels lie elsewhere.
        verdict = self._without_refuted_clamps(verdict)
        restored = self.restoration.constants.values()
        if layers := [*dict.fromkeys(own.layer for own in restored if not own.is_nearest)]:
            verdict = verdict.with_remarks(Caution("weights-not-nearest", layers=layers))
        constants = [(own, self.restoration.constants[own.name]) for own in self._file.constants]
        return with_other_weights(verdict, constants, self._layers)

    def layers_of_sites(self) -> dict[str, str]:
        """What the model calls the layer of each. A site inside a layer counts as that layer's."""
        records = {site.name: site.source or site.name for site in self._file.sites}
        layers = {name: self._layers.get(record, record) for name, record in records.items()}
        layers |= {site.name: "the input" for site in self._file.sites if not site.operator}
        for constant, restored in self.kernels():
            layers[constant.site] = restored.layer or layers[constant.site]
        return layers

    def kernels(self) -> list[tuple[Constant, Restored]]:
        kernels = (own for own in self._file.constants if own.channel_axis is not None)
        return [(own, self.restoration.constants[own.name]) for own in kernels]

    def _without_refuted_clamps(self, verdict: Verdict) -> Verdict:
        """A range may start at zero with no ReLU behind it. It is then judged for clipping.

        One clamp leaves the next nothing to do, so that is refuted only once the first is gone.
        """
        best = self.restoration, self.copy
        for _ in range(_MOST_REVISIONS):
            guessed = self.restoration.clamps
            if verdict.finding is None or self._refuted.isdisjoint(guessed):
                break
            clamps = {site: own for site, own in guessed.items() if site not in self._refuted}
            self.restoration = replace(self.restoration, clamps=clamps)
            self.copy = self._file.float_copy(self.restoration.values, clamps)
            other = check_file_port(self._settings, self.copy, self._inputs, self._judge)
            if other.finding is None or _steps_blamed(other) < _steps_blamed(verdict):
                verdict, best = other, (self.restoration, self.copy)
        self.restoration, self.copy = best
        return verdict

    def _note_refuted(self, batch: Batch, walked: Walked) -> None:
        records = batch.prediction.layers
        right = [match.option.record for match in walked.layers if match.judgement.passes]
        for site in self.restoration.clamps.keys() & records.keys() - {own.name for own in right}:
            before, after = records.get(before_its_clamp(site)), records[site]
            is_shown = any(np.array_equal(own.load(), after) for own in right)
            if not (is_shown or (before is not None and np.array_equal(before, after))):
                self._refuted.add(site)

    def _some_graph(self) -> Graph:
        """Any batch that the model takes shows its weights."""
        fixed = [feed.batch_size for feed in self._file.feeds.values() if feed.batch_size]
        rows = row_count(self._inputs)
        *earlier, last = fixed[:1] or batch_sizes(self._inputs)
        network = self._settings.network
        for size in earlier:
            try:
                return network.graph(network.shaped(some_rows(self._inputs, range(size))), {})
            except InputError:
                continue
        return network.graph(network.shaped(some_rows(self._inputs, np.arange(last) % rows)), {})

    def _judge(self, batch: Batch) -> BatchResult:
        judged = batch.judge([{}])
        walked = judged.walked
        if batch.index == 0:  # The check may start again, with other batches.
            self.batches.clear()
        if batch.index == len(self.batches):
            inputs, padded = batch.prediction.inputs, padded_positions(walked.evaluator)
            self.batches.append(JudgedBatch(inputs, padded, self._is_data(inputs)))
        self._note_names(batch, walked)
        if walked.wrong:
            self._note_refuted(batch, walked)
        return BatchResult(judged, compared_weights=True, doubt=self._excuse(batch, walked))

    def _is_data(self, inputs: Arrays) -> bool:
        rows = row_count(inputs) + sum(row_count(own.inputs) for own in self.batches)
        shapes = zip(shapes_of(inputs), shapes_of(self._inputs), strict=True)
        return rows <= row_count(self._inputs) and all(one[1:] == own[1:] for one, own in shapes)

    def _note_names(self, batch: Batch, walked: Walked) -> None:
        self.outputs.update(self._output_names(batch, walked).values())
        matched = {match.option.record.name: match for match in walked.layers}
        layer = next((match.layer.name for match in walked.outputs.values()), "")
        flow = Dataflow(walked.evaluator, ())
        for record in reversed(list(batch.prediction.layers)):
            if match := matched.get(record) or matched.get(before_its_clamp(record)):
                # A Flatten has the same numbers as the pool before it, and may have its record.
                source = flow.source_layer(match.layer.tensor)
                self._layers.setdefault(record, source or match.layer.name)
                layer = layers_in(walked.evaluator, match)[0]
            else:
                self._layers.setdefault(record, layer)

    def _output_names(self, batch: Batch, walked: Walked) -> dict[str, str]:
        """The file's, by the model's."""
        own = named(batch.prediction.outputs)
        return {
            name: port
            for name, match in walked.outputs.items()
            for port, values in own.items()
            if np.may_share_memory(values, match.option.record.load())
        }

    def _excuse(self, batch: Batch, walked: Walked) -> Doubt | None:
        """A layer that is only as far off as its untraced weights allow is not blamed."""
        constants = self.restoration.constants
        untraced = [
            own for own in self._file.constants if constants[own.name].uncertainty is not None
        ]
        if not (untraced and walked.wrong):
            return None
        pinned = [match.option.record.name for match in walked.layers]
        inputs, ports = batch.prediction.inputs, self._output_names(batch, walked)
        records, outputs = jitter(self._file, self.restoration, self.copy, inputs, pinned)
        doubt = None
        for match in walked.wrong:
            record = match.option.record
            moves = (
                outputs.get(ports.get(record.name, ""))
                if record.is_output
                else records.get(record.name)
            )
            if moves is None or (record.is_output and match.layer.tensor in walked.evaluator.pins):
                continue
            if is_excused(walked, match, moves, self._settings.precision):
                own = [one.name for one in untraced if one.site == record.name]
                names = own or [one.name for one in untraced]
                doubt = doubt or Doubt("weights-untraced", layer=match.layer.title, names=names)
        return doubt


def _steps_blamed(verdict: Verdict) -> int:
    return sum(len(wrong.span) or 1 for wrong in verdict.wrong_layers)
