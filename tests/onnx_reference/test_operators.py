"""Each operator agrees with ONNX Runtime to within its noise, and is computed in float64."""

import numpy as np
import pytest

from interop.graph.evaluator import Evaluator
from interop.numerics.measured import MARGIN, Spread, own_rounding
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32
from tests.onnx_reference.support import build, graph_of, in_runtime, normal

IMAGE, STEPS, ROWS = normal(2, 4, 7, 8), normal(5, 3, 4), normal(6, 10)
BY_CHANNEL = {"s": (4,), "b": (4,)}
BY_COLUMN = {"s": (8,), "b": (8,)}
SCALES = {"s": [1, 1, 2.0, 1.7]}
BOTH_WAYS = 'hidden_size=2, direction="bidirectional"'
LOOP = """y, all = Loop(n, , x) <body = b (int64 i, bool on, float[a,b] h) =>
    (bool still, float[a,b] new, float[a,b] seen) {
        still = Identity(on) z = MatMul(h, w) new = Tanh(z) seen = Identity(new) }>"""

CASES = [
    ("y = Conv<strides=[2,1], pads=[0,1,1,2]>(x, w, b)", IMAGE, {"w": (3, 4, 3, 2), "b": (3,)}),
    ('y = Conv<strides=[2,2], auto_pad="SAME_UPPER", group=4>(x, w)', IMAGE, {"w": (4, 1, 3, 3)}),
    ('y = Conv<strides=[2,2], auto_pad="SAME_LOWER", group=2>(x, w)', IMAGE, {"w": (6, 2, 2, 3)}),
    ("y = Conv<dilations=[2]>(x, w)", STEPS, {"w": (2, 3, 2)}),
    (
        "y = ConvTranspose<strides=[2,2], pads=[1,0,0,1], output_padding=[1,1]>(x, w, b)",
        IMAGE,
        {"w": (4, 3, 3, 3), "b": (3,)},
    ),
    (
        'y = ConvTranspose<strides=[2,2], auto_pad="SAME_UPPER", group=2>(x, w)',
        IMAGE,
        {"w": (4, 3, 3, 3)},
    ),
    ("y = ConvTranspose<strides=[2,2], output_shape=[14,16]>(x, w)", IMAGE, {"w": (4, 3, 3, 3)}),
    ("y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)", IMAGE, {}),
    ('y = AveragePool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x)', IMAGE, {}),
    (
        "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], count_include_pad=1, "
        "ceil_mode=1>(x)",
        IMAGE,
        {"opset": 19},
    ),
    ("y = GlobalAveragePool(x)", IMAGE, {}),
    ("y = CumSum<reverse=1>(x, axis)", ROWS, {"axis": np.array([1])}),
    (
        "y = BatchNormalization<epsilon=1e-3>(x, s, b, m, v)",
        IMAGE,
        {**BY_CHANNEL, "m": (4,), "v": np.abs(normal(4))},
    ),
    ("y = InstanceNormalization(x, s, b)", IMAGE, BY_CHANNEL),
    ("y = GroupNormalization<num_groups=2>(x, s, b)", IMAGE, {"opset": 21, **BY_CHANNEL}),
    ("y = LayerNormalization(x, s, b)", IMAGE, BY_COLUMN),
    ("y = RMSNormalization(x, s)", IMAGE, {"opset": 23, "s": (8,)}),
    ("y = LRN<size=3>(x)", IMAGE, {}),
    ("y = Softmax(x)", IMAGE, {"opset": 11}),
    ("y = LogSoftmax<axis=1>(x)", IMAGE, {}),
    *(
        (f"y = {kind}(x)", ROWS, {"opset": 20})
        for kind in ("Erf", "Gelu", "Elu", "Selu", "Sigmoid", "Softplus", "HardSwish", "Mish")
    ),
    ('y = Gelu<approximate="tanh">(x)', ROWS, {"opset": 20}),
    ("y = Gemm<transB=1, alpha=0.3>(x, w, b)", ROWS, {"w": (4, 10), "b": (4,)}),
    ('y = Einsum<equation="ab,bcd->acd">(x, w)', ROWS, {"w": (10, 2, 3)}),
    ("d = Cast<to=1>(x) y = Div(d, three)", np.arange(6).reshape(2, 3), {"three": 3.0}),
    ("y = Clip(x, , top)", ROWS, {"top": 0.3}),
    ('y = Resize<mode="linear">(x, , s)', IMAGE, SCALES),
    ('y = Resize<mode="cubic">(x, , s)', IMAGE, SCALES),
    ('y = Upsample<mode="linear">(x, s)', IMAGE, {"opset": 9, "s": [1, 1, 2.0, 2]}),
    ("y = Resize(x, s)", IMAGE, {"opset": 10, **SCALES}),
    ("y, h = GRU<hidden_size=2>(x, w, r)", STEPS, {"w": (1, 6, 4), "r": (1, 6, 2)}),
    (
        f"y, h = GRU<{BOTH_WAYS}, linear_before_reset=1>(x, w, r, b, , h0)",
        STEPS,
        {"outputs": "y h", "w": (2, 6, 4), "r": (2, 6, 2), "b": (2, 12), "h0": (2, 3, 2)},
    ),
    (
        f"y, h, c = LSTM<{BOTH_WAYS}>(x, w, r, b, n)",
        STEPS,
        {
            "outputs": "y h c",
            "w": (2, 8, 4),
            "r": (2, 8, 2),
            "b": (2, 16),
            "n": np.int32([5, 2, 4]),
        },
    ),
    ("y = RNN<hidden_size=2>(x, w, r)", STEPS, {"w": (1, 2, 4), "r": (1, 2, 2)}),
    (LOOP, ROWS, {"outputs": "y all", "n": 3, "w": (10, 10)}),
    (
        "y = If(c) <then_branch = t () => (float[a,b] p) { p = Exp(x) }, "
        "else_branch = e () => (float[a,b] q) { q = Sin(x) }>",
        ROWS,
        {"c": False},
    ),
    ("s = SplitToSequence(x) t = SequenceAt(s, i) y = Exp(t)", ROWS, {"i": 2}),
]


@pytest.mark.parametrize(("body", "x", "more"), CASES, ids=[it[0][:48] for it in CASES])
def test_operator(body, x, more, tmp_path):
    model = build(body, x, **more)
    graph = graph_of(model, x, tmp_path)
    evaluator = Evaluator(graph)
    for tensor, port in zip(graph.outputs.values(), in_runtime(model, x), strict=True):
        exact = evaluator.value(tensor)
        reruns = (evaluator.computed(tensor, Noise(seed)) for seed in range(8))
        bound = MARGIN * Spread(exact, reruns).deviation() + own_rounding(exact, FLOAT32)
        assert exact.shape == port.shape
        assert (np.abs(port - exact) <= bound).all()
        assert bound.max() < 2e-4 * np.abs(exact).max()
        if x.dtype.kind == "f":  # A change that float32 cannot hold must come through.
            nudged = evaluator.fork(
                pins={"x": lambda: x * (1 + 1e-11 * normal(*x.shape).astype(float))}
            )
            assert 0 < np.abs(nudged.value(tensor) - exact).max() < 1e-8
