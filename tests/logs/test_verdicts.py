import math

import numpy as np
import pytest

from interop.logs.compare import compare_logs
from interop.logs.reader import parse_log
from interop.report.reported import reported

STEPS = np.arange(400)
CURVE = 0.8 * np.exp(-STEPS / 150) + 0.1 + 0.03 * np.sin(STEPS * 1.7)


def log(values=CURVE, steps=None, first=0, digits=4):
    steps = range(len(values)) if steps is None else steps
    return "".join(f"iter {step + first}: Loss={values[step]:.{digits}f}\n" for step in steps)


def epochs(values, size=100, every=1, total=""):
    return "".join(
        f"epoch {step // size + 1} step {step % size}{total} loss {value:.4f}\n"
        for step, value in enumerate(values)
        if step % size % every == 0
    )


def by_epoch(values):
    return "".join(f"Epoch {n + 1}: loss {value:.4f}\n" for n, value in enumerate(values))


def column(values):
    return "".join(f"{value:.4f}\n" for value in values)


def changed(start, by):
    return CURVE + by * (start <= STEPS)


def broken(start, value=math.nan):
    return np.where(start <= STEPS, value, CURVE)


def verdict(reference, port, same_start=False):
    return reported(
        compare_logs(parse_log(reference, "a"), parse_log(port, "b"), same_start=same_start)
    )


@pytest.mark.parametrize(
    ("port", "checked"),
    [
        (log(first=1, digits=7), 400),
        (log(steps=STEPS[::100]), 4),
        (log(steps=STEPS[::100], first=1), 4),
        (log(steps=STEPS[99::100], first=1), 4),
        (log(steps=STEPS[99::100]), 4),
        (log(steps=STEPS[100::100]), 3),
        (log(steps=[0, 99, 199, 299, 399], first=1), 5),
        (log(steps=[0, 7, 90, 130, 301, 388]), 6),
        (epochs(CURVE), 400),
        (epochs(CURVE, every=30, total="/100"), 16),
        (epochs(CURVE, every=30), 16),
        (by_epoch(CURVE.reshape(8, 50).mean(axis=1)), 8),
        (by_epoch(CURVE[49::50]), 8),
        (log(CURVE.reshape(8, 50).mean(axis=1).repeat(50), STEPS[49::50], first=1), 8),
        (column(CURVE), 400),
        (column(CURVE[::30]), 14),
        (column(CURVE[:390].reshape(13, 30).mean(axis=1)), 13),
    ],
    ids=lambda value: str(value)[:50],
)
def test_one_run_printed_in_two_ways_is_equivalent(port, checked):
    for result in (verdict(log(), port), verdict(port, log(), same_start=True)):
        assert (result.outcome, result.checked_steps) == ("equivalent", checked)
        assert result.finding is None
        assert result.learned


