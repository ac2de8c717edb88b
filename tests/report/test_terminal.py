import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from interop.base.remarks import Note, Unchecked
from interop.base.verdict import Mismatch
from interop.report import terminal, wording
from interop.text.printable import printable
from tests.report import verdicts


def rows(verdict, losses="usual"):
    lines = terminal.render(verdict, losses=losses).splitlines()
    return {int(line.split()[0]): line.split()[1:] for line in lines if re.match(r" *\d+  ", line)}


@pytest.mark.parametrize("shape", verdicts.SHAPES)
def test_the_last_line_is_the_verdict_and_nothing_can_steer_the_terminal(shape):
    verdict = verdicts.SHAPES[shape]()
    lines = terminal.render(verdict).split("\n")
    assert all(line.isprintable() for line in lines)
    assert lines[-1].startswith(f"{verdict.outcome}: ")
    assert all(printable(name) in lines[-1] for name in verdict.engines)


def test_the_default_hundred_iterations_are_shown_whole():
    verdict = verdicts.agreeing(100)
    shown = rows(verdict)
    assert list(shown) == list(range(100))
    for step, (reference, port, difference) in shown.items():
        expected, actual = float(verdict.reference.losses[step]), float(verdict.port.losses[step])
        assert (float(reference), float(port)) == pytest.approx((expected, actual), abs=5e-9)
        assert float(difference) == pytest.approx(actual - expected, rel=0.05, abs=0)


@pytest.mark.parametrize("step", [0, 7, 54_321, 99_999])
def test_a_long_run_is_shortened_but_shows_the_steps_round_a_divergence(step):
    shown = rows(verdicts.diverged(100_000, step))
    assert len(shown) < 30
    assert {0, max(step - 3, 0), step, min(step + 3, 99_999), 99_999} <= set(shown)
    assert [n for n, cells in shown.items() if "<-" in cells] == [step]


def test_few_rows_are_the_ends_and_those_round_a_divergence():
    assert list(rows(verdicts.agreeing(100), "few")) == [*range(5), *range(95, 100)]
    shown = rows(verdicts.diverged(100, 50), "few")
    assert list(shown) == [*range(5), *range(47, 54), *range(95, 100)]
    assert list(rows(verdicts.agreeing(2), "few")) == [0, 1]
    assert {100, 200} <= set(rows(verdicts.from_logs(), "few"))


def test_a_long_run_shows_where_it_overflows():
    shown = rows(verdicts.overflowing())
    assert np.isfinite(float(shown[639][0]))
    assert (shown[640], shown[642]) == (["inf", "inf", "nan"], ["nan", "nan", "nan"])


def test_logs_are_lined_up_by_step_with_the_digits_that_they_printed():
    shown = rows(verdicts.from_logs())
    assert shown[100] == ["0.0041", "0.0041", "0"]
    assert shown[1] == ["0.6787", "-", "-"]


def test_a_finding_gives_the_place_the_mismatch_and_the_cause():
    assert terminal.render(verdicts.diverged(), losses="none").splitlines()[:8] == [
        "first divergence: step 3, stage update, tensor hidden/kernel",
        "  mismatched elements:  2 of 3 (66.7%)",
        "  worst at index:       (0, 1)",
        "  reference:            0.125",
        "  port:                 0.25",
        "  difference:           0.125 (up to 3e-08 allowed)",
        "cause: learning-rate-differs: the port steps with 0.01",
        "  the run cannot tell this from: gradient-scaled",
    ]


def test_values_that_differ_never_read_the_same():
    cells = dict(wording.mismatch_rows(Mismatch(1, 1, (), 0.1, 0.1 + 1e-15, 0.0)))
    assert cells["reference"] != cells["port"]


def test_what_follows_another_start_and_what_was_not_checked_are_shown():
    verdict = verdicts.diverged(
        after_start=verdicts.finding(9), remarks=(Note("more-digits"), Unchecked("start"))
    )
    text = terminal.render(verdict)
    assert "apart from the start, first divergence: step 9" in text
    assert "\nnote: print the losses with more digits\n" in text
    assert "\nnot checked: the starting weights\n" in text
    assert "not checked" not in terminal.render(verdicts.agreeing())


def test_the_matching_is_shown_only_where_the_port_differs_and_kanji_take_two_cells():
    assert "matched" not in terminal.render(verdicts.agreeing())
    assert terminal.render(verdicts.named(verdicts.JAPANESE), losses="none").splitlines()[:3] == [
        "model's tensor  shape   port's tensor  shape   matched",
        "hidden/kernel   (1, 3)  隠れ層/重み    (3, 1)  by order, outputs first",
        "隠れ層/重み     (3,)    b              (3,)    by order",
    ]


@given(st.lists(st.floats(), max_size=120), st.lists(st.floats(), max_size=120))
def test_any_two_curves_are_shown_to_four_digits_or_better(reference, port):
    for step, cells in rows(verdicts.with_curves(reference, port)).items():
        for losses, cell in zip((reference, port), cells, strict=False):
            if step < len(losses):
                assert float(cell) == pytest.approx(losses[step], rel=1e-4, abs=0, nan_ok=True)
            else:
                assert cell == "-"
