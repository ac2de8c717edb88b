"""Loads a `.keras` file safely, and names its weights."""

import warnings
import zipfile
from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import Any

from interop.errors import InputError
from interop.quiet_tensorflow import import_tensorflow


def import_keras() -> Any:
    import_tensorflow()
    return import_module("keras")


def load_model(path: Path, *, compiled: bool = True) -> Any:
    """Load in Keras's safe mode, which refuses a file that carries code."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    # Keras sends other names to its HDF5 loader, which has no dependable safe mode.
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a .keras file; save one with model.save('model.keras')")
    keras = import_keras()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return keras.saving.load_model(path.absolute(), compile=compiled, safe_mode=True)
    except Exception as error:  # Keras raises whatever its deserializers do.
        raise InputError(f"{path} cannot be loaded in Keras's safe mode: {gist(error)}") from None


def gist(error: BaseException) -> str:
    """The start of the innermost message. Keras wraps it in whole configs and call stacks."""
    while isinstance(error, TypeError) and error.__context__ is not None:
        error = error.__context__
    text = " ".join(str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").split())
    for tail in ("Full object config", "Arguments received by", "If you trust"):
        text = text.split(tail)[0]
    return text.strip()[:400] or type(error).__name__


def named_weights(model: Any) -> dict[str, Any]:
    """The model's variables as `layer/variable`, such as `hidden/kernel`, in Keras's order."""
    variables = model.weights
    names = [_name(variable, model) for variable in variables]
    counts, seen = Counter(names), Counter[str]()
    named = {}
    for name, variable in zip(names, variables, strict=True):
        seen[name] += 1
        named[f"{name}_{seen[name]}" if counts[name] > 1 else name] = variable
    return named


def _name(variable: Any, model: Any) -> str:
    """Drop the parts of a path that come and go with how the model was built."""
    parts = variable.path.split("/")
    if len(parts) > 2 and parts[0] == model.name:
        parts = parts[1:]
    return "/".join([part for part in parts[:-1] if not part.endswith("_cell")] + parts[-1:])
