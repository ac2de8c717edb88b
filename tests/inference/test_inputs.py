"""Faults in how a port reads its inputs, seen against the data or through the first layer."""

import keras
import numpy as np
import pytest
from keras import layers

import interop
from tests.inference.support import IMAGES, convnet, first, outputs_of, record, wrong

MEAN, SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
FAULTS = [
    ("data-channels-swapped", lambda x: x[..., ::-1]),
    ("data-layout-differs", lambda x: x.transpose(0, 3, 1, 2).reshape(x.shape)),
    ("data-layout-differs", lambda x: x.reshape(-1, 3, 8, 8).transpose(0, 2, 3, 1)),
    ("data-layout-differs", lambda x: x.swapaxes(1, 2)),
    ("data-flipped", lambda x: x[:, ::-1]),
    ("data-flipped", lambda x: x[:, ::-1, :, ::-1]),
    ("data-normalized", lambda x: (x - MEAN) / SPREAD),
    ("data-normalized", lambda x: x * SPREAD + MEAN),
    ("data-scaled", lambda x: x * 255),
]


@pytest.fixture(scope="module")
def model():
    return convnet()


@pytest.mark.parametrize(("id", "misread"), FAULTS)
def test_against_the_data(tmp_path, model, id, misread):
    x = np.ascontiguousarray(misread(IMAGES[2:]))
    run = record(tmp_path, outputs_of(model, x), x=x)
    assert first(interop.check(run, model, data=(IMAGES,))) == ("data", "inputs", id)


@pytest.mark.parametrize(("id", "misread"), FAULTS)
def test_between_the_record_and_the_first_layer(tmp_path, model, id, misread):
    verdict = interop.check(record(tmp_path, outputs_of(model, misread(IMAGES).copy())), model)
    assert (first(verdict)[2], wrong(verdict)) == (id, [])


def test_the_values_of_a_normalization_are_given(tmp_path, model):
    x = (IMAGES - MEAN) / SPREAD
    verdict = interop.check(record(tmp_path, outputs_of(model, x), x=x), model, data=IMAGES)
    assert "(x − (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)" in verdict.finding.cause.summary


def test_channels_first_and_some_rows_of_the_data_are_correct(tmp_path, model):
    run = record(tmp_path, outputs_of(model, IMAGES[1:3]), x=IMAGES[1:3].transpose(0, 3, 1, 2))
    verdict = interop.check(run, model, data=(IMAGES, np.arange(4)))
    assert (verdict.outcome, verdict.checked_stages) == ("equivalent", ("data", "layer", "output"))


def test_an_input_that_is_never_fed(tmp_path):
    inputs = {it: keras.Input((8,), name=it) for it in ("tokens", "types")}
    model = keras.Model(inputs, layers.Dense(4)(layers.Concatenate()([*inputs.values()])))
    data = {"tokens": IMAGES[0, ..., 0], "types": IMAGES[0, ..., 1]}
    zeros = data | {"types": np.zeros((8, 8), "float32")}
    for fed, given in (({"tokens": data["tokens"]}, None), (zeros, (data,)), (data, None)):
        verdict = interop.check(record(tmp_path, {"y": model(zeros)}, (), x=fed), model, data=given)
        assert verdict.finding.cause.id == "input-missing"
        assert "'types'" in verdict.finding.cause.summary


@pytest.mark.parametrize(("shape", "kind"), [((3, 3, 3), layers.Conv2D), ((8, 3), layers.Conv1D)])
def test_channels_first_in_a_cube_and_in_a_sequence(tmp_path, shape, kind):
    model = keras.Sequential([keras.Input(shape), kind(4, 2)])
    x = IMAGES.ravel()[: 4 * np.prod(shape)].reshape(4, *shape)
    run = record(tmp_path, {"y": np.moveaxis(model(x), -1, 1)}, x=np.moveaxis(x, -1, 1))
    assert interop.check(run, model, data=x).outcome == "equivalent"
    without_data = interop.check(run, model)
    if kind is layers.Conv1D:
        assert without_data.agrees
    else:
        assert without_data.finding.cause.id == "data-layout-differs"
