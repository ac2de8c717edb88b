"""The one call to the checker."""

import time
from pathlib import Path
from typing import Any

import interop
from benchmarks.zoo.results import Answer


def ask(run: Path, reference: dict[str, Any]) -> Answer:
    check, started = interop.check, time.perf_counter()
    try:
        verdict = check(run, **reference)
    except interop.TfmirrorError as error:
        return Answer("refused", str(error), seconds=time.perf_counter() - started)
    except Exception as error:  # A crash is a result too, and the other cases still have to run.
        return Answer("crashed", repr(error), seconds=time.perf_counter() - started)
    seconds = time.perf_counter() - started
    found = verdict.to_dict()
    cause = found["cause"] or {"id": None, "alternatives": ()}
    return Answer(
        found["verdict"],
        " ".join(filter(None, [found["summary"], cause.get("summary")])),
        cause["id"],
        tuple(cause["alternatives"]),
        # Numbers that are not finite come as text.
        {stage: float(share) for stage, share in found["resolution"].items()},
        seconds,
    )
