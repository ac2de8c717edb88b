"""Computes a port with PyTorch or, exported by PyTorch's converter, with ONNX Runtime."""

import warnings
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch

from benchmarks.layers.port import Port, Seen, channels_first
from interop.base.arrays import Array
from interop.runs.recorder import Recorder


def record(port: Port, inputs: Any, folder: Path, every: int = 1) -> Path:
    """With every layer, every few layers, or for 0 none."""
    tensors = channels_first(inputs)
    outputs = port(*tensors)
    layers = {
        f"features.{n}": it.values
        for n, it in enumerate(port.seen)
        if every and n % every == every - 1
    }
    with Recorder(folder, overwrite=True) as recorder:
        recorder.predict(
            dict(zip(sorted(inputs), tensors, strict=True)) if len(tensors) > 1 else tensors[0],
            outputs,
            layers=layers,
        )
    return folder


class _Showing(torch.nn.Module):
    def __init__(self, port: Port) -> None:
        super().__init__()
        self.port = port

    def forward(self, *inputs: Any) -> Any:
        outputs = self.port(*inputs)
        return outputs, [it.values for it in shown(self.port)]


def shown(port: Port) -> list[Seen]:
    """The outputs that a file still has once batch normalization is folded in."""
    following = [type(it.layer).__name__ for it in port.seen[1:]] + [""]
    pairs = zip(port.seen, following, strict=True)
    return [it for it, after in pairs if it.final and after != "BatchNormalization"]


def export(port: Port, inputs: Any, path: Path) -> list[Array]:
    """Write the file, and give ONNX Runtime's value of each of `shown`."""
    tensors = channels_first(inputs)
    names = sorted(inputs) if len(tensors) > 1 else ["x"]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Showing(port), tuple(tensors), path, input_names=names, opset_version=17, dynamo=False
        )
    model, count = onnx.load(path), len(shown(port))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    feeds = {it.name: tensors[names.index(it.name)].numpy() for it in session.get_inputs()}
    del model.graph.output[-count:]
    onnx.save(model, path)
    return session.run(None, feeds)[-count:]
