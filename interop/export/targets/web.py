"""One `index.html` that holds the model and onnxruntime-web, and needs no network."""

import json
from pathlib import Path

import numpy as np

from interop.arrays import Array
from interop.export import browser, web_page, web_runtime
from interop.export.probe import Check, Probe

PAGE = "index.html"


def write(probe: Probe, folder: Path) -> None:
    """Raises `web_runtime.UnavailableError` if onnxruntime-web cannot be had."""
    (folder / PAGE).write_bytes(web_page.render(probe, web_runtime.obtain()).encode())


def verify(probe: Probe, folder: Path) -> list[Check]:
    try:
        with browser.open_browser() as chromium:
            chromium.visit(folder / PAGE)
            own_check = chromium.evaluate("tfmirror.selfCheck")
            got = _outputs(chromium, probe.inputs)
    except browser.NoBrowserError as error:
        return [Check("web", "not run", str(error))]
    except browser.PageError as error:
        return [Check("web", "failed", f"{PAGE} does not work: {error}")]
    check = probe.judge("web", got, f"{PAGE} in headless {chromium.version}, offline")
    if not check.bad and not own_check["passed"]:
        return [Check("web", "failed", f"the page's self-check fails: {own_check['message']}")]
    return [check]


def _outputs(chromium: browser.Browser, inputs: Array) -> Array:
    """Have the page run `inputs`. Its numbers come back as text, which keeps a NaN a NaN."""
    rows = json.dumps(web_page.packed(inputs.astype("<f4").tobytes()))
    text = chromium.evaluate(f"tfmirror.predictPacked({rows}).then(outputs => outputs.join())")
    return np.array(text.split(","), np.float64).reshape(len(inputs), -1)
