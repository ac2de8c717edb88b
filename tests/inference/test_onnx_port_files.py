"""Unusual and damaged ONNX files as the port."""

import numpy as np
import pytest

import interop

pytest.importorskip("onnxruntime")

import onnx
import onnx.parser

from tests.onnx_reference.support import normal

X = normal(5, 4)
KERNEL = onnx.numpy_helper.from_array(normal(4, 3), "kernel")
DENSE = "product = MatMul(x, kernel) y = Tanh(product)"


def saved(path, inputs="float[n, 4] x", body=DENSE, stored=(KERNEL,)):
    header = '<ir_version: 10, opset_import: ["": 18]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => (float[?, ?] y) {{ {body} }}")
    model.graph.initializer.extend(stored)
    for number, node in enumerate(model.graph.node):
        node.name = f"node_{number}"
    onnx.save(model, path)
    return path


def test_an_optional_input_may_be_left_out_or_given(tmp_path):
    body = """
        product = MatMul(x, kernel)
        given = OptionalHasElement(shift)
        y = If(given) <
            then_branch = a () => (float[?, ?] moved) {
                values = OptionalGetElement(shift)
                moved = Add(product, values)
            },
            else_branch = b () => (float[?, ?] squashed) { squashed = Tanh(product) }
        >"""
    port = saved(tmp_path / "port.onnx", "optional(float[n, 3]) shift, float[n, 4] x", body)
    assert interop.check(port, saved(tmp_path / "plain.onnx"), data=X).agrees
    shifted = "product = MatMul(x, kernel) y = Add(product, shift)"
    model = saved(tmp_path / "shifted.onnx", "float[n, 4] x, float[n, 3] shift", shifted)
    assert interop.check(port, model, data={"x": X, "shift": normal(5, 3)}).agrees


def test_an_input_with_a_default_is_fed_by_name(tmp_path):
    inputs, body = "float[n, 4] x, float[?, 4] scale", "y = Mul(x, scale)"
    default = onnx.numpy_helper.from_array(np.ones((1, 4), "float32"), "scale")
    port = saved(tmp_path / "port.onnx", inputs, body, [default])
    model = saved(tmp_path / "model.onnx", inputs, body, [])
    assert interop.check(port, model, data={"x": X, "scale": X + 1}).agrees


@pytest.mark.parametrize(("port_size", "model_size"), [(1, 1), (1, "n"), ("n", 1)])
def test_a_fixed_batch_of_one_with_several_rows(tmp_path, port_size, model_size):
    port = saved(tmp_path / "port.onnx", f"float[{port_size}, 4] x")
    model = saved(tmp_path / "model.onnx", f"float[{model_size}, 4] x")
    assert interop.check(port, model, data=X).agrees


def test_a_file_of_over_2_gb(tmp_path):
    """Its table is nearly all a hole in a sparse file."""
    table, rows = normal(8, 1024), 600_000
    with (tmp_path / "table.bin").open("wb") as file:
        file.write(table.tobytes())
        file.truncate(rows * table[0].nbytes)
    large = onnx.TensorProto(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows, 1024])
    large.data_location = large.EXTERNAL
    large.external_data.add(key="location", value="table.bin")
    small = onnx.numpy_helper.from_array(table, "table")
    port = saved(tmp_path / "port.onnx", "int64[n] x", "y = Gather(table, x)", [large])
    model = saved(tmp_path / "model.onnx", "int64[n] x", "y = Gather(table, x)", [small])
    assert interop.check(port, model, data=np.arange(8)).agrees


def test_data_of_another_shape_is_refused(tmp_path):
    port = saved(tmp_path / "port.onnx", "float[n, 6] x", "y = Tanh(x)", [])
    with pytest.raises(interop.TfmirrorError, match=r"port.onnx: its input 'x' is float\[n, 6\]"):
        interop.check(port, saved(tmp_path / "model.onnx"), data=X)


def test_a_flipped_bit_gives_a_verdict_or_an_error(tmp_path):
    model, port = saved(tmp_path / "model.onnx"), tmp_path / "port.onnx"
    content, random, outcomes = model.read_bytes(), np.random.default_rng(0), set()
    for place in range(0, len(content), 2):
        damaged = bytearray(content)
        damaged[place] ^= 1 << random.choice([7, random.integers(7)])  # The top bit spoils text.
        port.write_bytes(damaged)
        try:
            outcomes.add(interop.check(port, model, data=X).outcome)
        except interop.TfmirrorError as error:
            assert "port.onnx" in str(error)
            outcomes.add("refused")
    assert outcomes >= {"refused", "diverged"}
