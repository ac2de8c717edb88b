"""Values inside a transformer's layers are judged like layers, and advice leads to them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy.special import softmax

from benchmarks import advice
from benchmarks.decoders.families import DEPTH, FAMILIES
from benchmarks.decoders.planted import MISTAKES, planted
from interop.frontends.loading import network_of
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.ports import Port
from interop.inference.prediction_weights import with_model_weights
from interop.layers import walk
from interop.report.wording import summary
from interop.runs.prediction import Prediction
from tests.onnx_reference.support import build, normal, verdict_on

ATTENTION = "model.layers.0.self_attn"


def check(network, inputs, outputs, layers, with_causes=False):
    port = Port("numpy", 1, lambda _: Prediction(inputs, outputs, layers))

    def judge(batch):
        return with_model_weights(replace(batch, with_causes=with_causes))

    return check_predictions(Settings(network), port, judge=judge)


def places(verdict):
    """The model's name for each record."""
    return {layer.port: layer.name for layer in verdict.layers if layer.port}


def blamed(verdict):
    return [(wrong.layer, wrong.port) for wrong in verdict.wrong_layers]


def unmatched(verdict):
    remarks = (remark for remark in verdict.remarks if remark.id == "unmatched-layers")
    return [name for remark in remarks for name in remark.facts["names"]]


class Tiny:
    """One block of a family, and its NumPy port."""

    def __init__(self, name):
        model, self.inputs = advice.of_transformers(name, blocks=1)
        self.network, self.port = network_of(model), FAMILIES[name].port(model)

    def run(self, mistake=None, inputs=None, port=None):
        port = port or self.port
        if mistake:
            port = planted(port, next(own for own in MISTAKES if own.key == mistake))
        outputs = port(inputs or self.inputs)
        return outputs, {name.removeprefix("block.0."): own for name, own in port.seen.items()}

    def check(self, outputs, layers, inputs=None, **options):
        return check(self.network, inputs or self.inputs, outputs, layers, **options)


tiny = cache(Tiny)


def up_to(seen, last):
    return dict(list(seen.items())[: list(seen).index(last) + 1])


def split(merged):
    return merged.reshape(*merged.shape[:-1], -1, DEPTH)


def interleaved(heads):
    return heads.reshape(*heads.shape[:-1], 2, -1).swapaxes(-1, -2).reshape(heads.shape)


def test_each_inner_value_is_found_and_only_recorded_ones_are_listed():
    llama = tiny("llama")
    verdict = llama.check(*llama.run())
    assert (verdict.outcome, unmatched(verdict)) == ("equivalent", [])
    assert {port: name for port, name in places(verdict).items() if ": " in name} == {
        "self.rotated_query": f"{ATTENTION}: rotated queries",
        "self.rotated_key": f"{ATTENTION}: rotated keys",
        "self.scores": f"{ATTENTION}: scaled scores",
        "self.probabilities": f"{ATTENTION}: probabilities",
        "self.merged": f"{ATTENTION}: heads' results",
        "self.sum": "model.layers.0: residual sum",
        "feed.hidden": "model.layers.0.mlp: gated product",
    }
    assert all(layer.port for layer in verdict.layers if ": " in layer.name)


def test_a_port_that_records_only_layers_is_not_searched_for_more(monkeypatch):
    monkeypatch.setattr(walk, "inner_values", None)
    llama = tiny("llama")
    outputs, seen = llama.run()
    layers = {name: seen[name] for name in ("self.query", "self.output", "block.0")}
    assert llama.check(outputs, layers).outcome == "equivalent"


