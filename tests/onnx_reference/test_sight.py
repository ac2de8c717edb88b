"""With an ONNX file as the reference, each element's bound comes from its own arithmetic."""

import numpy as np
import pytest

from tests.onnx_reference.support import build, in_runtime, normal, verdict_on


def approximate_erf(x):
    """Abramowitz and Stegun's 7.1.26 in float32, as C# ports have it. It is good to 1.5e-7."""
    t = 1 / (1 + np.float32(0.3275911) * np.abs(x))
    terms = np.float32([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0])
    return np.sign(x) * (1 - np.polyval(terms, t) * np.exp(-x * x))


@pytest.mark.parametrize("scale", [0.1, 1, 4])
@pytest.mark.parametrize("with_layer", [False, True])
def test_a_spelled_out_gelu_allows_the_usual_erf(scale, with_layer, tmp_path):
    x, kernel = normal(64, 32) * np.float32(scale), normal(32, 8, seed=1)
    body = """z = Div(x, root) e = Erf(z) g = Add(e, one) p = Mul(x, g) gelu = Mul(p, half)
        y = MatMul(gelu, kernel)"""
    model = build(body, x, root=2**0.5, one=1.0, half=0.5, kernel=kernel)

    def outcome(error):
        gelu = x * (1 + approximate_erf(x / np.float32(2**0.5)) + np.float32(error)) / 2
        layers = {"mine": gelu} if with_layer else None
        return verdict_on(model, x, gelu @ kernel, tmp_path, layers).outcome

    assert outcome(0) == "equivalent"
    assert outcome(1e-5) == "diverged"


def test_a_mask_hides_nothing_beside_it(tmp_path):
    x, mask = normal(16, 8), np.arange(20) % 2 * -1e9
    model, other = (
        build("s = MatMul(x, kernel) y = Add(s, mask)", x, kernel=kernel, mask=mask)
        for kernel in (normal(8, 20), normal(8, 20) * 1.0001)
    )
    assert verdict_on(model, x, in_runtime(model, x)[0], tmp_path).outcome == "equivalent"
    assert verdict_on(model, x, in_runtime(other, x)[0], tmp_path).outcome == "diverged"
