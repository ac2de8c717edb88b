"""In a run that trains, each prediction belongs to the weights that the run had then."""

import copy

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import interop
from interop.runs import layout

pytest.importorskip("torch")

import torch
from torch import nn

from tests.torch.modules import normal
from tests.torch.training import classes, mlp, parts

X = torch.tensor(normal(8, 4, seed=9))
STALE = "prediction-weights-differ"
either_way = pytest.mark.parametrize("weights", [False, True])


def normalized():
    return nn.Sequential(nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 3))


def record(folder, script, *, build=mlp, weights=False, max_steps=None, state="before"):
    """Each letter of `script` is one thing that the port does.

    s, u: record a step, and make its update. f: finish with the final weights.
    p: predict. o: with the untrained model. r: with another random one. w: with a wrong layer.
    k: keep a copy of the model, for c to predict with.
    """
    port = parts(build)
    model, optimizer = port["model"], port["optimizer"]
    models = {"p": model, "o": copy.deepcopy(model), "r": build()}

    def held():
        return {name: values.clone() for name, values in model.state_dict().items()}

    with interop.Recorder(folder, max_steps=max_steps) as recorder:
        for place, action in enumerate(script):
            if action == "s":
                x, y = map(torch.tensor, classes(8, 4)(place))
                before = held()
                optimizer.zero_grad()
                loss = port["loss"](model.train()(x), y)
                loss.backward()
                gradients = {name: values.grad for name, values in model.named_parameters()}
                recorder.step(x, y, held() if state == "after" else before, loss, gradients)
            elif action == "u":
                optimizer.step()
            elif action == "f":
                recorder.finish(held())
            elif action == "k":
                models["c"] = copy.deepcopy(model)
            else:
                if action == "w":
                    models["w"] = copy.deepcopy(model)
                    models["w"][-2] = nn.ReLU()
                used = models[action].eval()
                recorder.predict(X, used(X), weights=used.state_dict() if weights else None)
    return folder


def check(run, build=mlp):
    return interop.check(run, **parts(build))


def without_times(run):
    """As earlier recorders wrote it."""
    for path in run.glob("predictions-*"):
        with safe_open(path, "numpy") as file:
            order = file.metadata()[layout.ORDER]
        save_file(load_file(path), path, {layout.ORDER: order})
    return run


@either_way
@pytest.mark.parametrize("script", ["sususupf", "psususuf", "psupsupsupf", "supsusu", "sususuppf"])
def test_a_right_port_agrees(tmp_path, script, weights):
    verdict = check(record(tmp_path, script, weights=weights))
    assert (verdict.outcome, verdict.checked_predictions) == ("equivalent", script.count("p"))


@either_way
@pytest.mark.parametrize("state", ["before", "after"])
def test_moving_averages_are_those_of_that_time(tmp_path, state, weights):
    run = record(tmp_path, "psupsupsupf", build=normalized, weights=weights, state=state)
    assert check(run, normalized).outcome == "equivalent"


@either_way
@pytest.mark.parametrize(
    ("script", "batch", "has"),
    [
        ("sususuof", 0, "the untrained weights"),
        ("sususuo", 0, "the untrained weights"),
        ("sususuopf", 0, "the untrained weights"),
        ("osusuosupf", 1, "the untrained weights"),
        ("suksusucf", 0, "the weights after 1 step"),
    ],
)
def test_earlier_weights_are_named(tmp_path, script, batch, has, weights):
    finding = check(record(tmp_path, script, weights=weights)).finding
    assert (finding.divergence.step, finding.divergence.stage) == (batch, "weights")
    assert finding.cause.id == STALE and has in finding.cause.summary


@pytest.mark.parametrize("script", ["sususurf", "sususur", "sursusuf"])
def test_a_fresh_model_does_not_pass_with_its_own_weights(tmp_path, script):
    assert check(record(tmp_path, script, weights=True)).finding.cause.id == STALE


@either_way
@pytest.mark.parametrize("script", ["sususuwf", "suwsusuf"])
def test_a_wrong_layer_is_named_with_the_trained_weights(tmp_path, script, weights):
    verdict = check(record(tmp_path, script, weights=weights))
    assert verdict.finding.cause.id == "activation-differs"


@either_way
@pytest.mark.parametrize(
    ("script", "outcome", "words"),
    [
        ("supsusususupf", "equivalent", ""),
        ("sususususuof", "diverged", "stage weights"),
        ("sususupsusuf", "inconclusive", "set max_steps"),
        ("sususususup", "inconclusive", "final weights"),
    ],
)
def test_after_max_steps(tmp_path, script, outcome, words, weights):
    verdict = check(record(tmp_path, script, weights=weights, max_steps=2))
    assert verdict.outcome == outcome and words in verdict.summary


def test_without_final_weights_only_recorded_ones_can_be_checked(tmp_path):
    assert check(record(tmp_path / "a", "sususupp", weights=True)).outcome == "equivalent"
    verdict = check(record(tmp_path / "b", "sususup"))
    assert verdict.outcome == "inconclusive" and "finish the run" in verdict.summary


@either_way
@pytest.mark.parametrize("build", [mlp, normalized])
def test_a_prediction_between_a_step_and_its_update_may_be_stale(tmp_path, build, weights):
    verdict = check(record(tmp_path, "sususpuf", build=build, weights=weights), build)
    assert verdict.outcome == "inconclusive" and "after its update" in verdict.summary


@either_way
@pytest.mark.parametrize(
    ("script", "max_steps", "outcome"),
    [
        ("sususupf", None, "equivalent"),
        ("sususupf", 2, "equivalent"),
        ("sususuof", None, "inconclusive"),
        ("sususuopf", None, "inconclusive"),
        ("supsusuf", None, "inconclusive"),
        ("sususupsusuf", 2, "inconclusive"),
        ("sususurf", None, "diverged"),
        ("sususuwf", None, "diverged"),
    ],
)
def test_a_run_that_does_not_say_when(tmp_path, script, max_steps, outcome, weights):
    run = without_times(record(tmp_path, script, weights=weights, max_steps=max_steps))
    assert check(run).outcome == outcome


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_a_port_in_half_precision_may_hold_its_weights_so(tmp_path, precision):
    model = parts()["model"]
    port = copy.deepcopy(model).to(getattr(torch, precision))
    for name, outcome in (("rounded", "equivalent"), ("moved", "diverged")):
        with interop.Recorder(tmp_path / name, precision=precision) as recorder:
            x = X.to(port[0].bias.dtype)
            recorder.predict(x, port(x), weights=port.state_dict())
        assert interop.check(tmp_path / name, model).outcome == outcome
        port[0].bias.data *= 1.02


def test_a_damaged_count_of_steps_is_refused(tmp_path):
    (path,) = record(tmp_path, "susupf").glob("predictions-*")
    metadata = {layout.ORDER: '["inputs", "outputs"]', layout.TRAINED_STEPS: "-1"}
    save_file(load_file(path), path, metadata)
    with pytest.raises(interop.TfmirrorError, match=r"is damaged: .* must be a count of steps"):
        check(tmp_path)
