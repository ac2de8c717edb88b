"""Where axes are equally long, no shape shows a layout, so only the model's own may pass."""

import keras
import numpy as np
import pytest

import interop

pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import torch
from torch import nn

from tests.inference.test_free_axes import Applied, cause, exported
from tests.torch.modules import normal, seeded

PICTURES = 8 * normal(6, 3, 6, 6)


def recorded(folder, port, *batches):
    with interop.Recorder(folder / "port.run") as recorder:
        for batch in batches:
            recorder.predict(batch, port(torch.tensor(batch)))
    return folder / "port.run"


def of_fixed_size(folder, port, batch):
    return exported(folder, port, batch, axes=())


def convolving(function, channels=3):
    return seeded(lambda: Applied(function, nn.Conv2d(channels, 5, 3, padding=1)))


@pytest.mark.parametrize("save", [recorded, of_fixed_size])
@pytest.mark.parametrize(
    ("head", "swap"),
    [
        (lambda y: y, lambda y: y.transpose(2, 3)),
        (lambda y: y[:, :1], lambda y: y.transpose(2, 3)),
        (lambda y: y[:, :1], lambda y: y.permute(0, 3, 2, 1)),
        (lambda y: y[:, 0, :, :, None], lambda y: y.transpose(1, 2)),
        (lambda y: y.argmax(1), lambda y: y.transpose(1, 2)),
        (lambda y: y[:, 0], lambda y: y.transpose(1, 2).flatten()),
        (lambda y: y[:, 0, :, :4], lambda y: y.transpose(0, 1)),
        (lambda y: y[:, 0, 0], lambda y: y.T),
    ],
)
def test_an_output_with_swapped_axes_diverges(tmp_path, save, head, swap):
    model = convolving(lambda conv, x: head(conv(x)))
    port = save(tmp_path, convolving(lambda conv, x: swap(head(conv(x)))), PICTURES)
    assert cause(interop.check(port, model, data=PICTURES)) == "output-axes-swapped"


@pytest.mark.parametrize("save", [recorded, of_fixed_size])
def test_one_channel_may_be_first_or_last(tmp_path, save):
    port = save(tmp_path, convolving(lambda conv, x: conv(x)[:, 0, :, :, None]), PICTURES)
    verdict = interop.check(port, convolving(lambda conv, x: conv(x)[:, :1]), data=PICTURES)
    assert verdict.agrees and not verdict.warnings


@pytest.mark.parametrize("save", [recorded, of_fixed_size])
@pytest.mark.parametrize("seed", range(4))
def test_a_symmetric_output_is_not_taken_for_its_transpose(tmp_path, save, seed):
    def similarities(dense, x):
        return x @ (dense.weight + dense.weight.T) @ x.transpose(1, 2)

    model = seeded(lambda: Applied(similarities, nn.Linear(64, 64)))
    x = np.random.default_rng(seed).standard_normal((2, 40, 64), "float32")
    verdict = interop.check(save(tmp_path, model, x), model, data=x)
    assert verdict.agrees and not verdict.warnings


def test_a_layout_that_one_batch_shows_holds_for_the_next(tmp_path):
    port = convolving(lambda conv, x: conv(x)[:, 0, :, :4].transpose(0, 1))
    run = recorded(tmp_path, port, PICTURES[:5], PICTURES)
    assert interop.check(run, convolving(lambda conv, x: conv(x)[:, 0, :, :4])).agrees


@pytest.mark.parametrize("save", [recorded, exported])
@pytest.mark.parametrize("order", [(0, 3, 1, 2), (0, 2, 3, 1)])
def test_a_port_that_permutes_a_cube_diverges(tmp_path, save, order):
    cubes = normal(2, 4, 4, 4)
    port = save(tmp_path, convolving(lambda conv, x: conv(x.permute(order)), 4), cubes)
    verdict = interop.check(port, convolving(lambda conv, x: conv(x), 4), data=cubes)
    assert cause(verdict) == "data-layout-differs"


def test_a_file_that_convolves_a_cube_takes_its_channels_first(tmp_path):
    conv, cubes = seeded(lambda: nn.Conv2d(4, 2, 2)), normal(2, 4, 4, 4)
    model = keras.Sequential([keras.Input((4, 4, 4)), keras.layers.Conv2D(2, 2)])
    model.set_weights([conv.weight.detach().permute(2, 3, 1, 0), conv.bias.detach()])
    assert interop.check(exported(tmp_path, conv, cubes), model, data=cubes).agrees
