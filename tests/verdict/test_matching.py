from dataclasses import replace

import pytest

from benchmarks.ports.experiments import named_experiment
from benchmarks.ports.switches import Port
from interop.base.errors import InputError
from interop.experiment.spec import Layer
from tests.verdict.runs import checked, place, rewritten, trained

BINARY = named_experiment("binary", "adam", 0)  # 6 inputs, then 8, 8 and 1 units
SQUARE = replace(
    named_experiment("classes", "adam", 0),
    layers=(Layer(5, "tanh"), Layer(5)),
    loss="mean_squared_error",
)
SQUARE = replace(SQUARE, data=replace(SQUARE.data, targets=SQUARE.data.inputs))


def renamed(rename):
    return lambda tensors: {rename(n, name): it for n, (name, it) in enumerate(tensors.items())}


@pytest.mark.parametrize(
    ("tensors", "matched_by"),
    [
        (lambda it: dict(reversed(it.items())), "name"),
        (renamed(lambda n, name: f"Model/{name}:0"), "name"),
        (renamed(lambda n, name: name.replace("/kernel", ".weight").replace("/", ".")), "name"),
        (renamed(lambda n, name: f"p{n}"), "order"),
        (lambda it: {name: w.reshape(len(w), -1) for name, w in it.items()}, "name"),
        (lambda it: {name: w[:, None] if w.ndim == 2 else w for name, w in it.items()}, "name"),
    ],
    ids=["reordered", "prefixed", "torch names", "numbered", "flat", "row biases"],
)
@pytest.mark.parametrize("outputs_first", [False, True])
def test_tensors_are_found_however_a_port_holds_them(tmp_path, tensors, matched_by, outputs_first):
    run = trained(tmp_path / "a", BINARY, Port(outputs_first=outputs_first))
    verdict = checked(rewritten(run, tensors=tensors), BINARY)
    assert verdict.outcome == "equivalent"
    assert {it.matched_by for it in verdict.tensors} == {matched_by}
    assert verdict.tensors[0].outputs_first == outputs_first


def test_names_that_have_shifted_by_a_layer_fall_back_to_order(tmp_path):
    def shift(n, name):
        return ["hidden_2", "hidden_3", "hidden_4"][n // 2] + "/" + name.split("/")[1]

    verdict = checked(rewritten(trained(tmp_path / "a", BINARY), tensors=renamed(shift)), BINARY)
    assert verdict.outcome == "equivalent"
    assert verdict.tensors[0].port_name == "hidden_2/kernel"
    assert "only their order tells hidden/bias and hidden_2/bias" in verdict.warnings[0]


def test_square_kernels_take_their_layout_from_the_start_or_else_say_it_is_a_guess(tmp_path):
    port = Port(outputs_first=True)
    verdict = checked(trained(tmp_path / "a", SQUARE, port), SQUARE)
    assert (verdict.outcome, verdict.warnings) == ("equivalent", ())
    port = replace(port, start=lambda start: {name: w / 2 for name, w in start.items()})
    verdict = checked(trained(tmp_path / "b", SQUARE, port), SQUARE, any_start=True)
    assert verdict.outcome == "equivalent"
    assert "ambiguous" in verdict.warnings[0]
    assert "outputs first" in verdict.warnings[0]


def test_tensors_in_another_order_are_told_from_a_start_that_was_loaded_wrongly(tmp_path):
    def swapped(tensors):
        return dict(zip(tensors, (tensors[[*tensors][n]] for n in (2, 3, 0, 1)), strict=True))

    numbered = renamed(lambda n, name: f"p{n}")
    run = rewritten(trained(tmp_path / "a", SQUARE), tensors=lambda it: numbered(swapped(it)))
    assert checked(run, SQUARE).outcome == "equivalent"
    run = rewritten(trained(tmp_path / "b", SQUARE, Port(start=swapped)), tensors=numbered)
    assert place(checked(run, SQUARE)) == (0, "weights", "initial-weights-differ")


def test_one_square_kernel_loaded_transposed_is_named(tmp_path):
    port = Port(start=lambda start: start | {"hidden_2/kernel": start["hidden_2/kernel"].T})
    verdict = checked(trained(tmp_path / "a", BINARY, port), BINARY)
    assert place(verdict) == (0, "weights", "weights-transposed")


@pytest.mark.parametrize(
    "tensors",
    [
        lambda it: dict(list(it.items())[:-1]),
        lambda it: it | {"extra": it["hidden/bias"] + 1},
        lambda it: it | {"hidden/kernel": it["hidden/kernel"].swapaxes(1, 2)},
    ],
    ids=["one missing", "one too many", "mixed layouts"],
)
def test_tensors_that_cannot_be_matched_are_listed(tmp_path, tensors):
    run = rewritten(trained(tmp_path / "a", BINARY), tensors=tensors)
    with pytest.raises(InputError, match=r"(?s)cannot be matched.*the model: 'hidden/kernel' \(6,"):
        checked(run, BINARY)
