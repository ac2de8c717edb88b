"""Right ports that compute a layer or a table their own way, and the least wrong ones."""

import keras
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import interop

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)

FRAMEWORKS = ("pytorch", "onnx", "keras")
WIDTH, POSITIONS, DEPTH = 768, 256, 32


class Positions(torch.nn.Module):
    def __init__(self, table):
        super().__init__()
        self.register_buffer("table", torch.tensor(table))

    def forward(self, x):
        return x + self.table


def checked(folder, framework, in_pytorch, in_keras, x, y):
    model = in_pytorch
    if framework == "keras":
        start = keras.Input(x.shape[1:])
        model = keras.Model(start, in_keras(start))
    elif framework == "onnx":
        torch.onnx.export(model, (torch.tensor(x),), folder / "model.onnx", dynamo=False)
        model = folder / "model.onnx"
    with interop.Recorder(folder / "port.run") as recorder:
        recorder.predict(x, y.astype(np.float32))
    return interop.check(folder / "port.run", model)


def mean(x):
    return x.cumsum(-1, dtype=np.float32)[..., -1:] / np.float32(x.shape[-1])


def in_one_pass(x, epsilon):
    return (x - mean(x)) / np.sqrt(mean(x * x) - mean(x) ** 2 + np.float32(epsilon))


def in_double(x, epsilon):
    x = x.astype(float)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


def normalization_checked(folder, framework, port, epsilon, rows=32):
    x = np.random.default_rng(0).normal(2.5, 0.5, (rows, WIDTH)).astype(np.float32)
    in_keras = keras.layers.LayerNormalization(epsilon=1e-5)
    return checked(folder, framework, torch.nn.LayerNorm(WIDTH), in_keras, x, port(x, epsilon))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_variance_in_one_pass_agrees(tmp_path, framework):
    assert normalization_checked(tmp_path, framework, in_one_pass, 1e-5).outcome == "equivalent"


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_its_allowance_hides_no_wrong_epsilon(tmp_path, framework):
    verdict = normalization_checked(tmp_path, framework, in_double, 1e-6)
    assert verdict.finding.cause.id == "norm-epsilon-differs"


def test_a_wrong_epsilon_does_not_pass_in_one_pass_either(tmp_path):
    assert normalization_checked(tmp_path, "pytorch", in_one_pass, 1e-6).outcome != "equivalent"


def test_one_row_cannot_tell_a_loop_from_a_wrong_epsilon(tmp_path):
    verdict = normalization_checked(tmp_path, "pytorch", in_double, 1e-6, rows=1)
    assert verdict.to_dict()["doubt"] == "coarse-loops"


def sines(dtype, base=10000):
    rates = np.exp(np.arange(0, DEPTH, 2, dtype=dtype) * dtype(-np.log(base) / DEPTH))
    angles = np.arange(POSITIONS, dtype=dtype)[:, None] * rates
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(POSITIONS, DEPTH)


def table_checked(folder, framework, held, ports):
    x = np.random.default_rng(0).normal(size=(2, POSITIONS, DEPTH)).astype(np.float32)
    return checked(folder, framework, Positions(held), lambda x: x + held, x, x + ports)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_port_may_compute_the_sines_that_the_model_holds(tmp_path, framework):
    verdict = table_checked(tmp_path, framework, sines(np.float32), sines(np.float64))
    assert verdict.outcome == "equivalent"
    assert "its own table of sines" in verdict.arithmetic


def test_but_not_with_a_base_that_is_slightly_off(tmp_path):
    ports = sines(np.float64, base=10001)
    assert table_checked(tmp_path, "pytorch", sines(np.float32), ports).outcome == "diverged"


def test_a_learned_table_gets_no_such_allowance(tmp_path):
    learned = np.random.default_rng(1).uniform(-1, 1, (POSITIONS, DEPTH)).astype(np.float32)
    ports = learned + (sines(np.float64) - sines(np.float32))
    assert table_checked(tmp_path, "pytorch", learned, ports).outcome == "diverged"


def winograd(x, kernel):
    """F(6 × 6, 3 × 3), from its eight points, the last of them at infinity."""
    points = np.array([0, 1, -1, 2, -2, 0.5, -0.5])

    def powers(count):
        return np.vstack([points[:, None] ** np.arange(count), np.eye(count)[-1]])

    of_kernel, of_tile, back = map(np.float32, (powers(3), np.linalg.inv(powers(8)).T, powers(6).T))
    tiles = sliding_window_view(x, (8, 8), (2, 3))[:, :, ::6, ::6]
    transformed = of_kernel @ kernel @ of_kernel.T, of_tile @ tiles @ of_tile.T
    y = back @ np.einsum("ocij,nchwij->nohwij", *transformed) @ back.T
    return y.swapaxes(3, 4).reshape(len(x), len(kernel), x.shape[2] - 2, -1)


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.0002, "diverged")])
@pytest.mark.parametrize("framework", ["pytorch", "onnx"])
def test_a_convolution_may_work_in_tiles(tmp_path, framework, factor, expected):
    torch.manual_seed(0)
    layer, x = torch.nn.Conv2d(3, 8, 3, bias=False), np.maximum(normal(2, 3, 20, 20), 0)
    y = winograd(x, layer.weight.detach().numpy())
    y[..., -1] *= factor
    assert checked(tmp_path, framework, layer, None, x, y).outcome == expected


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def complement(z):
    second = 1 / (1 + np.exp(z[:, 0] - z[:, 1]))
    return np.stack([1 - second, second], 1)


THROUGH_ONE = {
    "two classes": (torch.nn.Softmax(1), keras.ops.softmax, complement),
    "leaky ReLU": (
        torch.nn.LeakyReLU(0.01),
        lambda x: keras.ops.leaky_relu(x, 0.01),
        lambda x: np.float32(0.505) * x + np.float32(0.495) * np.abs(x),
    ),
}


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.0002, "diverged")])
@pytest.mark.parametrize("name", THROUGH_ONE)
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_small_result_may_be_a_difference(tmp_path, framework, name, factor, expected):
    in_pytorch, in_keras, port = THROUGH_ONE[name]
    x = 4 * normal(200, 2)
    y = port(x)
    y = np.where(y < 0.1, y * factor, y)
    assert checked(tmp_path, framework, in_pytorch, in_keras, x, y).outcome == expected


class Distances(torch.nn.Module):
    def forward(self, x):
        return ((x[:, None] - torch.tensor(CENTRES)) ** 2).sum(-1)


CENTRES = 3 * normal(10, 16)


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.0002, "diverged")])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_distances_may_be_expanded(tmp_path, framework, factor, expected):
    def in_keras(x):
        return keras.ops.sum(keras.ops.square(x[:, None] - CENTRES), -1)

    x = np.tile(CENTRES, (8, 1)) + normal(80, 16)[::-1] / 4
    y = (x * x).sum(1)[:, None] - 2 * x @ CENTRES.T + (CENTRES * CENTRES).sum(1)
    y[:, 0] *= factor
    assert checked(tmp_path, framework, Distances(), in_keras, x, y).outcome == expected


def test_the_allowance_for_tiles_hides_no_slight_factor(tmp_path):
    torch.manual_seed(0)
    layer, x = torch.nn.Conv2d(3, 8, 3), np.maximum(normal(2, 3, 20, 20), 0)
    y = layer(torch.tensor(x)).detach().numpy() * np.float32(1 + 3e-6)
    assert checked(tmp_path, "pytorch", layer, None, x, y).outcome == "diverged"
