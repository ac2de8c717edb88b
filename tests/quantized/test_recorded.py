"""The ports here are copies of a small decoder, with quantized weights and perhaps inputs."""

import copy
from functools import cache, partial

import ml_dtypes
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import interop
from interop.base.errors import InputError
from tests.quantized.schemes import by_row, mlx, q8_0, symmetric, with_zero_point

WIDTH = 64
TOKENS = np.random.default_rng(0).integers(48, size=(1, 10))
LEAVES = ("embed", "norm", "qkv", "out", "up", "down", "head")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH, 1e-5)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.act = nn.SiLU()

    def forward(self, x):
        parts = self.qkv(self.norm(x)).chunk(3, -1)
        x = x + self.out(F.scaled_dot_product_attention(*parts, is_causal=True))
        return x + self.down(self.act(self.up(x)))


@cache
def decoder():
    torch.manual_seed(0)
    model = nn.Sequential()
    model.embed = nn.Embedding(48, WIDTH)
    model.embed.weight.data *= 0.05
    model.blocks = nn.Sequential(Block())
    model.head = nn.Linear(WIDTH, 48, bias=False)
    return model.eval()


def port_of(model, quantize, rounding=None):
    port = copy.deepcopy(model)
    for weight in port.parameters():
        if weight.ndim > 1:
            weight.data = torch.tensor(quantize(weight.data.numpy()))
    for module in port.modules():
        if rounding and isinstance(module, nn.Linear):
            module.register_forward_pre_hook(lambda _, x: torch.tensor(rounding(x[0].numpy())))
    return port


@torch.no_grad()
def called(port, tokens, leaves=LEAVES):
    layers = {}
    hooks = [
        module.register_forward_hook(lambda _, x, y, name=name: layers.update({name: y}))
        for name, module in port.named_modules()
        if name.endswith(leaves)
    ]
    outputs = port(torch.tensor(tokens))
    for hook in hooks:
        hook.remove()
    return outputs, layers


@pytest.fixture
def check(tmp_path):
    def check(port, model=None, leaves=LEAVES, stated="float32", **options):
        with interop.Recorder(tmp_path / "run", overwrite=True, precision=stated) as recorder:
            outputs, layers = called(port, TOKENS, leaves)
            recorder.predict(TOKENS, outputs, layers=layers, weights=port.state_dict())
        options = {"precision": "quantized"} | options
        return interop.check(tmp_path / "run", model or decoder(), **options)

    return check


