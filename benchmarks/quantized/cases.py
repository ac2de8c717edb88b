"""Quantizes one model honestly, with faults and with bad ranges, and checks each file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks.harness.answers import Answer, answer_of
from benchmarks.harness.command import scratch
from benchmarks.harness.marks import Case
from benchmarks.layers.planted import Planted, placements
from benchmarks.layers.port import Port, channels_first
from benchmarks.quantized import truth
from benchmarks.quantized.litert_files import LitertQuantizer
from benchmarks.quantized.models import SUBJECTS, Subject
from benchmarks.quantized.onnx_files import OnnxQuantizer
from benchmarks.quantized.quantizer import Fault, Quantizer
from interop.api.check import check_against
from interop.api.reference import Reference

QUANTIZERS: dict[str, Callable[[Subject, Any, Path], Quantizer]] = {
    "onnx": OnnxQuantizer,
    "litert": LitertQuantizer,
}
STEPS = 3
"""A fault that moves its layer by more must be caught."""
CEILING = 0.05
"""So must a range that moves the outputs by more."""

CLIPPED, TOO_COARSE = "quantization-clipped", "quantization-too-coarse"
_RANGES = {CLIPPED: 1 / 4, TOO_COARSE: 40}
"""Each as a multiple of the right one."""
_SHARED_RANGES = ("detector-joined", "detector-split")
_ONE_RANGE_IN = {
    "convnet": ("stem_relu", "pointwise", "down", "hidden", "logits"),
    "transformer": ("embedding", "block2_project"),
    "mobilenet-v2": ("block_3_project_BN",),
}
_NOT_FAULTS_HERE = ("weights-rounded", "dropout-differs")
"""The first is meant. The second moves every element, and tries nothing new."""
_QUICKEST = "convnet"
"""It has each fault in each of the forms for faults. The others take those in turn."""
_EVERY_NTH_FAULT = {
    ("mobilenet-v2", "onnx"): 4,
    ("mobilenet-v2", "litert"): 8,
    ("transformer", "litert"): 2,
    ("masked-transformer", "onnx"): 2,
    ("masked-transformer", "litert"): 0,
}
"""Where a file is slow to make. With a mask, LiteRT rounds no layer to a grid."""


def cases_of(name: str, parts: Sequence[str], runtimes: Sequence[str]) -> list[Case]:
    subject, cases = SUBJECTS[name], list[Case]()
    model = subject.trained()
    with scratch() as folder:
        for runtime in runtimes:
            bench = Bench(subject, model, QUANTIZERS[runtime](subject, model, folder))
            cases += [case for part in parts for case in getattr(bench, part)()]
    return cases


def ask(path: Path, reference: Reference, data: Any, precision: str | None = "quantized") -> Answer:
    """The reference stays loaded for the next file."""
    options: dict[str, Any] = {"experiment": None, "any_start": False, "outputs": None}
    options |= {"data": data, "precision": precision, "progress": False}
    return answer_of(lambda: check_against(reference, path, **options))


def is_over_ceiling(answer: Answer) -> bool:
    """Whether that is its only doubt."""
    return answer.doubt == "quantization-error"


class Bench:
    def __init__(self, subject: Subject, model: Any, quantizer: Quantizer) -> None:
        self._name, self._model, self._quantizer = subject.name, model, quantizer
        self._inputs, self._calibration = subject.checked_rows(), subject.calibration()
        self._reference = Reference(model, {}, without_dropout=False)

    def honest(self) -> Iterator[Case]:
        if self._name in _SHARED_RANGES:
            return
        self._quantizer.plant({})
        for form in self._quantizer.forms:
            path = self._quantizer.write(form, self._calibration)
            remarks = truth.threshold_remarks(self._stages(path, {}), None, is_honest=True)
            answer = ask(path, self._reference, self._inputs)
            case = Case(f"honest, {self._quantizer.name}", self._name, form, answer)
            yield replace(
                case, may_be_unresolved=is_over_ceiling(answer), remarks=frozenset(remarks)
            )

    def faults(self) -> Iterator[Case]:
        """The steps are those of the first form, which has a grid for each layer."""
        quantizer, forms = self._quantizer, self._quantizer.forms_for_faults
        for (planted, layer), in_turn in zip(self._placements(), cycle(forms)):
            quantizer.plant(fault := {layer: planted.key})
            path = quantizer.write(forms[0], self._calibration)
            stages = self._stages(path, fault)
            stage = next(own for own in stages if layer in own.layers)
            for form in forms if self._name == _QUICKEST else [in_turn]:
                remarks = truth.threshold_remarks(stages, stage, is_honest=False)
                if form != forms[0]:
                    path, remarks = quantizer.write(form, self._calibration), set()
                variant = f"{form}: {planted.key} in {layer.name}, {stage.steps:.3g} steps"
                case = self._case("faults", path, variant, planted.id, layer.name)
                yield replace(case, counts=stage.steps > STEPS, remarks=frozenset(remarks))

    def ranges(self) -> Iterator[Case]:
        quantizer, calibration = self._quantizer, self._calibration
        if self._name not in (*_SHARED_RANGES, *_ONE_RANGE_IN):
            return
        quantizer.plant({})
        path = quantizer.write(quantizer.forms[0], calibration)
        if self._name in _SHARED_RANGES:
            yield self._range_case(path, "one range for boxes and scores", TOO_COARSE, "join")
            return
        tensors = {own.layers[-1].name: own.rounded for own in self._stages(path, {})}
        for cause, factor in _RANGES.items():
            path = quantizer.write(quantizer.forms[0], [factor * batch for batch in calibration])
            yield self._range_case(path, f"calibrated on {factor:g} times the data", cause, None)
            for layer in _ONE_RANGE_IN[self._name]:
                path = quantizer.write_with_range(calibration, tensors[layer], factor)
                yield self._range_case(path, f"{factor:g} times the range of {layer}", cause, layer)

    def _range_case(self, path: Path, variant: str, cause: str, layer: str | None) -> Case:
        stages = self._stages(path, {})
        stage = next((own for own in stages if own.layers[-1].name == layer), None)
        case = self._case("ranges", path, variant, cause, layer)
        if stage:  # Any of the layers that the file has merged stands for their one range.
            merged = (own.name for own in stage.layers if own.name in case.answer.wrong_layers)
            case = replace(case, layer=next(merged, layer))
        remarks = truth.threshold_remarks(stages, stage, is_honest=False)
        moved = truth.error(stages[-1].rounded.values, stages[-1].right)
        counts = moved > CEILING or self._name in _SHARED_RANGES  # Those lose every score.
        return replace(case, counts=counts, remarks=frozenset(remarks))

    def _case(self, part: str, path: Path, variant: str, cause: str, layer: str | None) -> Case:
        answer = ask(path, self._reference, self._inputs)
        part = f"{part}, {self._quantizer.name}"
        return Case(part, self._name, variant, answer, planted=cause, layer=layer)

    def _placements(self) -> list[tuple[Planted, Any]]:
        nth = _EVERY_NTH_FAULT.get((self._name, self._quantizer.name), 1)
        if not nth or self._name.startswith("detector"):
            return []
        every = placements(Port(self._model), channels_first(self._inputs))
        return [
            (planted, layer)
            for planted, layer in every
            if planted.id not in _NOT_FAULTS_HERE and self._quantizer.can_plant(planted.key, layer)
        ][::nth]

    def _stages(self, path: Path, fault: Fault) -> list[truth.Stage]:
        rounded = self._quantizer.rounded(path, self._inputs)
        return truth.stages(self._model, fault, self._inputs, rounded) if rounded else []
