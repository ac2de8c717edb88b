"""Makes each signature of a file the kind of port that its tensors call for."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from interop.base.errors import InputError, errors_in
from interop.litert.flatbuffer import READING_ERRORS, unpack
from interop.litert.opening import EntryPoint
from interop.litert.port import FloatPort
from interop.litert.quantized.file import QuantizedLitert
from interop.litert.quantized.sites import Sites
from interop.litert.quantized.stored import is_quantized
from interop.litert.runtime import Runtime
from interop.litert.signature import Signature, signatures_of
from interop.port_files.protocol import PortFile


def entry_points(runtime: Runtime, content: bytes, *, is_float16: bool) -> dict[str, EntryPoint]:
    with _reading(runtime.path):
        signatures = signatures_of(unpack(content))
    port = partial(_port, runtime, content, is_float16=is_float16)
    return {
        name: EntryPoint(own.file_inputs, partial(port, own)) for name, own in signatures.items()
    }


def _port(runtime: Runtime, content: bytes, signature: Signature, *, is_float16: bool) -> PortFile:
    with _reading(runtime.path), errors_in(runtime.path):
        signature.require_supported()
        sites = Sites(signature) if is_quantized(signature, count_float16=not is_float16) else None
    # The ports run rewritten copies, which may load where the file itself does not.
    runtime.open(content, with_xnnpack=False, has_state=False)
    with _reading(runtime.path):
        return (
            QuantizedLitert(runtime, signature, sites) if sites else FloatPort(runtime, signature)
        )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except READING_ERRORS as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from None
