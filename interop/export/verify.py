"""Judges what a target computed by the check of inference, as for any other port."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from threading import Lock
from typing import Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array, Tensors, each
from interop.base.verdict import Verdict
from interop.export.source import Source
from interop.graph.evaluator import Evaluator
from interop.inference.check import check_predictions
from interop.inference.onnx_port.batches import shapes_of
from interop.inference.onnx_port.size_trials import Trial
from interop.inference.ports import one_batch
from interop.layers.judge import Judgement, judge
from interop.numerics.coverage import CEILING
from interop.numerics.measured import distances
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32, Precision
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


@np.errstate(all="ignore")
def _end_to_end(evaluator: Evaluator, name: str, got: Array, precision: Precision) -> Judgement:
    return judge(evaluator, evaluator.graph.outputs[name], got.astype(float), precision)


class Verifier:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.turn = Lock()
        """Hold it to call `check` while another thread may."""
        self._agreed: list[tuple[set[bytes], Verdict]] = []
        # Every target's outputs are held to the same noisy reruns.
        self._whole = _Remembering(source.evaluator)
        self._at_size: dict[Trial, Evaluator] = {}

    @cached_property
    def _further(self) -> list[Evaluator]:
        network = self.source.original.network
        batches = (part.batch.get("", part.batch) for part in self.source.further.parts)
        return [_Remembering(Evaluator(network.graph(inputs, {}))) for inputs in batches]

    def end_to_end(self, name: str, got: Array, precision: Precision = FLOAT32) -> Judgement:
        return _end_to_end(self._whole, name, got, precision)

    def check(
        self,
        target: str,
        how: str,
        shipped: Tensors,
        outputs: Tensors,
        layers: Tensors,
        precision: Precision = FLOAT32,
        *,
        further: Sequence[Tensors] = (),
        resized: Sequence[Tensors] = (),
    ) -> Check:
        """`shipped` holds the outputs of the file as it is, by the file's names, and `further`
        holds them for each part of the source's further rows. `resized` holds them for its trials,
        as far as the target takes those.

        `outputs` and `layers` are from a run on the source's `first_rows`, with nothing fused.
        """
        check = self._check(target, how, shipped, outputs, layers, precision, further)
        if not check.bad and (wrong := self._wrong_size(resized, precision)):
            check = replace(check, result="differs", detail=wrong)
        if not (branches := self.source.value_branches):
            return check
        branch = (
            f"the model's Python acts on values of its inputs, at {some_of(branches, 3)}, and a "
            "file holds only what happened while tracing; use tensor operations such as torch.where"
        )
        if check.bad:
            return replace(check, detail=f"{branch}. Here {check.detail}")
        return replace(check, result="inconclusive", detail=branch)

    def _check(
        self,
        target: str,
        how: str,
        shipped: Tensors,
        outputs: Tensors,
        layers: Tensors,
        precision: Precision,
        further: Sequence[Tensors],
    ) -> Check:
        slots = self.source.interface.outputs
        if wrong_shape := self._wrong_shape(self._whole, shipped):
            return Check(target, "differs", wrong_shape)
        verdict = self._layers(
            {name: outputs[slot.name] for name, slot in slots.items()}, layers, precision
        )
        worst = self._worst_gap(self._whole, shipped, precision)
        wrong = None
        if verdict.finding:
            causes = [layer.cause for layer in verdict.wrong_layers[:3]] or [verdict.finding.cause]
            wrong = "; ".join(f"{cause.summary} ({cause.id})" for cause in causes)
        elif worst.is_off:
            wrong = (
                f"each layer agrees alone, but its {worst.output} does not when they run together"
            )
        for part, evaluator, got in zip(
            self.source.further.parts, self._further, further, strict=True
        ):
            if wrong or (wrong := self._wrong_shape(evaluator, got)):
                break
            worst = max(worst, self._worst_gap(evaluator, got, precision))
            if worst.is_off:
                has_rows = got[worst.output].shape[:1] == part.rows.shape
                where = f"row {part.rows[worst.position[0]]}" if has_rows else "other rows"
                wrong = (
                    f"its {worst.output} agrees on the first batch, but not on {where} of the data"
                )
        check = Check(target, "verified", how, worst.size, worst.limit, precision.name, verdict)
        if wrong:
            return replace(check, result="differs", detail=wrong)
        if not verdict.agrees:
            return replace(check, result="inconclusive", detail=verdict.summary)
        if worst.is_unresolved:
            detail = f"rounding alone may move much of its {worst.output} by over {CEILING:.0%}"
            return replace(check, result="inconclusive", detail=detail)
        return check

    def _wrong_size(self, resized: Sequence[Tensors], precision: Precision) -> str | None:
        slots = self.source.interface.outputs
        for trial, got in zip(self.source.trials, resized, strict=False):
            outputs = {name: got[slot.name] for name, slot in slots.items()}
            if trial.is_matched_by(outputs, precision):
                continue
            if trial not in self._at_size:
                graph = self.source.original.network.graph(trial.inputs, {})
                self._at_size[trial] = _Remembering(Evaluator(graph))
            evaluator = self._at_size[trial]
            wrong = self._wrong_shape(evaluator, got)
            if not wrong and (worst := self._worst_gap(evaluator, got, precision)).is_off:
                wrong = f"its {worst.output} is off by {worst.size:.2g}"
            if wrong:
                shapes = some_of(map(str, shapes_of(trial.inputs)))
                return (
                    f"it agrees on the first batch, but on inputs of shape {shapes} {wrong}; "
                    "tracing may have baked a size in (free-axis-differs)"
                )
        return None

    def _wrong_shape(self, evaluator: Evaluator, shipped: Tensors) -> str | None:
        for name, slot in self.source.interface.outputs.items():
            found = np.shape(shipped.get(slot.name, ()))
            wanted = evaluator.computed(evaluator.graph.outputs[name]).shape
            if found != wanted:
                return f"its {slot.name} has shape {found}, not {wanted}"
        return None

    @np.errstate(invalid="ignore")
    def _worst_gap(self, evaluator: Evaluator, shipped: Tensors, precision: Precision) -> _Gap:
        worst = []
        for name, slot in self.source.interface.outputs.items():
            got = np.ravel(shipped[slot.name])
            if not got.size:
                worst.append(_Gap(False, False, 0.0, 0.0, slot.name, ()))
                continue
            judged = _end_to_end(evaluator, name, got, precision)
            expected = evaluator.computed(evaluator.graph.outputs[name])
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
        verdict = check_predictions(network, one_batch("export", prediction), precision)
        if verdict.agrees:
            self._agreed.append((digests, verdict))
        return verdict
