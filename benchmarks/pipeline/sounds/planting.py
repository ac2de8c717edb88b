"""Makes a trial of a reference and its faults, and decides which of those can be seen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.harness.marks import ANY
from benchmarks.pipeline.sounds.catalogue import Fault, with_faults
from benchmarks.pipeline.sounds.program import Program
from benchmarks.pipeline.trials import Files, Trial, one_by_one, written

Preprocess = Callable[[list[Path]], Any]

_VISIBLE = 2e-3
"""Of a result's standard deviation, for at least a few of its values."""
_FEW = 5


def trial_of(
    group: str, name: str, reference: Preprocess, port: Preprocess, files: Files, *planted: str
) -> Trial:
    arguments, record = {"preprocess": reference}, one_by_one(port, files)
    return Trial(group=group, name=name, planted=planted, reference=arguments, record=record)


def planted_trial(
    group: str,
    name: str,
    reference: Program,
    faults: Sequence[Fault],
    files: Files,
    arithmetic: str,
) -> Trial | None:
    """None if one of the faults does not show in these files."""
    wrong = with_faults(reference, *faults)
    with TemporaryDirectory() as folder:
        paths = written(files, Path(folder))
        for fault in faults:
            others = with_faults(reference, *(other for other in faults if other is not fault))
            if not any(_shows(fault, others, wrong, path) for path in paths):
                return None
    # No cause is promised in a cepstrum: the port only has to be caught.
    planted = (ANY,) if reference.cepstra and faults else tuple(fault.cause for fault in faults)
    label = " + ".join(fault.name for fault in faults) or "right"
    port = replace(wrong, arithmetic=arithmetic)
    return trial_of(group, f"{name}: {label} ({arithmetic})", reference, port, files, *planted)


def _shows(fault: Fault, without: Program, wrong: Program, path: Path) -> bool:
    one, other = (replace(side, arithmetic="float64").features(path) for side in (without, wrong))
    if one.shape != other.shape:
        return True
    if fault.changes == {"divisor": 32767}:
        # It is tiny but moves every value one way, unless a later step divides it out.
        is_divided_out = wrong.standardize is not None or wrong.from_peak
        return not is_divided_out and not np.array_equal(one, other)
    live = one[one != np.median(one)]
    least = _VISIBLE * (live.std() if live.size > 1 else 1)
    return bool(np.count_nonzero(np.abs(one - other) > max(least, 1e-6)) >= _FEW)
