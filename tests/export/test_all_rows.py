"""An export is run on all the data, and never passes over a branch on values."""

from pathlib import Path

import numpy as np
import pytest

from interop.export import further_rows, targets
from interop.export.exporter import open_source
from interop.export.verify import Verifier
from interop.frontends.keras_file import import_keras

pytest.importorskip("torch")

MODEL = """
import torch
from torch import nn

scripted = torch.jit.CompilationUnit('''
def largest(x):
    return x.abs().max()
''')

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.head = nn.Conv2d(2, 3, 2), nn.Linear(18, 2)

    def forward(self, x):
        {line}
        return self.head(self.conv(x).flatten(1))
"""
DATA = np.random.RandomState(0).uniform(1, 2, (100, 2, 4, 3)).astype(np.float32)


@pytest.fixture
def export(tfmirror):
    def run(line, data=DATA, targets="onnx", *flags):
        Path("model.py").write_text(MODEL.format(line=line))
        np.savez("data.npz", x=data)
        flags = ("--data", "data.npz", "--to", "out", "--targets", targets, *flags)
        return tfmirror("export", "model.py:Model", *flags)

    return run


@pytest.mark.parametrize("target", targets.NAMES)
def test_a_branch_that_few_rows_take_differs(request, export, target):
    if target == "web":
        request.getfixturevalue("web")
    data = DATA.copy()
    data[50, 0, 0] = 0
    done = export("if (x == 0).any(): x = x + 1", data, target, "--json")
    assert (done.code, done.results[0], Path("out").exists()) == (1, (target, "differs"), False)
    assert "at model.py, line 17" in done.json["checks"][0]["detail"]


@pytest.mark.parametrize(
    "line",
    [
        "if (x == 0).any(): x = x + 1",
        "if scripted.largest(x) > 9: x = x / 9",
        "x = x / max(x.max().item(), 9)",
        "if 0 in x: x = x + 1",
        "if self.conv(x).max() > 99: x = x / 2",
        "x = x * (1 + torch.equal(x, 0 * x))",
        "x = x * (1 + (x.numpy() < 0).sum())",
        "y = torch.zeros(2); y[0] = x.min(); x = -x if y.sum() < 0 else x",
        "if len(x[x == 0]): x = x + 1",
        "if (x == 0).nonzero().shape[0] > 0: x = x + 1",
        "if torch.where(x == 0)[0].numel(): x = x + 1",
        "x = x / torch.tensor([x.max() > 0])",
        "x = x * sum(1 for _ in range(x[:, :, : (x > 0).sum(2).max()].size(2)))",
        "x = x * len(torch.arange((x > 0).sum(2).max()))",
    ],
)
def test_a_branch_that_no_row_takes_is_inconclusive(export, line):
    done = export(line)
    assert done.code == 3 and "at model.py, line 17" in done.out


@pytest.mark.parametrize(
    "line",
    [
        "x = torch.where(x == 0, x + 1, x)",
        "x = x * (x > 0).float() * (x > 0).int().bool()",
        "x = x[:, :, : (x > 0).sum(2).max()]",
        "assert x.shape[1] == 2 and x.size(2) > 1 and x.numel()",
        "if self.head.bias.abs().max() < 9: x = x / int(x.shape[2])",
        "if torch.ones_like(x).all(): x = -x",
        "if not torch.jit.is_tracing() and x.isnan().any(): raise ValueError",
        "x = torch.stack([row for row in x[:, [1, 0]].transpose(0, 1)], 1)",
    ],
)
def test_other_python_is_no_branch_on_values(export, line):
    done = export(line, DATA, "onnx", "--json")
    assert (done.code, done.results) == (0, [("onnx", "verified")])
    assert (done.json["rows"], done.json["rows_left_out"]) == ({"training": 100, "seeded": 8}, 0)


def test_the_row_on_which_a_file_is_wrong_is_named(export):
    export("pass")
    verifier = Verifier(source := open_source("model.py:Model", Path("data.npz")))
    (part,) = source.further.parts
    right = {"output": source.expected[""].astype(np.float32)}
    further = source.original.network.outputs(part.batch[""]).numpy()
    further[part.rows == 50] *= 1.001
    check = verifier.check("onnx", "", [right, {"output": further}], right, {})
    assert check.result == "differs" and "not on row 50 of the data" in check.detail


def test_rows_over_the_budget_are_counted(export, monkeypatch):
    monkeypatch.setattr(further_rows, "MOST_INPUTS", 30 * DATA[0].size)
    done = export("pass")
    assert done.code == 0 and "on 30 more training rows" in done.out
    assert "not on 62 rows beyond the budget" in done.out


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_fixed_batch_is_run_on_all_the_data(tfmirror, batch_size):
    keras = import_keras()
    keras.utils.set_random_seed(0)
    keras.Sequential([keras.Input((2, 4, 3), batch_size), keras.layers.Conv2D(3, 2)]).save(
        "m.keras"
    )
    np.savez("data.npz", x=DATA[:11])
    flags = ("--data", "data.npz", "--to", "out", "--targets", "onnx,mps", "--json")
    done = tfmirror("export", "m.keras", *flags)
    assert (done.code, done.json["rows"]["training"]) == (0, 11)


@pytest.mark.parametrize("target", targets.NAMES)
def test_a_model_that_treats_one_row_otherwise_differs(request, export, target):
    if target == "web":
        request.getfixturevalue("web")
    done = export("x = x if x.shape[0] > 1 else 1.01 * x", DATA, target, "--json")
    assert (done.code, done.results[0], Path("out").exists()) == (1, (target, "differs"), False)
    assert "on inputs of shape (1, 2, 4, 3)" in done.json["checks"][0]["detail"]


def test_a_free_length_is_tried_longer_and_shorter(tmp_path):
    keras = import_keras()
    layers = [keras.Input((None, 3)), keras.layers.Conv1D(2, 2)]
    keras.Sequential(layers).save(tmp_path / "model.keras")
    source = open_source(str(tmp_path / "model.keras"))
    assert [trial.inputs.shape for trial in source.trials] == [(1, 32, 3), (1, 65, 3), (1, 16, 3)]
    right = {"output": source.expected[""].astype(np.float32)}
    resized = [{"output": trial.expected[""].copy()} for trial in source.trials]
    assert not Verifier(source).check("onnx", "", [right, *resized], right, {}).bad
    resized[1]["output"][0, 40:] *= 1.001
    assert Verifier(source).check("onnx", "", [right, *resized], right, {}).bad


def test_an_output_that_is_always_empty_is_inconclusive(export):
    done = export("x = x[x.sum((1, 2, 3)) < 0]", DATA, "onnx", "--json")
    assert (done.code, done.results[0]) == (3, ("onnx", "inconclusive"))
    assert "empty in every batch" in done.json["checks"][0]["detail"]
