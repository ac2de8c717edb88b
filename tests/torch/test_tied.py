"""A port's tensor that the model has no place for, and that starts equal to another."""

import pytest
import torch
from torch import nn

import interop
from tests.torch.training import assert_equivalent, found, parts, train


def tied():
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    model[2].weight = model[0].weight
    return model


def untied():
    model = tied()
    model[2].weight = nn.Parameter(model[0].weight.detach().clone())
    return model


def with_a_spare():
    model = tied()
    model[2].spare = nn.Parameter(model[0].weight.detach().clone())
    return model


def test_a_copy_that_stays_equal_is_tied(tmp_path):
    verdict = interop.check(train(tmp_path, parts(tied)), **parts(tied))
    assert_equivalent(verdict)
    assert any("ties 2.weight to 0.weight" in note for note in verdict.notes)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize(("port", "extra"), [(untied, "2.weight"), (with_a_spare, "2.spare")])
def test_one_that_parts_from_its_twin_is_named(port, extra, steps, tmp_path):
    verdict = interop.check(train(tmp_path, parts(port), steps=steps), **parts(tied))
    assert found(verdict) == ("update", "weights-untied")
    assert (verdict.finding.divergence.step, verdict.finding.divergence.tensor) == (0, extra)


def test_a_copy_that_differs_only_in_the_final_weights(tmp_path):
    port = parts(tied)
    final = port["model"].state_dict

    def state_dict():
        calls.append(1)
        return final() | ({"2.weight": torch.zeros(4, 4)} if len(calls) > 3 else {})

    calls = []
    port["model"].state_dict = state_dict
    verdict = interop.check(train(tmp_path, port), **parts(tied))
    assert (*found(verdict), verdict.finding.divergence.step) == ("update", "weights-untied", 2)


@pytest.mark.parametrize("extra", [None, "2.weight", "2.spare"])
def test_in_inference_only_the_models_own_ties_are_accepted(extra, tmp_path):
    model, x = parts(tied)["model"], torch.ones(2, 4).cumsum(0)
    others = {"2.weight": model[0].weight + 1, "2.spare": model[0].bias}
    weights = model.state_dict() | ({extra: others[extra]} if extra else {})
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(x, model(x), weights=weights)
    if extra is None:
        assert_equivalent(interop.check(tmp_path, model))
    else:
        with pytest.raises(interop.TfmirrorError, match=f"has nothing for .*'{extra}'"):
            interop.check(tmp_path, model)
