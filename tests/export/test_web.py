"""The page in a real browser with the network off, and exporting without a browser or npm."""

import base64
import gzip
import hashlib
import re
import socket
import socketserver
import tarfile
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from interop.export import browser, web_page, web_runtime
from interop.export.exporter import open_source
from interop.export.targets import web as web_target
from interop.export.verify import Verifier
from interop.frontends.keras_file import import_keras
from tests.export.support import drop, relu_net, save_run, write_program

HOSTILE = "</script><img src=x onerror=alert(1)>"
MEAN, SCALE = (100.0, -2.0), (10.0, 0.5)


@pytest.fixture(scope="module")
def chromium(web):
    with browser.open_browser() as opened:
        yield opened


def _open(chromium, **options):
    weights = save_run(Path("a.run"), **options)
    web_target.write(Verifier(open_source("a.run")), Path())
    chromium.visit(Path("index.html"))
    assert chromium.evaluate("tfmirror.selfCheck")["passed"]
    return weights


def _texts(chromium, selector):
    settled = "new Promise(done => setTimeout(done, 50))"
    found = f"[...document.querySelectorAll('{selector}')].map(it => it.textContent)"
    return chromium.evaluate(f"{settled}.then(() => {found})")


def _type(chromium, *texts):
    for number, text in enumerate(texts):
        field = f"document.querySelectorAll('input, textarea')[{number}]"
        chromium.evaluate(f"{field}.focus(), {field}.select()")
        for key in text:
            chromium.call("Input.dispatchKeyEvent", type="char", text=key)


def test_typing_raw_inputs_shows_logits_and_probabilities(chromium):
    names = {"feature_names": (HOSTILE, "größe"), "output_names": ("a", HOSTILE, "{{ 1 }}")}
    weights = _open(chromium, loss="softmax_cross_entropy", mean=MEAN, scale=SCALE, **names)
    _type(chromium, "105", "-2,5")
    logits = relu_net(weights, [0.5, -1])
    assert np.float64(_texts(chromium, ".value")) == pytest.approx(logits, abs=1e-5)
    chances = np.exp(logits) / np.exp(logits).sum()
    assert np.float64(_texts(chromium, ".probability")) == pytest.approx(chances, abs=1e-4)

    assert _texts(chromium, "label span, tbody th") == [
        *names["feature_names"],
        *names["output_names"],
    ]
    assert _texts(chromium, "img") == []
    assert _texts(chromium, "svg .title") == ["input", "Gemm", "Relu", "Gemm", "output"]
    assert _texts(chromium, "#self-check")[0].startswith("Self-check passed: on 64 inputs")
    assert "Permission is hereby granted" in _texts(chromium, "footer")[0]

    for wrong in ("abc", "1e99", "1,500", "0x10"):
        _type(chromium, "105", wrong)
        assert _texts(chromium, "#problem")[0].startswith("größe needs a number")
        assert _texts(chromium, ".value") == ["–"] * 3
    chromium.evaluate("document.querySelector('button').click()")
    assert _texts(chromium, "#problem") == [""]

    assert chromium.evaluate("navigator.onLine") is False
    requests = [it["params"] for it in chromium.events if it["method"].endswith("WillBeSent")]
    assert {it["request"]["url"].split(":")[0] for it in requests} == {"file", "blob"}


@pytest.fixture
def server():
    """A local one, which notes each connection in `arrived` and closes it."""
    with socketserver.TCPServer(("127.0.0.1", 0), lambda *_: local.arrived.append(1)) as local:
        local.arrived = []
        threading.Thread(target=local.serve_forever).start()
        yield local
        local.shutdown()


def test_no_request_of_a_page_arrives(chromium, server):
    host, port = server.server_address
    Path("asks.html").write_text(f"""<script>
        const address = "http://{host}:{port}/";
        const ended = (source) => new Promise(done => source.onload = source.onerror = done);
        const script = `fetch("${{address}}").catch(() => {{}}).then(() => postMessage(0))`;
        const worker = new Worker(URL.createObjectURL(new Blob([script])));
        navigator.sendBeacon(address);
        const requests = Promise.allSettled([
            fetch(address, {{mode: "no-cors"}}),
            ended(Object.assign(new Image(), {{src: address}})),
            ended(new WebSocket("ws://{host}:{port}/")),
            new Promise(done => worker.onmessage = done),
        ]);
    </script>""")
    chromium.visit(Path("asks.html"))
    assert chromium.evaluate("requests.then(results => results.length)") == 4
    with socket.create_connection((host, port)) as own:
        own.recv(1)  # It has now answered this, and whatever came before.
    assert len(server.arrived) == 1
    assert chromium.evaluate("navigator.onLine") is False


