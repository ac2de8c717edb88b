"""Loads what Keras 2 saved with Keras 2's own package, once its configs are known to be data."""

from importlib import import_module
from pathlib import Path
from typing import Any

from interop.base.errors import InputError, SetupError
from interop.frontends.keras_file import OWN_CODE
from interop.frontends.tensorflow.keras2.configs import first_refused
from interop.system.collector import importing_framework
from interop.system.keras_versions import KERAS_2


def import_keras_2(path: Path) -> Any:
    try:
        with importing_framework():
            return import_module(KERAS_2)
    except ImportError as error:
        raise SetupError(
            f"{path} was saved by Keras 2, which computes some layers and optimizers otherwise "
            f"than Keras 3, so it needs Keras 2's own package ({error}). Install it from the "
            'tfmirror checkout with: pip install ".[keras2]"'
        ) from None


def load(path: Path, configs: list[Any], *, compiled: bool) -> Any:
    """`configs` are all that Keras will make objects from."""
    keras = import_keras_2(path)
    if refused := first_refused(configs, keras):
        raise InputError(f"{path} is not opened, since {refused}; {OWN_CODE}")
    return keras.models.load_model(str(path.absolute()), compile=compiled, safe_mode=True)


def require_tensorflows_training(path: Path, version: str) -> None:
    """Keras joined TensorFlow at 2.4. Before that, only the versions that end in `-tf` had."""
    major, minor = map(int, [*version.split("."), "0"][:2])
    if (major, minor) < (2, 4) and not version.endswith("-tf"):
        raise InputError(
            f"{path} was saved by Keras {version}, whose optimizers and batch normalization train "
            "otherwise than TensorFlow's Keras; only inference can be checked against it"
        )
