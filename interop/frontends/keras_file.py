"""Loads a `.keras` or `.h5` file safely, with the Keras that saved it, and names its weights."""

import json
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from interop.base.errors import InputError, TfmirrorError
from interop.frontends.users_code import gist
from interop.system.keras_versions import is_keras, is_keras_2, is_layer
from interop.system.quiet_tensorflow import import_tensorflow

OWN_CODE = "write a function that returns the model, and give it as FILE.py:FUNCTION"


def import_keras() -> Any:
    import_tensorflow()
    return import_module("keras")


def load_model(path: Path, *, compiled: bool = True) -> Any:
    """A file that carries code is refused."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, and no SavedModel: it has no saved_model.pb")
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    import h5py

    named_hdf5 = path.suffix.lower() in (".h5", ".hdf5")
    # Up to 2.12, Keras wrote HDF5 whatever the file's name.
    hdf5 = named_hdf5 or (path.suffix == ".keras" and h5py.is_hdf5(path))
    if not hdf5 and (path.suffix != ".keras" or not zipfile.is_zipfile(path)):
        raise InputError(f"{path} is not a .keras file; save one with model.save('model.keras')")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _load_hdf5(path, compiled) if hdf5 else _load_archive(path, compiled)
    except TfmirrorError:
        raise
    except Exception as error:  # Keras raises whatever its deserializers do.
        raise InputError(
            f"{path} cannot be loaded in Keras's safe mode: {gist(error).rstrip('.')}. "
            f"If it has code of your own, {OWN_CODE}"
        ) from None


def _load_hdf5(path: Path, compiled: bool) -> Any:
    import h5py

    from interop.frontends.tensorflow.keras2 import files

    with h5py.File(path) as file:
        attributes = dict(file.attrs)
    if "model_config" not in attributes:
        raise InputError(f"{path} holds weights and no model; {OWN_CODE}")
    version = import_tensorflow().compat.as_str(attributes.get("keras_version", "1"))
    if _is_before_3(version):
        configs = [attributes["model_config"]]
        if compiled and "training_config" in attributes:
            files.require_tensorflows_training(path, version)
            configs.append(attributes["training_config"])
        return files.load(path, [json.loads(config) for config in configs], compiled=compiled)
    keras = import_keras()
    # Keras 3 cannot find a loss that it saved to HDF5 under its short name.
    names = {"mse": keras.losses.MeanSquaredError(), "mae": keras.losses.MeanAbsoluteError()}
    return keras.saving.load_model(str(path.absolute()), names, compile=compiled, safe_mode=True)


def _load_archive(path: Path, compiled: bool) -> Any:
    from interop.frontends.tensorflow.keras2 import files

    with zipfile.ZipFile(path) as archive:
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        config = json.loads(archive.read("config.json"))
    if _is_before_3(version):
        if not compiled:
            config.pop("compile_config", None)
        return files.load(path, [config], compiled=compiled)
    return import_keras().saving.load_model(str(path.absolute()), compile=compiled, safe_mode=True)


def _is_before_3(version: str) -> bool:
    return int(version.partition(".")[0]) < 3


def named_weights(model: Any) -> dict[str, Any]:
    """The model's variables as `layer/variable`, such as `hidden/kernel`, in Keras's order.

    Those of a `tf.Module` are named by their path of attributes.
    """
    keras, tf = import_keras(), import_tensorflow()
    if isinstance(model, tf.Module) and not is_layer(model):
        weights = members(model, lambda member: isinstance(member, tf.Variable | keras.Variable))
        for path, layer in members(model, is_layer).items():
            own = named_weights(layer).items()
            weights |= {f"{path}/{name.partition('/')[2]}": variable for name, variable in own}
        return weights
    if not is_layer(model):
        raise InputError(
            f"the model must be a Keras model or a tf.Module, not {type(model).__name__}"
        )
    if is_keras_2(model):
        pairs = _keras_2_weights(model)
    else:
        pairs = [(_name(variable, model), variable) for variable in model.weights]
    distinct = {id(variable): (name, variable) for name, variable in pairs}.values()
    counts, seen = Counter(name for name, _ in distinct), Counter[str]()
    named = {}
    for name, variable in distinct:
        seen[name] += 1
        named[f"{name}_{seen[name]}" if counts[name] > 1 else name] = variable
    return named


def metric_variables(model: Any) -> list[Any]:
    return [variable for metric in getattr(model, "metrics", ()) for variable in metric.variables]


def weight_role(variable: Any) -> str:
    """The end of its name, such as `kernel`."""
    return variable.name.rpartition("/")[2].removesuffix(":0")


def members(module: Any, is_wanted: Callable[[Any], bool]) -> dict[str, Any]:
    """What a `tf.Module` holds, at any depth outside Keras layers, by its path of attributes."""

    def paths(predicate: Callable[[Any], bool]) -> list[tuple[tuple[Any, ...], Any]]:
        return list(module._flatten(predicate=predicate, with_path=True))

    # A layer of Keras 2 is a module too, so the search enters it.
    layers = {path for path, _ in paths(lambda member: is_keras(member, "layers.Layer"))}
    found = {
        id(member): ("/".join(map(str, path)), member)
        for path, member in paths(is_wanted)
        if not any(path[:end] in layers for end in range(len(path)))
    }
    return dict(found.values())


def _name(variable: Any, model: Any) -> str:
    """Drop the parts of a path that come and go with how the model was built."""
    parts = variable.path.split("/")
    if len(parts) > 2 and parts[0] == model.name:
        parts = parts[1:]
    return "/".join([part for part in parts[:-1] if not part.endswith("_cell")] + parts[-1:])


def _keras_2_weights(model: Any) -> list[tuple[str, Any]]:
    """Named by the layers that hold them: a variable's own name depends on how it was loaded.

    Inner models are left out of a name, unless it takes them to tell two weights apart.
    """
    holders: dict[int, list[Any]] = {}
    for path in _layer_paths(model):
        for variable in path[-1].weights:
            if len(path) > len(holders.get(id(variable), ())):
                holders[id(variable)] = path

    def name(variable: Any, *, with_models: bool) -> str:
        *outer, holder = holders.get(id(variable), [model])
        kept = [layer for layer in outer if with_models or not is_keras(layer, "Model")]
        if not (outer and holder is getattr(outer[-1], "cell", None)):
            kept.append(holder)
        return "/".join([*(layer.name for layer in kept), weight_role(variable)])

    of_metrics = set(map(id, metric_variables(model)))
    weights = [variable for variable in model.weights if id(variable) not in of_metrics]
    counts = Counter(name(variable, with_models=False) for variable in weights)
    return [
        (name(variable, with_models=counts[name(variable, with_models=False)] > 1), variable)
        for variable in weights
    ]


def _layer_paths(layer: Any) -> Iterator[list[Any]]:
    """For each layer inside this one, the layers that lead down to it."""
    for child in layer._flatten_layers(include_self=False, recursive=False):
        yield [child]
        for path in _layer_paths(child):
            yield [child, *path]
