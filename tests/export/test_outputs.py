"""`tfmirror outputs`, on numbers from simulated devices."""

from pathlib import Path

import numpy as np
import pytest

from interop.base.errors import InputError
from interop.export.typed_numbers import read_numbers
from interop.frontends.keras_file import import_keras
from tests.export.support import relu_net, save_run

X = [0.9, -0.7]


def _half(values):
    return values.astype(np.float16).astype(np.float32)


def _misread(kernel):
    return kernel.reshape(kernel.shape[::-1]).T


@pytest.fixture
def judge(tfmirror):
    def run(got, x=X, form=".6f", flags=("--json",)):
        text = ",".join(f"q{n}={value:{form}}" for n, value in enumerate(got))
        row = ",".join(map(str, x))
        return tfmirror("outputs", "net.run", "--input", row, "--got", text, *flags)

    return run


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("device", "cause", "code"),
    [
        ({}, "float32-rounding", 0),
        ({"change": _half}, "float16-weights", 0),
        ({"change": _half, "store": _half}, "float16-weights", 0),
        ({"change": _misread}, "kernel-not-transposed", 1),
        ({"change": lambda it: _half(_misread(it))}, "kernel-not-transposed", 1),
        ({"change": lambda it: _misread(it) if len(it) == 4 else it}, "kernel-not-transposed", 1),
        ({"change": lambda it: it * 1.01}, "unknown", 1),
    ],
)
def test_each_cause_is_told_from_the_others(judge, seed, device, cause, code):
    done = judge(relu_net(save_run(Path("net.run"), seed=seed), X, **device))
    assert (done.code, done.json["cause"]["id"]) == (code, cause)
    assert done.json["cause"]["alternatives"] == []


def test_the_text_names_the_layer_that_was_not_transposed(judge, weights):
    got = relu_net(weights, X, lambda it: _misread(it) if len(it) == 2 else it)
    last = judge(got, flags=()).out.splitlines()[-1]
    assert last == "diverged: the outputs are explained by a kernel not transposed, in hidden"


def test_a_gap_of_float16_size_is_not_enough_to_name_it(judge, weights):
    done = judge(relu_net(weights, X) + np.array([3e-4, -3e-4, 3e-4]))
    assert done.json["cause"]["id"] == "unknown"
    assert "small enough for float16" in done.json["notes"][0]


def test_lists_may_start_with_a_minus(tfmirror, weights):
    got = ",".join(map(str, -np.abs(relu_net(weights, X)) - 1))
    assert tfmirror("outputs", "net.run", "--input", "-.5,-1", "--got", got).code == 1


def test_too_few_digits_prove_nothing(judge, weights):
    done = judge(relu_net(weights, X), form=".2g")
    assert done.code == 3 and "too few digits" in done.json["notes"][0]


def test_an_input_that_hides_the_layout_proves_nothing(judge):
    weights = save_run(Path("net.run"), edit=lambda it: it["hidden/bias"].fill(0))
    done = judge(relu_net(weights, [0, 0]), x=[0, 0])
    assert done.code == 3 and "kernel-not-transposed" in done.json["cause"]["alternatives"]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_is_never_explained(judge, weights, value):
    done = judge([value, *relu_net(weights, X)[1:]])
    assert (done.code, done.json["cause"]["id"]) == (1, "unknown")
    assert done.json["got"][0] in ("NaN", "Infinity")


def test_raw_inputs_and_probabilities_are_pointed_out(judge):
    weights = save_run(Path("net.run"), loss="softmax_cross_entropy", mean=(10, 20), scale=(2, 4))
    logits = relu_net(weights, [1, -0.5])
    assert judge(logits, x=[12, 18]).json["notes"][0].endswith("Give --input 1,-0.5")
    chances = np.exp(logits) / np.exp(logits).sum()
    assert "they are probabilities" in judge(chances, x=[1, -0.5]).json["notes"][0]


def test_the_input_must_fit_float32(judge, weights):
    done = judge([1, 2, 3], x=[1e39, 0])
    assert done.code == 2 and "--input must hold finite numbers" in done.err


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-2,30",
        "[[ 0.5  -2.  3e1 ]]",
        " +.5 , \u22122 ,\n30, ",
        "0,5; -2; 30",
        "q0=0.5,q1=-2,q2=30",
        "q0 = 0,5, q1 = -2, q2 = 30",
        "q10=30 q8=0.5 q9=-2",
        "c=30,a=0.5,big b=-2",
        "left=0.5; none=-2; right=30",
    ],
)
def test_numbers_as_people_paste_them(text):
    assert read_numbers(text, ["a", "big b", "c"], "--got").values.tolist() == [0.5, -2, 30]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has 0 number"),
        ("1,2,3", r"has 3 number\(s\), and the model has 2: a, b"),
        ("1,two", "'two' is not a number"),
        ("1,,2", "'' is not a number"),
        ("1,1e99999999999", "is not a number"),
        ("a=1,a=2", "gives 'a' twice"),
        ("b=1,z=2", "the model has no 'z'"),
        ("a==1", "is not a number and then the next name"),
    ],
)
def test_bad_numbers_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_numbers(text, ["a", "b"], "--got")


@pytest.mark.parametrize(
    ("text", "slack"),
    [
        ("0.697416,0", [5e-7, 5e-7]),
        ("1234.56,0.00123456", [5e-3, 5e-9]),
        ("0.125,1.5", [5e-4, 5e-3]),
    ],
)
def test_printing_precision_is_read_from_all_the_numbers(text, slack):
    assert read_numbers(text, ["a", "b"], "--got").slack == pytest.approx(slack)


@pytest.fixture
def convnet():
    keras = import_keras()
    keras.utils.set_random_seed(0)
    L = keras.layers
    layers = [L.Conv2D(4, 3, 2, "same", name="conv"), L.BatchNormalization(), L.Activation("gelu")]
    model = keras.Sequential([keras.Input((6, 6, 3)), *layers, L.Flatten(), L.Dense(4)])
    model.save("m.keras")
    return model


def test_any_model_and_the_causes_of_check(tfmirror, convnet):
    x = np.random.RandomState(0).uniform(size=(1, 6, 6, 3)).astype(np.float32)
    np.savez("x.npz", x=x)
    np.savetxt("x.txt", x.ravel())
    for given, fed, cause in [
        ("x.txt", x, "float32-rounding"),
        ("x.npz", x[..., ::-1], "data-channels-swapped"),
        ("x.npz", x * 255, "data-scaled"),
    ]:
        got = ",".join(f"{it:.7g}" for it in np.asarray(convnet(fed))[0])
        done = tfmirror("outputs", "m.keras", "--input", given, "--got", got, "--json")
        assert (done.code, done.json["cause"]["id"]) == (int(fed is not x), cause)


def test_one_wrong_number_is_given_no_cause(tfmirror):
    save_run(Path("net.run"), [(4, "relu"), (1, "linear")])
    for got in np.random.RandomState(0).standard_normal(12):
        done = tfmirror(
            "outputs", "net.run", "--input", "0.9,-0.7", "--got", f"{got:.2f}", "--json"
        )
        assert done.json["cause"]["id"] == "unknown"
