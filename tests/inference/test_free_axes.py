"""An ONNX file must be right at other sizes of each axis that it declares free."""

import warnings

import keras
import numpy as np
import pytest

import interop

pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import onnx
import torch
from torch import nn

from tests.torch.modules import normal, seeded

CAUSE = "free-axis-differs"
IMAGES = normal(3, 3, 150, 150)
SEQUENCES = normal(4, 12, 5)


class Pictures(nn.Module):
    def __init__(self, flatten=lambda x: x.flatten(1)):
        super().__init__()
        self.conv, self.head, self.flatten = nn.Conv2d(3, 2, 5, 50), nn.Linear(18, 3), flatten

    def forward(self, x):
        return self.head(self.flatten(self.conv(x)))


class Sequences(nn.Module):
    def __init__(self, pool=lambda x: x.mean(1)):
        super().__init__()
        self.dense, self.pool = nn.Linear(5, 4), pool

    def forward(self, x):
        return self.pool(self.dense(x).tanh())


class Words(nn.Module):
    def __init__(self, pool=lambda x: x.sum(1)):
        super().__init__()
        self.words, self.score, self.pool = nn.Embedding(9, 4), nn.Linear(4, 1), pool

    def forward(self, ids, mask):
        x = self.words(ids)
        weights = self.score(x).masked_fill(mask[..., None] == 0, -torch.inf).softmax(1)
        return self.pool(weights * x)


def exported(folder, model, example, axes=(0,)):
    example = example if isinstance(example, dict) else {"x": example}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            tuple(map(torch.tensor, example.values())),
            folder / "port.onnx",
            input_names=list(example),
            dynamic_axes={name: {axis: f"{name}_{axis}" for axis in axes} for name in example},
            dynamo=False,
        )
    return folder / "port.onnx"


def cause(verdict):
    assert verdict.outcome == "diverged", str(verdict)
    return verdict.finding.cause.id


@pytest.mark.parametrize("rows", [1, 3])
def test_large_pictures_are_tried_at_two_batch_sizes(tmp_path, rows):
    model = seeded(Pictures)
    verdict = interop.check(exported(tmp_path, model, IMAGES[:1]), model, data=IMAGES[:rows])
    assert verdict.outcome == "equivalent"
    assert "(2, 3, 150, 150)" in verdict.notes[0] and "(1, 3, 150, 150)" in verdict.notes[0]
    assert not any("the data after" in phrase for phrase in verdict.not_checked)


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("traced_rows", [1, 2, 3])
def test_a_traced_len_diverges(tmp_path, rows, traced_rows):
    model = seeded(lambda: Pictures(lambda x: x.reshape(len(x), -1)))
    port = exported(tmp_path, model, IMAGES[:traced_rows])
    assert cause(interop.check(port, model, data=IMAGES[:rows])) == CAUSE


@pytest.mark.parametrize("data", [IMAGES, IMAGES[:1], np.ones_like(IMAGES)])
@pytest.mark.parametrize(
    "mixed", [lambda x: x.mean(0, keepdim=True), lambda x: x.mean(0, keepdim=True) + 0 * x]
)
def test_a_mean_over_the_batch_diverges(tmp_path, data, mixed):
    port = exported(tmp_path, seeded(lambda: Pictures(lambda x: mixed(x.flatten(1)))), IMAGES[:1])
    assert cause(interop.check(port, seeded(Pictures), data=data)) == CAUSE


@pytest.mark.parametrize("axes", [(0, 1), (1,)])
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: x.sum(1) / int(x.shape[1]),
        lambda x: x[:, int(x.shape[1]) - 1],
        lambda x: x + torch.arange(int(x.shape[1]))[:, None],
    ],
)
def test_a_baked_length_diverges(tmp_path, pool, axes):
    model = seeded(lambda: Sequences(pool))
    port = exported(tmp_path, model, SEQUENCES, axes)
    assert cause(interop.check(port, model, data=SEQUENCES)) == CAUSE
    assert interop.check(exported(tmp_path, model, SEQUENCES), model, data=SEQUENCES).agrees


