"""A file from TensorFlow's own converter, with all that it folds and fuses."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import interop


def converted(model, x, folder):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[x]]
    converter.inference_input_type = converter.inference_output_type = tf.uint8
    path = folder / "port.tflite"
    path.write_bytes(converter.convert())
    return path


@pytest.mark.filterwarnings("ignore")
def test_a_full_integer_file_has_no_layer_blamed(tmp_path):
    random = np.random.default_rng(0)
    model = keras.Sequential(
        [
            keras.Input((6, 6, 3), batch_size=8),
            layers.Rescaling(1 / 127.5, -1),
            layers.Conv2D(8, 3, 2, "same"),
            layers.BatchNormalization(),
            layers.ReLU(6.0),
            layers.LayerNormalization(),
        ]
    )
    for weight in model.weights:
        centre = 1 if weight.name in ("gamma", "moving_variance") else 0
        weight.assign(centre + random.uniform(-0.4, 0.4, weight.shape))
    x = random.integers(256, size=(8, 6, 6, 3)).astype("f")
    path = converted(model, x, tmp_path)
    # A normalization over eight channels in 8 bits honestly costs 6.5%.
    verdict = interop.check(path, model=model, data=x, precision="quantized", accept_error=0.1)
    assert verdict.outcome == "equivalent", verdict


@pytest.mark.filterwarnings("ignore")
def test_the_steps_round_a_dilated_convolution_are_folded_into_it(tmp_path):
    keras.utils.set_random_seed(0)
    convolution, normalization = layers.Conv2D(4, 3, dilation_rate=2), layers.BatchNormalization()
    model = keras.Sequential(
        [keras.Input((8, 8, 3), batch_size=8), layers.Rescaling(0.5), convolution, normalization]
    )
    normalization.gamma.assign([0.5, 0.8, 1.2, 1.5])
    x = np.random.default_rng(0).normal(size=(8, 8, 8, 3)).astype("f")
    verdict = interop.check(converted(model, x, tmp_path), model, data=x, precision="quantized")
    assert verdict.outcome == "equivalent", verdict


@pytest.mark.filterwarnings("ignore")
def test_a_group_less_its_mean_is_not_taken_for_the_layer_before(tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [keras.Input((4, 4, 3), batch_size=1), layers.Conv2D(8, 1), layers.GroupNormalization(2)]
    )
    x = np.random.default_rng(0).normal(size=(1, 4, 4, 3)).astype("f")
    verdict = interop.check(converted(model, x, tmp_path), model, data=x, precision="quantized")
    assert verdict.outcome == "equivalent", verdict


@pytest.mark.filterwarnings("ignore")
def test_a_missing_activation_is_named_although_the_bias_before_it_has_moved(tmp_path):
    def network(activation):
        keras.utils.set_random_seed(0)
        hidden = layers.Dense(12, activation, bias_initializer="normal", name="hidden")
        last = layers.Dense(5, bias_initializer="normal")
        return keras.Sequential([keras.Input((8,), batch_size=16), hidden, last])

    x = np.random.default_rng(0).normal(size=(16, 8)).astype("f")
    path = converted(network(None), x, tmp_path)
    verdict = interop.check(path, network("tanh"), data=x, precision="quantized")
    blamed = [(own.layer, own.cause.id) for own in verdict.wrong_layers]
    assert blamed == [("hidden", "activation-differs")]
