"""Verdicts of every shape that a report must render."""

import zlib
from dataclasses import replace

import numpy as np

from interop.base.exhibits import Token
from interop.base.remarks import Agreement, Caution, Difference, Doubt, Note, Unchecked
from interop.base.verdict import (
    Cause,
    Curve,
    Divergence,
    Finding,
    Mismatch,
    PipelineFault,
    TensorReport,
    Verdict,
)

STAGES = ("weights", "data", "loss", "gradient", "update")

HOSTILE = '_<script>alert("x")</script> $\\frac{a$ {{7*7}} \x1b[2J\u202e\udc80\n=1+1'
JAPANESE = "隠れ層/重み"


def falling(count):
    return (0.69 / (1 + np.arange(count) ** 2 / 60)).astype(np.float32)


def agreeing(count=100, **changes):
    losses = falling(count)
    random = np.random.RandomState(0)
    verdict = Verdict(
        reason=Agreement("steps", steps=count, worst=0.41),
        engines=("python", "capi"),
        reference=Curve(losses),
        port=Curve(losses + np.spacing(losses) * random.randint(-2, 3, count).astype(np.float32)),
        checked_stages=STAGES,
        checked_steps=count,
        learned=True,
        shares={stage: random.uniform(0.01, 0.41, count) for stage in STAGES[2:]},
        tensors=(
            TensorReport("hidden/kernel", (1, 3), "hidden/kernel", (1, 3), "name", False, 0.2, 0.4),
        ),
        versions={"tensorflow": "2.22.0"},
    )
    return replace(verdict, **changes)


def finding(step, tensor="hidden/kernel"):
    return Finding(
        Divergence(step, "update", tensor, Mismatch(2, 3, (0, np.int64(1)), 0.125, 0.25, 3e-8)),
        Cause("learning-rate-differs", "the port steps with 0.01", ("gradient-scaled",)),
    )


def diverged(count=100, step=3, **changes):
    verdict = agreeing(count)
    verdict.port.losses[step + 1 :] *= 1.5
    verdict.shares["update"][step:] *= 1e5
    reason = Difference("in-step", at=finding(step).divergence)
    verdict = replace(verdict, reason=reason, finding=finding(step))
    return replace(verdict, **changes)


def overflowing():
    verdict = agreeing(1000, reason=Doubt("both-overflow", step=640))
    for curve in (verdict.reference, verdict.port):
        curve.losses[640:] = [np.inf, -np.inf, *[np.nan] * 358]
    verdict.shares["loss"][640:] = np.nan
    verdict.shares["gradient"][640:] = np.inf
    verdict.shares["update"][:] = np.nan
    return verdict


def from_logs():
    losses = falling(1000).astype(float).round(4)
    return Verdict(
        reason=Doubt("log-short", pairs=7, side="port", step=600, other=999),
        engines=("keras.log", "port.log"),
        reference=Curve(losses),
        port=Curve(losses[:700:100], np.arange(0, 700, 100)),
        checked_stages=("loss",),
        checked_steps=7,
        remarks=(Unchecked("all-but-losses"), Note("paired", how="by step"), Note("record")),
    )


def remarks_with(text):
    """One of each kind."""
    return (
        Note("paired", how=text),
        Caution("engine", message=text),
        Unchecked("layers", names=[text]),
    )


def named(name):
    """A verdict with `name` in every place that a user's text can reach."""
    found = replace(finding(3, name), cause=Cause("unknown", name))
    return diverged(
        reason=Difference("in-step", at=found.divergence),
        engines=(name, name),
        finding=found,
        after_start=found,
        remarks=remarks_with(name),
        versions={name: name},
        tensors=(
            TensorReport("hidden/kernel", (1, 3), name, (3, 1), "order", True, None, np.inf),
            TensorReport(name, (3,), "b", (3,), "order", False, np.nan, 354.2),
        ),
    )


def with_curves(reference, port):
    curves = (Curve(np.array(losses, float)) for losses in (reference, port))
    return replace(from_logs(), reference=next(curves), port=next(curves))


SHAPES = {
    "agreeing": agreeing,
    "diverged": diverged,
    "long": lambda: diverged(100_000, 54_321),
    "overflowing": overflowing,
    "logs": from_logs,
    "hostile": lambda: named(HOSTILE),
    "japanese": lambda: named(JAPANESE),
    "empty": lambda: with_curves([], []),
    "one-sided": lambda: with_curves([0.5], []),
    "all-nan": lambda: with_curves([np.nan] * 3, [np.nan] * 3),
    "extreme": lambda: with_curves([1.7e308, 5e-324, 0], [-1.7e308, 1, 0]),
}


def tokens(*pieces):
    """Equal pieces get equal ids."""
    return tuple(Token(zlib.crc32(ascii(piece).encode()) % 30_000, piece) for piece in pieces)


def fault(id, exhibit=None, stage="preprocess", sources=("cat.jpg",)):
    effect = Note("paired", how=f"the effect of {id}")
    return PipelineFault(stage, Cause(id, f"mend {id}"), sources, effect, exhibit)


def program(*faults, **changes):
    """Only the code around the network was checked."""
    stages = tuple(dict.fromkeys(one.stage for one in faults)) or ("preprocess", "postprocess")
    verdict = Verdict(
        reason=Agreement("program", counts=[(stage, 3, "image") for stage in stages], network=None),
        engines=("python", "port"),
        checked_stages=stages,
        checked_predictions=3,
        shares={stage: np.array([40 if faults else 0.2]) for stage in stages},
        pipeline_faults=faults,
    )
    if faults:
        at = Divergence(2, faults[0].stage, "pixels", Mismatch(5, 12, (0, 1), 0.25, 0.5, 0.01))
        reason = Difference("in-program", faults=faults, network=None)
        verdict = replace(verdict, reason=reason, finding=Finding(at, faults[0].cause))
    return replace(verdict, **changes)
