"""Weights that are held in the other framework's way, with ports that PyTorch really computes."""

from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from interop.base.errors import InputError
from interop.cli import main
from interop.frontends.state_dict import state_dict
from interop.matching.start import start_finding
from interop.matching.tensors import best_matchings
from interop.numerics.packing import Packing
from interop.report.reported import reported
from interop.runs.reader import Run
from interop.training.check import check_run
from tests.models.training import assert_equivalent, found, keras, layers, normal
from tests.torch import keras_twins as ports

EACH_MODEL = pytest.mark.parametrize("build", ports.PORTS, ids=lambda it: it.__name__)
NAMES = {"own names": lambda n, name: name, "numbered": lambda n, name: f"p{n}"}
EACH_NAMING = pytest.mark.parametrize("rename", NAMES.values(), ids=NAMES)


@cache
def stirred(build):
    return ports.stirred(build())


@cache
def traced(model):
    from interop.frontends.tensorflow.model import TensorFlowModel

    return TensorFlowModel(model)


def checked(run, model, **options):
    """As `interop.check`, with one trace of each model for all tests."""
    return reported(check_run(Run(run), traced(model), **options))


def matched(port, model, rename=NAMES["own names"], state=()):
    """The port's weights in the model's terms, and what the weights stage makes of them."""
    first = {rename(n, name): np.asarray(it)[None] for n, (name, it) in enumerate(port.items())}
    packing = Packing({name: it.shape for name, it in model.items()}, state)
    matching = best_matchings(first, packing, model)[0]
    weights = matching.convert(first)
    return matching, start_finding(packing, model, packing.pack(weights, 1))


def arrays(module):
    return {k: it.numpy() for k, it in module.state_dict().items() if "num_batches" not in k}


@EACH_MODEL
def test_a_torch_module_that_loads_the_saved_weights_gives_kerass_outputs(tmp_path, build):
    model, module, file = stirred(build), ports.PORTS[build](), str(tmp_path / "start")
    model.save(tmp_path / "model.keras")
    assert main(["weights", str(tmp_path / "model.keras"), "--to", file, "--pytorch"]) == 0
    module.load_state_dict(load_file(file))
    x = normal(4, *model.input_shape[1:])
    np.testing.assert_allclose(module.eval()(torch.tensor(x)).detach(), model(x), atol=1e-5)


def test_a_flatten_at_the_end_of_a_nested_model_reorders_the_kernel_after_it():
    base = keras.Sequential([keras.Input((1, 2, 3)), layers.Flatten()])
    model = keras.Sequential([keras.Input((1, 2, 3)), base, layers.Dense(1, name="head")])
    kernel = ports.weights_of(model)["head/kernel"]
    weight = state_dict(ports.weights_of(model), model)["head.weight"]
    np.testing.assert_array_equal(weight, kernel[[0, 3, 1, 4, 2, 5]].T)


def test_a_flatten_that_cannot_be_reordered_is_refused():
    body = layers.Flatten(), layers.BatchNormalization(name="between"), layers.Dense(1)
    model = keras.Sequential([keras.Input((2, 2, 3)), *body])
    with pytest.raises(InputError, match="'between' stands between"):
        state_dict(ports.weights_of(model), model)


@EACH_MODEL
@EACH_NAMING
def test_either_framework_may_be_the_reference(build, rename):
    model = stirred(build)
    theirs, ours = arrays(ports.loaded(ports.PORTS[build](), model)), ports.weights_of(model)
    for port, reference in ((theirs, ours), (ours, theirs)):
        matching, finding = matched(port, reference, rename)
        assert (finding, matching.guesses) == (None, ())
        assert list(matching.pairs) == list(reference)


@EACH_MODEL
def test_any_one_changed_number_is_seen_from_either_side(build):
    model = stirred(build)
    theirs, ours = arrays(ports.loaded(ports.PORTS[build](), model)), ports.weights_of(model)
    for port, reference in ((theirs, ours), (ours, theirs)):
        for name, values in port.items():
            changed = values.copy()
            changed.flat[-1] += 1e-4
            finding = matched(port | {name: changed}, reference)[1]
            assert finding.cause.id == "initial-weights-differ"
            assert finding.divergence.mismatch.count == 1


def test_a_keras_lstm_has_the_sum_of_pytorchs_two_biases():
    torch.manual_seed(0)
    theirs = arrays(torch.nn.LSTM(3, 50))
    ours = {
        "lstm/kernel": theirs["weight_ih_l0"].T,
        "lstm/recurrent_kernel": theirs["weight_hh_l0"].T,
        "lstm/bias": theirs["bias_ih_l0"] + theirs["bias_hh_l0"],
    }
    assert matched(ours, theirs)[1] is matched(theirs, ours)[1] is None
    finding = matched(ours | {"lstm/bias": theirs["bias_ih_l0"]}, theirs)[1]
    assert finding.cause.id == "initial-weights-differ"


