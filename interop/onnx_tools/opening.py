"""Opens an `.onnx` file as a port. This module can be imported without the `[export]` extra."""

from pathlib import Path

from interop.base.errors import InputError
from interop.onnx_tools.reading import load_onnx
from interop.port_files.protocol import PortFile


def open_onnx(path: Path) -> PortFile:
    model = load_onnx(path, leave_on_disk=True)
    from interop.onnx_tools import structure
    from interop.onnx_tools.port import OnnxPort
    from interop.onnx_tools.quantized.file import QuantizedOnnx
    from interop.onnx_tools.quantized.program import is_quantizer

    try:
        structure.require_text(model)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if any(map(is_quantizer, structure.nodes(model))):
        return QuantizedOnnx(path, model)
    return OnnxPort(path, model)
