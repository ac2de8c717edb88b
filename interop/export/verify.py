"""Judges what a target computed by the check of inference, as for any other port."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache
from threading import Lock
from typing import Literal

import numpy as np

from interop.arrays import Array, Tensors, each
from interop.checks.inference import check_predictions
from interop.checks.layers.judge import Judgement, judge
from interop.export.source import Source
from interop.models.evaluator import Evaluator
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32, Precision
from interop.runs.prediction import Prediction
from interop.verdict import Verdict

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
        # Every target's outputs are held to the same noisy reruns.
        self._whole = _Remembering(source.evaluator)

    def end_to_end(self, name: str, got: Array, precision: Precision = FLOAT32) -> Judgement:
        with np.errstate(all="ignore"):
            return judge(self._whole, self.source.graph.outputs[name], got.astype(float), precision)

    def check(
        self,
        target: str,
        how: str,
        shipped: Tensors,
        outputs: Tensors,
        layers: Tensors,
        precision: Precision = FLOAT32,
    ) -> Check:
        """`shipped` holds the outputs of the file as it is, by the file's names.

        `outputs` and `layers` are from a run on the source's `first_rows`, with nothing fused.
        """
        source, slots = self.source, self.source.interface.outputs
        for name, it in slots.items():
            found, wanted = np.shape(shipped.get(it.name, ())), source.expected[name].shape
            if found != wanted:
                return Check(target, "differs", f"its {it.name} has shape {found}, not {wanted}")
        verdict = self._layers(
            {name: outputs[it.name] for name, it in slots.items()}, layers, precision
        )
        rows = []
        for name, it in slots.items():
            got = np.ravel(shipped[it.name])
            judged = self.end_to_end(name, got, precision)
            with np.errstate(invalid="ignore"):
                gaps = np.abs(got - source.expected[name].ravel())
            limits = np.ravel(judged.limits if judged.limits is not None else np.nan)
            at = np.argmax(gaps if judged.passes else np.where(gaps <= limits, -1, gaps))
            rows.append((not judged.passes, float(gaps[at]), float(limits[at]), it.name))
        off, difference, limit, output = max(rows)
        check = Check(target, "verified", how, difference, limit, precision.name, verdict)
        if verdict.finding:
            causes = [it.cause for it in verdict.wrong_layers[:3]] or [verdict.finding.cause]
            detail = "; ".join(f"{it.summary} ({it.id})" for it in causes)
            return replace(check, result="differs", detail=detail)
        if off:
            detail = f"each layer agrees alone, but its {output} does not when they run together"
            return replace(check, result="differs", detail=detail)
        if not verdict.agrees:
            return replace(check, result="inconclusive", detail=verdict.summary)
        return check

    def _layers(self, outputs: Tensors, layers: Tensors, precision: Precision) -> Verdict:
        """Two targets often give the very same numbers, which are then judged once."""
        arrays = (*outputs.values(), *layers.values())
        digests = {hashlib.sha1(np.ascontiguousarray(it).data).digest() for it in arrays}
        for seen, verdict in self._agreed:
            if digests <= seen and verdict.precision == precision.name:
                return verdict
        inputs = each(lambda it: it[: self.source.layer_rows], self.source.inputs)
        prediction = Prediction(inputs, outputs.get("", outputs), layers)
        network = self.source.original.network
        verdict = check_predictions(network, [prediction], "export", precision, is_file=True)
        self._agreed += [(digests, verdict)] * verdict.agrees
        return verdict
