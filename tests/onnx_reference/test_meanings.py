"""An operator means what its opset and its types say, and ONNX Runtime's own run passes."""

import numpy as np
import pytest

from interop.graph.evaluator import Evaluator
from tests.onnx_reference.support import build, graph_of, in_runtime, normal, verdict_on

IMAGE, ROWS, SIGNAL = normal(2, 4, 7, 8), normal(6, 10), normal(2, 256, 1)
BYTES = np.arange(100, 244, 2, dtype=np.uint8).reshape(2, 1, 6, 6)
LARGE = np.int32([[2**30, 2**30 + 7, -(2**31)], [2**29, 2**31 - 1, 5]])
BOXES = {"boxes": [[0.3, 0.2, 5.1, 4.4], [1.2, 2.1, 6.5, 5.3]], "rows": [0, 1]}
GRID = normal(2, 5, 6, 2)
MOMENTS = {"s": (4,), "b": (4,), "m": (4,), "v": np.abs(normal(4))}
SCAN = """y, all = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
    scan_output_axes=[1], body = b (float[a] h, float[a] column) => (float[a] new, float[a] seen) {
        z = Add(h, column) new = Tanh(z) seen = Identity(new) }>(first, x)"""

CASES = [
    ("y = Hardmax(x)", IMAGE, {"opset": 11}),
    ("y = Hardmax<axis=2>(x)", IMAGE, {"opset": 12}),
    ("y = Hardmax<axis=1>(x)", IMAGE, {"opset": 13}),
    ("y = Resize(x, s)", IMAGE, {"opset": 10, "s": [1, 1, 0.6, 0.7]}),
    ("y = Resize(x, s)", IMAGE, {"opset": 10, "s": [1, 1, 0.6, 1.7]}),
    ("y = Upsample<scales=[1.0,1.0,1.5,3.0]>(x)", IMAGE, {"opset": 7}),
    (
        'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, none, s)',
        IMAGE,
        {"opset": 11, "none": np.zeros(0), "s": [1, 1, 0.6, 1.7]},
    ),
    ("y = Resize(x, , s)", normal(1, 1, 10, 10), {"s": [1, 1, 0.7, 0.7]}),
    ("y = Unsqueeze<axes=[3,1,-1]>(x)", ROWS, {"opset": 11}),
    (
        "y = RoiAlign<output_height=3, output_width=2>(x, boxes, rows)",
        IMAGE,
        {"opset": 10, **BOXES},
    ),
    (
        "y = RoiAlign<output_height=3, output_width=2>(x, boxes, rows)",
        IMAGE,
        {"opset": 16, **BOXES},
    ),
    ("y = Scatter<axis=1>(x, i, u)", ROWS, {"opset": 9, "i": [[3, 1]], "u": (1, 2)}),
    (
        "y = BatchNormalization<spatial=0>(x, s, s, s, v)",
        IMAGE,
        {"opset": 7, "s": (4, 7, 8), "v": np.abs(normal(4, 7, 8))},
    ),
    ("y, n, w, a, c = BatchNormalization(x, s, b, m, v)", IMAGE, {"opset": 9, **MOMENTS}),
    ("y, m, d = LayerNormalization(x, s)", ROWS, {"outputs": "y m d", "s": (10,)}),
    (
        "p, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) "
        "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, i)",
        normal(2, 3, 6, 8),
        {},
    ),
    ('y = GridSample<mode="bicubic", padding_mode="reflection">(x, g)', IMAGE, {"g": GRID}),
    ('y = GridSample<padding_mode="border", align_corners=1>(x, g)', IMAGE, {"g": GRID}),
    ("y = GridSample(x, g)", normal(2, 1, 500, 500), {"opset": 20, "g": GRID / 2}),
    ("y = DFT(x)", np.ones((2, 10, 3, 1), np.float32) + normal(2, 1, 3, 1), {}),
    ("y = DFT<onesided=1>(x)", SIGNAL + 30, {"opset": 20}),
    ("w = HannWindow(n) y = STFT(x, step, w)", SIGNAL, {"n": 64, "step": 32}),
    ("y = Attention<is_causal=1>(x, x, x)", IMAGE, {"opset": 23}),
    ("y = SoftmaxCrossEntropyLoss(x, t)", ROWS, {"t": [0, 3, 9, 2, 2, 1]}),
    ("y = LogSoftmax(x)", ROWS * 20, {}),
    ("r = Range(zero, one, step) y = Add(x, r)", ROWS, {"zero": 0.0, "one": 1.0, "step": 0.1}),
    (SCAN, ROWS, {"outputs": "y all", "first": (6,)}),
    (
        "w = DequantizeLinear<axis=1>(q, s) y = Mul(x, w)",
        ROWS,
        {"q": np.int8([range(10)]), "s": (10,)},
    ),
    ("h = Cast<to=10>(x) y = Cast<to=1>(h)", ROWS, {}),
    ("h = Cast<to=16>(x) y = CastLike(h, x)", ROWS, {}),
    ("h = Cast<to=17>(x) y = Cast<to=1>(h)", ROWS * 300, {"opset": 19}),
    ("f = Cast<to=1>(x) y = Sub(f, base)", LARGE, {"base": 2.0**30}),
    ("e = Exp(x) i = IsInf(e) y = Where(i, one, x)", ROWS * 100, {"one": 1.0}),
    ("d = Div(x, zero) y = Clip(d, zero)", ROWS, {"zero": 0.0}),
    ("d = Div(x, zero) y = Clip<max=2.0>(d)", ROWS, {"opset": 9, "zero": 0.0}),
]


