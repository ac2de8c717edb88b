"""Files of Keras 2 and SavedModels stay data: what could run code or open a file is refused."""

import json
import sys
import zipfile

import h5py
import pytest

import interop
from interop.base.errors import InputError
from interop.cli import main
from interop.frontends.loading import load
from tests.keras2.support import FORMATS, keras2, layers, model_of, predicted, saved, tf
from tests.models.training import normal

X = normal(5, 3)


def plain():
    model = model_of(lambda x: layers.Dense(3, name="dense")(x) + x, X)
    model.compile("sgd", "mse")
    return model


def edited(file, old, new):
    """With other text in its config."""
    if file.suffix == ".h5":
        with h5py.File(file, "r+") as hdf5:
            assert old in hdf5.attrs["model_config"]
            hdf5.attrs["model_config"] = hdf5.attrs["model_config"].replace(old, new)
        return file
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members["config.json"].decode()
    members["config.json"] = members["config.json"].decode().replace(old, new)
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file


def refusal(file, *, compiled=False):
    with pytest.raises(InputError) as caught:
        load(str(file), compiled=compiled)
    assert str(file) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("name", FORMATS)
def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch, capsys, name):
    file = saved(plain(), tmp_path / name)
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    assert main(["weights", str(file), "--to", str(tmp_path / "start")]) == 2
    assert 'pip install ".[keras2]"' in capsys.readouterr().err


@pytest.mark.parametrize("name", FORMATS)
def test_a_lambdas_code_never_runs(tmp_path, name):
    double = layers.Lambda(
        lambda x, path: open(path, "w").close() or 2 * x, arguments={"path": str(tmp_path / "ran")}
    )
    model = model_of(lambda x: layers.Dense(2)(double(x)), X)
    file, run = saved(model, tmp_path / name), predicted(tmp_path, model, X)
    (tmp_path / "ran").unlink()
    assert "needs the code of 'Lambda'" in refusal(file, compiled=True)
    if name == "saved":  # Its graph says what the code computes.
        assert interop.check(run, file).outcome == "equivalent"
    else:
        assert "give it as FILE.py:FUNCTION" in refusal(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", FORMATS[:2])
@pytest.mark.parametrize("function", ["io.read_file", "print", "keras.utils.get_file"])
def test_a_bare_operation_may_only_compute(tmp_path, name, function):
    file = edited(saved(plain(), tmp_path / name), '"__operators__.add"', f'"{function}"')
    assert f"calls '{function}', which is not allowed" in refusal(file)


@pytest.mark.parametrize(
    ("module", "name", "message"),
    [
        ("this", "relu", "needs the module 'this'"),
        ("keras.utils", "get_file", "needs the code of 'get_file'"),
        ("builtins", "deserialize", "needs the code of 'deserialize'"),
    ],
)
def test_a_config_names_no_other_module_or_function(tmp_path, module, name, message):
    function = {"module": module, "class_name": "function", "config": name}
    file = edited(saved(plain(), tmp_path / "model.keras"), '"linear"', json.dumps(function))
    assert message in refusal(file)
    assert "this" not in sys.modules


def test_a_vocabulary_is_not_read_from_a_path(tmp_path):
    (tmp_path / "ids.txt").write_text("3\n4\n")
    lookup = layers.IntegerLookup(vocabulary=str(tmp_path / "ids.txt"))
    model = model_of(lookup, X.astype(int))
    assert "reads its vocabulary from the file" in refusal(saved(model, tmp_path / "model.h5"))


def test_weights_are_not_read_from_another_file(tmp_path):
    file, other = (saved(plain(), tmp_path / name) for name in ("model.h5", "other.h5"))
    with h5py.File(file, "r+") as hdf5:
        del hdf5["model_weights"]
        hdf5["model_weights"] = h5py.ExternalLink(str(other), "model_weights")
    assert "ExternalLink" in refusal(file)


@pytest.mark.parametrize("name", FORMATS)
def test_a_custom_loss_stands_only_in_the_way_of_training(tmp_path, name):
    class Own(keras2.losses.Loss):
        def call(self, y, outputs):
            return y - outputs

    model = plain()
    model.compile("sgd", Own())
    file = saved(model, tmp_path / name)
    assert "needs the code of 'Own'" in refusal(file, compiled=True)
    assert interop.check(predicted(tmp_path, model, X), file).outcome == "equivalent"


def test_keras_from_before_tensorflows_is_only_for_inference(tmp_path):
    file = saved(plain(), tmp_path / "model.h5")
    with h5py.File(file, "r+") as hdf5:
        hdf5.attrs["keras_version"] = b"2.2.4"
    assert "saved by Keras 2.2.4" in refusal(file, compiled=True)
    assert interop.check(predicted(tmp_path, plain(), X), file).outcome == "equivalent"


def test_weights_alone_or_an_empty_folder_are_called_that(tmp_path):
    plain().save_weights(tmp_path / "weights.h5")
    assert "holds weights and no model" in refusal(tmp_path / "weights.h5")
    assert "has no saved_model.pb" in refusal(tmp_path)
    (tmp_path / "saved_model.pb").write_text("damaged")
    assert "cannot be loaded as a SavedModel" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("effect", "op"),
    [
        (lambda path: tf.io.write_file(path, "text"), "WriteFile"),
        (lambda path: tf.print("text", output_stream=f"file://{path}"), "PrintV2"),
        (lambda path: tf.py_function(lambda: None, [], []), "EagerPyFunc"),
    ],
)
def test_a_saved_graph_may_only_compute(tmp_path, effect, op):
    @tf.function
    def inner(x):
        effect(str(tmp_path / "ran"))
        return x

    module = tf.Module()
    module.serve = tf.function(lambda x: inner(x) + 1, input_signature=[tf.TensorSpec([None, 3])])
    tf.saved_model.save(module, tmp_path / "saved")
    assert op in refusal(tmp_path / "saved")
    assert not (tmp_path / "ran").exists()


def test_a_function_is_not_excused_by_the_name_of_the_one_that_saves(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def _traced_save(x):
        tf.io.write_file(str(tmp_path / "ran"), "text")
        return x

    module = tf.Module()
    module.serve = _traced_save
    tf.saved_model.save(module, tmp_path / "saved")
    assert "WriteFile" in refusal(tmp_path / "saved")


def test_tensorflow_1s_format_is_refused(tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder("float32", [None, 3])
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path / "saved"), {"x": x}, {"y": -x})
    assert "TensorFlow 1's format" in refusal(tmp_path / "saved")
