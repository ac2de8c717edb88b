"""Judges what a target computed by the check of inference, as for any other port."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from threading import Lock
from typing import Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array, Tensors, each
from interop.base.verdict import Verdict
from interop.export.source import Source
from interop.graph.evaluator import Evaluator
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.file_port.batches import shapes_of
from interop.inference.ports import one_batch
from interop.layers.judge import judge
from interop.layers.judgement import Judgement
from interop.numerics.coverage import CEILING
from interop.numerics.measured import distances
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32, Precision
from interop.report.wording import summary
from interop.runs.prediction import Prediction
from interop.text.names import some_of

Result = Literal[
    "verified", "simulated", "inconclusive", "differs", "failed", "not run", "not written"
]


@dataclass(frozen=True)
class Check:
    """One line of the final table."""

    target: str
    result: Result
    detail: str
    """What was run, or else what went wrong."""
    difference: float | None = None
    limit: float | None = None
    weights: str = "float32"
    verdict: Verdict | None = None

    @property
    def bad(self) -> bool:
        return self.result in ("differs", "failed")


class _Gap(NamedTuple):
    """Between one element of an output and the model's. The worst sort last."""

    is_off: bool
    is_unresolved: bool
    size: float
    limit: float
    output: str
    position: tuple[int, ...]


class _Remembering(Evaluator):
    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator.graph)
        self._computed = cache(evaluator.computed)

    def computed(self, tensor: str, noise: Noise | None = None) -> Array:
        return self._computed(tensor, noise)