def test_many_inputs_are_pasted_into_one_box(chromium):
    weights = _open(
        chromium,
        layers=[(4, "relu"), (1, "linear")],
        width=41,
        gain=0.3,
        loss="sigmoid_cross_entropy",
    )
    _type(chromium, "1 2")
    assert _texts(chromium, "#problem") == ["The model takes 41 numbers, and these are 2."]
    chromium.call("Input.insertText", text=", 0.5" * 39)
    chance = 1 / (1 + np.exp(-relu_net(weights, [1, 2, *[0.5] * 39])))
    assert np.float64(_texts(chromium, ".probability")) == pytest.approx(chance, abs=1e-4)


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_a_dropped_picture_gives_the_top_outputs(chromium, monkeypatch, layout):
    from PIL import Image

    monkeypatch.setattr(web_page, "INLINE_BYTES", 0)
    keras = import_keras()
    pixels = np.random.RandomState(0).randint(256, size=(5, 6, 3)).astype(np.uint8)
    x = np.moveaxis(pixels, -1, 0) if layout == "channels_first" else pixels
    layers = [keras.Input(x.shape), keras.layers.Activation("tanh"), keras.layers.Flatten()]
    model = keras.Sequential([*layers, keras.layers.Dense(50, "softmax")])
    model.save("m.keras")
    web_target.write(Verifier(open_source("m.keras")), Path())
    chromium.visit(Path("index.html"))
    assert chromium.evaluate("tfmirror.selfCheck")["passed"]

    Image.fromarray(pixels).save("picture.png")
    drop(chromium, Path("picture.png"))
    chances = np.asarray(model(x[None] / 255))[0]
    top = [f"y{it}" for it in np.argsort(-chances)[:5]]
    assert _soon(chromium, "tbody th", top) == top
    assert np.float64(_texts(chromium, ".value")) == pytest.approx(-np.sort(-chances)[:5], abs=1e-6)

    drop(chromium, Path("m.keras"))
    refusal = ["m.keras is not a picture that this browser can read."]
    assert _soon(chromium, "#problem", refusal) == refusal

    Path("model.js").write_bytes(Path("model.js").read_bytes()[:500])
    chromium.visit(Path("index.html"))
    assert "model.js is missing or cut short" in chromium.evaluate("tfmirror.selfCheck")["message"]


def _soon(chromium, selector, wanted):
    for _ in range(400):
        if (found := _texts(chromium, selector)) == wanted:
            break
    return found


def test_the_page_holds_no_training_row(web_parts, weights):
    source = open_source("net.run")
    web_target.write(Verifier(source), Path())
    packed = re.search(r'"inputs": \["([^"]+)"', Path("index.html").read_text())[1]
    examples = np.frombuffer(gzip.decompress(base64.b64decode(packed)), "<f8")
    assert examples.size and not np.isin(examples, source.inputs[: source.given_rows]).any()


@pytest.mark.skipif(not Path("/proc/self/cmdline").exists(), reason="it needs Linux's /proc")
def test_no_process_or_profile_is_left_after_an_error(web, monkeypatch, tmp_path):
    def running(profile):
        commands = (path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline"))
        with suppress(OSError):  # A process ended as it was read.
            return any(profile.encode() in command for command in commands)
        return running(profile)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(browser.PageError, match="boom"), browser.open_browser() as opened:
        (home,) = map(str, tmp_path.iterdir())
        assert running(home)
        opened.evaluate("throw new Error('boom')")
    deadline = time.monotonic() + 20
    while running(home) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not running(home) and not Path(home).exists()


@pytest.fixture
def programs(monkeypatch, tmp_path):
    """A folder that is the whole PATH."""
    monkeypatch.setenv("PATH", str(tmp_path / "programs"))
    monkeypatch.setattr(browser, "PROGRAMS", ("chromium",))
    return tmp_path / "programs"


@pytest.mark.parametrize(
    ("script", "reason"),
    [(None, "is not on the PATH"), ("echo no display >&2", "chromium did not start: no display")],
)
def test_without_a_browser_the_page_is_not_run(
    web_parts, tfmirror, weights, programs, script, reason
):
    if script:
        write_program(programs, "chromium", script)
    done = tfmirror("export", "net.run", "--to", "out", "--targets", "web", "--json")
    assert (done.code, done.results) == (0, [("web", "not run")])
    assert reason in done.json["checks"][0]["detail"]
    assert done.json["checks"][0]["difference"] is None and Path("out/index.html").exists()


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TFMIRROR_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "npm, which is not on the PATH"),
        ("echo npm error code ENOTFOUND >&2; exit 1", "ENOTFOUND"),
        ("echo something else > package.tgz", "does not have the pinned checksum"),
    ],
)
def test_without_the_runtime_the_rest_succeeds(
    tfmirror, weights, programs, empty_cache, script, reason
):
    if script:
        write_program(programs, "npm", script)
    done = tfmirror("export", "net.run", "--to", "out", "--json")
    assert done.code == 0 and done.results[-1] == ("web", "not written")
    assert reason in done.json["checks"][-1]["detail"]
    assert list(done.json["files"]) == ["onnx", "ort", "mps"] and not Path("cache").exists()
    alone = tfmirror("export", "net.run", "--to", "page", "--targets", "web")
    assert alone.code == 2 and reason in alone.err


def test_the_runtime_is_fetched_once_and_again_if_damaged(monkeypatch, programs, empty_cache):
    archive, calls = Path("made.tgz").absolute(), Path("calls").absolute()
    with tarfile.open(archive, "w:gz") as package:
        for part in web_runtime.PARTS:
            Path(part).write_text(f"stands for {part}")
            package.add(part, f"package/dist/{part}")
    digest = base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode()
    monkeypatch.setattr(web_runtime, "SHA512", digest)
    write_program(programs, "npm", f'echo "$@" >> "{calls}"; /bin/cp "{archive}" .')

    assert web_runtime.obtain() == web_runtime.obtain()
    assert web_runtime.obtain().script == "stands for ort.wasm.min.js"
    (call,) = calls.read_text().splitlines()
    assert call.startswith(f"pack onnxruntime-web@{web_runtime.VERSION} --ignore-scripts")
    damaged = next(web_runtime.folder().iterdir())
    damaged.write_bytes(damaged.read_bytes()[:-3])
    web_runtime.obtain()
    assert len(calls.read_text().splitlines()) == 2
