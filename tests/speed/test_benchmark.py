"""The benchmark's bookkeeping. Nothing here is timed."""

import sys
from dataclasses import replace
from math import prod

import numpy as np
import pytest

from benchmarks.harness.timing import (
    CannotRun,
    Timing,
    Timings,
    WrongResult,
    interleave,
    time_command,
)
from benchmarks.speed import __main__ as speed
from benchmarks.speed import growth, loops, machine, memory, table
from benchmarks.speed.bench import FACTOR, Bench, Sizes
from benchmarks.speed.table import Goal, Row
from interop.base.errors import SetupError
from interop.experiment.spec import Experiment
from interop.sample.engines.protocol import step_bytes
from interop.system import checkout

ROW = Row("row", "ours", "plain", Goal("×", 1.5, aim=1.2))


def outputs(*losses):
    return Timings([Timing(1, output=np.full(10, it, np.float32).tobytes()) for it in losses])


@pytest.mark.parametrize(
    ("goal", "figures", "result", "status"),
    [
        (Goal("×", 1.5, 1.2), (1.2, 1), "1.20×", "met"),
        (Goal("×", 1.5, 1.2), (1.5, 1), "1.50×", "met; short of the aim"),
        (Goal("×", 1.5, 1.2), (1.51, 1), "1.51×", "SHORT"),
        (Goal("×", None, 1.25), (9, 1), "9.00×", "met; short of the aim"),
        (Goal("× faster", 8), (1, 8), "8.00× faster", "met"),
        (Goal("× faster", 8), (8, 1), "0.12× faster", "SHORT"),
        (Goal(" MB", 300), (590, 600), "-10.0 MB", "met"),
        (Goal(" MB", 300), (901, 600), "+301.0 MB", "SHORT"),
        (Goal("×", 3), None, "", "not run"),
    ],
)
def test_a_row_is_judged_by_its_goal(goal, figures, result, status):
    row = replace(ROW, goal=goal, figures=figures)
    cells = dict(zip(table.HEADINGS, row.cells(quick=False), strict=True))
    assert (cells["result"], cells["status"]) == (result, status)
    assert table.exit_code([row], quick=False) == (status == "SHORT")


def test_quick_judges_no_figure_but_still_fails_a_wrong_result():
    slow = replace(ROW, figures=(9, 1))
    assert (slow.status(quick=True), table.exit_code([slow], quick=True)) == ("ran", 0)
    assert table.exit_code([replace(slow, failed=True)], quick=True) == 1


def test_an_error_stays_in_its_cell():
    lines = table.markdown([replace(ROW, note="a | b\n  c")], quick=False).splitlines()
    assert [line.count("|") for line in lines] == [len(table.HEADINGS) + 1] * 3


def test_programs_take_turns_and_give_their_medians():
    order, seconds = [], iter([1, 10, 30, 2, 90, 20])

    def program(name):
        return lambda: order.append(name) or Timing(next(seconds))

    found = interleave({name: program(name) for name in "ab"}, rounds=3)
    assert "".join(order) == "abbaab"
    assert (found["a"].seconds, found["b"].seconds) == (2, 20)


def test_a_command_that_fails_is_not_timed():
    with pytest.raises(WrongResult, match=r"exited with 1: +broken"):
        time_command([sys.executable, "-c", "raise SystemExit('broken')"], {})


def test_one_round_with_other_bits_fails_the_row():
    assert not loops.with_same_bits(ROW, outputs(1, 1), outputs(1, 1)).failed
    assert loops.with_same_bits(ROW, outputs(1, 1.0000001), outputs(1, 1)).failed


def test_other_first_losses_fail_the_row():
    assert not loops.with_same_start(ROW, outputs(1.0000001), outputs(1)).failed
    assert loops.with_same_start(ROW, outputs(1.001), outputs(1)).failed
    assert loops.with_same_start(ROW, outputs(np.nan), outputs(1)).failed


@pytest.mark.parametrize(
    ("error", "has_sdk", "status"),
    [
        (CannotRun("why"), True, "not run"),
        (SetupError("why"), False, "not run"),
        (SetupError("why"), True, "FAILED"),
        (WrongResult("why"), False, "FAILED"),
    ],
)
def test_an_unmeasured_row_says_why_and_leaves_nothing(
    error, has_sdk, status, tmp_path, monkeypatch
):
    def measure(bench):
        (bench.scratch / "run").mkdir()
        raise error

    monkeypatch.setattr(machine, "sdk_version", lambda: "10.0.100" if has_sdk else None)
    [row] = speed.measured([ROW], measure, Bench(Sizes(), tmp_path))
    assert (row.status(), row.note) == (status, "why")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("quantity", growth.ROWS)
def test_growth_changes_one_quantity_tenfold(quantity):
    def amounts(scale):
        experiment, count = growth.experiment_at(quantity, Sizes(), scale)
        parameters = sum(map(prod, experiment.shapes.values()))
        found = {"steps": experiment.iterations, "rows": experiment.batch_rows}
        found["parameters"] = parameters
        assert found[quantity] == count
        return found

    small, large = amounts(1), amounts(FACTOR)
    ratios = {name: round(large[name] / small[name], 1) for name in small}
    assert ratios == dict.fromkeys(small, 1) | {quantity: 10}


def test_holding_a_run_of_the_sample_in_memory_would_fall_short():
    steps, size = (FACTOR - 1) * Sizes().growth_steps, step_bytes(Experiment())
    assert memory.allowance(steps, size) < steps * size / 1e6


def test_the_manual_describes_every_row():
    method = (checkout.ROOT / "docs" / "speed.md").read_text("utf-8")
    assert [name for name in speed.NAMES if f"| `{name}` |" not in method] == []
