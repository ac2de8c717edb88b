"""`tfmirror weights`: saves a model's starting weights, for a port to load."""

import argparse
import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.experiment.files import load_experiment
from interop.experiment.seeded import initial_weights
from interop.frontends.keras_file import named_weights
from interop.frontends.loading import is_onnx, is_pytorch, load, saved_model_folder
from interop.frontends.state_dict import state_dict
from interop.report.table import table
from interop.system.files import check_file, write_file
from interop.system.keras_versions import is_layer
from interop.text.printable import printable

ORDER = "tfmirror.order"
"""The metadata key that lists the names in the model's order, which safetensors does not keep."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a .keras or .h5 model, a SavedModel, an .onnx file, hf:NAME_OR_FOLDER, "
        "FILE.py:FUNCTION, or a .toml experiment",
    )
    parser.add_argument(
        "--to", metavar="FILE", type=Path, required=True, help="the safetensors file to write"
    )
    layout = parser.add_mutually_exclusive_group()
    layout.add_argument(
        "--outputs-first",
        action="store_true",
        help="store kernels as PyTorch and TorchSharp do: (outputs, inputs, spatial axes...)",
    )
    layout.add_argument(
        "--pytorch",
        action="store_true",
        help="store everything as the same model in PyTorch or TorchSharp does: its names, "
        "kernels, gates, biases and channels-first flatten",
    )


def run(args: argparse.Namespace) -> int:
    check_file(args.to)
    if args.to.exists() and not _was_saved_here(args.to):
        raise InputError(
            f"{args.to} exists, and is not a file that `tfmirror weights` saved; "
            "choose another name"
        )
    weights = _read(args.model, pytorch=args.pytorch, outputs_first=args.outputs_first)
    if args.outputs_first:
        weights = {name: _outputs_first(name, values) for name, values in weights.items()}
    # safetensors copies an array's memory as it lies, so a transposed view must be packed.
    packed = {name: np.asarray(values, order="C") for name, values in weights.items()}
    write_file(args.to, safetensors.numpy.save(packed, {ORDER: json.dumps(list(packed))}))
    print(f"Wrote {printable(str(args.to))}")
    rows = [(name, str(weight.dtype), str(weight.shape)) for name, weight in packed.items()]
    print(table(rows, indent="  "))
    return 0


def _read(path: str, *, pytorch: bool, outputs_first: bool) -> Tensors:
    model = None
    if path.lower().endswith(".toml"):
        weights = initial_weights(load_experiment(Path(path)))
    else:
        model = load(path, compiled=False)["model"]
        if is_pytorch(model):
            from interop.frontends.torch.network import TorchNetwork

            return {name: _loadable(weight) for name, weight in TorchNetwork(model).start.items()}
        if is_onnx(model):
            if pytorch or outputs_first:
                raise InputError(
                    f"{path} does not say which of its tensors are kernels, so they keep the "
                    "layout that it has; leave out --pytorch and --outputs-first"
                )
            return _of_onnx(path, model.start)
        if pytorch and saved_model_folder(Path(path)) and not is_layer(model):
            raise InputError(
                f"{path} is read as a graph, which does not say which kernels are depthwise or "
                "follow a flatten; use --outputs-first, or give the model as FILE.py:FUNCTION"
            )
        weights = {
            name: _loadable(np.asarray(weight)) for name, weight in named_weights(model).items()
        }
    if not weights:
        raise InputError(f"{path} has no weights; build the model before saving it")
    return state_dict(weights, model) if pytorch else weights


def _of_onnx(path: str, weights: Tensors) -> Tensors:
    if not weights:
        raise InputError(f"{path} has no weights among its initializers")
    return {name: _loadable(values) for name, values in weights.items()}


def _loadable(values: Array) -> Array:
    """As float32 or float64, the two types that every language has."""
    return values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)


def _outputs_first(name: str, values: Array) -> Array:
    if values.ndim < 2 or "kernel" not in name.rpartition("/")[2]:
        return values
    return np.moveaxis(values, (-1, -2), (0, 1))


def _was_saved_here(path: Path) -> bool:
    try:
        with safe_open(path, framework="numpy") as file:
            return ORDER in (file.metadata() or {})
    except SafetensorError:
        return False
