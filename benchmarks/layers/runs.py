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
    numbered = [(f"features.{n}", result.values) for n, result in enumerate(port.seen)]
    layers = dict(numbered[every - 1 :: every]) if every else {}
    given = dict(zip(sorted(inputs), tensors, strict=True)) if len(tensors) > 1 else tensors[0]
    with Recorder(folder, overwrite=True) as recorder:
        recorder.predict(given, outputs, layers=layers)
    return folder


class _Showing(torch.nn.Module):
    def __init__(self, port: Port) -> None:
        super().__init__()
        self.port = port

    def forward(self, *inputs: Any) -> Any:
        outputs = self.port(*inputs)
        return outputs, [result.values for result in shown(self.port)]


def shown(port: Port) -> list[Seen]:
    """The outputs that a file still has once batch normalization is folded in."""
    following = [type(result.layer).__name__ for result in port.seen[1:]] + [""]
    pairs = zip(port.seen, following, strict=True)
    return [result for result, after in pairs if result.final and after != "BatchNormalization"]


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
    feeds = {fed.name: tensors[names.index(fed.name)].numpy() for fed in session.get_inputs()}
    del model.graph.output[-count:]
    onnx.save(model, path)
    return session.run(None, feeds)[-count:]