@pytest.mark.parametrize(("body", "x", "more"), CASES, ids=[it[0][:48] for it in CASES])
def test_the_runtimes_own_run_passes_and_a_fault_does_not(body, x, more, tmp_path):
    model = build(body, x, **more)
    outputs = in_runtime(model, x)
    assert verdict_on(model, x, outputs, tmp_path).outcome == "equivalent"
    largest = np.abs(outputs[0]).argmax()
    outputs[0].flat[largest] *= 0.999
    assert verdict_on(model, x, outputs, tmp_path).outcome == "diverged"


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("y = Add(x, x)", BYTES),
        ("m = Mul(x, x) y = Sub(x, m)", BYTES),
        ("y = Mul(x, x)", LARGE),
        ("y = Neg(x)", LARGE),
        ("y = Cast<to=3>(x)", LARGE),
        ("t = Transpose(x) y = MatMul(x, t)", LARGE),
        ("y = CumSum(x, one)", LARGE),
        ("y = Div(x, three)", -LARGE),
    ],
)
def test_integers_wrap_as_their_type_does(body, x, tmp_path):
    model = build(body, x, one=1, three=np.int32(3))
    [expected] = in_runtime(model, x)
    found = Evaluator(graph_of(model, x, tmp_path)).value("y")
    assert found.dtype == expected.dtype
    assert np.array_equal(found, expected)


def test_a_port_that_leaves_out_a_deliberate_cast_fails(tmp_path):
    model = build("h = Cast<to=10>(x) f = Cast<to=1>(h) y = Tanh(f)", ROWS)
    assert verdict_on(model, ROWS, in_runtime(model, ROWS), tmp_path).outcome == "equivalent"
    assert verdict_on(model, ROWS, np.tanh(ROWS), tmp_path).outcome == "diverged"


def test_a_cast_that_the_runtime_leaves_out_passes_no_port(tmp_path):
    """It has no Relu for float16, and drops both casts."""
    model = build("h = Cast<to=10>(x) r = Relu(h) f = Cast<to=1>(r) y = Tanh(f)", ROWS)
    verdict = verdict_on(model, ROWS, np.tanh(ROWS.clip(0)), tmp_path)
    assert verdict.outcome == "inconclusive" and "own call" in verdict.summary


def test_a_model_in_half_precision_is_computed_in_float64(tmp_path):
    body = "h = Cast<to=10>(x) k = Cast<to=10>(w) m = MatMul(h, k) y = Cast<to=1>(m)"
    kernel = normal(10, 3)
    found = Evaluator(graph_of(build(body, ROWS, w=kernel), ROWS, tmp_path)).value("y")
    assert np.allclose(found, ROWS.astype(float) @ kernel, rtol=1e-12, atol=0)