@pytest.mark.parametrize("length", [1, 2, 12])
def test_a_free_length_agrees(tmp_path, length):
    model = seeded(Sequences)
    port = exported(tmp_path, model, SEQUENCES, (0, 1, 2))
    verdict = interop.check(port, model, data=SEQUENCES[:, :length])
    assert verdict.outcome == "equivalent"
    assert (
        "other sizes of axis 2 of the input, which the model does not take" in verdict.not_checked
    )


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("side", [1, -1])
def test_tokens_and_their_mask_change_together(tmp_path, side, rows):
    ids = np.array([[3, 5, 0, 0, 0, 0, 0, 0], [1, 2, 3, 4, 5, 6, 7, 8]])[:rows, ::side].copy()
    data = {"ids": ids, "mask": np.minimum(ids, 1)}
    model = seeded(Words)
    verdict = interop.check(exported(tmp_path, model, data, (0, 1)), model, data=data)
    assert verdict.outcome == "equivalent" and ", 4) and (" in verdict.notes[0]
    model = seeded(lambda: Words(lambda x: x.sum(1) / int(x.shape[1])))
    assert cause(interop.check(exported(tmp_path, model, data, (0, 1)), model, data=data)) == CAUSE


@pytest.mark.parametrize("size", [1, 4])
def test_a_model_that_takes_one_batch_size(tmp_path, size):
    port = exported(tmp_path, seeded(Sequences), SEQUENCES)
    model = seeded(lambda: Sequences(lambda x: x.mean(1).view(size, 4)))
    verdict = interop.check(port, model, data=normal(9, 12, 5))
    assert verdict.outcome == "equivalent"
    assert "other sizes of the batch, which the model does not take" in verdict.not_checked


def test_a_fault_in_one_row_is_not_blamed_on_the_size(tmp_path):
    data = SEQUENCES / 100
    data[2] *= 1000
    port = exported(tmp_path, seeded(lambda: Sequences(lambda x: x * (x.abs() < 0.99))), data)
    assert cause(interop.check(port, seeded(lambda: Sequences(lambda x: x)), data=data)) != CAUSE


def test_data_that_the_model_refuses_is_no_fault_of_the_file(tmp_path):
    data = {"ids": np.array([[1, 2], [3, 4]]), "mask": np.ones((2, 2), int)}
    port = exported(tmp_path, seeded(Words), data)
    with pytest.raises(interop.TfmirrorError, match="index out of range"):
        interop.check(port, seeded(Words), data=data | {"ids": data["ids"] + 20})


def test_a_size_of_minus_one_is_free(tmp_path):
    port = exported(tmp_path, seeded(Sequences), SEQUENCES, (0, 1))
    model = onnx.load(port)
    for axis in model.graph.input[0].type.tensor_type.shape.dim[:2]:
        axis.dim_value = -1
    onnx.save(model, port)
    verdict = interop.check(port, seeded(Sequences), data=SEQUENCES)
    assert verdict.agrees and "(4, 12, 5); then (1, 6, 5)" in verdict.notes[0]


def test_a_keras_model_of_any_picture_size_against_a_channels_first_file(tmp_path):
    """At half the size, the pictures have as many rows and columns as channels."""
    conv, pictures = seeded(lambda: nn.Conv2d(3, 2, 2)), normal(2, 6, 6, 3)
    port = exported(tmp_path, conv, pictures.transpose(0, 3, 1, 2), (0, 2, 3))
    for side, shapes in ((None, "then (1, 3, 3, 3)"), (6, "then (1, 6, 6, 3)")):
        model = keras.Sequential([keras.Input((side, side, 3)), keras.layers.Conv2D(2, 2)])
        model.set_weights([conv.weight.detach().permute(2, 3, 1, 0), conv.bias.detach()])
        verdict = interop.check(port, model, data=pictures)
        assert verdict.agrees and shapes in verdict.notes[0]
    port = exported(tmp_path, conv, pictures.transpose(0, 3, 1, 2), (0, 1, 2, 3))
    with pytest.raises(interop.TfmirrorError, match="cannot run it"):
        interop.check(port, model, data=pictures)


class Applied(nn.Module):
    def __init__(self, function, layer):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(self.layer, x)


def convolving(function, stride=1):
    return seeded(lambda: Applied(function, nn.Conv2d(3, 2, 3, stride)))


def centre(conv, x, axes=(3, 2)):
    shares = conv(x).mean((2, 3)).sigmoid()
    return torch.stack([shares[:, 0] * x.shape[axes[0]], shares[:, 1] * x.shape[axes[1]]], 1)


def test_equal_axes_also_change_alone(tmp_path):
    data, model = normal(4, 3, 8, 8), convolving(centre)
    verdict = interop.check(exported(tmp_path, model, data, (0, 2, 3)), model, data=data)
    assert verdict.agrees and "(1, 3, 17, 8); then (1, 3, 8, 17)" in verdict.notes[-1]
    port = exported(tmp_path, convolving(lambda conv, x: centre(conv, x, (2, 3))), data, (0, 2, 3))
    assert cause(interop.check(port, model, data=data)) == CAUSE


