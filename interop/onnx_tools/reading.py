"""Reads anyone's ONNX file. This module can be imported without the `[export]` extra."""

import re
import warnings
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

from interop.base.errors import InputError
from interop.onnx_tools.extra import require_extra

if TYPE_CHECKING:
    from onnx import ModelProto

_LARGE = 1024
"""Elements. A smaller tensor may be a shape, which the runtime must find in the model itself."""


def load_onnx(path: Path, *, leave_on_disk: bool = False) -> "ModelProto":
    """The model in a binary or text file, whatever its name, with any external weights.

    With `leave_on_disk`, large external initializers are not read, so the model may be over 2 GB.
    Give `path.parent` to whatever needs them: `runtime.open_session`, or `numpy_helper.to_array`.
    """
    require_extra(f"reading {path}")
    import onnx

    from interop.onnx_tools.text_form import from_text

    if not path.is_file():
        problem = "it is a folder" if path.is_dir() else "there is no such file"
        raise InputError(f"{path}: {problem}")
    content = path.read_bytes()
    if content[4:8] == b"ORTM":
        raise InputError(f"{path} is in the ORT format; give the .onnx file that it was made from")
    form, payload = _form(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            is_text = form == "textproto"
            model = from_text(payload) if is_text else onnx.load_from_string(payload, form)
    except Exception as error:  # Each parser has errors of its own.
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{path} is not an ONNX model, or is damaged: {reason}") from None
    if not model.HasField("graph"):
        raise InputError(f"{path} is not an ONNX model: it has no graph")
    try:
        _load_external_data(model, path.parent, leave_on_disk)
        # To measure it is to write it out. Each external weight has a "location".
        may_have_grown = form != "protobuf" or b"location" in payload
        size = model.ByteSize() if may_have_grown else len(payload)
    except Exception as error:
        raise InputError(f"{path}: its external weights cannot be read: {error}") from None
    if size > onnx.checker.MAXIMUM_PROTOBUF:
        raise InputError(f"{path} is over 2 GB with its weights, which is more than is supported")
    return model


def _load_external_data(model: "ModelProto", folder: Path, leave_on_disk: bool) -> None:
    import onnx

    left = [
        tensor
        for tensor in model.graph.initializer
        if leave_on_disk and tensor.data_location == tensor.EXTERNAL and prod(tensor.dims) >= _LARGE
    ]
    for tensor in left:
        tensor.data_location = tensor.DEFAULT  # The library then passes over it.
    onnx.load_external_data_for_model(model, str(folder))
    for tensor in left:
        tensor.data_location = tensor.EXTERNAL


def _form(content: bytes) -> tuple[str, bytes]:
    """onnx's name for the way the file is written, and the bytes for that parser."""
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        return "protobuf", content
    if re.search(r"[\x00-\x08]", text):  # A binary file has such bytes even if it is all ASCII.
        return "protobuf", content
    start = re.sub(r"(?m)^\s*#.*", "", text[:10_000]).lstrip()[:1]
    return {"{": "json", "<": "onnxtxt"}.get(start, "textproto"), text.encode()