def test_an_input_is_compared_as_the_float32_that_the_file_takes(tmp_path):
    x = np.array([[1.5, -999.9, 2.25]])
    model = build("e = Equal(x, gap) y = Where(e, zero, x)", np.float32(x), gap=-999.9, zero=0.0)
    assert Evaluator(graph_of(model, x, tmp_path)).value("y").tolist() == [[1.5, 0, 2.25]]


@pytest.mark.parametrize("grid", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(("before", "after"), [(16, 64), (513, 700), (700, 513), (100, 700)])
def test_resizing_allows_for_float32_places_and_no_more(grid, before, after, tmp_path):
    body = f'y = Resize<mode="linear", coordinate_transformation_mode="{grid}">(x, , , sizes)'
    rough, sizes = normal(1, 2, 9, before), [1, 2, 13, after]
    model = build(body, rough, sizes=sizes)
    assert verdict_on(model, rough, in_runtime(model, rough), tmp_path).outcome == "equivalent"
    # Where the image has no slope, a place that is off does no harm.
    smooth = 1 + rough / 1000
    [y] = in_runtime(model, smooth)
    assert verdict_on(model, smooth, y, tmp_path).outcome == "equivalent"
    assert verdict_on(model, smooth, y * 1.00002, tmp_path).outcome == "diverged"


@pytest.mark.parametrize("grid", ["half_pixel", "align_corners"])
def test_a_resize_that_multiplies_by_a_float32_step_passes(grid, tmp_path):
    x, pixels = normal(1, 1, 50, 100), np.arange(700, dtype=np.float32)
    if grid == "half_pixel":
        places = (pixels + 0.5) * np.float32(1 / 7) - 0.5
    else:
        places = pixels * np.float32(99 / 699)
    y = np.float32([np.interp(places, range(100), row) for row in x[0, 0]])[None, None]
    body = f'y = Resize<mode="linear", coordinate_transformation_mode="{grid}">(x, , , sizes)'
    assert verdict_on(build(body, x, sizes=list(y.shape)), x, y, tmp_path).outcome == "equivalent"


def test_a_transform_of_400_points_allows_for_its_angles_and_shows_a_wrong_window(tmp_path):
    body, x = "w = HannWindow<periodic={}>(n) y = STFT(x, step, w)", normal(1, 1200, 1)
    model, symmetric = (build(body.format(it), x, n=400, step=160) for it in (1, 0))
    [y] = in_runtime(model, x)
    assert verdict_on(model, x, y, tmp_path).outcome == "equivalent"
    assert verdict_on(model, x, y * 1.003, tmp_path).outcome == "diverged"
    assert verdict_on(model, x, in_runtime(symmetric, x), tmp_path).outcome == "diverged"
    # Beside a large mean, the runtime's small frequencies are percents off.
    assert verdict_on(model, x + 30, in_runtime(model, x + 30), tmp_path).outcome != "diverged"


def test_scales_that_are_an_input_keep_the_size_that_they_gave(tmp_path):
    model = build('y = Resize<mode="linear">(image, , x)', normal(4), image=IMAGE)
    scales = np.float32([1, 1, 10 / 7, 1.7])
    [y] = in_runtime(model, scales)
    assert verdict_on(model, scales, y, tmp_path).outcome == "equivalent"
    assert verdict_on(model, scales, y[..., ::-1], tmp_path).outcome == "diverged"


def test_the_scale_of_an_attention_node_is_named(tmp_path):
    body = "q = MatMul(x, w) y = Attention{}(q, x, x)"
    model, port = (build(body.format(it), IMAGE, 23, w=(8, 8)) for it in ("", "<scale=1.0>"))
    verdict = verdict_on(model, IMAGE, in_runtime(port, IMAGE), tmp_path)
    assert verdict.finding.cause.id == "attention-scale-differs"
