"""Fills the templates in `page/` with a network, its self-check and the browser runtime."""

import base64
import gzip
from dataclasses import dataclass
from importlib.resources import files

import jinja2

from interop.export.graph import INPUT, OUTPUT, build_model
from interop.export.network import Network
from interop.export.probe import Probe
from interop.export.web_runtime import VERSION, WebRuntime
from interop.report.wording import printable, shortened

SELF_CHECK_ROWS = 64
SELF_CHECK_NUMBERS = 50_000
MAX_FIELDS = 40
"""A network with more inputs gets one box to paste them into."""


@dataclass(frozen=True)
class Box:
    """One node in the picture of the graph."""

    style: str
    title: str
    width: int
    """Of the rows that leave it."""
    lines: tuple[str, ...] = ()


def render(probe: Probe, runtime: WebRuntime) -> str:
    network = probe.network
    count = max(min(SELF_CHECK_ROWS, SELF_CHECK_NUMBERS // probe.inputs.shape[1]), 2)
    # Seeded rows only: a page gets passed around, and training data may be private.
    rows = slice(probe.training_rows, probe.training_rows + count)
    data = {
        **network.interface(),
        "tensors": {"input": INPUT, "output": OUTPUT},
        "model": packed(build_model(network).SerializeToString()),
        "check": {
            "inputs": packed(probe.inputs[rows].astype("<f4").tobytes()),
            "expected": packed(probe.expected[rows].astype("<f8").tobytes()),
            "limits": packed(probe.limits[rows].astype("<f8").tobytes()),
        },
        "runtime": {"module": _base64(runtime.module), "wasm": _base64(runtime.wasm)},
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable
    return environment.from_string(_asset("index.html.jinja")).render(
        network=network,
        fields=len(network.input_names) <= MAX_FIELDS,
        boxes=_boxes(network),
        data=data,
        style=_asset("page.css"),
        script=_asset("page.js"),
        runtime_script=runtime.script.split("//# sourceMappingURL=")[0],
        runtime_version=VERSION,
        notice=_asset("onnxruntime-web-LICENSE.txt"),
    )


def packed(content: bytes) -> str:
    """Bytes as the page's `unpack` reads them."""
    return _base64(gzip.compress(content, compresslevel=1, mtime=0))


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _asset(name: str) -> str:
    return (files("interop.export") / "page" / name).read_text(encoding="utf-8")


def _boxes(network: Network) -> list[Box]:
    boxes = [Box("end", INPUT, len(network.input_names))]
    for layer in network.layers:
        inputs, units = layer.kernel.shape
        lines = (shortened(printable(layer.name), 26), f"kernel {inputs} × {units}, bias {units}")
        boxes.append(Box("dense", "Gemm", units, lines))
        for activation in layer.activations:
            alpha = f" (α = {activation.alpha:g})" if activation.takes_alpha else ""
            boxes.append(Box("activation", activation.kind.operator + alpha, units))
    return [*boxes, Box("end", OUTPUT, len(network.output_names))]
