"""A seeded part of the benchmark on ONNX's own operator tests."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.onnx_operators import Result, examine, float_cases, misses

HARD = (
    "test_attention_4d_gqa_causal",
    "test_attention_3d_with_past_and_present",
    "test_batchnorm_example_training_mode",
    "test_dft_inverse",
    "test_flexattention_score_mod",
    "test_gridsample_volumetric_bilinear_align_corners_1",
    "test_layer_normalization_3d_axis1_epsilon",
    "test_logsoftmax_small_log_probability_float64_axis_1_expanded",
    "test_maxpool_with_argmax_2d_precomputed_strides",
    "test_nllloss_NCd1d2_with_weight_reduction_sum_ii",
    "test_resize_downsample_sizes_cubic_antialias",
    "test_resize_tf_crop_and_resize_extrapolation_value",
    "test_sce_mean_weight_ii_log_prob",
)


@pytest.fixture(scope="module")
def cases():
    return {case.name: case for case in float_cases()}


@pytest.mark.parametrize("name", HARD)
def test_a_case_passes_and_its_faults_do_not(name, cases):
    result = examine(cases[name])
    assert result.outcome == "equivalent", result.detail
    assert result.faults
    assert not result.faults_passed


def test_a_sample_has_no_traceback_and_no_wrong_pass(cases):
    names = np.random.default_rng(0).choice(sorted(cases), 20, replace=False)
    results = [examine(cases[name]) for name in names]
    assert [it for it in results if it.outcome in ("diverged", "traceback")] == []
    assert [it for it in results if it.faults_passed] == []
    assert sum(it.outcome == "equivalent" for it in results) >= 17


def test_only_a_gap_in_the_last_typed_decimal_counts_as_rounded(cases):
    case = cases["test_gridsample_bicubic"]
    assert examine(case).outcome == "diverged, rounded"
    [(inputs, [y])] = case.data_sets
    further = (y.astype(float) + 0.001).round(4).astype(np.float32)
    assert examine(replace(case, data_sets=[(inputs, [further])])).outcome == "diverged"


def test_each_part_of_the_goal_can_be_missed():
    good = [Result("", "equivalent", "")] * 19
    assert not misses([*good, Result("", "diverged, rounded", "")])
    assert misses([*good[1:], *[Result("", "refused", "")] * 2])
    assert misses([*good, Result("", "diverged", "")])
    assert misses([*good, Result("", "traceback", "")])
    assert misses([*good, Result("", "equivalent", "", faults=1, faults_passed=1)])
