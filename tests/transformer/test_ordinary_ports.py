"""What a first port gets wrong, or leaves unseen. Each port is a changed copy of its reference."""

from copy import deepcopy
from dataclasses import replace
from functools import cache

import pytest

pytest.importorskip("transformers")

import numpy as np
import torch
import transformers
from torch import nn

import interop
from interop.frontends.loading import network_of
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.decoding.chain import join
from interop.inference.decoding.layers import join_layers
from interop.inference.ports import Port
from interop.inference.prediction_weights import with_model_weights
from interop.numerics.precision import BFLOAT16, FLOAT32
from interop.report import json_document, page, terminal, wording
from interop.runs.prediction import Prediction

IDS = np.array([[3, 14, 15, 9, 26, 5]])
ATTENTION = "model.layers.0.self_attn"


@cache
def decoder(family="Llama", blocks=1, **settings):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        vocab_size=40,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=blocks,
        num_attention_heads=2,
        num_key_value_heads=2,
        head_dim=8,
        initializer_range=0.3,
        **settings,
    )
    model = getattr(transformers, f"{family}ForCausalLM")(config).eval().requires_grad_(False)
    model.model.norm.weight.uniform_(0.8, 1.2)
    return model


def predicted(port, ids=IDS, names=(), **inputs):
    layers = {}

    def keep(name):
        return lambda layer, args, y: layers.update({name: y.float().numpy()})

    hooks = [port.get_submodule(name).register_forward_hook(keep(name)) for name in names]
    tensors = {name: torch.tensor(values) for name, values in inputs.items()}
    logits = port(torch.tensor(ids), **tensors).logits.float().numpy()
    for hook in hooks:
        hook.remove()
    return Prediction({"input_ids": ids, **inputs}, logits, layers)


def checked(model, *batches, later=(), precision=FLOAT32, with_causes=False):
    """`later` continue the only batch."""
    port = Port(
        "port",
        len(batches),
        batches.__getitem__,
        continuing=lambda _: later,
        continuing_calls=len(later),
    )

    def judge(batch):
        return with_model_weights(replace(batch, with_causes=with_causes and batch.with_causes))

    return check_predictions(Settings(network_of(model), precision), port, judge=judge)


def blamed(verdict):
    return [(wrong.layer, wrong.cause.id) for wrong in verdict.wrong_layers]


def test_one_token_shows_nothing_of_the_queries():
    port = deepcopy(decoder())
    port.get_submodule(ATTENTION).q_proj.weight.zero_()
    one, two = predicted(port, IDS[:, :1]), predicted(port, IDS[:, :2])
    assert checked(decoder(), one).reason.id == "one-token"
    assert checked(decoder(), two).outcome == "diverged"
    assert checked(decoder(), one, predicted(decoder())).outcome == "equivalent"


@pytest.mark.parametrize("implementation", ["grouped_mm", "eager"])
def test_an_expert_that_no_token_reaches_needs_more_tokens_or_its_weights(implementation):
    model = decoder("Mixtral", num_local_experts=6, experts_implementation=implementation)
    short = predicted(model, IDS[:, :2])
    [[idle, *_]] = checked(model, short).reason.facts["unseen"].values()
    port = deepcopy(model)
    port.model.layers[0].mlp.experts.down_proj[idle] *= 2
    assert np.array_equal(predicted(port, IDS[:, :2]).outputs, short.outputs)

    def with_weights(own, keeps=""):
        held = {name: values.numpy() for name, values in own.state_dict().items() if keeps in name}
        return checked(model, replace(short, weights=held)).outcome

    assert with_weights(model) == "equivalent"
    assert with_weights(port) == "diverged"
    assert with_weights(port, keeps="self_attn") == "inconclusive"
    many = predicted(model, np.arange(40)[None])
    assert checked(model, short, many).outcome == "equivalent"
    last_only = checked(model, replace(many, outputs=many.outputs[:, -1]))
    assert "went through 4 experts" in wording.summary(last_only)


def test_a_mixture_that_is_watched_through_generate_agrees(tmp_path):
    model = decoder("Mixtral", num_local_experts=3)
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model)
        model.generate(torch.tensor(IDS), min_new_tokens=3, max_new_tokens=3, pad_token_id=0)
    assert interop.check(tmp_path, model, progress=False).outcome == "equivalent"


def steps(outputs_of):
    """After a prompt of four tokens."""
    whole = predicted(decoder()).outputs
    return [
        Prediction({"input_ids": IDS[:, begin:end]}, outputs_of(whole[:, :end].copy(), begin))
        for begin, end in ((0, 4), (4, 5), (5, 6))
    ]


