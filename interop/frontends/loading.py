"""Gets a model from a file: a saved one, one of Hugging Face's, or a function that builds it."""

import builtins
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from interop.base.errors import InputError, SetupError
from interop.frontends.keras_file import load_model
from interop.frontends.users_code import gist
from interop.graph.graph import UsersNetwork
from interop.onnx_tools.extra import require_extra
from interop.system.collector import importing_framework
from interop.system.quiet_tensorflow import import_tensorflow
from interop.text.names import listed

STAGES = ("preprocess", "postprocess")
_PARTS = ("model", "loss", "optimizer", *STAGES)
_PICKLES = (".pt", ".pth", ".ckpt", ".pkl", ".bin")
_SAVED_MODEL = "saved_model.pb"
_BUILD = """
    def build():
        model = MyModel()
        model.load_state_dict(torch.load({path!r}, weights_only=True))
        return model"""


def is_pytorch(model: Any) -> bool:
    """It never imports PyTorch: a model of its own has done so."""
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def network_of(model: Any) -> UsersNetwork:
    """For inference. Only the model's own framework is imported."""
    if is_onnx(model):
        return model
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].export.ExportedProgram):
        model = model.module()
    if is_pytorch(model):
        from interop.frontends.torch.network import TorchNetwork

        return TorchNetwork(model)
    from interop.frontends.tensorflow.network import TensorFlowNetwork

    return TensorFlowNetwork(model)


def is_onnx(model: Any) -> bool:
    module = sys.modules.get("interop.frontends.onnx.network")
    return module is not None and isinstance(model, module.OnnxNetwork)


def is_hugging_face(model: Any) -> bool:
    return isinstance(model, str) and model.startswith("hf:")


def load(source: str, *, compiled: bool = True) -> dict[str, Any]:
    """The `model`, and whichever of the other `_PARTS` the source gives."""
    if is_hugging_face(source):
        from interop.frontends.hugging_face.pretrained import Pretrained

        pretrained = Pretrained(source)
        return {part: getattr(pretrained, part) for part in ("model", *STAGES)}
    file, _, function = source.rpartition(":")
    if file.lower().endswith(".py"):
        return _call(Path(file), function)
    if source.lower().endswith(".py"):
        raise InputError(
            f"{source}: name the function that returns the model, as in {source}:build"
        )
    if source.lower().endswith(_PICKLES):
        raise InputError(
            f"{source} is a pickle, which can run any code, so it is not opened. Write a function "
            "that returns the model, and give it as FILE.py:FUNCTION, such as model.py:build:"
            + _BUILD.format(path=source)
        )
    if source.lower().endswith((".onnx", ".txtpb")):
        require_extra(f"reading {source}")
        from interop.frontends.onnx.network import OnnxNetwork

        return {"model": OnnxNetwork(Path(source))}
    if folder := saved_model_folder(Path(source)):
        from interop.frontends.tensorflow.saved.folder import load_saved_model

        return {"model": load_saved_model(folder, compiled=compiled)}
    return {"model": load_model(Path(source), compiled=compiled)}


def saved_model_folder(path: Path) -> Path | None:
    """The SavedModel that a path names, by its folder or by the graph's file in it."""
    folder = path.parent if path.name == _SAVED_MODEL else path
    return folder if (folder / _SAVED_MODEL).is_file() else None


def _call(path: Path, name: str) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    folder = str(path.absolute().parent)
    sys.path.insert(0, folder)  # As when Python runs the file itself.
    try:
        # Standard output is the verdict's.
        with redirect_stdout(sys.stderr), _importing_frameworks():
            function = runpy.run_path(str(path), run_name=path.stem).get(name)
            made = function() if callable(function) else None
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(path)
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            raise SetupError(
                f"{place}: PyTorch is not installed. Install it from the tfmirror checkout with: "
                'pip install ".[torch]"'
            ) from None
        raise InputError(f"{place}: {type(error).__name__}: {gist(error)}") from None
    finally:
        sys.path.remove(folder)
    if not callable(function):
        raise InputError(f"{path} has no function named {name!r}")
    parts = made if isinstance(made, dict) else {"model": made}
    is_empty = all(parts.get(part) is None for part in ("model", "preprocess", "postprocess"))
    if is_empty or parts.keys() - _PARTS:
        raise InputError(
            f"{path}:{name} must return the model, or a dict with some of {listed(_PARTS)}"
        )
    return dict(parts)


@contextmanager
def _importing_frameworks() -> Iterator[None]:
    """The framework that the user's code imports starts as if we had: quickly and quietly."""
    usual = builtins.__import__

    def importing(name: str, *args: Any, **kwargs: Any) -> Any:
        package = name.partition(".")[0]
        if package in ("tensorflow", "keras", "tf_keras"):
            builtins.__import__ = usual
            import_tensorflow()
        elif package == "torch" and package not in sys.modules:
            with importing_framework():
                usual(package)
        return usual(name, *args, **kwargs)

    builtins.__import__ = importing
    try:
        yield
    finally:
        builtins.__import__ = usual
