"""A file has a record for each operator. A wrong layer must get its own among them."""

import keras
import numpy as np
import pytest
from keras import layers
from onnx.numpy_helper import to_array
from scipy.special import softmax

import interop
from tests.inference.support import record, wrong
from tests.onnx_reference.support import build, normal, verdict_on

X = normal(4, 6, 8) + 5 * normal(8, seed=7)
"""Its tokens are alike, so a normalization along them is nowhere near the right one."""
OFFSET = normal(8, seed=9) / 10


def weights_of(model):
    return {own.name: to_array(own) for own in model.graph.initializer}


def normalized_along_tokens(x, scale, offset):
    """Every step, as a file would have it."""
    centred = x - x.mean(1, keepdims=True)
    variance = (centred * centred).mean(1, keepdims=True)
    z = centred / np.sqrt(variance + np.float32(1e-5))
    return [centred, centred * centred, variance, z, z * scale, z * scale + offset]


def verdict_of(model, x, steps, folder):
    records = {f"op{number}": values for number, values in enumerate(steps)}
    return verdict_on(model, x, steps[-1], folder, layers=records)


def test_a_record_is_found_by_the_wrong_one_after_it(tmp_path):
    body = """[norm] z = LayerNormalization(x, scale, offset)
        [expand] wide = MatMul(z, up)  [relu] active = Relu(wide)
        [project] narrow = MatMul(active, down)  [sum] y = Add(z, narrow)"""
    model = build(body, X, scale=(8,), offset=OFFSET, up=(8, 12), down=(12, 8))
    own = weights_of(model)
    steps = normalized_along_tokens(X, own["scale"], own["offset"])
    steps[:0] = [steps[0] / part for part in (2, 3, 4)]
    z, wide = steps[-1], steps[-1] @ own["up"]
    narrow = np.maximum(wide, 0) @ own["down"]
    steps += [wide, np.maximum(wide, 0), narrow, z + narrow]
    verdict = verdict_of(model, X, steps, tmp_path)
    assert wrong(verdict) == [("norm", "axis-differs")]
    assert verdict.wrong_layers[0].port == "op8"


def test_squares_are_not_taken_for_a_normalization_because_a_mean_follows(tmp_path):
    body = """[norm] z = LayerNormalization(x, scale, offset)
        [pool] pooled = ReduceMean <axes = [1], keepdims = 0> (z)
        [logits] y = MatMul(pooled, matrix)"""
    model = build(body, X, scale=(8,), offset=OFFSET, matrix=(8, 3))
    own = weights_of(model)
    steps = normalized_along_tokens(X, own["scale"], own["offset"])
    steps += [steps[-1].mean(1), steps[-1].mean(1) @ own["matrix"]]
    assert wrong(verdict_of(model, X, steps, tmp_path)) == [("norm", "axis-differs")]


def test_a_wrong_axis_is_named_where_only_the_rounding_of_the_mean_is_left(tmp_path):
    """Along the port's axis there are two values, close together."""
    x = normal(16, 1, 8) + np.float32(0.03) * (np.arange(20) < 7)[:, None]
    model = build("[norm] y = LayerNormalization(x, scale, offset)", x, scale=(8,), offset=(8,))
    y = normalized_along_tokens(x, **weights_of(model))[-1]
    assert wrong(verdict_on(model, x, y, tmp_path)) == [("norm", "axis-differs")]
    other = y * np.float32(1.001) + np.float32(1e-3) * normal(*y.shape)
    assert wrong(verdict_on(model, x, other, tmp_path)) == [("norm", "unknown")]


def test_an_activation_elsewhere_does_not_prove_a_record(tmp_path):
    """The first bias has moved into the second layer, since nothing lies between them."""
    model = keras.Sequential([keras.Input((8,))])
    for name, width, activation in ("a", 12, "tanh"), ("b", 8, None), ("c", 12, "tanh"):
        model.add(layers.Dense(width, activation, bias_initializer="normal", name=name))
    model.add(layers.Dense(3, name="d"))
    a, a_bias, b, b_bias, c, c_bias, d, d_bias = model.get_weights()
    x = normal(16, 8)
    narrow = x @ a @ b + (a_bias @ b + b_bias)
    wide = narrow @ c + c_bias
    steps = [x @ a, narrow, wide, np.tanh(wide), np.tanh(wide) @ d + d_bias]
    for kept in steps, steps[1:]:
        run = record(tmp_path, dict(enumerate(kept)), x=x)
        assert wrong(interop.check(run, model)) == [("a", "activation-differs")]


@pytest.mark.parametrize("has_mask", [True, False])
def test_padded_queries_that_are_not_masked_are_no_second_cause(tmp_path, has_mask):
    keras.utils.set_random_seed(0)
    ids = keras.Input((6,), dtype="int32")
    tokens = layers.Embedding(9, 8, "ones", mask_zero=True, name="words")(ids)
    attention = layers.MultiHeadAttention(2, 4, use_bias=False, name="attention")
    model = keras.Model(ids, layers.GlobalAveragePooling1D()(attention(tokens, tokens)))
    model.get_layer("words").set_weights([normal(9, 8)])
    table, *projections, output = model.get_weights()
    x = np.array([[1, 2, 3, 4, 0, 0], [5, 6, 7, 0, 0, 0], [8, 1, 3, 5, 7, 2]], "int32")
    q, k, v = (np.einsum("btc,chd->bhtd", table[x], own) for own in projections)
    scores = q @ k.swapaxes(2, 3)
    masked = np.where((x > 0)[:, None, None] | (not has_mask), scores, -np.inf)
    weights = softmax(masked, -1)
    result = np.einsum("bhtd,hdc->btc", weights @ v, output)
    pooled = (result * (x > 0)[..., None]).sum(1) / (x > 0).sum(1, keepdims=True).astype("f")
    steps = [table[x], q, k, v, scores, masked, weights, weights @ v, result, pooled]
    verdict = interop.check(record(tmp_path, dict(enumerate(steps)), x=x), model)
    causes = {
        name for own in verdict.wrong_layers for name in (own.cause.id, *own.cause.alternatives)
    }
    assert "attention-scale-differs" in causes
    assert ("mask-ignored" in causes) != has_mask


def test_a_clip_before_integers_is_not_taken_for_the_layer_before(tmp_path):
    class Levels(layers.Layer):
        def call(self, x):
            return keras.ops.cast(keras.ops.clip(x, -1.0, 1.0) * 100, "int32")

    model = keras.Sequential([keras.Input((8,)), layers.Dense(6), Levels()])
    x = 2 * normal(16, 8)
    dense = x @ model.get_weights()[0]
    steps = [dense, dense.clip(-1, 1), dense.clip(-1, 1) * 100]
    run = record(tmp_path, dict(enumerate(steps)), x=x, outputs=steps[-1].astype("int32"))
    assert interop.check(run, model).outcome == "equivalent"