def test_inner_values_are_sought_once_and_judged_in_every_batch(monkeypatch):
    llama, searches, seek = tiny("llama"), [], walk.inner_values
    monkeypatch.setattr(walk, "inner_values", lambda own: searches.append(own) or seek(own))

    def verdict_on_two(outputs, layers):
        batches = [llama.run(), (outputs, layers)]
        port = Port("numpy", 2, lambda n: Prediction(llama.inputs, *batches[n]), is_file=True)
        return check_predictions(Settings(llama.network), port)

    outputs, seen = llama.run()
    assert (verdict_on_two(outputs, seen).outcome, len(searches)) == ("equivalent", 1)
    seen["self.scores"] = seen["self.scores"] + np.float32(1e-4)  # The softmax hides it.
    verdict = verdict_on_two(outputs, seen)
    assert blamed(verdict) == [(f"{ATTENTION}: scaled scores", "self.scores")]
    assert verdict.finding.divergence.step == 1


@pytest.mark.parametrize("fill", [-np.inf, -1e4])
def test_heads_and_masks_may_have_the_ports_own_form(fill):
    llama = tiny("llama")
    inputs = FAMILIES["llama"].inputs(rows=1)
    outputs, seen = llama.run(inputs=inputs)
    layers = {
        "Qcur": interleaved(split(seen["self.query"]))[0],
        "V": split(seen["self.value"]).swapaxes(1, 2),
        "rope": interleaved(seen["self.rotated_query"]).swapaxes(1, 2).reshape(12, -1),
        "shared": seen["self.rotated_key"].repeat(2, axis=1)[0],
        "raw": seen["self.scores"] * DEPTH**0.5,
        "masked": np.where(np.tri(12), seen["self.scores"], fill)[0],
        "heads": split(seen["self.merged"]).swapaxes(1, 2).ravel(),
        "mean square": np.square(seen["self.sum"]).mean(-1),
    }
    verdict = llama.check(outputs, layers, inputs)
    assert (verdict.outcome, unmatched(verdict)) == ("equivalent", [])
    assert [name.rpartition(".")[2] for name in places(verdict).values()] == [
        *("q_proj", "v_proj", "self_attn: rotated queries", "self_attn: repeated keys"),
        *("self_attn: unscaled scores", "self_attn: masked scores", "self_attn: heads' results"),
        "post_attention_layernorm: result of mean",
    ]


@pytest.mark.parametrize(
    ("family", "mistake", "expected"),
    [
        (
            "llama",
            "neighbours",
            [
                (f"{ATTENTION}: rotated queries", "self.rotated_query"),
                (f"{ATTENTION}: rotated keys", "self.rotated_key"),
            ],
        ),
        ("llama", "score scale", [(f"{ATTENTION}: scaled scores", "self.scores")]),
        ("llama", "first residual", [("model.layers.0: residual sum", "self.sum")]),
        (
            "bert",
            "first residual",
            [("encoder.layer.0.attention.output: residual sum", "self.sum")],
        ),
        (
            "bert",
            "query and key",
            [
                ("encoder.layer.0.attention.self.query", "self.query"),
                ("encoder.layer.0.attention.self.key", "self.key"),
            ],
        ),
    ],
)
def test_a_wrong_value_is_blamed_where_it_is(family, mistake, expected):
    assert blamed(tiny(family).check(*tiny(family).run(mistake))) == expected


def test_a_record_with_a_values_name_is_not_taken_for_another():
    llama = tiny("llama")
    outputs, seen = llama.run()
    name = f"{ATTENTION}: scaled scores"
    assert blamed(llama.check(outputs, {name: seen["self.scores"] * DEPTH**0.5}))[0] == (name, name)


def test_a_record_with_a_layers_name_is_not_taken_for_a_value_inside_it():
    bert = tiny("bert")
    outputs, seen = bert.run()
    name = "encoder.layer.0.attention.output.LayerNorm"
    assert bert.check(outputs, {name: seen["self.sum"]}).outcome != "equivalent"


def test_a_record_is_not_pinned_in_silence_to_the_sibling_of_the_layer_that_it_names():
    llama = tiny("llama")
    outputs, seen = llama.run("gate and up")
    layers = {"Gate": seen["feed.gate"], "up_proj": seen["feed.up"]}
    both = [("model.layers.0.mlp.gate_proj", "Gate"), ("model.layers.0.mlp.up_proj", "up_proj")]
    assert blamed(llama.check(outputs, layers)) == both
    assert blamed(llama.check({}, layers)) == both

    outputs, seen = llama.run()
    misnamed = llama.check(outputs, {"gate": seen["feed.up"], "up": seen["feed.gate"]})
    assert misnamed.outcome == "equivalent"
    assert unmatched(misnamed) == ["gate", "up"]


