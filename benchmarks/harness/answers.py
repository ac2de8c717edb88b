"""What one check said, as plain values that pass between processes."""

import os
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import interop
from interop.base.verdict import Divergence, Stage, Verdict
from interop.report.wording import summary


@dataclass(frozen=True)
class Answer:
    outcome: str
    """The verdict; or `refused`, for a `TfmirrorError`; or `traceback`, for any other error."""
    summary: str = ""
    cause: str | None = None
    alternatives: tuple[str, ...] = ()
    place: tuple[int, Stage] | None = None
    divergence: Divergence | None = None
    wrong_layers: dict[str, str] = field(default_factory=dict)
    """The cause of each. A span counts as its first layer to its last."""
    resolution: dict[Stage, float] = field(default_factory=dict)
    paired_layers: int = 0
    pipeline_causes: tuple[str, ...] = ()
    doubt: str | None = None
    """The id of the reason for `inconclusive`."""
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    """With those of child processes."""

    @property
    def agrees(self) -> bool:
        return self.outcome in ("identical", "equivalent")

    @property
    def is_error(self) -> bool:
        return self.outcome in ("refused", "traceback")


def ask(run: Path, reference: dict[str, Any]) -> Answer:
    """`reference` holds the arguments of `interop.check`."""
    check = interop.check  # Importing it is not to be timed.
    return answer_of(lambda: check(run, **reference, progress=False))


def answer_of(judge: Callable[[], Verdict]) -> Answer:
    started, cpu_started = time.perf_counter(), _cpu_seconds()
    answer = _untimed(judge)
    seconds, cpu_seconds = time.perf_counter() - started, _cpu_seconds() - cpu_started
    return replace(answer, seconds=seconds, cpu_seconds=cpu_seconds)


def _untimed(judge: Callable[[], Verdict]) -> Answer:
    try:
        verdict = judge()
    except interop.TfmirrorError as error:
        return Answer("refused", str(error))
    except Exception:  # A crash is a result too, and the other cases still have to run.
        return Answer("traceback", traceback.format_exc(limit=-3))
    doubt = verdict.reason.id if verdict.outcome == "inconclusive" else None
    answer = Answer(verdict.outcome, summary(verdict), doubt=doubt)
    if verdict.finding is None:
        paired = sum(bool(layer.port) for layer in verdict.layers)
        return replace(answer, resolution=verdict.resolution, paired_layers=paired)
    at, cause = verdict.finding.divergence, verdict.finding.cause
    wrong_layers = {}
    for wrong in verdict.wrong_layers:
        plain_name = wrong.layer.rpartition("/")[2].partition("#")[0]
        name = f"{wrong.span[0]} to {plain_name}" if wrong.span else plain_name
        wrong_layers[name] = wrong.cause.id
    return replace(
        answer,
        summary=f"{summary(verdict)}: {cause.summary}",
        cause=cause.id,
        alternatives=cause.alternatives,
        place=(at.step, at.stage),
        divergence=at,
        wrong_layers=wrong_layers,
        pipeline_causes=tuple(fault.cause.id for fault in verdict.pipeline_faults),
    )


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
