"""Judges two runs of one experiment against each other."""

import hashlib
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array, named
from interop.base.errors import InputError
from interop.base.remarks import Agreement, Difference, Doubt, Note
from interop.base.verdict import Cause, Curve, Divergence, Finding, Mismatch, Verdict
from interop.frontends.dense import DenseReference
from interop.runs.reader import Run
from interop.system.progress import Progress, silent
from interop.training.check import check_run

_VISIBLE_DRIFT = 1e-5


@np.errstate(all="ignore")
def compare_runs(
    reference: Run,
    port: Run,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    progress: Progress = silent,
) -> Verdict:
    """Both runs must stay within rounding of the experiment that `reference` carries.

    `rtol` and `atol` add a limit on the curves: |port − reference| ≤ atol + rtol |reference|.
    """
    stored = reference.experiment()
    if stored is None:
        raise InputError(f"{reference.folder} does not hold the experiment that it trained")
    model = DenseReference(*stored)
    ours, theirs = _curve(reference), _curve(port)
    same = ours.tobytes() == theirs.tobytes() and _digests(reference) == _digests(port)
    total = port.steps + (0 if same else reference.steps)

    def replayed(run: Run, before: int) -> Verdict:
        def report(done: int, of: int, label: str | None = None, /) -> None:
            progress(*((done, of) if label else (before + done, total)), label)

        verdict = check_run(run, model, progress=report)
        return replace(verdict, reference=Curve(ours), port=Curve(theirs))

    verdict = replayed(port, 0)
    if same:
        verdict = _identical(verdict)
    elif verdict.outcome != "diverged":
        verdict = _with_other_side(verdict, replayed(reference, port.steps))
    if verdict.outcome != "diverged":
        verdict = _with_curves(verdict, ours, theirs, rtol, atol)
    return replace(
        verdict,
        engines=(reference.manifest.engine, port.manifest.engine),
        versions={**model.about.versions, **reference.manifest.versions, **port.manifest.versions},
    )


def _curve(run: Run) -> Array:
    losses = run.losses()
    return np.empty(0) if losses is None else losses


def _digests(run: Run) -> dict[str, bytes]:
    """A hash of each recorded quantity, however the steps are split into files."""
    hashes = {}
    for steps in run.blocks():
        arrays = {"rows": steps.rows}
        arrays |= {f"inputs/{name}": values for name, values in named(steps.inputs).items()}
        arrays |= {f"targets/{name}": values for name, values in named(steps.targets).items()}
        arrays |= {f"weights/{name}": values for name, values in steps.weights.items()}
        arrays |= {f"gradients/{name}": values for name, values in steps.gradients.items()}
        for key, values in arrays.items():
            if key not in hashes:
                hashes[key] = hashlib.sha256()
            hashes[key].update(np.ascontiguousarray(values).data)
    final = {
        f"final/{name}": weight.tobytes() for name, weight in (run.final_weights() or {}).items()
    }
    return {key: hashed.digest() for key, hashed in hashes.items()} | final


def _identical(verdict: Verdict) -> Verdict:
    if verdict.finding is not None:
        return replace(verdict, reason=Doubt("both-diverge", finding=verdict.finding), finding=None)
    if not verdict.agrees:
        return verdict
    reason = Agreement("equal-bits", **verdict.reason.facts)
    return replace(verdict, reason=reason, has_equal_bits=True)


def _with_other_side(verdict: Verdict, own: Verdict) -> Verdict:
    """The port did not fail; `own` says whether the reference's run did."""
    if own.finding is not None:
        return replace(own, remarks=(Note("reference-diverges"), *own.remarks))
    if own.checked_steps < verdict.checked_steps or (verdict.agrees and not own.agrees):
        return replace(own, reason=verdict.reason if own.agrees else own.reason.within("reference"))
    return verdict


def _with_curves(
    verdict: Verdict, ours: Array, theirs: Array, rtol: float | None, atol: float | None
) -> Verdict:
    shared = min(len(ours), len(theirs))
    finite = np.isfinite(ours[:shared]) & np.isfinite(theirs[:shared])
    count = shared if finite.all() else int(finite.argmin())
    gaps = np.abs(theirs[:count].astype(float) - ours[:count])
    if rtol is not None or atol is not None:
        limits = (atol or 0.0) + (rtol or 0.0) * np.abs(ours[:count].astype(float))
        if (gaps > limits).any():
            return _beyond_own_limit(verdict, ours, theirs, limits, int((gaps > limits).argmax()))
    if verdict.outcome == "inconclusive":
        return verdict
    if count < shared:
        return replace(verdict, reason=Doubt("loss-not-finite", step=count))
    if len(ours) != len(theirs):
        return replace(verdict, reason=Doubt("curve-short", reference=len(ours), port=len(theirs)))
    replayed = gaps[: verdict.checked_steps]
    if replayed.max(initial=0) > _VISIBLE_DRIFT:
        return verdict.with_remarks(Note("drift", gap=replayed.max(), step=replayed.argmax()))
    return verdict


def _beyond_own_limit(
    verdict: Verdict, ours: Array, theirs: Array, limits: Array, step: int
) -> Verdict:
    mismatch = Mismatch(1, 1, (), float(ours[step]), float(theirs[step]), float(limits[step]))
    why = (
        "each step up to here is right, so the gap is rounding that training has amplified"
        if step < verdict.checked_steps
        else "this step was not replayed"
    )
    cause = Cause("unknown", f"the curves are further apart than --rtol and --atol allow; {why}")
    at = Divergence(step, "loss", None, mismatch)
    return replace(verdict, reason=Difference("own-limit", at=at), finding=Finding(at, cause))
