"""Batch sizes and optional inputs of an ONNX file as the reference."""

import numpy as np
import onnx
import pytest

import interop
from interop.frontends.onnx.network import OnnxNetwork
from tests.onnx_reference.support import build, normal, verdict_on

X, KERNEL, SHIFT = normal(6, 4), normal(4, 3), normal(3)
Y = np.tanh(X @ KERNEL)
DENSE = '["dense"] z = MatMul(x, w) ["squash"] y = Tanh(z)'


def with_batch(size, body=DENSE, x=X, **stored):
    model = build(body, x, w=KERNEL, **stored)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = size
    return model


@pytest.mark.parametrize("size", [-1, 0, 1, 2, 6])
def test_a_batch_size_that_is_free_or_divides_the_batch(size, tmp_path):
    model, layers = with_batch(size), {"fc": X @ KERNEL}
    assert verdict_on(model, X, Y, tmp_path, layers).outcome == "equivalent"
    last_is_off = {"fc": layers["fc"] * [[1], [1], [1], [1], [1], [1.001]]}
    verdict = verdict_on(model, X, np.tanh(last_is_off["fc"]), tmp_path, last_is_off)
    assert [it.layer for it in verdict.wrong_layers] == ["dense"]


def test_a_batch_size_that_does_not_divide_the_batch_is_refused(tmp_path):
    with pytest.raises(interop.TfmirrorError, match="6 rows, and the model takes exactly 4"):
        verdict_on(with_batch(4), X, Y, tmp_path)


def test_a_fixed_batch_of_one_with_data_of_several_rows(tmp_path):
    model = with_batch(1)
    assert verdict_on(model, X[:1], Y[:1], tmp_path, data=(X,)).outcome == "equivalent"
    halved = verdict_on(model, X[:1] / 2, np.tanh(X[:1] / 2 @ KERNEL), tmp_path, data=(X,))
    assert halved.finding.divergence.stage == "data"


def test_a_fixed_batch_never_mixes_its_parts(tmp_path):
    x = normal(3, 5, 4)
    body = """t = Transpose<perm=[1,0,2]>(x) z = MatMul(t, w) m = ReduceMean<keepdims=0>(z)
        c = Sub(z, m) y = Reshape(c, baked)"""
    onnx.save(with_batch(1, body, x, baked=[1, 15]), tmp_path / "model.onnx")
    z = (x @ KERNEL).reshape(3, 15)
    each_alone, mixed = z - z.mean(1, keepdims=True), z - z.mean()
    model = onnx.load(tmp_path / "model.onnx")
    assert verdict_on(model, x, each_alone, tmp_path).outcome == "equivalent"
    assert verdict_on(model, x, mixed, tmp_path).outcome == "diverged"
    plain = OnnxNetwork(tmp_path / "model.onnx").plain_outputs(x, {})
    assert np.allclose(plain[""], each_alone, atol=1e-5)


def test_parts_whose_sizes_differ_are_refused(tmp_path):
    body = "f = Reshape(x, flat) g = Greater(f, zero) y = Compress(f, g)"
    with pytest.raises(interop.TfmirrorError, match="size of node y depends on their values"):
        verdict_on(with_batch(1, body, flat=[-1], zero=0.0), X, X[X > 0], tmp_path)


def test_an_initializer_that_is_an_input_may_be_fed_or_not(tmp_path):
    model = build("z = MatMul(x, w) y = Add(z, shift)", X, w=KERNEL, shift=SHIFT)
    model.graph.input.append(onnx.helper.make_tensor_value_info("shift", 1, [3]))
    own, other = X @ KERNEL + SHIFT, X @ KERNEL - SHIFT
    assert verdict_on(model, X, own, tmp_path).outcome == "equivalent"
    for inputs in ({"shift": -SHIFT, "x": X}, (X, -SHIFT)):
        assert verdict_on(model, inputs, other, tmp_path).outcome == "equivalent"
        assert verdict_on(model, inputs, own, tmp_path).outcome == "diverged"
    assert verdict_on(model, X, own, tmp_path, data=X).outcome == "equivalent"


def test_an_input_of_the_optional_type_may_be_fed_or_not(tmp_path):
    body = """has = OptionalHasElement(mask) y = If(has) <
        then_branch = t () => (float[a,b] p) { m = OptionalGetElement(mask) p = Mul(x, m) },
        else_branch = e () => (float[a,b] q) { q = Neg(x) }>"""
    model, mask = build(body, X, 18), normal(6, 4, seed=1)
    kind = onnx.helper.make_optional_type_proto(onnx.helper.make_tensor_type_proto(1, ["n", 4]))
    model.graph.input.append(onnx.helper.make_value_info("mask", kind))
    onnx.save(model, tmp_path / "model.onnx")
    network = OnnxNetwork(tmp_path / "model.onnx")
    for inputs, right, wrong in ((X, -X, X * mask), ({"x": X, "mask": mask}, X * mask, -X)):
        assert verdict_on(model, inputs, right, tmp_path).outcome == "equivalent"
        assert verdict_on(model, inputs, wrong, tmp_path).outcome == "diverged"
        assert np.array_equal(network.plain_outputs(network.shaped(inputs), {})[""], right)


def test_an_input_that_is_declared_empty_need_not_be_recorded(tmp_path):
    model = build("y = Concat<axis=0>(past, x)", X)
    model.graph.input.append(onnx.helper.make_tensor_value_info("past", 1, [0, 4]))
    assert verdict_on(model, X, X, tmp_path).outcome == "equivalent"
