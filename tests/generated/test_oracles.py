"""A quick part of `python -m benchmarks.generated`: one program for each way to be checked."""

from itertools import count, product

import pytest

pytest.importorskip("torch")

from benchmarks.generated.cases import PRECISIONS, SETTINGS, Setting, case_of, setting_of
from benchmarks.generated.examine import examine

SEEDS = sorted(
    {
        *range(16),
        *(
            next(seed for seed in count() if setting_of(seed) == Setting(*setting, precision))
            for setting, precision in product(SETTINGS, PRECISIONS)
        ),
    }
)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_right_run_passes_and_the_wrong_one_does_not(seed):
    case = case_of(seed)
    result = examine(case)
    assert result.failure is None, f"{result.faulty or case}\n{result.right}\n{result.wrong}"
    usual = (
        ["equivalent"] if case.setting.precision == "float32" else ["equivalent", "inconclusive"]
    )
    assert result.right.outcome in usual, f"{case}\n{result.right}"