def attention_in_numpy(query, key, value):
    """Of [row, position, head, depth]."""
    scores = np.einsum("bqhd,bkhd->bhqk", query, key) / np.float32(query.shape[-1] ** 0.5)
    probabilities = softmax(scores, axis=-1)
    heads = np.einsum("bhqk,bkhd->bhqd", probabilities, value)
    layers = {"q": query.swapaxes(1, 2), "scores": scores, "p": probabilities, "heads": heads}
    return heads.swapaxes(1, 2).reshape(*query.shape[:2], -1), layers


def test_inside_pytorchs_own_attention_and_a_pooled_vector():
    class Pooled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = torch.nn.MultiheadAttention(16, 2, bias=False, batch_first=True)
            self.head = torch.nn.Linear(16, 3, bias=False)

        def forward(self, x):
            return self.head(self.attention(x, x, x)[0].mean(1))

    torch.manual_seed(0)
    model, x = Pooled().eval(), normal(3, 5, 16)
    packed, out, head = (weight.numpy().T for weight in model.state_dict().values())
    merged, layers = attention_in_numpy(*map(split, np.split(x @ packed, 3, -1)))
    layers["pooled"] = (merged @ out).mean(1)
    verdict = check(network_of(model), x, layers["pooled"] @ head, layers)
    assert (verdict.outcome, unmatched(verdict)) == ("equivalent", [])
    assert list(places(verdict).values()) == [
        *("attention: queries", "attention: scores", "attention: probabilities"),
        *("attention: heads' results", "Pooled: pooled vector"),
    ]


def test_inside_keras_attention():
    import keras

    keras.utils.set_random_seed(0)
    start, layer = keras.Input((5, 16)), keras.layers.MultiHeadAttention(2, 8, use_bias=False)
    layer.name = "attention"
    model, x = keras.Model(start, layer(start, start)), normal(3, 5, 16) * 3
    *kernels, out = layer.get_weights()
    merged, layers = attention_in_numpy(*(np.tensordot(x, kernel, 1) for kernel in kernels))
    verdict = check(network_of(model), x, merged @ out.reshape(16, 16), layers)
    assert (verdict.outcome, unmatched(verdict)) == ("equivalent", [])
    roles = ("queries", "scaled scores", "probabilities", "heads' results")
    assert list(places(verdict).values()) == [f"attention: {role}" for role in roles]

    query, key, value = (np.tensordot(x, kernel, 1) for kernel in kernels)
    swapped = attention_in_numpy(key, query, value)[0] @ out.reshape(16, 16)
    verdict = check(network_of(model), x, swapped, {"query": key, "key": query})
    assert blamed(verdict) == [("attention: queries", "query"), ("attention: keys", "key")]


def test_heads_of_an_onnx_file_may_be_permuted(tmp_path):
    body = """q = MatMul(x, wq)  k = MatMul(x, wk)  qs = Reshape(q, heads)  ks = Reshape(k, heads)
        qt = Transpose<perm=[0,2,1,3]>(qs)  kt = Transpose<perm=[0,2,3,1]>(ks)
        raw = MatMul(qt, kt)  s = Mul(raw, scale)  p = Softmax(s)  y = MatMul(p, qt)"""
    x, wq, wk = normal(3, 5, 16), normal(16, 16, seed=1) / 4, normal(16, 16, seed=2) / 4
    model = build(body, x, wq=wq, wk=wk, heads=[0, 5, 2, 8], scale=DEPTH**-0.5)
    _, seen = attention_in_numpy(split(x @ wq), split(x @ wk), split(x @ wq))
    layers = {"own": interleaved(seen["q"]), "weights": seen["p"].swapaxes(1, 2)}
    verdict = verdict_on(model, x, seen["heads"], tmp_path, layers=layers)
    assert (verdict.outcome, unmatched(verdict)) == ("equivalent", [])
    assert list(places(verdict)) == ["own", "weights"]


