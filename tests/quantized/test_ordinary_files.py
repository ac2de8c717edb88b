"""What real quantizers make of ordinary models and ordinary mistakes."""

import pytest

pytest.importorskip("torch")

from torch import nn

from tests.quantized.onnx_support import OPERATORS, Convnet, blamed, checked, quantized


@pytest.mark.parametrize("form", [{}, OPERATORS], ids=["qdq", "operators"])
def test_a_layer_that_is_left_in_float_may_be_quantized_by_the_runtime(tmp_path, form):
    options = {"nodes_to_exclude": ["/project/Conv", "/hidden/Gemm"], **form}
    assert checked(quantized(Convnet(), tmp_path, **options)).agrees
    port = Convnet()
    port.project.weight.data[2, 3] += 0.006  # About two of the runtime's steps.
    verdict = checked(quantized(port, tmp_path, **options))
    assert blamed(verdict) == {"project": "initial-weights-differ"}


def test_a_new_normalization_that_is_not_folded_keeps_its_scale_of_one(tmp_path):
    model = Convnet()
    model.tanh = nn.Sequential(nn.BatchNorm1d(24), nn.ReLU()).eval()
    assert checked(quantized(model, tmp_path), model).agrees
