"""A port must give each of the model's outputs, in its shape. This holds for runs and files."""

import json

import numpy as np
import pytest

import interop
from interop.cli import main

torch = pytest.importorskip("torch")

X = np.random.default_rng(0).standard_normal((32, 6), "float32")


class Heads(torch.nn.Module):
    """`give` makes what it returns of three heads: `boxes`, and two of one size."""

    def __init__(self, give=lambda boxes, scores, ages: {"boxes": boxes, "scores": scores}):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.give = torch.nn.Linear(6, 8), give
        self.boxes, self.scores, self.ages = (torch.nn.Linear(8, width) for width in (12, 5, 5))

    def forward(self, x):
        hidden = self.body(x).tanh()
        boxes = self.boxes(hidden).reshape(-1, 3, 4)
        return self.give(boxes, self.scores(hidden).sigmoid(), self.ages(hidden))


def as_run(folder, port):
    with interop.Recorder(folder / "port.run") as recorder:
        recorder.predict(X, port(torch.tensor(X)))
    return folder / "port.run"


def as_file(folder, port):
    pytest.importorskip("onnxruntime")
    with pytest.warns(DeprecationWarning):
        torch.onnx.export(port, (torch.tensor(X),), folder / "port.onnx", dynamo=False)
    return folder / "port.onnx"


@pytest.fixture(params=[as_run, as_file])
def check(request, tmp_path):
    def run(give, model=None, **options):
        port = request.param(tmp_path, Heads(give))
        return interop.check(port, model or Heads(), data=X, **options)

    return run


def fault(verdict):
    assert verdict.outcome == "diverged", str(verdict)
    at = verdict.finding.divergence
    return at.stage, at.tensor, verdict.finding.cause.id


@pytest.mark.parametrize(
    ("give", "output", "cause"),
    [
        (lambda boxes, scores, _: boxes, "scores", "output-missing"),
        (lambda boxes, scores, _: scores, "boxes", "output-missing"),
        (lambda boxes, scores, _: (boxes, *scores.logit().split(3, 1)), "scores", "output-missing"),
        (
            lambda boxes, scores, _: (boxes, scores.reshape(16, 10)),
            "scores",
            "output-shape-differs",
        ),
        (
            lambda boxes, scores, _: (boxes.reshape(32, 2, 6), scores),
            "boxes",
            "output-shape-differs",
        ),
        (lambda boxes, scores, _: (boxes, scores[:, :4]), "scores", "output-shape-differs"),
        (lambda boxes, scores, _: (boxes[:1], scores[:1]), "boxes", "output-shape-differs"),
    ],
)
def test_a_missing_or_misshapen_output_is_named(check, give, output, cause):
    verdict = check(give)
    assert fault(verdict) == ("output", output, cause)
    assert verdict.finding.cause.summary in " ".join(str(verdict).split())


def test_a_lone_output_that_is_split_is_missing(check):
    model = Heads(lambda boxes, scores, _: scores)
    verdict = check(lambda boxes, scores, _: scores.split(3, 1), model)
    assert fault(verdict) == ("output", None, "output-missing")


def test_a_reshape_is_no_transpose(check):
    assert not check(lambda boxes, scores, _: (boxes, scores.reshape(5, 32))).agrees


@pytest.mark.parametrize(
    "layout",
    [
        lambda boxes: boxes.transpose(1, 2),
        lambda boxes: boxes.transpose(0, 1),
        lambda boxes: boxes.flatten(1),
        lambda boxes: boxes.flatten(0, 1),
    ],
)
def test_another_layout_agrees_and_is_reported(check, layout):
    verdict = check(lambda boxes, scores, _: (layout(boxes), scores[:, None]))
    (warning,) = verdict.warnings
    assert verdict.agrees and "output 'boxes' has another layout" in warning


def test_a_flat_array_is_reported_only_in_a_file(tmp_path):
    port = Heads(lambda boxes, scores, _: (boxes.flatten(), scores))
    for save, warnings in ((as_run, 0), (as_file, 1)):
        verdict = interop.check(save(tmp_path, port), Heads(), data=X)
        assert (verdict.outcome, len(verdict.warnings)) == ("equivalent", warnings)


@pytest.mark.parametrize("outputs", ["scores", ["scores"], [1]])
def test_the_user_may_choose_outputs(check, outputs):
    verdict = check(lambda boxes, scores, _: scores, outputs=outputs)
    assert verdict.agrees
    assert "the output 'boxes', which --outputs leaves out" in verdict.not_checked


def test_a_chosen_output_is_not_taken_for_another_of_its_size(check):
    model = Heads(lambda *heads: heads)
    assert not check(lambda boxes, scores, ages: scores, model, outputs=[2]).agrees


def test_of_two_heads_of_one_size_the_missing_one_is_named(check):
    model = Heads(lambda *heads: heads)
    verdict = check(lambda boxes, scores, ages: (boxes, ages), model)
    assert fault(verdict) == ("output", "1", "output-missing")


def test_an_extra_output_is_no_fault(check):
    assert check(lambda boxes, scores, ages: (boxes, ages, scores)).agrees


def test_an_extra_output_does_not_hide_a_swap(check):
    model = Heads(lambda boxes, scores, ages: (scores, ages))
    assert not check(lambda boxes, scores, ages: (ages, scores, boxes), model).agrees


def with_side_outputs(boxes, scores, ages):
    return {"logits": scores, "pooler_output": ages, "hidden_states": (boxes, 2 * boxes)}


def test_side_outputs_may_be_left_out(check):
    assert check(lambda boxes, scores, _: scores, Heads(with_side_outputs)).agrees


def test_a_side_output_that_is_given_is_checked(check):
    verdict = check(lambda boxes, scores, ages: (scores, ages + 1), Heads(with_side_outputs))
    assert verdict.outcome == "diverged"


def test_side_outputs_may_be_chosen(check):
    model = Heads(with_side_outputs)
    verdict = check(lambda boxes, *_: boxes, model, outputs=["hidden_states"])
    assert fault(verdict) == ("output", "hidden_states.1", "output-missing")


@pytest.mark.parametrize("outputs", [["score"], [2], [], [None], 1.5])
def test_a_wrong_choice_is_refused(tmp_path, outputs):
    with pytest.raises(interop.TfmirrorError, match=r"has 'boxes' and 'scores'|outputs must name"):
        interop.check(as_run(tmp_path, Heads()), Heads(), outputs=outputs)


def test_the_flag(tmp_path, capsys):
    run = as_run(tmp_path, Heads(lambda boxes, scores, _: scores))
    (tmp_path / "model.py").write_text(f"from {__name__} import Heads")
    command = ["check", str(run), "--model", f"{tmp_path}/model.py:Heads", "--json"]
    assert main([*command, "--outputs", "boxes,scores", "--html", f"{tmp_path}/report.html"]) == 1
    assert json.loads(capsys.readouterr().out)["cause"]["id"] == "output-missing"
    assert main([*command, "--outputs", "scores"]) == 0
