"""Opens a file as the port, and chooses the check that it calls for."""

from dataclasses import dataclass, replace
from pathlib import Path

from interop.api.reference import Reference
from interop.api.signatures import fitting_ports, named_signature
from interop.base.arrays import Arrays
from interop.base.errors import InputError
from interop.base.remarks import Unchecked
from interop.base.verdict import Verdict
from interop.data.given import Data, read_inputs
from interop.inference.batch import Settings
from interop.inference.file_port.check import check_file_port
from interop.litert.opening import EntryPoint, open_litert
from interop.numerics.precision import FLOAT16, Precision
from interop.onnx_tools.opening import open_onnx
from interop.port_files.protocol import PortFile
from interop.port_files.quantized import QuantizedFile
from interop.quantized.file import check_quantized_file
from interop.quantized.verdicts import Intent
from interop.system.progress import Progress
from interop.text.names import quoted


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
        if self.path.suffix.lower() != ".tflite":
            port = open_onnx(self.path)
            return self._check(port, *self._with_model(self.data))
        with open_litert(self.path, is_float16=self.precision is FLOAT16) as signatures:
            return self._check_signatures(signatures, self.data)

    def _with_model(self, data: Data) -> tuple[Settings, Arrays]:
        network = self.reference.network(self.path)
        settings = Settings(network, self.precision, self.outputs, self.progress)
        return settings, read_inputs(data, network).inputs

    def _check_signatures(self, signatures: dict[str, EntryPoint], data: Data) -> Verdict:
        """Of several that fit the model, the first that does not agree gives the verdict."""
        if self.signature is None and len(signatures) > 1:
            settings, inputs = self._with_model(data)
            ports = fitting_ports(self.path, signatures, settings, inputs)
            others = [name for name in signatures if name not in ports]
        else:
            name = next(iter(signatures)) if self.signature is None else self.signature
            ports, others = {name: named_signature(self.path, signatures, name).port()}, []
            settings, inputs = self._with_model(data)
        for name, port in ports.items():
            verdict = self._check(port, settings, inputs)
            if len(signatures) > 1:
                reference, file = verdict.engines
                verdict = replace(verdict, engines=(reference, f"{file}, signature {quoted(name)}"))
            if not verdict.agrees:
                break
        if others:
            verdict = verdict.with_remarks(Unchecked("other-signatures", names=others))
        return verdict

    def _check(self, port: PortFile, settings: Settings, inputs: Arrays) -> Verdict:
        if isinstance(port, QuantizedFile):
            return check_quantized_file(settings, port, inputs, self.intent)
        return check_file_port(settings, port, inputs)
