"""What a right port in half precision is allowed at an edge, and what still shows beside it."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import interop
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.noise import Noise
from interop.numerics.precision import BFLOAT16, FLOAT16


class Thresholded(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear = torch.nn.Linear(4, 32)

    def forward(self, x):
        y = self.linear(x) + 2
        return y + (y > 2).to(y.dtype)


def checked(folder, precision, spoil=lambda y: y):
    x = torch.randn(200, 4, generator=torch.Generator().manual_seed(1))
    with torch.no_grad(), torch.autocast("cpu", getattr(torch, precision)):
        y = Thresholded()(x).float().numpy()
    with interop.Recorder(folder, precision=precision) as recorder:
        recorder.predict(x.numpy(), spoil(y))
    return interop.check(folder, model=Thresholded().eval()), y - Thresholded()(x).detach().numpy()


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_elements_across_an_edge_use_up_none_of_the_bound(precision, tmp_path):
    verdict, errors = checked(tmp_path, precision)
    assert np.abs(errors).max() > 0.9
    assert verdict.outcome == "equivalent"
    assert verdict.shares["output"].max() < 0.8


@pytest.mark.parametrize(("precision", "error"), [("float16", 0.01), ("bfloat16", 0.08)])
def test_one_wrong_element_far_from_the_edge_still_shows(precision, error, tmp_path):
    def spoil(y):
        return np.where(np.arange(y.size).reshape(y.shape) == y.argmax(), y * (1 + error), y)

    assert checked(tmp_path, precision, spoil)[0].outcome == "diverged"


@pytest.mark.parametrize("precision", [FLOAT16, BFLOAT16], ids=lambda precision: precision.name)
def test_a_rerun_to_nearest_rounds_as_the_type_does(precision):
    from interop.frontends.tensorflow.program import Program, tf

    x = np.random.default_rng(0).normal(size=500).astype("f4")
    real = torch.tensor(x).to(getattr(torch, precision.name)).double().numpy()
    noise = Noise(0, Arithmetic(precision), to_nearest=True)
    assert np.array_equal(noise.stored(x.astype(float)), real)

    traced = tf.function(lambda x: tf.negative(x)).get_concrete_function(tf.TensorSpec(x.shape))
    program = Program(traced)
    name = program.name(traced.outputs[0])
    assert np.array_equal(program.run([name], {"x": x}, noise)[name], -real)


class Levels(torch.nn.Module):
    def __init__(self, slope=0.0):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = torch.nn.Linear(8, 64), torch.nn.Linear(64, 16)
        self.slope = slope

    def forward(self, x):
        hidden = torch.nn.functional.leaky_relu(self.first(x), self.slope)
        return (self.second(hidden).float() * 128 + 128).round()


@pytest.mark.parametrize(
    ("precision", "slope", "expected"),
    [
        ("float16", 0, "equivalent"),
        ("float16", 0.01, "diverged"),
        ("bfloat16", 0.01, "inconclusive"),
    ],
)
def test_levels_in_floats_are_judged_as_integers_are(precision, slope, expected, tmp_path):
    x = torch.randn(200, 8, generator=torch.Generator().manual_seed(1))
    with torch.no_grad(), torch.autocast("cpu", getattr(torch, precision)):
        levels = Levels(slope)(x).numpy()
    with interop.Recorder(tmp_path, precision=precision) as recorder:
        recorder.predict(x.numpy(), levels)
    assert interop.check(tmp_path, model=Levels().eval()).outcome == expected


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.05, "diverged")])
def test_an_elu_may_hold_its_power_in_bfloat16(factor, expected, tmp_path):
    x = torch.randn(200, 8, generator=torch.Generator().manual_seed(1)).bfloat16()
    y = torch.where(x > 0, x, (x.exp() - 1) * factor)
    with interop.Recorder(tmp_path, precision="bfloat16") as recorder:
        recorder.predict(x.float().numpy(), y.float().numpy())
    assert interop.check(tmp_path, model=torch.nn.ELU()).outcome == expected