@pytest.mark.parametrize(("factor", "outcome"), [(1, "equivalent"), (1.01, "diverged")])
def test_a_masked_score_of_an_onnx_file_may_be_the_ports_own_number(tmp_path, factor, outcome):
    body = """kt = Transpose<perm=[0,2,1]>(x)  s = MatMul(x, kt)  m = Add(s, mask)
        p = Softmax(m)  y = MatMul(p, x)"""
    x, is_later = normal(2, 5, 4), np.triu(np.ones((5, 5), bool), 1)
    model = build(body, x, mask=np.where(is_later, np.finfo("f").min, 0).astype("f"))
    scores = x @ x.swapaxes(1, 2)
    masked = np.where(is_later, np.float32(-1e9), factor * scores)
    layers = {"raw": scores, "hidden": masked, "weights": softmax(masked, -1)}
    assert verdict_on(model, x, layers["weights"] @ x, tmp_path, layers=layers).outcome == outcome


@pytest.mark.parametrize(
    ("last", "through", "following"),
    [
        ("self.value", f"{ATTENTION}.v_proj", f"{ATTENTION}: rotated queries"),
        ("self.rotated_key", f"{ATTENTION}: rotated keys", f"{ATTENTION}: unscaled scores"),
        ("self.probabilities", f"{ATTENTION}: probabilities", f"{ATTENTION}: heads' results"),
        ("self.merged", f"{ATTENTION}: heads' results", f"{ATTENTION}.o_proj"),
        ("self.sum", "model.layers.0: residual sum", "model.layers.0.post_attention_layernorm"),
    ],
)
def test_a_half_written_port_may_stop_at_any_value(last, through, following):
    llama = tiny("llama")
    verdict = llama.check({}, up_to(llama.run()[1], last))
    assert (verdict.outcome, verdict.agrees_through) == ("inconclusive", through)
    assert f"Next is {following} " in summary(verdict)


def test_a_half_written_ports_last_inner_value_is_judged():
    llama = tiny("llama")
    verdict = llama.check({}, up_to(llama.run("unscaled")[1], "self.rotated_query"))
    assert blamed(verdict) == [(f"{ATTENTION}: rotated queries", "self.rotated_query")]


def test_a_last_record_that_is_far_off_is_wrong_if_a_cause_explains_it():
    bert = tiny("bert")
    wrong, right = (bert.run(mistake)[1]["embeddings"] for mistake in ("no positions", None))
    assert np.linalg.norm(wrong - right) > 0.5 * np.linalg.norm(right)
    verdict = bert.check({}, {"mine": wrong}, with_causes=True)
    assert (verdict.outcome, verdict.finding.cause.id) == ("diverged", "term-missing")
    unrelated = bert.check({}, {"mine": normal(*right.shape)}, with_causes=True)
    assert unrelated.outcome == "inconclusive"


@pytest.mark.parametrize(
    ("family", "mistake", "cause"),
    [("llama", "tiled", "head-order-differs"), ("bert", "query and key", "weights-swapped")],
)
def test_more_records_do_not_lose_a_cause(family, mistake, cause):
    verdict = tiny(family).check(*tiny(family).run(mistake), with_causes=True)
    assert {wrong.cause.id for wrong in verdict.wrong_layers} == {cause}


@pytest.mark.parametrize("name", advice.MODELS)
def test_advice_narrows_an_unknown_fault_down_to_one_step(name):
    """`python -m benchmarks.advice` plants one at every place."""
    loop = advice.Loop(*advice.MODELS[name](1))
    places = loop.computed()
    for tensor in filter(loop.shows, places[3 :: len(places) // 3]):
        counts, failure = loop.follow(tensor)
        assert failure is None, (tensor, counts)
