"""What a model adds to the check of a program: its outputs' form, effects, and unfinished ports."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
import onnx.parser
import pytest
import torch
from torch import nn

import interop
from interop.inference import half_written

X = np.random.default_rng(0).normal(size=(3, 2, 4, 5)).astype(np.float32)


def record(folder, *predictions):
    with interop.Recorder(folder / "port.run", overwrite=True) as recorder:
        for prediction in predictions:
            recorder.predict(**prediction)
    return folder / "port.run"


class Maps(NamedTuple):
    mask: torch.Tensor
    note: str


@dataclass(frozen=True)
class Result:
    maps: Maps
    scores: torch.Tensor


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv = nn.Conv2d(2, 3, 1).requires_grad_(False)

    def forward(self, x):
        mask = self.conv(x)
        return Result(Maps(mask, "kept"), mask.amax((2, 3)))


RESULT = Heads()(torch.tensor(X))
MASK, SCORES = RESULT.maps.mask.numpy(), RESULT.scores.numpy()
CLASSES = MASK.argmax(1)


def classes(outputs, inputs):
    assert (type(outputs), outputs.maps.note, outputs.scores.shape) == (Result, "kept", (3, 3))
    assert torch.equal(inputs, torch.tensor(X))
    return outputs.maps.mask.argmax(dim=1)


@pytest.mark.parametrize(
    ("outputs", "chosen"),
    [
        ([MASK.ravel(), SCORES.ravel()], None),
        ({"pixels": MASK.transpose(0, 2, 3, 1), "best": SCORES.astype(float)}, None),
        (MASK, "maps.mask"),
        (SCORES, "scores"),
    ],
)
def test_a_postprocess_gets_what_the_model_takes_and_returns(tmp_path, outputs, chosen):
    inputs = X.transpose(0, 2, 3, 1)
    run = record(tmp_path, {"inputs": inputs, "outputs": outputs, "answers": CLASSES})
    verdict = interop.check(run, Heads(), postprocess=classes, outputs=chosen)
    assert verdict.agrees, verdict
    assert "postprocess" in verdict.checked_stages


def test_a_postprocess_is_judged_from_the_ports_own_outputs(tmp_path):
    for answers, faults in (((-MASK).argmax(1), 0), (CLASSES, 1)):
        prediction = {"inputs": X, "outputs": [-MASK, SCORES], "answers": answers}
        verdict = interop.check(record(tmp_path, prediction), Heads(), postprocess=classes)
        assert verdict.finding.divergence.stage == "output"
        assert len(verdict.pipeline_faults) == faults


@pytest.mark.parametrize("outputs", [[MASK, SCORES[:, :2]], [MASK[:, 0], SCORES], np.ones(7)])
def test_a_misshapen_output_is_a_fault_and_no_refusal(tmp_path, outputs):
    run = record(tmp_path, {"inputs": X, "outputs": outputs, "answers": CLASSES})
    verdict = interop.check(run, Heads(), postprocess=classes)
    assert verdict.finding.cause.id in ("output-shape-differs", "output-missing")
    assert "postprocess" not in verdict.checked_stages
    assert any("the answers of 1 batch" in line for line in verdict.not_checked)
    if len(outputs[0].shape) == 4:  # The reference's own outputs show that this one is broken.
        with pytest.raises(interop.TfmirrorError, match="postprocess fails: division by zero"):
            interop.check(run, Heads(), postprocess=lambda outputs: 1 / 0)


def test_a_postprocess_costs_one_pass_of_the_model_a_batch(tmp_path):
    prediction = {"inputs": X, "outputs": [MASK, SCORES], "answers": CLASSES[::-1]}
    run, model, passes = record(tmp_path, prediction, prediction), Heads(), []
    model.register_forward_hook(lambda *_: passes.append(1))
    interop.check(run, model)
    without = len(passes)
    assert interop.check(run, model, postprocess=classes).pipeline_faults
    assert len(passes) - 2 * without == 2


def test_an_onnx_model_gives_arrays_and_its_lone_output_has_its_name(tmp_path):
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[N,2,4,5] x) => (float[N,2,4,5] y)'
    onnx.save(onnx.parser.parse_model(text + "{ y = Neg(x) }"), model := tmp_path / "model.onnx")
    run = record(tmp_path, {"inputs": X, "outputs": -X.ravel(), "answers": X.argmin(1)})
    assert interop.check(run, model, postprocess=lambda y: y.argmax(1), outputs="y").agrees
    with pytest.raises(interop.TfmirrorError, match="no output 'logits'; it has 'y'"):
        interop.check(run, model, outputs="logits")
    with pytest.raises(interop.TfmirrorError, match="it has one only, without a name"):
        interop.check(run, nn.Tanh(), outputs="logits")
    np.savez(tmp_path / "data.npz", inputs=X)
    with pytest.raises(interop.TfmirrorError, match=r"not 'x'; .*\(file, x=x\)"):
        interop.check(run, model, data=tmp_path / "data.npz")


def test_a_keras_model_gives_its_own_tensors(tmp_path):
    import keras
    import tensorflow as tf

    x = keras.Input(X.shape[1:])
    model = keras.Model(x, {"low": -x, "high": keras.layers.ReLU()(x)})

    def postprocess(outputs, inputs):
        assert tf.is_tensor(outputs["low"]) and tf.is_tensor(inputs)
        return tf.argmax(outputs["high"] - outputs["low"], 1)

    outputs = {"high": np.maximum(X, 0).ravel(), "low": -X}
    run = record(tmp_path, {"inputs": X, "outputs": outputs, "answers": X.argmax(1)})
    assert interop.check(run, model, postprocess=postprocess).agrees


def test_the_network_is_not_blamed_for_inputs_whose_sides_are_swapped(tmp_path):
    (file := tmp_path / "rows.bin").write_bytes(b"?")
    swapped = X[:1].swapaxes(2, 3)
    prediction = {"inputs": swapped, "outputs": Heads()(torch.tensor(swapped)), "sources": [file]}
    verdict = interop.check(record(tmp_path, prediction), Heads(), preprocess=lambda _: X[:1])
    assert verdict.finding.divergence.stage == "preprocess"
    assert verdict.shares["output"].max() < 1


class Counter(nn.Module):
    """Its class is the commonest id that the mask shows. Types come last, and are optional."""

    def forward(self, ids, mask=None, types=None):
        assert ids.shape[0] == 1 and mask.all() and not types.any()
        return {"logits": nn.functional.one_hot(ids, 10).sum(1).float()}


def tokenize(texts):
    ids = np.array([[int(digit) for digit in text.ljust(4, "0")] for text in texts])
    return {"ids": ids, "types": 0 * ids, "mask": np.sign(ids)}


def effect(folder, texts, wrong):
    inputs = tokenize(texts)
    port = [wrong(inputs["ids"]) * inputs["mask"], inputs["mask"]]
    run = record(folder, {"inputs": port, "sources": texts})
    return interop.check(run, Counter(), preprocess=tokenize).to_dict()["pipeline_faults"][0][
        "effect"
    ]


def test_an_effect_says_how_many_sources_it_tried(tmp_path):
    texts = [f"{a}{a}{b}" for a in range(1, 5) for b in range(1, 6)]
    assert effect(tmp_path, texts, lambda ids: ids + 1) == (
        "the top class changes for 16 of 16 texts "
        "(tried on 16 of the 20 texts with this difference)"
    )


def test_that_the_model_refuses_the_inputs_is_an_effect(tmp_path):
    said = effect(tmp_path, ["112", "39"], lambda ids: ids + 1)
    assert "the reference refuses these inputs for 1 of 2 texts: Class values" in said


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.norm = nn.Linear(16, 16), nn.LayerNorm(16, eps=1e-3)

    def forward(self, x):
        return self.norm(x + self.dense(x))


torch.manual_seed(0)
DEEP = nn.Sequential(*(Residual() for _ in range(12))).requires_grad_(False)
ROWS = torch.randn(6, 16)
FIRST = DEEP[0](ROWS)
DENSE = DEEP[1].dense(FIRST)


def so_far(folder, **layers):
    return interop.check(record(folder, {"inputs": ROWS, "layers": {"a": FIRST, **layers}}), DEEP)


def test_a_half_written_port_is_told_what_comes_next(tmp_path):
    verdict = so_far(tmp_path, b=DENSE)
    assert (verdict.outcome, verdict.to_dict()["agrees_through"]) == ("inconclusive", "1.dense")
    assert "Next is 1: residual sum (inside Residual), from (6, 16) and (6, 16)" in verdict.summary
    assert so_far(tmp_path, b=DENSE, c=FIRST + DENSE).summary.endswith(
        "Next is 1.norm (LayerNorm, epsilon 0.001), from (6, 16) to (6, 16), with 1.norm.weight "
        "(16,) and 1.norm.bias (16,)"
    )
    assert "record the outputs" in so_far(tmp_path, end=DEEP(ROWS)).summary


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (DENSE - DEEP[1].dense.bias, "bias-missing"),
        (DENSE * (1 + 0.3 * torch.randn(6, 16)), "unknown"),
    ],
)
def test_its_last_layer_is_named_if_it_is_wrong(tmp_path, wrong, cause, monkeypatch):
    searched, up_to = [], half_written._up_to
    monkeypatch.setattr(half_written, "_up_to", lambda *a: searched.append(a[1].name) or up_to(*a))
    verdict = so_far(tmp_path, b=wrong)
    assert [(one.layer, one.cause.id) for one in verdict.wrong_layers] == [("1.dense", cause)]
    assert verdict.agrees_through is None
    assert int(searched[0].partition(".")[0]) < 8


def test_a_last_record_that_resembles_nothing_is_judged_by_its_name(tmp_path):
    noise = np.random.default_rng(0).normal(size=DENSE.shape)
    assert "no layer matches 'b'" in so_far(tmp_path, b=noise).summary
    [wrong] = so_far(tmp_path, **{"1": noise}).wrong_layers
    assert (wrong.port, wrong.span[0], wrong.layer) == ("1", "1.dense", "1.norm")


def test_a_last_activation_in_another_form_is_not_blamed_on_the_layer_before(tmp_path):
    model = nn.Sequential(DEEP[0].dense, nn.GELU(), DEEP[1].dense)
    layers = {"a": nn.functional.gelu(model[0](ROWS), approximate="tanh")}
    verdict = interop.check(record(tmp_path, {"inputs": ROWS, "layers": layers}), model)
    assert [(one.layer, one.cause.id) for one in verdict.wrong_layers] == [
        ("1", "activation-differs")
    ]


def test_a_value_inside_a_layer_is_no_wrong_layer(tmp_path):
    verdict = so_far(tmp_path, b=DENSE, residual=FIRST + DENSE)
    assert (verdict.outcome, verdict.agrees_through) == ("inconclusive", "1: residual sum")
    assert "no layer matches" not in verdict.summary


def test_records_that_match_nothing_show_nothing(tmp_path):
    run = record(tmp_path, {"inputs": ROWS, "layers": {"a": np.ones(5)}})
    document = interop.check(run, DEEP).to_dict()
    assert (document["doubt"], document["agrees_through"]) == ("no-layer-found", None)


def test_batches_keep_their_numbers_and_half_of_one_does_not_pass(tmp_path):
    bare, whole = {"inputs": ROWS}, {"inputs": ROWS, "outputs": DEEP(ROWS)}
    assert interop.check(record(tmp_path, bare, whole), DEEP).agrees
    wrong = whole | {"outputs": -DEEP(ROWS)}
    verdict = interop.check(record(tmp_path, bare, whole, bare, wrong), DEEP)
    assert verdict.finding.divergence.step == 3
    verdict = interop.check(record(tmp_path, whole, bare | {"layers": {"a": FIRST}}), DEEP)
    assert (verdict.to_dict()["doubt"], verdict.agrees_through) == ("some-without-outputs", None)
