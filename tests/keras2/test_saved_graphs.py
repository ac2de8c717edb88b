"""A SavedModel that is not of Keras 2's own layers is checked as the graph that it holds."""

import numpy as np
import pytest

import interop
from interop.base.errors import InputError
from tests.inference.support import wrong
from tests.keras2.support import IMAGES, TOKENS, keras2, layers, model_of, predicted, saved, tf
from tests.models.training import keras, normal


class Subclassed(keras2.Model):
    def __init__(self, activation="relu", epsilon=1e-3):
        super().__init__()
        keras2.utils.set_random_seed(0)
        self.conv, self.norm = (
            layers.Conv2D(4, 3),
            layers.BatchNormalization(epsilon=epsilon, name="norm"),
        )
        self.act, self.out = layers.Activation(activation), layers.Dense(3)

    def parts(self, x):
        found = {"conv": self.conv(x)}
        found["norm"] = self.norm(found["conv"])
        found["act"] = self.act(found["norm"])
        return found | {"out": self.out(tf.reduce_mean(found["act"], (1, 2)))}

    def call(self, x):
        return self.parts(x)["out"]


def with_layers(folder, model):
    with interop.Recorder(folder / "port.run", overwrite=True) as recorder:
        recorder.predict(IMAGES, model(IMAGES), layers=model.parts(IMAGES))
    return folder / "port.run"


def test_a_subclassed_model_is_checked_operation_by_operation(tmp_path):
    model = Subclassed()
    run = with_layers(tmp_path, model)
    folder = saved(model, tmp_path / "saved")
    verdict = interop.check(run, folder / "saved_model.pb")
    assert verdict.outcome == "equivalent", str(verdict)
    assert not any("match none" in line for line in verdict.not_checked)
    ((layer, cause),) = wrong(interop.check(with_layers(tmp_path, Subclassed("elu")), folder))
    assert (layer.rpartition("/")[2], cause) == ("Relu", "activation-differs")
    verdict = interop.check(with_layers(tmp_path, Subclassed(epsilon=1e-5)), folder)
    assert wrong(verdict) == [("norm", "norm-epsilon-differs")]
    assert "ε = 1e-5, and the reference 1e-3" in verdict.wrong_layers[0].cause.summary


def test_normalizations_by_the_batchs_own_statistics(tmp_path):
    def body(image):
        return layers.LayerNormalization()(layers.BatchNormalization()(image, training=True))

    model = model_of(body, IMAGES)
    tf.saved_model.save(model, tmp_path / "saved")
    run = predicted(tmp_path, model, IMAGES)
    assert interop.check(run, tmp_path / "saved").outcome == "equivalent"


def test_keras_3s_export_with_a_loop(tmp_path):
    keras.utils.set_random_seed(0)
    body = [keras.layers.Embedding(9, 4), keras.layers.GRU(3), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *body])
    model.export(tmp_path / "saved", verbose=False)
    run = predicted(tmp_path, model, TOKENS, with_layers=False)
    assert interop.check(run, tmp_path / "saved").outcome == "equivalent"
    run = predicted(tmp_path, lambda x, training: model(x) * 1.001, TOKENS, with_layers=False)
    assert interop.check(run, tmp_path / "saved").outcome == "diverged"


class TwoWays(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(normal(3, 2), name="layer/kernel")

    @tf.function(input_signature=[tf.TensorSpec([None, 3]), tf.TensorSpec([None, 2])])
    def __call__(self, rows, offset):
        z = rows @ self.kernel - offset
        return {"z": z, "chance": tf.sigmoid(z)}


def test_a_module_keeps_the_names_of_its_inputs_outputs_and_weights(tmp_path):
    model, x = TwoWays(), {"rows": normal(5, 3), "offset": normal(5, 2, seed=1)}
    tf.saved_model.save(model, tmp_path / "saved")
    for factor, outcome in ((1, "equivalent"), (2, "diverged")):
        with interop.Recorder(tmp_path / "port.run", overwrite=True) as recorder:
            weights = {"layer/kernel": factor * model.kernel.numpy()}
            recorder.predict(x, model(**x), weights=weights)
        assert interop.check(tmp_path / "port.run", tmp_path / "saved").outcome == outcome


def test_training_needs_more_than_a_graph(tmp_path):
    tf.saved_model.save(TwoWays(), tmp_path / "saved")
    with interop.Recorder(tmp_path / "port.run") as recorder:
        recorder.step(normal(5, 3), normal(5, 2), {"kernel": np.ones((3, 2))})
    with pytest.raises(InputError, match="can only check inference"):
        interop.check(tmp_path / "port.run", tmp_path / "saved")
