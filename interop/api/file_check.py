"""Opens a file as the port, and chooses the check that it calls for."""

from dataclasses import dataclass
from pathlib import Path

from interop.api.reference import Reference
from interop.base.arrays import Arrays
from interop.base.errors import InputError
from interop.base.verdict import Verdict
from interop.data.given import Data, read_inputs
from interop.inference.batch import Settings
from interop.inference.file_port.check import check_file_port
from interop.numerics.precision import Precision
from interop.onnx_tools.opening import open_onnx
from interop.port_files.protocol import PortFile
from interop.port_files.quantized import QuantizedFile
from interop.quantized.file import check_quantized_file
from interop.quantized.verdicts import Intent
from interop.system.progress import Progress


def is_port_file(path: Path) -> bool:
    return path.suffix.lower() in (".onnx", ".txtpb", ".tflite") and not path.is_dir()


@dataclass(frozen=True, eq=False, kw_only=True)
class FileCheck:
    path: Path
    reference: Reference
    data: Data | None
    precision: Precision
    intent: Intent
    outputs: list[str] | None
    signature: str | None
    progress: Progress

    def verdict(self) -> Verdict:
        if self.data is None:
            raise InputError(f"{self.path} needs inputs to run on; give them with --data FILE.npz")
        port, network = open_onnx(self.path), self.reference.network(self.path)
        settings = Settings(network, self.precision, self.outputs, self.progress)
        return self._check(settings, port, read_inputs(self.data, network).inputs)

    def _check(self, settings: Settings, port: PortFile, inputs: Arrays) -> Verdict:
        if isinstance(port, QuantizedFile):
            return check_quantized_file(settings, port, inputs, self.intent)
        return check_file_port(settings, port, inputs)
