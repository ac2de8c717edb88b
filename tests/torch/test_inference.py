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
