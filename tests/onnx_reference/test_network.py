"""Reading an ONNX file as the reference: its layers, its descriptors and its refusals."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from interop.base.errors import InputError
from interop.frontends.onnx.network import OnnxNetwork
from interop.graph.evaluator import Evaluator
from interop.onnx_tools.reading import load_onnx
from interop.ops.activation import Nonlinearity
from interop.ops.attention import AttentionScale, Mask
from interop.ops.concatenation import Concatenation
from interop.ops.convolution import Convolution
from interop.ops.dense import Dense
from interop.ops.normalization import Normalization
from interop.ops.padding import Padding
from interop.ops.pooling import Pooling
from interop.ops.recurrence import Gates, Recurrence
from interop.ops.resize import Resize
from interop.ops.spelled_out import all_operations
from tests.onnx_reference.support import build, graph_of, in_runtime, normal

ROWS, IMAGE = normal(3, 4), normal(2, 3, 6, 6)


def described(kind, graph):
    return [op for op in all_operations(Evaluator(graph), graph.nodes) if isinstance(op, kind)]


def only(kind, graph):
    [found] = described(kind, graph)
    return found


def test_layers_have_their_nodes_names_and_shapes_join_no_layers(tmp_path):
    body = """["first"] a = MatMul(x, w) b = Relu(a) s = Shape(x) y = Reshape(b, s)"""
    graph = graph_of(build(body, ROWS, w=(4, 4)), ROWS, tmp_path)
    assert [(it.name, it.kind) for it in graph.layers] == [
        ("first", "MatMul"),
        ("b", "Relu"),
        ("y", "Reshape"),
    ]
    evaluator = Evaluator(graph)
    evaluator.pin("b", lambda: ROWS)
    assert "x" not in evaluator.span("y").tensors


def test_a_size_is_computed_as_float32_would(tmp_path):
    x = normal(10, 10)
    body = """s = Shape(x) f = Cast<to=1>(s) m = Mul(f, part) l = Floor(m) n = Cast<to=7>(l)
        y = Slice(x, start, n)"""
    model = build(body, x, part=0.7, start=[0, 0])
    assert Evaluator(graph_of(model, x, tmp_path)).value("y").shape == (7, 7)
    assert in_runtime(model, x)[0].shape == (7, 7)


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("y = LeakyRelu<alpha=0.25>(x)", "leaky_relu with slope 0.25"),
        ("y = Clip(x, zero, six)", "relu6"),
        ("s = Sigmoid(x) y = Mul(x, s)", "silu"),
        ("d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)", "gelu"),
        ('y = Gelu<approximate="tanh">(x)', "gelu's tanh form"),
    ],
)
def test_an_activation_is_known_however_it_is_spelled(body, name, tmp_path):
    numbers = {"zero": 0.0, "six": 6.0, "root": 2**0.5, "one": 1.0, "half": 0.5}
    *_, found = described(Nonlinearity, graph_of(build(body, ROWS, 20, **numbers), ROWS, tmp_path))
    assert (str(found.activation), found.x, found.output) == (name, "x", "y")


def test_a_layer_normalization_in_nine_nodes_is_one_operation(tmp_path):
    body = """m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) p = Pow(c, two)
        v = ReduceMean<axes=[-1]>(p) e = Add(v, eps) r = Sqrt(e) n = Div(c, r) g = Mul(n, s)
        y = Add(g, b)"""
    graph = graph_of(build(body, ROWS, 11, two=2.0, eps=2**-10, s=(4,), b=(4,)), ROWS, tmp_path)
    it = only(Normalization, graph)
    assert (it.x, it.output, it.axes, it.scale, it.offset) == ("x", "y", (1,), "s", "b")
    assert (it.epsilon, it.centres) == (2**-10, True)


def test_attention_has_its_scale_and_masks(tmp_path):
    x = normal(2, 2, 3, 4)
    body = """q = MatMul(x, w) t = Transpose<perm=[0,1,3,2]>(q) k = Mul(t, half) s = MatMul(q, k)
        d = Div(s, two) m = Add(d, hidden) o = Where(later, low, m) y = Softmax(o)"""
    later = np.triu(np.ones((3, 3), bool), 1)
    more = {"half": 0.5, "two": 2.0, "hidden": [0, 0, -1e9], "later": later, "low": -1e9}
    graph = graph_of(build(body, x, w=(4, 4), **more), x, tmp_path)
    scale = only(AttentionScale, graph)
    assert (scale.query, scale.depth, scale.heads, scale.scale) == ("s", 4, 2, 0.25)
    masks = {it.mask: it.open for it in described(Mask, graph)}
    assert masks == {"hidden": 0, "later": 0}


def test_a_convnet_is_described(tmp_path):
    body = """p = Pad(x, pads) c = Conv<strides=[2,2], auto_pad="SAME_UPPER">(p, w, b)
        m = MaxPool<kernel_shape=[2,2]>(c) r = Resize<mode="linear">(m, , scales)
        j = Concat<axis=1>(r, r) f = Flatten(j) y = Gemm<transB=1>(f, k)"""
    more = {"pads": [0, 0, 1, 0, 0, 0, 1, 0], "scales": [1, 1, 2.0, 2], "k": (2, 96)}
    model = build(body, IMAGE, w=(2, 3, 3, 3), b=(2,), **more)
    graph = graph_of(model, IMAGE, tmp_path)
    convolution = only(Convolution, graph)
    assert (convolution.pads, convolution.kernel_axes) == (((0, 1), (0, 1)), (2, 3, 1, 0))
    assert only(Padding, graph).pads == ((0, 0), (0, 0), (1, 1), (0, 0))
    assert only(Pooling, graph).form == "max"
    assert only(Resize, graph).grid == "half-pixel"
    assert only(Concatenation, graph).axis == 1
    assert only(Dense, graph).outputs_first
    assert list(OnnxNetwork(tmp_path / "model.onnx").start) == ["w", "b", "k"]


def test_an_lstm_unpacks_to_the_gate_order_of_keras(tmp_path):
    x = normal(5, 3, 1)
    gates = np.arange(4.0).reshape(1, 4, 1)
    graph = graph_of(build("y = LSTM<hidden_size=1>(x, w, r)", x, w=gates, r=gates), x, tmp_path)
    assert only(Gates, graph).order == "iofc"
    assert only(Recurrence, graph).unpack(gates, gates)[0].tolist() == [[0, 2, 3, 1]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('["noise"] y = RandomNormalLike(x)', "node noise .* draws random numbers"),
        ("y = Dropout(x, rate, yes)", "training mode"),
        ("y, s, z = DynamicQuantizeLinear(x)", "cannot be computed in float64; .* quantized"),
        ("y = com.microsoft.FastGelu(x)", r"com.microsoft:FastGelu\) cannot be computed"),
        ("y = SplitToSequence(x)", "its output 'y' is not a tensor of numbers"),
        ("y = MatMul(x, x)", r"node y \(MatMul\) fails"),
        ("y = Add(x, absent)", "'absent', which nothing before it computes"),
        ("z = Relu(x)", "nothing computes its output 'y'"),
    ],
)
def test_refusals_name_the_file_and_the_node(body, message, tmp_path):
    with pytest.raises(InputError, match=f"model.onnx: .*{message}"):
        graph_of(build(body, ROWS, rate=0.5, yes=True), ROWS, tmp_path)


def test_inputs_are_fitted_or_refused(tmp_path):
    model = build("y = Relu(x)", IMAGE)
    graph = graph_of(model, np.moveaxis(IMAGE, 1, -1), tmp_path)
    assert np.array_equal(graph.given["x"], IMAGE)
    ids = np.array([[1, 2]])
    model = build("y = Gather(w, x)", ids, w=(3, 2))
    assert graph_of(model, ids * 1.0, tmp_path).given["x"].dtype == np.int64
    with pytest.raises(InputError, match=r"as int64, and got 0\.5"):
        graph_of(model, ids / 2, tmp_path)


def test_external_data_is_read_with_no_framework(tmp_path):
    path = tmp_path / "model.onnx"
    model = build("y = MatMul(x, w)", ROWS, w=(4, 2))
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    code = (
        "import sys, pathlib; from interop.frontends.onnx.network import OnnxNetwork; "
        "print(OnnxNetwork(pathlib.Path(sys.argv[1])).start['w'].shape, "
        "{'keras', 'tensorflow', 'torch'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert printed.stdout.strip() == "(4, 2) set()"
    (tmp_path / "w.bin").unlink()
    with pytest.raises(InputError, match="external weights cannot be read"):
        OnnxNetwork(path)


def test_large_external_weights_stay_out_of_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx.checker, "MAXIMUM_PROTOBUF", 4000)  # In place of 2 GB.
    path, kernel = tmp_path / "model.onnx", normal(4, 500)
    model = build("z = MatMul(x, w) y = Reshape(z, flat)", ROWS, w=kernel, flat=[-1])
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    with pytest.raises(InputError, match="over 2 GB"):
        load_onnx(path)
    network = OnnxNetwork(path)
    assert np.array_equal(network.start["w"], kernel)
    assert np.allclose(network.plain_outputs(ROWS, {})[""], (ROWS @ kernel).ravel(), atol=1e-5)
    (tmp_path / "w.bin").write_bytes(bytes(100))
    with pytest.raises(InputError, match=r"model\.onnx: .*cannot be read"):
        OnnxNetwork(path)


def test_the_runtime_runs_the_file_itself_with_other_weights(tmp_path):
    path, other = tmp_path / "model.onnx", normal(4, 2, seed=9).astype(float)
    onnx.save(build("y = MatMul(x, w) z = Neg(y)", ROWS, outputs="y z", w=(4, 2)), path)
    network = OnnxNetwork(path)
    replaced = network.plain_outputs(ROWS.astype(float), {"w": other})
    assert list(replaced) == list(network.graph(ROWS, {}).outputs)
    assert np.allclose(replaced["z"], -ROWS @ other, atol=1e-5)
    assert np.allclose(network.plain_outputs(ROWS, {})["y"], ROWS @ network.start["w"], atol=1e-5)
    assert network.plain_outputs(ROWS[:, :3], {}) is None
    onnx.save(build("y = Relu(x)", ROWS, opset=999), path)
    assert OnnxNetwork(path).plain_outputs(ROWS, {}) is None
