"""A quick part of `python -m benchmarks.generated`: one program for each way to be checked."""

from itertools import count, product

import pytest

pytest.importorskip("torch")

from benchmarks.generated.cases import PRECISIONS, SETTINGS, Setting, case_of, setting_of
from benchmarks.generated.examine import examine, judged
from benchmarks.generated.ports import run_port
from benchmarks.generated.quantized import examine_quantized, quantized_case

SEEDS = sorted(
    {
        *range(16),
        *(
            next(seed for seed in count() if setting_of(seed) == Setting(*setting, precision))
            for setting, precision in product(SETTINGS, PRECISIONS)
        ),
    }
)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_right_run_passes_and_the_wrong_one_does_not(seed):
    case = case_of(seed)
    result = examine(case)
    assert result.failure is None, f"{result.faulty or case}\n{result.right}\n{result.wrong}"
    usual = (
        ["equivalent"] if case.setting.precision == "float32" else ["equivalent", "inconclusive"]
    )
    assert result.right.outcome in usual, f"{case}\n{result.right}"


@pytest.mark.parametrize("seed", SEEDS[1:12])
def test_the_search_for_a_cause_does_not_change_the_outcome(seed):
    result = examine(case_of(seed))
    assert judged(result.faulty, run_port(result.faulty)).outcome == result.wrong.outcome


HARD = {
    "a threshold that bfloat16 moves": 2741,
    "a constant that float16 moves": 2430,
    "the gradient of a saturated softmax": 3097,
    "a record that a blind layer would prove": 4425,
    "a power that underflows, and is then scaled up": 5155,
    "a layer that changes less than the one before it rounds": 5467,
    "a normalization of a channel that is all masked": 6111,
    "few updates that are above a rounding of their weights": 6034,
    "a long sum of terms that are all but equal": 6295,
    "a tiny fault that an ELU passes on exactly": 6305,
    "integers that rounding can move by one": 7041,
    "an ELU that float64 rounds to zero": 7154,
    "a variance with one outlier": 7178,
    "a record that differs from the one before it only in its least elements": 7472,
    "records that hold NaN": 7883,
    "a bias that is less than the rounding of its product": 12223,
    "a product whose running sum overflows": 12451,
    "the mean of numbers that were cast to float16": 12534,
    "a level that rounding moves, in a row that may overflow": 16798,
    "a wrong record of zeros, like a later one": 30142,
    "a mask that float16 holds as an infinity": 20210,
    "an element that is off the other way than its near tie could move it": 20479,
    "the slope of a hard swish, which follows its rounded input": 30173,
    "a softmax of a record that has overflowed": 31161,
    "a record that has overflowed in part": 100540,
    "two TF32 factors that are cut alike": 102042,
    "a resize between opposite numbers with the same low bits": 101207,
    "a ReLU6 whose input TF32 moves by more than 6": 102483,
    "a record after one that a later layer should have had": 102580,
    "a sum of squares that overflows in one row": 104175,
    "the moving variance of a channel that is all masked": 104542,
    "a moving variance after products that are summed in bfloat16": 105079,
    "a unit that TF32 puts on the other side of its kink": 105944,
    "a wrong record that an outlier makes look like half of a ReLU6": 202178,
    "a gradient whose square overflows in Adam": 202262,
    "a constant that bfloat16 rounds in training": 205811,
    "a whole number that overflows as an input": 205166,
    "a pixel that equals the mean of its channels": 207645,
    "a kernel's gradient that is summed in bfloat16": 208392,
    "a wrong record after one that equals the output": 209491,
    "a gradient that is off in its few large elements": 204804,
    "a gradient that is small beside a huge loss": 205261,
    "two edges that bfloat16 crosses at once": 201456,
    "a narrow gap in which a root is under a threshold": 204627,
    "a right record that many argmaxes have moved": 204902,
    "an overflow that shows only in the gradient": 205026,
    "huge scores that are nearly tied": 205959,
    "huge scores that bfloat16 makes equal": 209691,
    "a wrong record that equals a value inside its GELU": 206590,
    "a NaN from an overflow that is cast to an integer": 209732,
    "a slight fault that crosses many edges within TF32's reach": 205743,
    "a wrong channel that moves only near ties in bfloat16": 400956,
    "a wrong channel that changes two labels in bfloat16": 401178,
    "a resize next to a pixel that has overflowed to -inf": 450946,
    "a wrong record before a choice that hands on an earlier layer": 501182,
    "a wrong record whose layer a later record fits": 504886,
    "a fault beside a GELU of a huge negative number": 505233,
    "a saturated softmax whose gradient comes only from bfloat16's ties": 502268,
    "a bias's gradient that is summed in bfloat16, behind one live unit": 520298,
    "a constant that overflows, and makes only the gradient NaN": 612904,
    "the same, where the GELU is spelled out": 509022,
    "a jump that an LSTM carries on to where no rerun lands": 506454,
    "a record that has overflowed throughout": 807659,
    "a mask that an ONNX file's next mask covers for": 800198,
    "a normalization's kernel that underflows inside": 612052,
}


@pytest.mark.parametrize("seed", HARD.values(), ids=HARD.keys())
def test_a_hard_program(seed):
    result = examine(case_of(seed))
    assert result.failure is None, f"{result.right}\n{result.wrong}"


CONCLUSIVE = {
    "opposite terms of a product that absorb a small one": 16030,
    "a bias before a batch normalization, whose gradient is only rounding": 21521,
    "the far tail of a SiLU, which float32 holds as zero": 20271,
    "equal terms of a bias's gradient that are not neighbours": 101767,
    "a long sum that is off in one element of a short bias": 101492,
    "a record that fits its own layer, the one before it and a later one": 203069,
    "a long sum of a few distinct terms": 206357,
    "a recorded layer whose sums are added one by one": 207185,
    "the mean of opposite numbers": 208930,
    "the moving variance of pixels, whose sum is exact": 300154,
    "a gradient that is noise but for a few elements": 300307,
    "a variance whose error scales the loss and a few of the gradients": 320059,
    "two TF32 factors whose roundings go together": 320456,
    "a softmax of inputs that are far apart": 330381,
    "levels that are mostly at a tie": 401137,
    "a record that underflows throughout": 401510,
    "a record whose name has a word in common with an earlier layer's": 505516,
    "an approximated GELU, where TF32 has no product to round": 506747,
    "a loop that an outlier puts off in two elements of a kernel": 502244,
    "a maximum that is then compared with another tensor": 506561,
    "opposite terms of a convolution's bias": 507293,
    "a loop that an outlier puts off in one element": 509004,
    "labels of gates that are shut to exactly zero": 508859,
    "two ELUs whose kernel holds exp(x) in bfloat16": 509908,
}


@pytest.mark.parametrize("seed", CONCLUSIVE.values(), ids=CONCLUSIVE.keys())
def test_a_hard_program_that_must_pass(seed):
    result = examine(case_of(seed))
    assert (result.right.outcome, result.failure) == ("equivalent", None)


@pytest.mark.parametrize("seed", [0, 3, 27, 97, 128, 367, 2282, 2289])
def test_a_quantized_file_is_blamed_only_for_a_fault_or_a_range(seed):
    case = quantized_case(seed)
    result = examine_quantized(case)
    assert result.failure is None, f"{result.faulty or case}\n{result.right}\n{result.wrong}"
    assert result.wrong.outcome == "diverged"
