"""Opens a file as the port, and chooses the check that it calls for."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from interop.api.request import Request
from interop.api.signatures import fitting_ports, named_signature
from interop.base.arrays import Arrays, named
from interop.base.errors import InputError
from interop.base.remarks import Unchecked
from interop.base.verdict import Verdict
from interop.data.given import Data, read_inputs
from interop.inference.batch import Settings
from interop.inference.file_port.check import check_file_port
from interop.litert.opening import EntryPoint, open_litert
from interop.numerics.precision import FLOAT16
from interop.onnx_tools.opening import open_onnx
from interop.port_files.protocol import PortFile
from interop.port_files.quantized import QuantizedFile
from interop.quantized.file import check_quantized_file
from interop.quantized.verdicts import Intent
from interop.text.names import quoted


def is_port_file(path: Path) -> bool:
    return path.suffix.lower() in (".onnx", ".txtpb", ".tflite") and not path.is_dir()


def check_file(request: Request) -> Verdict:
    path, data = request.path, request.data
    if data is None:
        raise InputError(f"{path} needs inputs to run on; give them with --data FILE.npz")
    if path.suffix.lower() != ".tflite":
        return _check(open_onnx(path), *_with_model(request, data), request.intent)
    with open_litert(path, is_float16=request.precision is FLOAT16) as signatures:
        return _check_signatures(request, signatures, data)


def _with_model(request: Request, data: Data) -> tuple[Settings, Arrays]:
    network = request.reference.network(request.path)
    return request.settings(), read_inputs(data, network, takes_nan=True).inputs


def _check_signatures(request: Request, signatures: dict[str, EntryPoint], data: Data) -> Verdict:
    """Of several that fit the model, the first that does not agree gives the verdict."""
    if request.signature is None and len(signatures) > 1:
        settings, inputs = _with_model(request, data)
        ports = fitting_ports(request.path, signatures, settings, inputs)
        others = [name for name in signatures if name not in ports]
    else:
        name = next(iter(signatures)) if request.signature is None else request.signature
        ports, others = {name: named_signature(request.path, signatures, name).port()}, []
        settings, inputs = _with_model(request, data)
    for name, port in ports.items():
        verdict = _check(port, settings, inputs, request.intent)
        if len(signatures) > 1:
            reference, file = verdict.engines
            verdict = replace(verdict, engines=(reference, f"{file}, signature {quoted(name)}"))
        if not verdict.agrees:
            break
    if others:
        verdict = verdict.with_remarks(Unchecked("other-signatures", names=others))
    return verdict


def _check(port: PortFile, settings: Settings, inputs: Arrays, intent: Intent) -> Verdict:
    if isinstance(port, QuantizedFile):
        if any(np.isnan(values).any() for values in named(inputs).values()):
            raise InputError(f"the data holds NaN, for which {port.path} has no quantized level")
        return check_quantized_file(settings, port, inputs, intent)
    return check_file_port(settings, port, inputs)
