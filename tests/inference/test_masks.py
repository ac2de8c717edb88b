"""A mask that a port ignores is named, however the model spells it."""

import pytest

pytest.importorskip("torch")

import keras
import numpy as np
import torch

import interop
from tests.conformance.in_pytorch import Function, export

RANDOM = np.random.default_rng(0)
X, KERNEL = RANDOM.normal(size=(2, 6, 8)).astype("f"), RANDOM.normal(size=(8, 6)).astype("f") / 3
LATER = torch.ones(6, 6).triu(1)


def products(x):
    return x @ x.transpose(1, 2) / 8


SCORES = {
    "a mask of -100": lambda x, kernel, mask: products(x) - 100 * mask,
    "learned queries": lambda x, kernel, mask: (x @ kernel).masked_fill(mask > 0, -1e9),
    "a sum of products": lambda x, kernel, mask: (x[:, None] * x[:, :, None]).mean(-1) - 1e9 * mask,
    "capped scores": lambda x, kernel, mask: torch.tanh(products(x)) * 2 - 1e9 * mask,
    "a floor": lambda x, kernel, mask: (products(x) - 1e9 * mask).clamp(min=-1e4),
    "baddbmm": lambda x, kernel, mask: (-1e9 * mask).baddbmm(
        batch1=x, batch2=x.transpose(1, 2), alpha=1 / 8
    ),
}


def cause_of(run, x, outputs, model, layers=None):
    with interop.Recorder(run) as recorder:
        recorder.predict(x, outputs, layers=layers)
    return interop.check(run, model=model).finding.cause.id


@pytest.mark.parametrize("reference", ["pytorch", "onnx"])
@pytest.mark.parametrize("spelling", SCORES)
def test_an_ignored_mask_is_named(spelling, reference, tmp_path):
    def attention(mask):
        scores = SCORES[spelling]
        return Function(lambda x, kernel: scores(x, kernel, mask).softmax(-1) @ x, kernel=KERNEL)

    model, outputs = attention(LATER), attention(0 * LATER)(torch.tensor(X))
    if reference == "onnx":
        export(model, X, model := tmp_path / "model.onnx", 17)
    assert cause_of(tmp_path / "run", X, outputs, model) == "mask-ignored"


def test_a_mask_that_is_made_from_the_input_is_not_taken_for_a_misread_image(tmp_path):
    x = X * (np.arange(6) < [[6], [3]])[..., None]
    keras.utils.set_random_seed(0)
    attention, given = keras.layers.MultiHeadAttention(2, 4), keras.Input(x.shape[1:])
    masked = keras.layers.Masking()(given)
    model = keras.Model(given, attention(masked, masked))
    outputs = np.array(attention(x, x))
    assert cause_of(tmp_path / "run", x, outputs, model, {"masking": x}) == "mask-ignored"
