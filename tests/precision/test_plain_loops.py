"""A hand-written port adds up a long sum term by term. Each framework is its reference."""

import keras
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import interop

torch = pytest.importorskip("torch")

LENGTH, SIDE = 4096, 31
WEIGHTS = np.tile(np.float32([0.3, 0.7, 0.11]), (LENGTH, 1))
# A sum with these strays far from zero, and comes back.
RAMP = np.float32(
    np.linspace(1, -1, 256)[:, None] + np.random.default_rng(1).normal(0, 0.1, (256, 64))
)
PEAK = np.float32(np.arange(LENGTH) == 0) * 16
"""Beside it, the other terms of a sum are all but lost."""
BOX = np.full((SIDE, SIDE), 1 / SIDE**2, np.float32)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def on_images(function, *arguments):
    return lambda x: function(x.permute(0, 3, 1, 2), *arguments).permute(0, 2, 3, 1)


def holding(weights):
    return {"use_bias": False, "kernel_initializer": keras.initializers.Constant(weights)}


def added_up(terms):
    return terms.cumsum(-1, dtype=np.float32)[..., -1]


def windows(x):
    return sliding_window_view(x, (SIDE, SIDE), axis=(1, 2)).reshape(-1, 4, 4, 1, SIDE**2)


def normalized(x):
    deviations = x - added_up(x)[:, None] / np.float32(LENGTH)
    return deviations / np.sqrt(added_up(deviations**2)[:, None] / np.float32(LENGTH) + 1e-5)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / added_up(powers)[:, None]


# In PyTorch, in Keras and as the port, with the shape of a row.
OPERATIONS = {
    "running sum": (
        lambda x: x.cumsum(1),
        lambda x: keras.ops.cumsum(x, 1),
        lambda x: x.cumsum(1, dtype=np.float32),
        (LENGTH,),
    ),
    "average pool": (
        on_images(torch.nn.functional.avg_pool2d, SIDE, 1),
        lambda x: keras.layers.AveragePooling2D(SIDE, 1)(x),
        lambda x: added_up(windows(x)) / np.float32(SIDE**2),
        (SIDE + 3, SIDE + 3, 1),
    ),
    "box filter": (
        on_images(torch.nn.functional.conv2d, torch.tensor(BOX[None, None])),
        lambda x: keras.layers.Conv2D(1, SIDE, **holding(BOX[..., None, None]))(x),
        lambda x: added_up(windows(x) * BOX.ravel()),
        (SIDE + 3, SIDE + 3, 1),
    ),
    "weights that cancel": (
        lambda x: x.abs() @ torch.tensor(RAMP),
        lambda x: keras.layers.Dense(64, **holding(RAMP))(keras.ops.abs(x)),
        lambda x: added_up(np.abs(x)[:, None] * RAMP.T),
        (len(RAMP),),
    ),
    "normalization": (
        lambda x: torch.nn.functional.layer_norm(x + torch.tensor(100 * PEAK), [LENGTH]),
        lambda x: keras.layers.LayerNormalization(epsilon=1e-5)(x + 100 * PEAK),
        lambda x: normalized(x + 100 * PEAK),
        (LENGTH,),
    ),
    "softmax": (
        lambda x: (x + torch.tensor(PEAK)).softmax(-1),
        lambda x: keras.ops.softmax(x + PEAK),
        lambda x: softmax(x + PEAK),
        (LENGTH,),
    ),
    "length": (
        lambda x: x.norm(dim=-1),
        lambda x: keras.ops.norm(x, axis=-1),
        lambda x: np.sqrt(added_up(x * x)),
        (4 * LENGTH,),
    ),
    "equal weights": (
        lambda x: x @ torch.tensor(WEIGHTS),
        lambda x: keras.layers.Dense(3, **holding(WEIGHTS))(x),
        lambda x: added_up(x[:, None] * WEIGHTS.T),
        (LENGTH,),
    ),
}


AS_A_WRONG_EPSILON = {
    ("pytorch", "length"),
    *((framework, "normalization") for framework in ("pytorch", "onnx", "keras")),
}
"""On equal terms, their loops are too far off to tell from one."""


def outcome(folder, framework, operation, values, factor):
    in_pytorch, in_keras, port, shape = OPERATIONS[operation]
    random = np.random.default_rng(0)
    sizes = (8, *[1] * len(shape)) if values == "equal" else (8, *shape)
    x = np.broadcast_to(random.normal(size=sizes), (8, *shape)).astype(np.float32)
    model = Module(in_pytorch)
    if framework == "keras":
        start = keras.Input(shape)
        model = keras.Model(start, in_keras(start))
    elif framework == "onnx":
        torch.onnx.export(model, (torch.tensor(x),), folder / "model.onnx", dynamo=False)
        model = folder / "model.onnx"
    with interop.Recorder(folder / "port.run") as recorder:
        recorder.predict(x, port(x) * np.float32(factor))
    return interop.check(folder / "port.run", model).outcome


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.002, "diverged")])
@pytest.mark.parametrize("values", ["equal", "unrelated"])
@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("framework", ["pytorch", "onnx", "keras"])
def test_the_loop_passes_and_a_slight_factor_does_not(
    tmp_path, framework, operation, values, factor, expected
):
    if factor == 1 and values == "equal" and (framework, operation) in AS_A_WRONG_EPSILON:
        expected = "inconclusive"
    assert outcome(tmp_path, framework, operation, values, factor) == expected
