import json

import numpy as np
import pytest

from interop.report import json_document
from tests.report import verdicts


def document(verdict):
    text = json_document.render(verdict)
    assert text.isascii()
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.parametrize("shape", verdicts.SHAPES)
def test_every_verdict_is_strict_json_that_gives_back_each_loss(shape):
    verdict = verdicts.SHAPES[shape]()
    found = document(verdict)
    assert found["engines"] == list(verdict.engines)
    for side in ("reference", "port"):
        losses = list(map(float, found["losses"][side]))
        np.testing.assert_array_equal(losses, getattr(verdict, side).losses)


@pytest.mark.parametrize(
    ("shape", "doubt"), [("agreeing", None), ("diverged", None), ("logs", "log-short")]
)
def test_only_an_inconclusive_verdict_has_a_doubt(shape, doubt):
    assert document(verdicts.SHAPES[shape]())["doubt"] == doubt


def test_the_public_keys():
    found = document(verdicts.diverged(5, after_start=verdicts.finding(4)))
    assert list(found) == [
        *("verdict", "summary", "doubt", "first_divergence", "cause", "mismatch", "after_start"),
        *("checked", "not_checked", "warnings", "notes", "learned", "engines", "bound_used"),
        "resolution",
        *("coverage", "arithmetic", "tensors", "versions", "losses", "loss_steps"),
        *("wrong_layers", "pipeline_faults", "agrees_through", "quantization", "layers"),
        *("precision", "agrees_at", "recorded_at"),
    ]
    assert found["verdict"] == "diverged"
    assert found["first_divergence"] == {"step": 3, "stage": "update", "tensor": "hidden/kernel"}
    assert found["cause"] == {
        "id": "learning-rate-differs",
        "summary": "the port steps with 0.01",
        "alternatives": ["gradient-scaled"],
    }
    assert found["mismatch"] == {
        "count": 2,
        "size": 3,
        "index": [0, 1],
        "expected": 0.125,
        "actual": 0.25,
        "limit": 3e-8,
    }
    assert found["after_start"]["first_divergence"]["step"] == 4
    stages = ["weights", "data", "loss", "gradient", "update"]
    assert found["checked"] == {"stages": stages, "steps": 5}
    assert list(found["tensors"][0]) == [
        *("name", "shape", "port_name", "port_shape", "matched_by", "outputs_first"),
        *("gradient_share", "update_share"),
    ]


def test_runs_that_agree_have_no_divergence_and_no_cause():
    found = document(verdicts.agreeing())
    assert {found[key] for key in ("first_divergence", "cause", "mismatch", "after_start")} == {
        None
    }


def test_non_finite_numbers_are_strings_and_an_unchecked_stage_has_no_share():
    found = document(verdicts.overflowing())
    assert found["losses"]["port"][640:643] == ["Infinity", "-Infinity", "NaN"]
    assert found["bound_used"] == {"loss": pytest.approx(0.41, abs=0.01), "gradient": "Infinity"}


def test_a_curve_with_its_own_steps_lists_them():
    steps = document(verdicts.from_logs())["loss_steps"]
    assert steps == {"reference": None, "port": [0, 100, 200, 300, 400, 500, 600]}
