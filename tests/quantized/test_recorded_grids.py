import ml_dtypes
import numpy as np
import pytest

from interop.matching.grids.fit import fit_to_grid
from tests.quantized.schemes import bfloat16, by_row, mlx, q8_0, symmetric, with_zero_point

BFLOAT16 = ml_dtypes.bfloat16
WEIGHTS = np.random.default_rng(0).standard_t(5, (32, 512)).astype(np.float32) / 20


def ragged(values):
    return np.concatenate([symmetric(values[:, :64], 32), by_row(values[:, 64:])], 1)


SCHEMES = {
    "by tensor": (symmetric, 8, "by tensor"),
    "zero point": (with_zero_point, 8, "by tensor"),
    "by row": (by_row, 8, "by channel"),
    "by column": (lambda w: by_row(w.T).T, 8, "by channel"),
    "Q8_0": (q8_0, 8, "by blocks of 32"),
    "inputs first": (lambda w: symmetric(w.T, 16).T, 8, "by blocks of 16"),
    "Q8_0 in float16": (lambda w: q8_0(w).astype(np.float16), 8, "by blocks of 32"),
    "Q8_0 in bfloat16": (lambda w: bfloat16(q8_0(w)), 8, "by blocks of 32"),
    "2 bits": (lambda w: symmetric(w, 16, bits=2), 2, "by blocks of 16"),
    "5 bits": (lambda w: symmetric(w, 256, bits=5), 5, "by blocks of 256"),
    "MLX 4": (lambda w: mlx(w, 4), 4, "by blocks of 64"),
    "MLX 8": (lambda w: mlx(w, 8), 8, "by blocks of 64"),
    "MLX 8, short scales": (lambda w: mlx(w, 8, 128, BFLOAT16), 8, "by blocks of 128"),
    "MLX 4 in bfloat16": (lambda w: mlx(w, 4, 64, BFLOAT16, BFLOAT16), 4, "by blocks of 64"),
    "MLX 8 in bfloat16": (lambda w: mlx(w, 8, 64, BFLOAT16, BFLOAT16), 8, "by blocks of 64"),
}


@pytest.mark.parametrize("name", SCHEMES)
def test_a_scheme_is_found_from_its_values(name):
    quantize, bits, grouping = SCHEMES[name]
    fit = fit_to_grid(quantize(WEIGHTS), WEIGHTS)
    assert (fit.bits, str(fit.grouping)) == (bits, grouping)
    assert fit.is_nearest
    assert fit.mismatch is None


@pytest.mark.parametrize("name", ["by row", "inputs first", "Q8_0", "MLX 4", "MLX 8 in bfloat16"])
def test_two_weights_that_change_places_are_counted(name):
    port = SCHEMES[name][0](WEIGHTS).copy()
    is_down_the_columns = name == "inputs first"
    group = port[:16, 7] if is_down_the_columns else port[7, :16]
    places = [group.argmin(), group.argmax()]
    group[places] = group[places[::-1]]
    assert fit_to_grid(port, WEIGHTS).mismatch.count == 2


@pytest.mark.parametrize("store", [np.float32, np.float16, bfloat16])
def test_weights_that_are_merely_near_lie_on_no_grid(store):
    noise = np.random.default_rng(1).normal(0, 1e-3, WEIGHTS.shape)
    assert fit_to_grid(store(WEIGHTS * (1 + noise)), WEIGHTS) is None
    assert fit_to_grid(store(WEIGHTS + noise / 10), WEIGHTS) is None


def test_a_scale_over_128_for_one_over_127_is_more_than_a_step_off():
    assert fit_to_grid(q8_0(WEIGHTS) * (127 / 128), WEIGHTS).mismatch


def test_a_scale_in_bfloat16_excuses_no_weight_that_is_three_steps_off():
    model = WEIGHTS.copy()
    port = mlx(model, 8, 64, BFLOAT16)
    model[5, 5] = port[5, 5] + 3 * np.ptp(port[5, :64]) / 255
    assert fit_to_grid(port, model).mismatch.index == (5, 5)


@pytest.mark.parametrize("block", [np.zeros(32), np.repeat([-1, 1], 16), WEIGHTS[7, :32] * 1.001])
def test_one_block_that_is_off_the_grid_is_wrong(block):
    port = q8_0(WEIGHTS)
    port[7, :32] = block
    assert fit_to_grid(port, WEIGHTS).mismatch.count == 32


def test_a_tensor_of_zeros_is_not_quantized_to_two_bits():
    assert fit_to_grid(np.zeros(16, np.float32), WEIGHTS[0, :16]) is None
    assert fit_to_grid(np.zeros(2, np.float32), WEIGHTS[0, :2]) is None


def test_truncated_levels_are_within_a_step_but_not_nearest():
    fit = fit_to_grid(symmetric(WEIGHTS, 32, whole=np.trunc), WEIGHTS)
    assert (fit.mismatch, fit.is_nearest) == (None, False)


def test_dead_tiny_and_constant_blocks_are_right():
    model = WEIGHTS.copy()
    model[0], model[1], model[2], model[3] = 0, model[1] * 1e-5, model[2] * 1e-3, 0.3
    assert fit_to_grid(q8_0(model), model).mismatch is None


def test_a_short_last_block_is_right():
    model = WEIGHTS[:, :70]
    assert fit_to_grid(ragged(model), model).mismatch is None
