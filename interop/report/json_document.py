"""A verdict as one JSON object. Its keys are public: docs/reference.md lists them."""

import json
from dataclasses import asdict
from typing import Any

from interop.base.verdict import Finding, PipelineFault, Verdict, WrongLayer
from interop.report import wording
from interop.report.curves import worst_shares


def render(verdict: Verdict) -> str:
    """Strict JSON on one line, in ASCII, so that no console's encoding can damage it."""
    return json.dumps(document(verdict), allow_nan=False)


def in_json_types(fields: dict[str, Any]) -> dict[str, Any]:
    """Arrays become lists. Non-finite numbers are spelt as JavaScript and .NET do."""
    loose = json.dumps(fields, default=lambda array: array.tolist())
    return dict(json.loads(loose, parse_constant=str))


def document(verdict: Verdict) -> dict[str, Any]:
    fields = {
        "verdict": verdict.outcome,
        "summary": wording.summary(verdict),
        "doubt": verdict.reason.id if verdict.outcome == "inconclusive" else None,
        **_finding(verdict.finding),
        "after_start": verdict.after_start and _finding(verdict.after_start),
        "checked": {
            "stages": verdict.checked_stages,
            "steps": verdict.checked_steps,
            **({"predictions": count} if (count := verdict.checked_predictions) else {}),
        },
        "not_checked": wording.not_checked(verdict),
        "warnings": wording.warnings(verdict),
        "notes": wording.notes(verdict),
        "learned": verdict.learned,
        "engines": verdict.engines,
        "bound_used": worst_shares(verdict),
        "resolution": verdict.resolution,
        "coverage": verdict.coverage,
        "arithmetic": verdict.arithmetic,
        "tensors": [asdict(tensor) for tensor in verdict.tensors],
        "versions": verdict.versions,
        "losses": {"reference": verdict.reference.losses, "port": verdict.port.losses},
        "loss_steps": {"reference": verdict.reference.steps, "port": verdict.port.steps},
        "wrong_layers": [_wrong_layer(layer) for layer in verdict.wrong_layers],
        "pipeline_faults": [_pipeline_fault(fault) for fault in verdict.pipeline_faults],
        "agrees_through": verdict.agrees_through,
        "quantization": verdict.quantization and asdict(verdict.quantization),
        "layers": [asdict(layer) for layer in verdict.layers],
        "precision": verdict.precision,
        "agrees_at": verdict.agrees_at,
        "recorded_at": verdict.recorded_at,
    }
    return in_json_types(fields)


def _finding(finding: Finding | None) -> dict[str, Any]:
    if finding is None:
        return {"first_divergence": None, "cause": None, "mismatch": None}
    at = finding.divergence
    position = {} if at.position is None else {"position": at.position}
    return {
        "first_divergence": {"step": at.step, "stage": at.stage, "tensor": at.tensor, **position},
        "cause": asdict(finding.cause),
        "mismatch": None if at.mismatch is None else asdict(at.mismatch),
    }


def _wrong_layer(wrong: WrongLayer) -> dict[str, Any]:
    return {
        "layer": wrong.layer,
        "port": wrong.port,
        "cause": asdict(wrong.cause),
        "span": wrong.span,
        "where": wrong.error_map and wrong.error_map.place,
    }


def _pipeline_fault(fault: PipelineFault) -> dict[str, Any]:
    return {
        "stage": fault.stage,
        "cause": asdict(fault.cause),
        "sources": fault.sources,
        "effect": fault.effect and wording.say(fault.effect),
    }