@pytest.mark.parametrize(
    ("port", "same_start", "step", "words"),
    [
        (log(changed(1, 0.005)), False, 1, "early"),
        (log(CURVE + 0.005 * STEPS), False, 1, "early"),
        (log(changed(200, 0.02)), False, 200, "suddenly"),
        (log(changed(200, 0.02)[:300]), False, 200, "suddenly"),
        (epochs(changed(250, 0.05)), False, 250, "suddenly"),
        (log(changed(200, 0.3), STEPS[::100]), False, 200, "suddenly"),
        (log(changed(0, 0.001)), True, 0, "early"),
        (log(broken(50)), False, 50, "finite"),
        (log(broken(50, math.inf)), False, 50, "finite"),
        (log(broken(0)), True, 0, "finite"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_diverged(port, same_start, step, words):
    result = verdict(log(), port, same_start)
    assert result.outcome == "diverged"
    assert words in result.summary
    assert (result.finding.divergence.step, result.finding.divergence.stage) == (step, "loss")
    assert result.finding.cause.id == "unknown"


@pytest.mark.parametrize(
    ("reference", "port", "same_start", "words"),
    [
        (log(), log(CURVE[::-1]), False, "tfmirror weights"),
        (log(digits=1), log(changed(1, 0.3), digits=1), False, "too few digits"),
        (log(), log(CURVE + 1e-7 * 1.035**STEPS), True, "init-recorder"),
        (log(), log(CURVE + 2e-5 * STEPS), True, "drift"),
        (log(digits=9), log(CURVE + 2e-6, digits=9), True, "may be rounding"),
        (log(), log(CURVE + 1e-4), True, "last digit"),
        (log(), log(CURVE[:399]), False, "port stops at step 398"),
        (log(CURVE[:250], STEPS[:250:50]), log(), False, "reference stops at step 200"),
        (log(), log(steps=STEPS[200:]), False, "port begins at step 200"),
        (log(), column(CURVE[:200]), False, "port stops"),
        (log(CURVE[:1]), log(CURVE[:1]), True, "one value"),
        (log(broken(50)), log(broken(50)), True, "both losses stop being finite"),
        (log(broken(50, math.inf)), log(broken(51, math.inf)), True, "both"),
        (log(broken(0)), log(broken(0)), True, "finite"),
        (log(broken(399)), log(steps=STEPS[::100]), True, "not finite on line 400"),
        (log(), log() + "loss: nan\n", True, "not finite on line 401"),
        (log(steps=STEPS[::100]), log(steps=STEPS[99::100], first=1), True, "same steps"),
        (log(steps=STEPS[::100]), log(steps=[0, 99, 199, 299], first=1), True, "same steps"),
        (log(), by_epoch([0.9, 0.5, 0.3, 0.2]), True, "count in different ways"),
        (log(CURVE[:350]), epochs(CURVE[:350], every=30), True, "how long its epochs are"),
        (log(CURVE[:4]), log(np.repeat(CURVE[:4], 100), STEPS[::100]), True, "stops"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_inconclusive(reference, port, same_start, words):
    result = verdict(reference, port, same_start)
    assert result.outcome == "inconclusive"
    assert words in " ".join([result.summary, *result.notes])


@pytest.mark.parametrize(
    ("port", "hint"),
    [
        (CURVE * 4, "constant factor of 4"),
        (CURVE + 0.25, "plus a constant 0.25"),
        (CURVE[1:], "shift of one step, with the port ahead"),
        (np.full(400, 0.6931), "port's curve is flat"),
        (32 * CURVE * 0.9**STEPS, "first loss is larger by a factor of 32"),
        (CURVE[::-1], None),
    ],
)
def test_hints(port, hint):
    hints = [note for note in verdict(log(), log(port)).notes if note.startswith("hint")]
    assert [hint in note for note in hints] == [True] if hint else not hints


def test_a_value_on_the_edge_may_round_either_way():
    port = CURVE.round(4)
    port[7] += 1e-4
    result = verdict(log(), log(port))
    assert result.outcome == "equivalent"
    assert "1 that rounded the other way" in result.summary


def test_values_without_a_partner_are_reported():
    result = verdict(log(), log(steps=STEPS[::100]))
    assert "396 of the reference's 400 values" in result.not_checked[1]
    assert (len(result.reference.losses), result.port.steps.tolist()) == (400, [0, 100, 200, 300])


def test_flat_curves_agree_with_a_warning():
    result = verdict(log([0.6931] * 9), log([0.6931] * 9))
    assert (result.outcome, result.learned) == ("equivalent", False)
    assert "neither run learned" in result.warnings[0]


@pytest.mark.parametrize(
    ("start", "name"),
    [
        ([0.6931], "ln 2"),
        ([0.6934], "ln 2"),
        ([0.6931, 0.6930, 0.6928], "ln 2"),
        ([2.3026], "ln 10"),
        ([4.1744], "ln 65"),
        ([10.8249], "ln 502"),
        ([22.1807], "32 × ln 2"),
        ([0.25], "0.25"),
        ([1.0], "1"),
    ],
)
def test_a_loss_that_any_untrained_model_has_is_no_evidence_of_one_start(start, name):
    reference, port = (log([*start, start[0] * it, start[0] * it**2]) for it in (0.97, 0.9))
    result = verdict(reference, port)
    assert result.outcome == "inconclusive"
    assert f"only near {name}" in result.summary
    assert verdict(reference, port, same_start=True).outcome == "diverged"


def test_runs_that_leave_ln_2_together_had_one_start():
    result = verdict(log([0.6931, 0.6012, 0.5523]), log([0.6931, 0.6012, 0.4321]))
    assert result.outcome == "diverged"


def test_one_first_value_of_few_digits_may_match_by_chance():
    result = verdict(log([1.209, 1.336], digits=3), log([1.209, 1.22], digits=3))
    assert result.outcome == "inconclusive"


FALLING = np.geomspace(0.42, 0.07, 20)


@pytest.mark.parametrize(
    ("reference", "port"),
    [
        (log(FALLING), log(FALLING, digits=0)),
        (log(FALLING, digits=0), log(FALLING, digits=0)),
        (log(FALLING), log(FALLING, digits=1)),
        (log(np.full(20, 0.42)), log(FALLING, digits=0)),
        (log([23, *FALLING]), log([23, *FALLING], digits=0)),
        (log(np.linspace(2.304, 2.296, 20)), log(np.full(20, 2.3), digits=2)),
    ],
    ids=range(6),
)
def test_digits_that_hide_the_curve_s_movement_are_inconclusive(reference, port):
    for result in (verdict(reference, port, True), verdict(port, reference)):
        assert result.outcome == "inconclusive"
        assert "too few digits" in result.summary


def test_digits_that_show_the_curve_are_enough_even_if_it_ends_in_zeros():
    assert verdict(log(FALLING), log(FALLING, digits=2)).outcome == "equivalent"
    converged = [0.6931, 0.1234, *[0] * 98]
    assert verdict(log(converged), log(converged)).outcome == "equivalent"


def test_a_lone_zero_has_the_digits_of_its_neighbours():
    port = log([0.62, 0.53]) + "iter 2: Loss=0\n"
    assert verdict(log([0.62, 0.53, 0.45]), port).outcome == "diverged"


def test_a_bar_that_skips_steps_never_diverges():
    bar = "".join(
        f"\r 1%|█| {step}/400 [00:00<00:01, 9.1it/s, loss={CURVE[step - 3]:.4f}]"
        for step in range(5, 400, 7)
    )
    assert verdict(log(), bar, same_start=True).outcome == "inconclusive"
