"""Gets a model from a file: a saved one, or the user's own function that builds it."""

import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from interop.errors import InputError
from interop.models.keras_file import gist, import_keras, load_model

_PARTS = ("model", "loss", "optimizer")


def load(source: str, *, compiled: bool = True) -> dict[str, Any]:
    """The `model`, and its `loss` and `optimizer` where the source gives them apart."""
    file, _, function = source.rpartition(":")
    if file.lower().endswith(".py"):
        return _call(Path(file), function)
    if source.lower().endswith(".py"):
        raise InputError(
            f"{source}: name the function that returns the model, as in {source}:build"
        )
    return {"model": load_model(Path(source), compiled=compiled)}


def _call(path: Path, name: str) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    import_keras()
    folder = str(path.absolute().parent)
    sys.path.insert(0, folder)  # As when Python runs the file itself.
    try:
        with redirect_stdout(sys.stderr):  # Standard output is the verdict's.
            function = runpy.run_path(str(path), run_name=path.stem).get(name)
            made = function() if callable(function) else None
    except (Exception, SystemExit) as error:
        lines = [
            it.lineno
            for it in traceback.extract_tb(error.__traceback__)
            if it.filename == str(path)
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {gist(error)}") from None
    finally:
        sys.path.remove(folder)
    if not callable(function):
        raise InputError(f"{path} has no function named {name!r}")
    parts = made if isinstance(made, dict) else {"model": made}
    if parts.get("model") is None or parts.keys() - _PARTS:
        raise InputError(
            f"{path}:{name} must return the model, or a dict with 'model', 'loss' and 'optimizer'"
        )
    return dict(parts)