def test_an_embedding_is_not_turned_with_the_kernels():
    theirs = {"words.weight": normal(4, 4), "head.weight": normal(3, 4, seed=1)}
    ours = {"embedding/embeddings": theirs["words.weight"], "dense/kernel": theirs["head.weight"].T}
    assert matched(ours, theirs)[1] is matched(theirs, ours)[1] is None


def test_branches_in_another_order_keep_their_own_normalizations():
    main_path, shortcut, ones = normal(3, 3, 2, 4), normal(1, 1, 2, 4, seed=1), np.ones(4, "f4")
    ours = {"a/kernel": shortcut, "b/kernel": main_path, "c/gamma": ones, "d/gamma": ones}
    theirs = {
        "conv.weight": main_path.transpose(3, 2, 0, 1),
        "bn.weight": ones,
        "down.0.weight": shortcut.transpose(3, 2, 0, 1),
        "down.1.weight": ones,
    }
    packing = Packing({name: it.shape for name, it in ours.items()})
    options = best_matchings({name: it[None] for name, it in theirs.items()}, packing, ours)
    assert [it.pairs["c/gamma"].port_name for it in options] == ["bn.weight", "down.1.weight"]


def quantized(values, axis=None):
    values = torch.tensor(values)
    if axis is None or values.ndim < 2:
        observer = torch.ao.quantization.MinMaxObserver()
        observer(values)
        return torch.fake_quantize_per_tensor_affine(values, *observer.calculate_qparams(), 0, 255)
    others = [it for it in range(values.ndim) if it != axis]
    scale = values.abs().amax(others, keepdim=True) / 127
    return (values / scale).round() * scale


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("store", "cause", "words"),
    [
        (lambda it: it.astype(np.float16), "weights-rounded", "to float16"),
        (lambda it: torch.tensor(it).bfloat16().float(), "weights-rounded", "to bfloat16"),
        (quantized, "weights-rounded", "8 bits"),
        (lambda it: quantized(it, 0), "weights-rounded", "8 bits"),
        (lambda it: it * 1.001, "initial-weights-differ", "other values"),
        (lambda it: it.astype(np.float16)[::-1], "initial-weights-differ", "other values"),
    ],
    ids=["float16", "bfloat16", "affine", "by channel", "scaled", "misplaced"],
)
def test_rounded_weights_are_named_in_any_layout(store, cause, words):
    model = stirred(ports.convnet)
    port = {name: store(it) for name, it in arrays(ports.loaded(ports.ConvNet(), model)).items()}
    finding = matched(port, ports.weights_of(model))[1]
    assert finding.cause.id == cause
    assert words in finding.cause.summary


@pytest.mark.parametrize("build", [ports.convnet, ports.attention], ids=lambda it: it.__name__)
def test_pytorchs_own_training_is_equivalent(tmp_path, build):
    model = stirred(build)
    module = ports.loaded(ports.PORTS[build](), model)
    run = ports.train(tmp_path / "a", module, model, NAMES["numbered"])
    assert_equivalent(checked(run, model))


def test_a_flatten_is_found_from_the_first_step_where_the_start_is_another(tmp_path):
    torch.manual_seed(0)
    model = stirred(ports.convnet)
    run = ports.train(tmp_path / "a", ports.ConvNet(), model)
    verdict = checked(run, model, any_start=True)
    assert_equivalent(verdict)
    assert "flattened in the other order" in verdict.warnings[0]


@pytest.mark.parametrize("channels_first", [True, False])
def test_a_flatten_that_its_kernel_is_not_made_for_is_named(tmp_path, channels_first):
    model = stirred(ports.convnet)
    module = ports.loaded(ports.ConvNet(channels_first), model)
    if channels_first:
        module.out.weight.data = torch.tensor(model.get_layer("out").kernel.numpy().T)
    verdict = checked(ports.train(tmp_path / "a", module, model), model)
    assert found(verdict) == (0, "loss", None, "flatten-order-differs")


def test_an_lstm_port_must_freeze_one_of_its_biases(tmp_path):
    model = stirred(ports.recurrent)
    module = ports.loaded(ports.Recurrent(), model)
    verdict = checked(ports.train(tmp_path / "a", module, model), model)
    assert found(verdict) == (0, "update", "lstm/bias", "recurrent-bias-doubled")
    # The frozen one is large, so the other's rounding is far more than the sum's.
    lstm = ports.loaded(module, model).lstm
    lstm.bias_hh_l0.requires_grad_(False).add_(8)
    lstm.bias_ih_l0.data -= 8
    run = ports.train(tmp_path / "b", module, model)
    assert_equivalent(checked(run, model, any_start=True))


def test_gates_that_were_loaded_in_kerass_order_are_named(tmp_path):
    model = stirred(ports.recurrent)
    module = ports.loaded(ports.Recurrent(), model)
    module.lstm.bias_hh_l0.requires_grad_(False)
    for it in module.gru.parameters():
        it.data = it.data[[2, 3, 0, 1, 4, 5]]
    verdict = checked(ports.train(tmp_path / "a", module, model), model)
    assert found(verdict) == (0, "loss", None, "gate-order-differs")
