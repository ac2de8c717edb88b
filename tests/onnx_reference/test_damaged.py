"""A reference with one flipped bit gets a verdict or a clear error, and never a traceback."""

from collections import Counter

import numpy as np
import pytest

import interop
from interop.frontends.onnx.network import OnnxNetwork
from tests.onnx_reference.support import build, in_runtime, normal

IMAGE, STEPS = normal(2, 2, 4, 4), normal(3, 2, 2)
MODELS = {
    "convnet": (
        """["first"] c = Conv<pads=[1,1,0,0], strides=[1,1]>(x, w, b)
        n = BatchNormalization<epsilon=0.1>(c, b, b, b, v) r = Clip(n, zero)
        p = MaxPool<kernel_shape=[2,2]>(r) u = Resize<mode="linear">(p, , s) f = Flatten(u)
        h = Cast<to=10>(f) g = Cast<to=1>(h) y = Softmax<axis=1>(g)""",
        IMAGE,
        {"w": (2, 2, 2, 2), "b": (2,), "v": [1.0, 2], "zero": 0.0, "s": [1, 1, 1, 2.0]},
    ),
    "sequences": (
        """o, h = GRU<hidden_size=1, direction="bidirectional">(x, w, r)
        a = Attention(o, o, o) k = Constant<value=int64[2] {3, -1}>() f = Reshape(a, k)
        y = If(yes) <then_branch = t () => (float[a,b] p) { p = Exp(f) },
            else_branch = e () => (float[a,b] q) { q = Sin(f) }>""",
        STEPS,
        {"opset": 23, "w": (2, 3, 2), "r": (2, 3, 1), "yes": True},
    ),
}


def record(name, folder):
    """The file's bytes, and the runtime's own run of it."""
    body, x, more = MODELS[name]
    model = build(body, x, **more)
    with interop.Recorder(folder / "port.run") as recorder:
        recorder.predict(x, in_runtime(model, x))
    return model.SerializeToString(), folder / "port.run"


def outcome_with_flip(content, bit, run, x):
    damaged, path = bytearray(content), run.with_name("model.onnx")
    damaged[bit // 8] ^= 1 << bit % 8
    path.write_bytes(damaged)
    try:
        outcome = interop.check(run, model=path, progress=False).outcome
        network = OnnxNetwork(path)
        network.plain_outputs(network.shaped(x), {})
    except interop.TfmirrorError as error:
        assert "model.onnx" in str(error) or "port.run" in str(error)
        return "refused"
    return outcome


@pytest.mark.parametrize("name", MODELS)
def test_flipped_bits(name, tmp_path):
    content, run = record(name, tmp_path)
    bits = np.random.default_rng(0).choice(8 * len(content), 100, replace=False)
    outcomes = Counter(outcome_with_flip(content, int(it), run, MODELS[name][1]) for it in bits)
    assert outcomes["refused"] and outcomes["equivalent"]


def test_a_name_that_is_not_text_is_refused(tmp_path):
    content, run = record("convnet", tmp_path)
    (tmp_path / "model.onnx").write_bytes(content.replace(b"first", b"f\xe9rst"))
    with pytest.raises(interop.TfmirrorError, match=r"model\.onnx is damaged.* is not UTF-8"):
        interop.check(run, model=tmp_path / "model.onnx")
