"""A port may hold its queries' and keys' weights interleaved within each head, as in GGUF."""

import numpy as np
import pytest
import torch

import interop
from benchmarks.decoders.families import DEPTH, FAMILIES

TOKENS = torch.arange(10, 16)[None]


def interleaved(weight):
    halves = weight.reshape(-1, 2, DEPTH // 2, *weight.shape[1:])
    return halves.swapaxes(1, 2).reshape(weight.shape)


@pytest.fixture(scope="module")
def model():
    return FAMILIES["llama"].with_blocks(2).configured(attention_bias=True).model()


def held(model, parts=("q_proj", "k_proj")):
    return {
        name: interleaved(tensor.numpy()) if name.split(".")[-2] in parts else tensor.numpy()
        for name, tensor in model.state_dict().items()
    }


def verdict_on(folder, model, weights, logits=None):
    with interop.Recorder(folder) as recorder:
        recorder.predict(
            TOKENS, model(TOKENS).logits if logits is None else logits, weights=weights
        )
    return interop.check(folder, model, progress=False).to_dict()


@pytest.mark.parametrize("transposed", [False, True])
def test_they_are_found_under_any_name_and_in_any_order(tmp_path, model, transposed):
    weights = [
        values.T if transposed and "embed" not in name else values
        for name, values in reversed(held(model).items())
    ]
    verdict = verdict_on(tmp_path, model, {f"t{n}": values for n, values in enumerate(weights)})
    assert verdict["verdict"] == "equivalent"
    assert "weights" in verdict["checked"]["stages"]


def test_a_rope_that_does_not_go_with_them_is_named(tmp_path, model):
    state = {name: torch.tensor(values) for name, values in held(model).items()}
    logits = torch.func.functional_call(model, state, TOKENS).logits
    cause = verdict_on(tmp_path, model, state, logits)["cause"]
    assert cause["id"] == "rope-pairing-differs" and "undo the reordering" in cause["summary"]


def test_other_weights_may_not_be_interleaved_and_these_may_not_differ(tmp_path, model):
    weights = held(model, ("q_proj", "k_proj", "v_proj"))
    weights["model.layers.1.self_attn.k_proj.weight"][3, 5] *= np.float32(1 + 1e-6)
    # The outputs go with those weights, so that no time is spent on them.
    state = model.state_dict() | {
        name: torch.tensor(weights[name]) for name in weights if "v_proj" in name
    }
    logits = torch.func.functional_call(model, state, TOKENS).logits
    summary = verdict_on(tmp_path, model, weights, logits)["cause"]["summary"]
    assert "0.self_attn.v_proj.weight" in summary and "1.self_attn.k_proj.weight" in summary
    assert "q_proj" not in summary
