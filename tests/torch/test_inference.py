"""Inference against a PyTorch reference, from the recorder to the verdict."""

import subprocess
import sys

import pytest
import torch
from torch import nn

import interop
from tests.torch.modules import CASES, ConvNet, Language, normal, seeded


def recorded(folder, port, inputs):
    with interop.Recorder(folder) as recorder, torch.no_grad():
        recorder.watch(port.eval())
        if isinstance(inputs, dict):
            recorder.predict(inputs, port(**{key: torch.tensor(it) for key, it in inputs.items()}))
        else:
            recorder.predict(inputs, port(torch.tensor(inputs)))
    return folder


def wrong_layers(verdict):
    return [(it.layer, it.cause.id) for it in verdict.wrong_layers]


@pytest.mark.parametrize("name", CASES)
def test_the_model_itself_is_equivalent(name, tmp_path):
    build, inputs = CASES[name]
    verdict = interop.check(recorded(tmp_path, seeded(build), inputs), seeded(build))
    assert verdict.outcome == "equivalent", verdict
    # The recurrent model leaves some of its layers' states unused.
    assert any("match none" in it for it in verdict.not_checked) == (name == "recurrent")


@pytest.mark.parametrize("kind", [nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish])
def test_an_activation_agrees_far_below_zero(kind, tmp_path):
    run = recorded(tmp_path, kind(), 3 * normal(64, 256) - 4)
    assert interop.check(run, kind()).outcome == "equivalent"


def test_a_gelu_that_is_mostly_off_is_still_resolved(tmp_path):
    x = 3 * normal(64, 256) - 6
    assert interop.check(recorded(tmp_path / "a", nn.GELU(), x), nn.GELU()).outcome == "equivalent"
    verdict = interop.check(recorded(tmp_path / "b", nn.GELU("tanh"), x), nn.GELU())
    assert verdict.finding.cause.id == "activation-differs"


def test_weights_from_half_precision_agree_on_inputs_with_outliers(tmp_path):
    """As in pretrained transformers, where a few huge channels all but cancel."""
    layer, x = seeded(lambda: nn.Linear(1536, 64)), normal(32, 1536)
    x[:, 0] *= 3000
    x[:, -1] = x[:, 0] / 3
    layer.weight.data[:, -1] = -3 * layer.weight.data[:, 0]
    layer.bfloat16().float()
    assert interop.check(recorded(tmp_path, layer, x), layer).agrees


def test_a_momentum_in_the_place_of_epsilon_is_named(tmp_path):
    run = recorded(tmp_path, nn.BatchNorm1d(8, 0.8), normal(16, 8))
    assert "uses ε = 0.8," in interop.check(run, nn.BatchNorm1d(8)).finding.cause.summary


def test_a_container_does_not_count_as_an_unrecorded_layer(tmp_path):
    model = nn.Sequential(nn.Sequential(nn.Linear(4, 4), nn.Tanh()), nn.Linear(4, 2))
    verdict = interop.check(recorded(tmp_path, model, normal(8, 4)), model)
    assert [(it.name, it.port) for it in verdict.layers] == [(it, it) for it in ("0.0", "0.1", "1")]


def test_two_wrong_layers_of_a_convnet_are_named(tmp_path):
    port = seeded(ConvNet)
    port.block.norm.eps, port.head.bias = 1e-3, None
    verdict = interop.check(recorded(tmp_path, port, CASES["convnet"][1]), seeded(ConvNet))
    assert wrong_layers(verdict) == [
        ("block.norm", "norm-epsilon-differs"),
        ("head", "bias-missing"),
    ]


def test_faults_in_hand_written_layers_are_named(tmp_path):
    port = seeded(Language)
    port.gelu = nn.GELU()
    port.attend.seen.fill_(1)
    verdict = interop.check(recorded(tmp_path, port, CASES["language"][1]), seeded(Language))
    assert wrong_layers(verdict) == [("attend", "mask-ignored"), ("gelu", "activation-differs")]


def test_a_fault_beside_a_dropout_of_everything_is_named(tmp_path):
    def build():
        return nn.Sequential(nn.Dropout(1.0), nn.Linear(4, 2))

    port, x = seeded(build).eval(), normal(5, 4)
    with interop.Recorder(tmp_path) as recorder, torch.no_grad():
        recorder.predict(x, port(torch.tensor(x)) - port[1].bias)
    assert interop.check(tmp_path, seeded(build)).finding.cause.id == "bias-missing"


def test_the_command_line_does_not_import_tensorflow(tmp_path):
    run = recorded(tmp_path / "run", seeded(ConvNet), CASES["convnet"][1])
    (tmp_path / "model.py").write_text(
        "from tests.torch.modules import ConvNet, seeded\ndef build(): return seeded(ConvNet)"
    )
    code = (
        "import sys; from interop.cli import main; code = main(sys.argv[1:]);"
        "print(code, 'tensorflow' in sys.modules, 'torch._dynamo' in sys.modules)"
    )
    command = [sys.executable, "-c", code, "check", run, "--model", f"{tmp_path}/model.py:build"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "0 False False"