def relative(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def blamed(verdict):
    return {wrong.layer: wrong.cause.id for wrong in verdict.wrong_layers}


def test_the_cost_is_given_at_the_outputs_and_by_layer(check):
    port = port_of(decoder(), q8_0)
    port.blocks[0].qkv.weight.data = torch.tensor(mlx(decoder().blocks[0].qkv.weight.detach(), 6))
    verdict = check(port)
    assert (verdict.outcome, verdict.precision) == ("equivalent", "quantized")
    assert "rounded" not in verdict.arithmetic
    (outputs, layers), (exact, _) = called(port, TOKENS), called(decoder(), TOKENS)
    assert verdict.quantization.output_error == pytest.approx(relative(outputs, exact), 1e-3)

    found = {own.layer: own for own in verdict.quantization.layers}
    qkv = found["blocks.0.qkv"]
    own = decoder().blocks[0].qkv(layers["blocks.0.norm"]).detach()
    assert len(found) == 6
    assert qkv.error == pytest.approx(relative(layers["blocks.0.qkv"], own), 1e-3)
    alone = copy.deepcopy(decoder())
    alone.blocks[0].qkv = port.blocks[0].qkv
    assert qkv.effect == pytest.approx(relative(called(alone, TOKENS)[0], exact), 0.05)
    assert qkv.levels is None


def test_four_bits_pass_only_if_their_error_is_accepted(check):
    port = port_of(decoder(), partial(mlx, bits=4))
    verdict = check(port)
    assert (verdict.reason.id, verdict.wrong_layers) == ("quantization-error", ())
    assert check(port, accept_error=0.5).outcome == "equivalent"


@pytest.mark.parametrize(
    ("rounding", "name"),
    [(q8_0, "Q8_0"), (by_row, "blocks of 64"), (with_zero_point, "tensor, with a zero point")],
)
def test_rounded_inputs_are_found_and_named(check, rounding, name):
    verdict = check(port_of(decoder(), q8_0, rounding))
    assert verdict.outcome == "equivalent"
    assert verdict.arithmetic.endswith(name)
    assert verdict.coverage["layer"] > 0.95


def test_a_kernel_may_sum_levels_and_offsets_apart(tmp_path):
    """The one large input meets weights that are zero, but whose levels are not."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 64, bias=False))
    model[0].weight.data[:, 0] = 0
    port = port_of(model, partial(mlx, bits=4))
    weights = port[0].weight.data.numpy()
    offsets = weights.min(1, keepdims=True)
    x = np.random.default_rng(0).normal(size=(16, 64)).astype(np.float32)
    x[:, 0] = 300
    outputs = x @ (weights - offsets).T + x.sum(1, keepdims=True) * offsets.T
    with interop.Recorder(tmp_path / "run") as recorder:
        recorder.predict(x, outputs, weights=port.state_dict())
    assert interop.check(tmp_path / "run", model, precision="quantized", accept_error=0.5).agrees


@pytest.mark.parametrize("rounding", [None, q8_0])
def test_no_error_of_a_ten_thousandth_is_hidden(check, rounding):
    port = port_of(decoder(), q8_0, rounding)
    port.blocks[0].qkv.register_forward_hook(lambda _, x, y: y * 1.0001)
    assert blamed(check(port)) == {"blocks.0.qkv": "factor-differs"}


def test_a_tie_may_fall_either_way(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 32))
    port = port_of(model, q8_0)
    x = np.random.default_rng(0).uniform(-100, 100, (20, 32)).astype(np.float32)
    x[:, 0], x[0, 1] = 127, 2.5

    def outcome(level):
        rounded = np.rint(x)
        rounded[0, 1] = level
        with interop.Recorder(tmp_path / "run", overwrite=True) as recorder:
            recorder.predict(x, called(port, rounded)[0], weights=port.state_dict())
        return interop.check(tmp_path / "run", model, precision="quantized").outcome

    assert [outcome(2), outcome(3)] == ["equivalent", "equivalent"]
    x[0, 1] = 2.49
    assert outcome(3) == "diverged"


@pytest.mark.parametrize("whole", [np.rint, lambda x: np.trunc(x + np.copysign(0.5, x))])
def test_many_ties_are_rounded_as_llama_cpp_does(tmp_path, whole):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 64))
    port = port_of(model, q8_0, partial(symmetric, block=32, scale_type=np.float16, whole=whole))
    x = np.random.default_rng(0).uniform(-100, 100, (16, 64)).astype(np.float32)
    x[:, ::32], x[::2, 1:5] = 127, [2.5, 4.5, -6.5, 8.5]
    with interop.Recorder(tmp_path / "run") as recorder:
        recorder.predict(x, called(port, x)[0], weights=port.state_dict())
    assert interop.check(tmp_path / "run", model, precision="quantized").outcome == "equivalent"


def test_a_bug_beside_rounded_inputs_gets_its_cause_even_without_the_flag(check):
    port = port_of(decoder(), q8_0, q8_0)
    port.blocks[0].norm.eps = 1e-6
    verdict = check(port, precision=None)
    assert blamed(verdict) == {"blocks.0.norm": "norm-epsilon-differs"}
    assert (verdict.finding.cause.id, verdict.agrees_at) == ("norm-epsilon-differs", None)


def test_rounded_inputs_that_no_record_shows_are_inconclusive(tmp_path, monkeypatch):
    """Every input is a tie, which the port rounds up and the reference to an even level."""
    monkeypatch.setattr(
        "interop.layers.walk.explain_wrong", lambda *_: None
    )  # It finds nothing, slowly.
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(32, 32, bias=False) for _ in range(3)))
    port = port_of(model, q8_0, partial(symmetric, block=32, whole=lambda x: np.floor(x + 0.5)))
    x = np.random.default_rng(0).integers(-100, 100, (8, 32)).astype(np.float32) + 0.5
    x[:, 0] = 127
    with interop.Recorder(tmp_path / "run") as recorder:
        recorder.predict(x, called(port, x)[0], weights=port.state_dict())
    verdict = interop.check(tmp_path / "run", model, precision="quantized")
    assert (verdict.outcome, verdict.reason.id) == ("inconclusive", "rounding-unproven")


def test_a_bug_is_named_from_outputs_alone(check):
    port = port_of(decoder(), partial(mlx, bits=8))
    port.blocks[0].norm.eps = 1e-6
    assert check(port, leaves=()).finding.cause.id == "norm-epsilon-differs"


def test_without_the_flag_the_weights_are_named(check):
    verdict = check(port_of(decoder(), q8_0, q8_0), precision=None)
    at, cause = verdict.finding.divergence, verdict.finding.cause
    assert (at.stage, at.tensor, cause.id) == ("weights", "embed.weight", "weights-rounded")
    assert (verdict.agrees_at, verdict.wrong_layers) == ("quantized", ())


def test_a_lookup_may_dequantize_in_bfloat16(check):
    model = decoder()[:1]
    port = port_of(model, partial(mlx, bits=8, dtype=ml_dtypes.bfloat16))
    half = {"dtype": ml_dtypes.bfloat16, "result_type": ml_dtypes.bfloat16}
    rows = torch.tensor(mlx(model.embed.weight.data.numpy(), 8, **half))
    port.embed.register_forward_hook(lambda _, ids, y: rows[ids[0]])
    assert check(port, model, stated="bfloat16").finding is None
    rows *= 1.02
    assert check(port, model, stated="bfloat16").outcome == "diverged"


def test_a_port_in_bfloat16_is_judged_in_that(check):
    port = port_of(decoder(), partial(mlx, bits=8, dtype=ml_dtypes.bfloat16)).bfloat16()
    verdict = check(port, stated="bfloat16")
    assert (verdict.finding, verdict.reason.id) == (None, "quantized")
    assert "bfloat16" in verdict.arithmetic


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda w: q8_0(w).reshape(-1, 2)[:, ::-1].reshape(w.shape), "over a step"),
        (lambda w: w * 1.001, "no grid"),
    ],
)
def test_wrong_weights_diverge_at_their_tensor(check, spoil, words):
    port = port_of(decoder(), q8_0)
    wrong = spoil(decoder().blocks[0].up.weight.data.numpy())
    port.blocks[0].up.weight.data = torch.tensor(wrong.copy())
    verdict = check(port)
    at = verdict.finding.divergence
    assert (at.stage, at.tensor) == ("weights", "blocks.0.up.weight")
    assert at.mismatch.count > WIDTH * WIDTH / 2
    assert verdict.finding.cause.id == "initial-weights-differ"
    assert words in verdict.finding.cause.summary


def test_truncated_weights_get_a_warning(check):
    verdict = check(port_of(decoder(), partial(symmetric, block=32, whole=np.trunc)))
    assert verdict.agrees
    assert "weights-not-nearest" in [remark.id for remark in verdict.remarks]


def test_a_batch_without_weights_has_the_last_that_were_recorded(tmp_path):
    first, second = port_of(decoder(), q8_0), port_of(decoder(), by_row)

    def verdict(*batches):
        with interop.Recorder(tmp_path / "run", overwrite=True) as recorder:
            for port, has_weights in batches:
                weights = port.state_dict() if has_weights else None
                recorder.predict(TOKENS, called(port, TOKENS)[0], weights=weights)
        return interop.check(tmp_path / "run", decoder(), precision="quantized")

    assert verdict((first, True), (first, False), (second, True), (second, False)).agrees
    second.head.weight.data *= 2
    at = verdict((first, True), (second, True)).finding.divergence
    assert (at.step, at.stage, at.tensor) == (1, "weights", "head.weight")


def decoded(folder, port):
    outputs, layers = called(port, TOKENS)
    with interop.Recorder(folder) as recorder:
        for start, end in ((0, 8), (8, 9), (9, 10)):
            recorder.predict(
                TOKENS[:, start:end],
                outputs[:, start:end],
                layers={name: values[:, start:end] for name, values in layers.items()},
                weights=None if start else port.state_dict(),
                continues=start > 0,
            )
    return interop.check(folder, decoder(), precision="quantized")


def test_cached_decoding_is_judged(tmp_path):
    verdict = decoded(tmp_path / "run", port_of(decoder(), q8_0, q8_0))
    assert (verdict.outcome, verdict.checked_predictions) == ("equivalent", 3)


def test_a_scale_for_each_call_is_refused_in_cached_decoding(tmp_path):
    def by_call(x):
        return np.concatenate([symmetric(part) for part in np.split(x, [8, 9], 1)], 1)

    with pytest.raises(InputError, match="whole sequences"):
        decoded(tmp_path / "run", port_of(decoder(), q8_0, by_call))


def test_a_run_without_weights_is_refused_unless_it_agrees_in_floats(tmp_path):
    def verdict(port):
        with interop.Recorder(tmp_path / "run", overwrite=True) as recorder:
            recorder.predict(TOKENS, called(port, TOKENS)[0])
        return interop.check(tmp_path / "run", decoder(), precision="quantized")

    port = copy.deepcopy(decoder())
    assert verdict(port).agrees
    port.blocks[0].norm.eps = 1e-6
    with pytest.raises(InputError, match="dequantized in the weights="):
        verdict(port)


def test_a_run_that_trains_is_refused(tmp_path):
    with interop.Recorder(tmp_path / "run") as recorder:
        recorder.step(inputs=TOKENS, targets=TOKENS, loss=1.0, weights=decoder().state_dict())
    with pytest.raises(InputError, match="only inference"):
        interop.check(tmp_path / "run", decoder(), precision="quantized")
