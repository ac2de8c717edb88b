"""T5's own settings put the distance 16 exactly on the edge between two buckets."""

import pytest
import torch
import transformers

import interop
from interop.frontends.loading import network_of
from interop.inference.batch import Settings
from interop.inference.expected import expected_outputs
from interop.inference.ports import recorded_port
from interop.runs.reader import Run

IDS = torch.arange(3, 37).reshape(2, 17)


def encoder():
    torch.manual_seed(0)
    sizes = {"vocab_size": 96, "d_model": 32, "d_ff": 48, "d_kv": 8, "num_heads": 4}
    config = transformers.T5Config(num_layers=2, feed_forward_proj="gated-gelu", **sizes)
    return transformers.T5EncoderModel(config).eval()


def checked(folder, port):
    with interop.Recorder(folder) as recorder:
        recorder.predict(IDS, port(IDS).last_hidden_state)
    return interop.check(folder, encoder(), progress=False).to_dict()


@pytest.mark.parametrize("farthest", [128, 128.001])
def test_either_side_agrees_within_a_narrow_bound(tmp_path, farthest):
    port = encoder()
    port.encoder.block[0].layer[0].SelfAttention.relative_attention_max_distance = farthest
    assert torch.equal(port(IDS)[0], encoder()(IDS)[0]) == (farthest == 128)
    verdict = checked(tmp_path, port)
    assert verdict["verdict"] == "equivalent"
    assert verdict["resolution"]["output"] < 1e-4


def test_a_tie_does_not_hide_another_form_of_gelu(tmp_path):
    port = encoder()
    for block in port.encoder.block:
        block.layer[1].DenseReluDense.act = torch.nn.GELU()
    assert checked(tmp_path, port)["doubt"] == "near-tie"


def test_saved_bounds_are_as_narrow(tmp_path):
    model = encoder()
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(IDS, model(IDS).last_hidden_state)
    run, settings = Run(tmp_path), Settings(network_of(model))
    _, [batch] = expected_outputs(run, recorded_port(run), settings, any_start=False)
    assert batch.bounds[""].max() < 1e-4
