"""Fills the templates in `page/` with a model, its self-check and the browser runtime."""

import base64
import gzip
from importlib.resources import files
from math import prod
from typing import Any

import jinja2
import numpy as np

from interop.base.arrays import Array
from interop.export import graph_rows
from interop.export.interface import Slot
from interop.export.verify import Verifier
from interop.export.web_runtime import VERSION, UnavailableError, WebRuntime
from interop.text.printable import printable

PAGE, BESIDE = "index.html", "model.js"
INLINE_BYTES, MOST_BYTES = 10_000_000, 350_000_000
"""A larger model goes in a file beside the page. A browser's longest text sets the second."""
SELF_CHECK_ROWS, SELF_CHECK_NUMBERS = 64, 50_000
MAX_FIELDS, TOP = 40, 5
"""More inputs get one box to paste them into. Of more outputs, the top few are shown."""


def render(verifier: Verifier, runtime: WebRuntime) -> dict[str, str]:
    """The text of each file."""
    source, interface = verifier.source, verifier.source.interface
    if len(content := source.onnx.SerializeToString()) > MOST_BYTES:
        raise UnavailableError(f"a page cannot load a model of over {MOST_BYTES // 10**6} MB")
    if any(output.shape[:1] != (source.rows,) for output in source.expected.values()):
        raise UnavailableError("the page needs outputs that have the batch as their first axis")
    feeds, model, inline = source.feeds(source.batch), packed(content), len(content) <= INLINE_BYTES
    # Seeded rows only: a page gets passed around, and training data may be private.
    row = sum(feed[0].size for feed in feeds.values())
    count = max(min(SELF_CHECK_ROWS, SELF_CHECK_NUMBERS // row), 1)
    rows = range(source.rows)[source.given_rows :][:count]
    expected, limits, outputs = [], [], []
    for name, values in source.expected.items():
        bound = np.asarray(verifier.end_to_end(name, values).limits).reshape(values.shape)
        # A few reruns may miss an element, and the page has no way to make more.
        limits.append(np.maximum(bound, np.sqrt(np.mean(bound**2)))[rows].ravel())
        expected.append(values[rows].ravel())
        size = values[0].size
        outputs.append(
            _described(interface.outputs[name], values.shape[1:], interface.output_names)
            | {"size": size, "shown": size if size <= MAX_FIELDS else TOP, "kind": interface.kind}
        )
    data = {
        "inputs": [
            _input(slot, feeds[slot.name].shape[1:], interface.input_names)
            for slot in interface.inputs.values()
        ],
        "outputs": outputs,
        **{"mean": interface.mean, "scale": interface.scale, "link": interface.link},
        **{"model": model if inline else None, "beside": BESIDE},
        "check": {
            "rows": len(rows),
            "inputs": [packed_numbers(feed[rows]) for feed in feeds.values()],
            "expected": packed_numbers(np.concatenate(expected)),
            "limits": packed_numbers(np.concatenate(limits)),
        },
        "runtime": {"module": _base64(runtime.module), "wasm": _base64(runtime.wasm)},
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable
    page = environment.from_string(_asset("index.html.jinja")).render(
        title=interface.outline.replace("->", "→"),
        interface=interface,
        rows=graph_rows.rows(source.onnx),
        data=data,
        style=_asset("page.css"),
        script=_asset("page.js"),
        runtime_script=runtime.script.split("//# sourceMappingURL=")[0],
        runtime_version=VERSION,
        notice=_asset("onnxruntime-web-LICENSE.txt"),
    )
    return {PAGE: page} if inline else {PAGE: page, BESIDE: f'window.tfmirrorModel = "{model}";\n'}


def _described(slot: Slot, shape: tuple[int, ...], names: tuple[str, ...]) -> dict[str, Any]:
    labels = names if shape == (len(names),) and slot.name in ("input", "output") else ()
    return {"name": slot.name, "type": slot.type, "shape": shape, "labels": labels}


def _input(slot: Slot, shape: tuple[int, ...], names: tuple[str, ...]) -> dict[str, Any]:
    found = _described(slot, shape, names)
    planar = len(shape) == 3 and shape[2] not in (1, 3, 4)
    sizes = (*shape[1:], shape[0]) if planar else shape
    if len(shape) == 3 and sizes[2] in (1, 3, 4) and slot.type in ("float32", "uint8"):
        return found | {"form": "picture", "planar": planar, "sizes": sizes}
    return found | {"form": "fields" if found["labels"] and prod(shape) <= MAX_FIELDS else "text"}


def packed(content: bytes) -> str:
    """Bytes as the page's `unpack` reads them. Many weights would take long, and barely shrink."""
    return _base64(gzip.compress(content, compresslevel=int(len(content) < 1 << 20), mtime=0))


def packed_numbers(values: Array) -> str:
    return packed(values.astype("<f8").tobytes())


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _asset(name: str) -> str:
    return (files("interop.export") / "page" / name).read_text(encoding="utf-8")