def test_a_step_that_gives_every_position_has_each_compared():
    def spoiled(logits, begin):
        logits[:, 2, 7] += 1e-3 * (begin == 5)
        return logits

    first, *later = steps(lambda logits, begin: logits)
    assert checked(decoder(), first, later=later).outcome == "equivalent"
    first, *later = steps(spoiled)
    verdict = checked(decoder(), first, later=later)
    at = json_document.document(verdict)["first_divergence"]
    assert (at["step"], at["position"]) == (2, 2)
    place = "batch 2, at position 2, stage output, tensor logits"
    assert f"first divergence: {place}" in terminal.render(verdict)
    assert place in page.render(verdict)


def test_calls_that_decode_on_without_saying_so_are_named():
    verdict = checked(decoder(), *steps(lambda logits, begin: logits[:, begin:]))
    assert verdict.finding.cause.id == "cache-differs"
    assert "continues=True" in verdict.finding.cause.summary


@pytest.mark.parametrize(("position", "outcome"), [(1, "equivalent"), (2, "diverged")])
def test_padding_on_the_left_is_not_compared_in_a_lone_call(position, outcome):
    padded = predicted(decoder(), attention_mask=np.array([[0, 0, 1, 1, 1, 1]]))
    padded.outputs[0, position, 3] += 1e-3
    assert checked(decoder(), padded).outcome == outcome


@pytest.mark.parametrize("names", [["model.norm"], [f"{ATTENTION}.q_norm", f"{ATTENTION}.k_norm"]])
def test_a_normalization_that_is_left_out_is_named(names):
    port = deepcopy(decoder("Qwen3"))
    for name in names:
        port.set_submodule(name, nn.Identity())
    prediction = predicted(port, names=["model.layers.0.input_layernorm", "model.layers.0"])
    verdict = checked(decoder("Qwen3"), prediction, with_causes=True)
    assert blamed(verdict) == [(name, "norm-form-differs") for name in names]


def test_a_head_that_is_wrongly_tied_is_named():
    port = deepcopy(decoder(blocks=2))
    port.lm_head.weight = port.model.embed_tokens.weight
    verdict = checked(decoder(blocks=2), predicted(port, names=["model.norm"]), with_causes=True)
    assert blamed(verdict) == [("lm_head", "weights-swapped")]


def so_far(*names):
    return replace(predicted(decoder(), names=names), outputs={})


def test_a_half_written_port_is_told_its_rope_and_its_place():
    verdict = checked(decoder(), so_far(*(f"{ATTENTION}.{own}_proj" for own in "qkv")))
    assert "RoPE pairs halves, rotated channels 8, base 10000" in wording.summary(verdict)
    assert checked(decoder(), so_far("model.norm")).agrees_through == "model.norm"


def test_a_wrong_scale_is_named_where_a_port_ends_at_its_scores():
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(
            n_embd=16, n_layer=1, n_head=2, initializer_range=0.3, vocab_size=40
        )
    )
    model.eval().requires_grad_(False)
    prediction = predicted(model, names=["transformer.h.0.attn.c_attn"])
    [fused] = prediction.layers.values()
    queries, keys, _ = fused.reshape(1, -1, 3, 2, 8).transpose(2, 0, 3, 1, 4)
    layers = {"fused": fused, "scores": queries @ keys.swapaxes(2, 3) / 4}
    verdict = checked(model, replace(prediction, outputs={}, layers=layers), with_causes=True)
    assert blamed(verdict) == [("transformer.h.0.attn", "attention-scale-differs")]


def test_a_suspect_record_is_placed_at_the_layer_that_it_resembles_most():
    prediction = predicted(
        decoder(), names=["model.layers.0.post_attention_layernorm", "model.norm"]
    )
    prediction.layers["final"] = 1.03 * prediction.layers.pop("model.norm")
    assert checked(decoder(), prediction).reason.facts == {"record": "final", "layer": "model.norm"}


@pytest.mark.parametrize("every_layer", [False, True])
def test_bfloat16_lists_the_layers_in_which_it_hides_small_faults(every_layer):
    model = decoder()
    weighted = [name for name, layer in model.named_modules() if hasattr(layer, "weight")]
    names = weighted if every_layer else ["model.embed_tokens", "model.layers.0", "model.norm"]
    prediction = predicted(deepcopy(model).bfloat16(), names=names)
    verdict = checked(model, prediction, precision=BFLOAT16)
    assert verdict.finding is None, verdict.finding
    unseen = wording.not_checked(verdict)
    assert any("small faults in" in text for text in unseen) != every_layer


def test_rows_that_are_sorted_by_expert_are_not_joined_by_position():
    def call(tokens):
        layers = {"experts": np.ones((2 * tokens, 8)), "flat": np.ones((tokens, 8))}
        return Prediction({"input_ids": IDS[:1, :tokens]}, {}, layers)

    joined, left_out = join_layers(join([call(4), call(1)], 0, ["input_ids"]))
    assert (list(joined), left_out) == (["flat"], ["experts"])
