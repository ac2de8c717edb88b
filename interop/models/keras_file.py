"""Loads a `.keras` or `.h5` file safely, and names its weights."""

import re
import warnings
import zipfile
from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import Any

from interop.errors import InputError
from interop.models.users_code import gist
from interop.quiet_tensorflow import import_tensorflow

_SAFE_HDF5 = (3, 11, 3)
"""Before this version, Keras runs the code in an HDF5 file even in safe mode."""
_OWN_CODE = "write a function that returns the model, and give it as FILE.py:FUNCTION"


def import_keras() -> Any:
    import_tensorflow()
    return import_module("keras")


def load_model(path: Path, *, compiled: bool = True) -> Any:
    """Load in Keras's safe mode, which refuses a file that carries code."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    legacy = path.suffix.lower() in (".h5", ".hdf5")
    if not legacy and (path.suffix != ".keras" or not zipfile.is_zipfile(path)):
        raise InputError(f"{path} is not a .keras file; save one with model.save('model.keras')")
    keras = import_keras()
    if legacy and tuple(map(int, re.findall(r"\d+", keras.__version__)[:3])) < _SAFE_HDF5:
        raise InputError(f"{path}: Keras {keras.__version__} has no safe mode for it; {_OWN_CODE}")
    # Keras 3 cannot find a loss that an older one saved under its short name.
    names = {"mse": keras.losses.MeanSquaredError(), "mae": keras.losses.MeanAbsoluteError()}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return keras.saving.load_model(
                str(path.absolute()), names if legacy else None, compile=compiled, safe_mode=True
            )
    except Exception as error:  # Keras raises whatever its deserializers do.
        raise InputError(
            f"{path} cannot be loaded in Keras's safe mode: {gist(error).rstrip('.')}. "
            f"If it has code of your own, {_OWN_CODE}"
        ) from None


def named_weights(model: Any) -> dict[str, Any]:
    """The model's variables as `layer/variable`, such as `hidden/kernel`, in Keras's order.

    Those of a `tf.Module` are named by their path of attributes.
    """
    keras = import_keras()
    if isinstance(model, import_tensorflow().Module) and not isinstance(model, keras.Layer):
        weights = members(model, (import_tensorflow().Variable, keras.Variable))
        for path, layer in members(model, keras.Layer).items():
            own = named_weights(layer).items()
            weights |= {f"{path}/{name.partition('/')[2]}": it for name, it in own}
        return weights
    if not isinstance(model, keras.Layer):
        raise InputError(
            f"the model must be a Keras model or a tf.Module, not {type(model).__name__}"
        )
    variables = list({id(it): it for it in model.weights}.values())
    names = [_name(variable, model) for variable in variables]
    counts, seen = Counter(names), Counter[str]()
    named = {}
    for name, variable in zip(names, variables, strict=True):
        seen[name] += 1
        named[f"{name}_{seen[name]}" if counts[name] > 1 else name] = variable
    return named


def members(module: Any, kind: Any) -> dict[str, Any]:
    """What a `tf.Module` holds of this kind, at any depth, by its path of attributes."""
    found = module._flatten(predicate=lambda it: isinstance(it, kind), with_path=True)
    return dict({id(it): ("/".join(map(str, path)), it) for path, it in found}.values())


def _name(variable: Any, model: Any) -> str:
    """Drop the parts of a path that come and go with how the model was built."""
    parts = variable.path.split("/")
    if len(parts) > 2 and parts[0] == model.name:
        parts = parts[1:]
    return "/".join([part for part in parts[:-1] if not part.endswith("_cell")] + parts[-1:])
