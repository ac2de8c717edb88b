"""PyTorch models, which need example inputs."""

from pathlib import Path

import numpy as np
import pytest

from interop.onnx_tools import runtime

pytest.importorskip("torch")

MODELS = """
from collections import OrderedDict
import torch
from torch import nn

def convnet():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(24, 5),
    )
    model(torch.randn(8, 3, 8, 12))
    return model

class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(9, 4), nn.Linear(4, 2)

    def forward(self, ids, mask):
        pooled = (self.words(ids) * mask[..., None]).sum(1)
        return {"logits": self.head(pooled), "pooled": pooled}

class Odd(nn.Module):
    def forward(self, x):
        return torch.special.i0(x)

def odd():
    return nn.Sequential(OrderedDict(bessel=Odd()))

class Asinh(nn.Module):
    def forward(self, x):
        return torch.asinh(x)

def asinh():
    return nn.Sequential(nn.Flatten(), nn.Linear(288, 3), Asinh())
"""


@pytest.fixture(autouse=True)
def _files(_offline_in_a_new_folder):
    Path("model.py").write_text(MODELS)
    np.savez("images.npz", x=np.random.RandomState(0).uniform(size=(3, 3, 8, 12)))


def test_a_convnet_with_channels_first(tfmirror):
    flags = ("--to", "out", "--targets", "onnx,ort,mps", "--json")
    assert "give a few with --data" in tfmirror("export", "model.py:convnet", *flags).err
    done = tfmirror("export", "model.py:convnet", "--data", "images.npz", *flags)
    assert (done.code, done.err) == (0, "")
    assert [result for _, result in done.results] == [*["verified"] * 2, *["simulated"] * 2]
    assert done.json["rows"] == {"training": 3, "seeded": 8}


def test_named_inputs_and_outputs(tfmirror):
    ids = np.arange(9).reshape(3, 3)
    np.savez("text.npz", **{"x/ids": ids, "x/mask": ids % 2})
    done = tfmirror(
        "export", "model.py:Text", "--data", "text.npz", "--to", "out", "--targets", "onnx"
    )
    assert (done.code, done.err) == (0, "")
    got = runtime.run(Path("out/model.onnx").read_bytes(), {"ids": ids[:1], "mask": ids[:1]})
    assert {name: it.shape for name, it in got.items()} == {"logits": (1, 2), "pooled": (1, 4)}


def test_the_layer_that_cannot_be_converted_is_named(tfmirror, monkeypatch):
    monkeypatch.setattr("interop.export.convert.torch.find_spec", lambda name: None)
    done = tfmirror("export", "model.py:odd", "--data", "images.npz", "--to", "out")
    assert done.code == 2 and len(done.err.splitlines()) == 1 and "bessel" in done.err


def test_what_the_tracer_lacks_goes_through_onnxscript(tfmirror, monkeypatch):
    pytest.importorskip("onnxscript")
    command = ("export", "model.py:asinh", "--data", "images.npz", "--targets", "onnx", "--json")
    done = tfmirror(*command, "--to", "out")
    assert (done.code, done.err) == (0, "")
    assert [result for _, result in done.results] == ["verified"]

    monkeypatch.setattr("interop.export.convert.torch.find_spec", lambda name: None)
    assert tfmirror(*command, "--to", "without").code == 2
