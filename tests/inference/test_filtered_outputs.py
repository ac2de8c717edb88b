"""Outputs whose length depends on values: the boxes whose scores pass a threshold."""

import numpy as np
import pytest

import interop

pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import torch
from torch import nn

from tests.inference.test_free_axes import cause, exported
from tests.torch.modules import normal, seeded

X = normal(3000, 8)


class Detector(nn.Module):
    def __init__(self, threshold=0.5, scale=1.0):
        super().__init__()
        self.boxes, self.scores = nn.Linear(8, 4), nn.Sequential(nn.Linear(8, 1), nn.Sigmoid())
        self.threshold, self.scale = threshold, scale

    def forward(self, x):
        scores = self.scores(x)[:, 0]
        kept = scores > self.threshold
        return self.scale * self.boxes(x)[kept], scores[kept]


def detector(*args, **options):
    return seeded(lambda: Detector(*args, **options))


def recorded(folder, port, *batches, precision="float32", watch=False):
    half = torch.autocast("cpu", dtype=torch.float16, enabled=precision == "float16")
    with interop.Recorder(folder / "port.run", precision=precision) as recorder, half:
        if watch:
            recorder.watch(port)
        for batch in batches:
            recorder.predict(batch, port(torch.tensor(batch)))
    return folder / "port.run"


@pytest.mark.parametrize("save", [recorded, exported])
@pytest.mark.parametrize(
    ("own", "ports", "result"),
    [(1, 1, None), (1, 0.5, "output-shape-differs"), (0.5, 1, "output-shape-differs")],
)
def test_empty_outputs(tmp_path, save, own, ports, result):
    verdict = interop.check(save(tmp_path, detector(ports), X[:32]), detector(own), data=X[:32])
    if result:
        assert cause(verdict) == result
    else:
        assert verdict.outcome == "inconclusive" and "empty in every batch" in verdict.summary


def test_an_empty_batch_beside_others_agrees(tmp_path):
    model = detector()
    rejected = X[model.scores(torch.tensor(X))[:, 0].detach().numpy() < 0.4]
    run = recorded(tmp_path, model, rejected[:8], X[:32], watch=True)
    verdict = interop.check(run, model)
    assert verdict.agrees and not any("match none" in phrase for phrase in verdict.not_checked)


def test_an_empty_output_of_another_width_diverges(tmp_path):
    with interop.Recorder(tmp_path / "port.run") as recorder:
        recorder.predict(X[:8], (np.zeros((0, 5)), np.zeros(0)))
    assert cause(interop.check(tmp_path / "port.run", detector(1))) == "output-shape-differs"


def test_scores_within_rounding_of_the_threshold_leave_it_open(tmp_path):
    run = recorded(tmp_path, detector(), X, precision="float16")
    verdict = interop.check(run, detector())
    assert verdict.outcome == "inconclusive" and "record the layer" in verdict.summary


def test_recorded_scores_settle_it(tmp_path):
    run = recorded(tmp_path, detector(), X, precision="float16", watch=True)
    assert interop.check(run, detector()).agrees


def test_one_item_gained_and_one_lost_leave_it_open(tmp_path):
    model = detector()
    with torch.no_grad():
        scores, boxes = model.scores(torch.tensor(X))[:, 0], model.boxes(torch.tensor(X))
    kept = scores > 0.5
    order = scores.argsort()
    edge = int((~kept).sum())
    kept[order[edge - 1 : edge + 1]] = torch.tensor([True, False])
    with interop.Recorder(tmp_path / "port.run", precision="float16") as recorder:
        recorder.predict(X, (boxes[kept], scores[kept]))
    assert interop.check(tmp_path / "port.run", model).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("port", "precision"),
    [
        ({"threshold": 0.51}, "float16"),
        ({"threshold": 0.501}, "float32"),
        ({"scale": 1.1}, "float16"),
        ({"scale": 1.001}, "float32"),
    ],
)
def test_another_threshold_or_other_boxes_diverge(tmp_path, port, precision):
    run = recorded(tmp_path, detector(**port), X, precision=precision)
    assert interop.check(run, detector()).outcome == "diverged"