class Verifier:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.turn = Lock()
        """Hold it to call `check` while another thread may."""
        self._agreed: list[tuple[set[bytes], Verdict]] = []
        # By batch. Every target's outputs are held to the same noisy reruns.
        self._references = {0: _Remembering(source.evaluator)}

    @np.errstate(all="ignore")
    def end_to_end(
        self, name: str, got: Array, precision: Precision = FLOAT32, batch: int = 0
    ) -> Judgement:
        reference = self._reference(batch)
        return judge(reference, reference.graph.outputs[name], got.astype(float), precision)

    def check(
        self,
        target: str,
        how: str,
        shipped: Sequence[Tensors],
        outputs: Tensors,
        layers: Tensors,
        precision: Precision = FLOAT32,
    ) -> Check:
        """`shipped` holds the outputs of the file as it is, by the file's names, for each of the
        source's `batches`. It may end before the trials that the target does not take.

        `outputs` and `layers` are from a run on the source's `first_rows`, with nothing fused.
        """
        if wrong := self._wrong_shape(0, shipped[0]):
            check = Check(target, "differs", wrong)
        else:
            verdict = self._layers(self._by_own_names(outputs), layers, precision)
            worst, wrong = self._worst_on_data(shipped, verdict, precision)
            check = Check(target, "verified", how, worst.size, worst.limit, precision.name, verdict)
            if wrong := wrong or self._wrong_size(shipped, precision):
                check = replace(check, result="differs", detail=wrong)
            elif not verdict.agrees:
                check = replace(check, result="inconclusive", detail=summary(verdict))
            elif worst.is_unresolved:
                detail = f"rounding alone may move much of its {worst.output} by over {CEILING:.0%}"
                check = replace(check, result="inconclusive", detail=detail)
        if not (branches := self.source.value_branches):
            return check
        branch = (
            f"the model's Python acts on values of its inputs, at {some_of(branches, 3)}, and a "
            "file holds only what happened while tracing; use tensor operations such as torch.where"
        )
        if check.bad:
            return replace(check, detail=f"{branch}. Here {check.detail}")
        return replace(check, result="inconclusive", detail=branch)

    def _reference(self, batch: int) -> Evaluator:
        if batch not in self._references:
            inputs = self.source.batches[batch]
            graph = self.source.original.network.graph(inputs.get("", inputs), {})
            self._references[batch] = _Remembering(Evaluator(graph))
        return self._references[batch]

    def _expected(self, batch: int, name: str) -> Array:
        reference = self._reference(batch)
        return reference.computed(reference.graph.outputs[name])

    def _by_own_names(self, outputs: Tensors) -> Tensors:
        return {name: outputs[slot.name] for name, slot in self.source.interface.outputs.items()}

    def _worst_on_data(
        self, shipped: Sequence[Tensors], verdict: Verdict, precision: Precision
    ) -> tuple[_Gap, str | None]:
        """The worst gap up to the first batch that is wrong, and what is wrong with that."""
        worst = self._worst_gap(0, shipped[0], precision)
        if verdict.finding:
            causes = [layer.cause for layer in verdict.wrong_layers[:3]] or [verdict.finding.cause]
            return worst, "; ".join(f"{cause.summary} ({cause.id})" for cause in causes)
        if worst.is_off:
            name = worst.output
            return worst, f"each layer agrees alone, but its {name} does not when they run together"
        for batch, part in enumerate(self.source.further.parts, 1):
            if wrong := self._wrong_shape(batch, shipped[batch]):
                return worst, wrong
            worst = max(worst, self._worst_gap(batch, shipped[batch], precision))
            if worst.is_off:
                name = worst.output
                has_rows = shipped[batch][name].shape[:1] == part.rows.shape
                rows = f"row {part.rows[worst.position[0]]}" if has_rows else "other rows"
                return worst, f"its {name} agrees on the first batch, but not on {rows} of the data"
        return worst, None

    def _wrong_size(self, shipped: Sequence[Tensors], precision: Precision) -> str | None:
        batches = range(1 + len(self.source.further.parts), len(shipped))
        for batch, trial in zip(batches, self.source.trials, strict=False):
            got = shipped[batch]
            if trial.is_matched_by(self._by_own_names(got), precision):
                continue
            wrong = self._wrong_shape(batch, got)
            if not wrong and (worst := self._worst_gap(batch, got, precision)).is_off:
                wrong = f"its {worst.output} is off by {worst.size:.2g}"
            if wrong:
                shapes = some_of(map(str, shapes_of(trial.inputs)))
                return (
                    f"it agrees on the first batch, but on inputs of shape {shapes} {wrong}; "
                    "tracing may have baked a size in (free-axis-differs)"
                )
        return None

    def _wrong_shape(self, batch: int, shipped: Tensors) -> str | None:
        for name, slot in self.source.interface.outputs.items():
            found, wanted = np.shape(shipped.get(slot.name, ())), self._expected(batch, name).shape
            if found != wanted:
                return f"its {slot.name} has shape {found}, not {wanted}"
        return None

    @np.errstate(invalid="ignore")
    def _worst_gap(self, batch: int, shipped: Tensors, precision: Precision) -> _Gap:
        worst = []
        for name, slot in self.source.interface.outputs.items():
            got = np.ravel(shipped[slot.name])
            if not got.size:
                worst.append(_Gap(False, False, 0.0, 0.0, slot.name, ()))
                continue
            judged = self.end_to_end(name, got, precision, batch)
            expected = self._expected(batch, name)
            gaps = distances(got, expected.ravel())
            limits = np.ravel(judged.limits if judged.limits is not None else np.nan)
            at = int(np.argmax(gaps if judged.passes else np.where(gaps <= limits, -1, gaps)))
            index = tuple(map(int, np.unravel_index(at, expected.shape)))
            is_off = not judged.passes or judged.arithmetic.overflows
            size, limit = float(gaps[at]), float(limits[at])
            worst.append(_Gap(is_off, not judged.is_sharp, size, limit, slot.name, index))
        return max(worst)

    def _layers(self, outputs: Tensors, layers: Tensors, precision: Precision) -> Verdict:
        """Two targets often give the very same numbers, which are then judged once."""
        arrays = (*outputs.values(), *layers.values())
        digests = {hashlib.sha1(np.ascontiguousarray(array).data).digest() for array in arrays}
        for seen, verdict in self._agreed:
            if digests <= seen and verdict.precision == precision.name:
                return verdict
        inputs = each(lambda tensor: tensor[: self.source.layer_rows], self.source.inputs)
        prediction = Prediction(inputs, outputs.get("", outputs), layers)
        network = self.source.original.network
        verdict = check_predictions(Settings(network, precision), one_batch("export", prediction))
        if verdict.agrees:
            self._agreed.append((digests, verdict))
        return verdict