def test_axes_of_one_name_change_only_together(tmp_path):
    data = normal(4, 3, 8, 8)
    port = exported(tmp_path, convolving(lambda conv, x: centre(conv, x, (2, 2))), data, (0, 2, 3))
    file = onnx.load(port)
    for axis in file.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_param = "side"
    onnx.save(file, port)
    verdict = interop.check(port, convolving(centre), data=data)
    assert verdict.agrees and "(1, 3, 17, 17)" in verdict.notes[-1]


def test_one_row_is_always_tried(tmp_path):
    data = normal(40, 3, 4, 4)
    model = convolving(lambda conv, x: conv(x).mean((2, 3)).softmax(1))
    squeezing = convolving(lambda conv, x: conv(x).mean((2, 3), True).squeeze().softmax(1))
    assert cause(interop.check(exported(tmp_path, squeezing, data), model, data=data)) == CAUSE


@pytest.mark.parametrize("side", [15, 16, 80])
def test_padding_that_is_baked_for_odd_or_even_sizes_diverges(tmp_path, side):
    def same(conv, x):
        return conv(nn.functional.pad(x, (int(x.shape[3]) % 2, 1, int(x.shape[2]) % 2, 1)))

    data, model = normal(2, 3, side, side), convolving(same, stride=2)
    verdict = interop.check(exported(tmp_path, model, data, (0, 2, 3)), model, data=data)
    assert cause(verdict) in (CAUSE, "padding-differs")
    assert "agrees on inputs of shape" in " ".join(str(verdict).split())


@pytest.mark.parametrize("traced_length", [12, 16])
def test_a_baked_table_of_positions_diverges(tmp_path, traced_length):
    model = seeded(
        lambda: Sequences(lambda x: x + torch.arange(int(x.shape[1]))[: x.shape[1], None])
    )
    port = exported(tmp_path, model, normal(2, traced_length, 5), (0, 1))
    assert cause(interop.check(port, model, data=SEQUENCES)) == CAUSE


def test_an_error_of_a_thousandth_at_one_size_shows(tmp_path):
    model = seeded(lambda: Sequences(lambda x: x * (1.001 if x.shape[1] > 12 else 1.0)))
    port = exported(tmp_path, model, SEQUENCES, (0, 1))
    assert cause(interop.check(port, model, data=SEQUENCES)) == CAUSE


@pytest.mark.parametrize(
    ("pool", "tried"),
    [
        (lambda x: x + torch.arange(12.0)[: x.shape[1], None], "(1, 11, 5)"),
        (lambda x: x.reshape(x.shape[0], -1, 6, 4).mean(2), "(1, 24, 5)"),
    ],
)
def test_a_model_that_takes_only_some_lengths_agrees(tmp_path, pool, tried):
    model = seeded(lambda: Sequences(pool))
    verdict = interop.check(exported(tmp_path, model, SEQUENCES, (0, 1)), model, data=SEQUENCES)
    assert verdict.agrees and tried in verdict.notes[-1]


def test_a_label_that_agrees_by_luck_does_not_blame_the_size(tmp_path):
    def labeller(noise):
        layers = (nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3))
        with torch.no_grad():
            for weight in nn.Sequential(*layers).parameters():
                weight += noise * torch.randn_like(weight)
        return Applied(lambda net, x: net(x).argmax(-1), nn.Sequential(*layers))

    data = normal(32, 5)
    port = exported(tmp_path, seeded(lambda: labeller(0.1)), data)
    assert cause(interop.check(port, seeded(lambda: labeller(0)), data=data)) != CAUSE


@pytest.mark.parametrize(("rows", "length"), [(40, 32), (40, 8), (6, 6)])
def test_our_choice_of_batch_does_not_hide_that_time_is_first(tmp_path, rows, length):
    data = normal(rows, length, 5)
    port = exported(tmp_path, seeded(lambda: Sequences(lambda x: x.transpose(0, 1))), data)
    verdict = interop.check(port, seeded(lambda: Sequences(lambda x: x)), data=data)
    assert verdict.agrees and "another layout" in verdict.warnings[0]


@pytest.mark.parametrize("pool", [lambda x: x.mean(), lambda x: x.mean((1, 2), True).squeeze()])
def test_an_output_may_be_a_scalar_at_some_size(tmp_path, pool):
    model = seeded(lambda: Sequences(pool))
    data = normal(40, 12, 5)
    assert interop.check(exported(tmp_path, model, data, (0, 1)), model, data=data).agrees
