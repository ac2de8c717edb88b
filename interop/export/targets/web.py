"""An `index.html` that holds onnxruntime-web and the model, and needs no network."""

import json
from math import prod
from pathlib import Path

import numpy as np

from interop.base.arrays import Tensors
from interop.export import browser, web_page, web_runtime
from interop.export.verify import Check, Verifier
from interop.export.web_page import PAGE, packed, packed_numbers
from interop.onnx_tools.exposing import layers_of, onnx_suffix


def write(verifier: Verifier, folder: Path) -> None:
    """Raises `web_runtime.UnavailableError` if onnxruntime-web cannot be had."""
    for name, text in web_page.render(verifier, web_runtime.obtain()).items():
        (folder / name).write_bytes(text.encode())


def verify(verifier: Verifier, folder: Path) -> list[Check]:
    source, (suffix, nodes) = verifier.source, onnx_suffix(verifier.source.onnx)
    try:
        with browser.open_browser() as chromium:
            chromium.visit(folder / PAGE)
            own_check = chromium.evaluate("tfmirror.selfCheck")
            shipped = [_run(chromium, source.feeds(batch)) for batch in source.batches]
            unfused = _run(chromium, source.layer_feeds, packed(suffix))
    except browser.NoBrowserError as error:
        return [Check("web", "not run", str(error))]
    except browser.PageError as error:
        return [Check("web", "failed", f"{PAGE} does not work: {error}")]
    how = f"{PAGE} in headless {chromium.version}, offline"
    with verifier.turn:
        check = verifier.check("web", how, shipped, unfused, layers_of(unfused, nodes))
    if not check.bad and not own_check["passed"]:
        return [Check("web", "failed", f"the page's self-check fails: {own_check['message']}")]
    return [check]


def _run(chromium: browser.Browser, feeds: Tensors, suffix: str | None = None) -> Tensors:
    inputs = [packed_numbers(feed) for feed in feeds.values()]
    listing, content = chromium.download(f"tfmirror.probe(...{json.dumps([inputs, suffix])})")
    results, start = {}, 0
    for name, kind, shape in listing:
        results[name] = np.frombuffer(content, kind, prod(shape), start).reshape(shape)
        start += results[name].nbytes
    return results
