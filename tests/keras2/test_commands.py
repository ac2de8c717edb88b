"""`tfmirror weights` and `tfmirror export` take what Keras 2 saved."""

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file

from interop.cli import main
from tests.keras2.support import FORMATS, IMAGES, convnet, keras2, layers, saved, tf
from tests.models.training import keras


@pytest.mark.parametrize("flags", [[], ["--pytorch"]])
def test_weights_are_those_of_the_same_model_in_keras_3(tmp_path, flags):
    def build(own):
        body = [
            own.layers.Conv2D(4, 3, name="conv"),
            own.layers.BatchNormalization(name="norm"),
            own.layers.Flatten(),
            own.layers.Dropout(0.1),
            own.layers.Dense(3, name="out"),
        ]
        return own.Sequential([own.Input((6, 6, 2)), *body])

    old, new = build(keras2), build(keras)
    new.set_weights(old.get_weights())
    found = []
    for file in (saved(old, tmp_path / "old.h5"), saved(new, tmp_path / "new.keras")):
        assert main(["weights", str(file), "--to", f"{file}.safetensors", *flags]) == 0
        found.append(load_file(f"{file}.safetensors"))
    np.testing.assert_equal(*found)


def test_a_depthwise_kernel_becomes_pytorchs_grouped_weight(tmp_path):
    model = keras2.Sequential([layers.DepthwiseConv2D(3, name="depth", input_shape=(6, 6, 2))])
    file = saved(model, tmp_path / "model.h5")
    assert main(["weights", str(file), "--to", str(tmp_path / "start"), "--pytorch"]) == 0
    expected = model.get_weights()[0].transpose(2, 3, 0, 1)
    np.testing.assert_equal(load_file(tmp_path / "start")["depth.weight"], expected)


def test_a_graph_gives_its_weights_but_not_in_pytorchs_layout(tmp_path, capsys):
    tf.saved_model.save(convnet(), tmp_path / "graph")
    command = ["weights", str(tmp_path / "graph"), "--to", str(tmp_path / "start")]
    assert main([*command, "--pytorch"]) == 2
    assert "use --outputs-first" in capsys.readouterr().err
    assert main(command) == 0
    assert load_file(tmp_path / "start")["stem/kernel"].shape == (3, 3, 2, 4)


@pytest.mark.parametrize("name", [*FORMATS[::2], "graph"])
def test_an_export_computes_what_keras_2_does(tmp_path, name):
    model = convnet()
    if name == "graph":
        tf.saved_model.save(model, tmp_path / name)
    else:
        saved(model, tmp_path / name)
    command = ["export", str(tmp_path / name), "--targets", "onnx", "--to", str(tmp_path / "out")]
    assert main(command) == 0
    session = onnxruntime.InferenceSession(next((tmp_path / "out").rglob("*.onnx")))
    np.testing.assert_allclose(session.run(None, {"input": IMAGES})[0], model(IMAGES), atol=1e-4)
