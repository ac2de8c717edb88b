"""`tfmirror onnx` on files that we did not write."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from interop.onnx_tools import lift, runtime

ADD = (
    "g (float[N, 2] X) => (float[N, 2] Y) { C = Constant<value = float[2] {1, 2}>() Y = Add(X, C) }"
)
PAD = "g (float[2] X, float[2] pads) => (float[4] Y) { R = Relu(X) Y = Pad(R, pads) }"


def _model(graph, ir=8, opset=17):
    return onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["": {opset}]> {graph}')


@pytest.fixture
def inspect(tfmirror):
    def run(model, *flags):
        onnx.save(_model(model) if isinstance(model, str) else model, "m.onnx")
        return tfmirror("onnx", "m.onnx", *flags)

    return run


def test_it_lists_inputs_outputs_operators_and_coverage(inspect):
    graph = "g (float[N, 2] X) => (float[N, 2] Y) { A = Relu(X) B = Atan(A) Y = Relu(B) }"
    done = inspect(graph)
    assert (done.code, done.err) == (0, "")
    for line in (
        "X: float[N, 2]",
        "Y: float[N, 2]",
        "2 Relu, 1 Atan",
        "free sizes set to 1: 2 of 3 nodes in 2 partitions; blocked by operator Atan\n",
        "valid: m.onnx passes the full check",
    ):
        assert line in done.out


def test_constants_and_omitted_inputs_do_not_block_core_ml(inspect):
    graph = """g (float[2, 2] X) => (float[2, 2] Y) {
        top = Constant<value_float = 6.0>() T = Transpose(X) Y = Clip(T, , top) }"""
    (coverage,) = inspect(graph, "--json").json["coreml"]
    assert (coverage["nodes"], coverage["supported"], coverage["blockers"]) == (2, 2, [])


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("suffix", ["onnx", "txtpb", "json", "onnxtxt"])
def test_every_form_is_read_whatever_its_name(tfmirror, suffix):
    onnx.save(_model(ADD), f"m.{suffix}")
    Path(f"m.{suffix}").rename("model.bin")
    assert tfmirror("onnx", "model.bin", "--json").json["operators"] == {"Constant": 1, "Add": 1}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_as_windows_saves_it(tfmirror, encoding):
    Path("m.txt").write_text(f"# Größe\n{_model(ADD)}", encoding, newline="\r\n")
    assert tfmirror("onnx", "m.txt").code == 0


def test_external_weights(tfmirror):
    model = _model("g (float[2] X) => (float[2] Y) { Y = Add(X, W) }")
    model.graph.initializer.append(numpy_helper.from_array(np.float32([1, 2]), "W"))
    Path("in").mkdir()
    onnx.save(model, "in/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    assert tfmirror("onnx", "in/m.onnx", "--lift-constants", "lifted.onnx").code == 0
    Path("in/w.bin").unlink()
    assert "external weights cannot be read" in tfmirror("onnx", "in/m.onnx").err
    assert tfmirror("onnx", "lifted.onnx").code == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "there is no such file"),
        (b"", "it has no graph"),
        (b"x,y\n1,2\n", "is not an ONNX model"),
        (_model(ADD).SerializeToString()[:40], "is not an ONNX model"),
        (b"\0\0\0\0ORTM", "is in the ORT format"),
    ],
)
def test_what_is_not_a_model_is_bad_input(tfmirror, content, message):
    if content is not None:
        Path("m.onnx").write_bytes(content)
    done = tfmirror("onnx", "m.onnx")
    assert (done.code, done.out) == (2, "") and message in done.err


def test_a_pad_with_float_pads_is_invalid_with_the_reason(inspect):
    done = inspect(PAD, "--lift-constants", "out.onnx")
    assert done.code == 1 and not Path("out.onnx").exists()
    assert "node #1 (Pad)" in done.out and "pads: float[2]" in done.out
    assert "its 'pads' is tensor(float), and must be tensor(int64)" in done.out


@pytest.mark.parametrize(
    ("body", "nodes", "reason"),
    [
        ("A = Relu(X) [last] Y = Nonesuch(A)", ["last"], "No Op registered for Nonesuch"),
        ("Y = Add(X, missing)", ["#0"], "input 'missing'"),
        ("Y = Relu<slope = 1>(X)", ["#0"], "Unrecognized attribute: slope"),
        ("A = Add(X, Z) B = MatMul(X, Z) Y = Relu(X)", ["#0", "#1"], "Incompatible dimensions"),
        ("A = Relu(X)", [None], "Graph output 'Y' is not an output of any node"),
    ],
)
def test_failures_are_explained_by_node(inspect, body, nodes, reason):
    done = inspect(f"g (float[2] X, float[3] Z) => (float[2] Y) {{ {body} }}", "--json")
    assert (done.code, done.json["valid"]) == (1, False)
    assert [problem["node"] for problem in done.json["problems"]] == nodes
    assert all(reason in problem["reason"] for problem in done.json["problems"])
    assert "@node" not in done.out


def test_names_in_a_file_cannot_steer_the_terminal(inspect):
    model = _model(PAD)
    model.graph.node[1].name = "\x1b[2Jpad"
    assert r"node \x1b[2Jpad (Pad)" in inspect(model).out


@pytest.mark.parametrize("out", ["lifted.onnx", "lifted.txtpb"])
@pytest.mark.parametrize(
    ("ir", "opset"), [(3, 8), (8, 17), (onnx.IR_VERSION, onnx.defs.onnx_opset_version())]
)
def test_add_of_a_constant_goes_from_no_initializers_to_one(inspect, out, ir, opset):
    done = inspect(_model(ADD, ir, opset), "--lift-constants", out)
    assert (done.code, done.err) == (0, "")
    words = " ".join(done.out.split())
    assert "before operators 1 Constant, 1 Add initializers 0 after" in words
    assert "after operators 1 Add initializers 1 (C: float[2]) outputs unchanged" in words
    lifted = onnx.load(out)
    onnx.checker.check_model(lifted, full_check=True)
    assert [numpy_helper.to_array(it).tolist() for it in lifted.graph.initializer] == [[1, 2]]


def test_scalars_and_subgraphs_are_lifted_and_outputs_kept(inspect):
    graph = """g (float[2] X, bool flag) => (float[2] Y, int64 K) {
        K = Constant<value_int = 7>()
        Y = If(flag) <
            then_branch = a () => (float[2] A) {
                two = Constant<value_float = 2.0>() A = Mul(X, two) },
            else_branch = b () => (float[2] B) { B = Neg(X) }> }"""
    done = inspect(graph, "--lift-constants", "out.onnx")
    assert (
        done.code == 0 and "1 (two: float[])" in done.out and "1 Constant node(s) stay" in done.out
    )


def test_a_sparse_constant_is_filled_in(inspect):
    model = _model(ADD)
    values, indices = (numpy_helper.from_array(it, "s") for it in (np.float32([5]), np.int64([1])))
    sparse = helper.make_sparse_tensor(values, indices, [2])
    model.graph.node[0].attribute[0].CopyFrom(helper.make_attribute("sparse_value", sparse))
    assert inspect(model, "--lift-constants", "out.onnx").code == 0
    got = runtime.run(Path("out.onnx").read_bytes(), {"X": np.float32([[1, 1]])})
    assert [it.tolist() for it in got.values()] == [[[1, 6]]]


def test_a_lift_that_changes_the_outputs_is_not_written(inspect, monkeypatch):
    monkeypatch.setattr(lift, "lift_constants", lambda _: _model(ADD.replace("2}", "2.000001}")))
    done = inspect(ADD, "--lift-constants", "out.onnx", "--json")
    assert (done.code, done.json["lift"]["outputs"]) == (1, "changed")
    assert not Path("out.onnx").exists()


def test_outputs_that_are_never_finite_confirm_nothing(inspect):
    graph = (
        "g (float[2] X) => (float[2] Y) { zero = Constant<value_float = 0.0>() Y = Div(X, zero) }"
    )
    done = inspect(graph, "--lift-constants", "out.onnx")
    assert done.code == 3 and "outputs not confirmed: its outputs are not finite" in done.out


def test_an_existing_file_is_replaced_only_on_request(inspect):
    done = inspect(ADD, "--lift-constants", "m.onnx")
    assert done.code == 2 and onnx.load("m.onnx") == _model(ADD)
    assert inspect(ADD, "--lift-constants", "m.onnx", "--overwrite").code == 0
    assert len(onnx.load("m.onnx").graph.initializer) == 1
