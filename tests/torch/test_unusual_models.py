"""Models that take or hold their tensors in an unusual way."""

import pytest
import torch
from torch import nn
from torch.nn.utils import rnn

import interop
from tests.torch.functions import Function, checked, normal, seeded, squared_error, trained, watched

IMAGES = normal(4, 3, 8, 8)


@pytest.mark.parametrize("as_module", [True, False])
def test_a_model_from_torch_export(as_module, tmp_path):
    parts = (
        seeded(nn.Conv2d, 3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(144, 5),
    )
    model = nn.Sequential(*parts).eval()
    exported = torch.export.export(model, (IMAGES,))
    exported = exported.module() if as_module else exported
    layers = {f"mine{count}": model[:count](IMAGES) for count in (1, 2, 3)}
    assert (
        checked(tmp_path, exported, IMAGES, model(IMAGES), layers=layers)["verdict"] == "equivalent"
    )
    model[2] = nn.LeakyReLU(0.1)
    assert checked(tmp_path, exported, IMAGES, model(IMAGES))["cause"]["id"] == "activation-differs"


def test_a_sparse_buffer(tmp_path):
    model = Function(
        lambda own, x: own.linear(torch.sparse.mm(own.edges, x)),
        linear=seeded(nn.Linear, 5, 3),
        edges=normal(6, 6).relu().to_sparse(),
    )
    x = normal(6, 5)
    assert checked(tmp_path, model, x, model(x))["verdict"] == "equivalent"
    assert checked(tmp_path, model, x, model.linear(x))["verdict"] == "diverged"
    assert trained(tmp_path, model, x, normal(6, 3))["verdict"] == "equivalent"
    assert model.edges.is_sparse


def test_packed_sequences_under_watch(tmp_path):
    def forward(own, x):
        lengths = (x[..., 0] != 0).sum(1)
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return rnn.pad_packed_sequence(own.lstm(packed)[0], batch_first=True)[0]

    model = Function(forward, lstm=seeded(nn.LSTM, 4, 6, batch_first=True))
    x = normal(3, 5, 4) * (torch.arange(5) < torch.tensor([[3], [5], [2]]))[..., None]
    assert watched(tmp_path, model, [x])["verdict"] == "equivalent"
    assert trained(tmp_path, model, x, normal(3, 5, 6), layers="watch")["verdict"] == "equivalent"


def test_a_model_that_takes_one_batch_size(tmp_path):
    model = Function(
        lambda own, x: own.linear(own.conv(x).reshape(4, -1)),
        conv=seeded(nn.Conv2d, 3, 2, 3),
        linear=nn.Linear(72, 3),
    )
    last = IMAGES.permute(0, 2, 3, 1)
    data = torch.cat([last, last + 1]).numpy()
    assert checked(tmp_path, model, last, model(IMAGES), data=data)["verdict"] == "equivalent"
    assert trained(tmp_path, model, IMAGES, normal(4, 3))["verdict"] == "equivalent"
    with pytest.raises(interop.TfmirrorError, match="4x54"):
        checked(tmp_path, model, IMAGES[:3], normal(3, 3))


def test_a_record_of_one_channel_with_channels_last(tmp_path):
    model = nn.Sequential(seeded(nn.Conv2d, 3, 1, 3), nn.Tanh(), nn.Flatten(), nn.Linear(36, 3))

    def layers(port):
        return {"mine": port[0](IMAGES).permute(0, 2, 3, 1)}

    verdict = trained(tmp_path, model, IMAGES, normal(4, 3), layers=layers)
    assert verdict["verdict"] == "equivalent" and "layer" in verdict["checked"]["stages"]


def test_a_ctc_loss_with_lengths_as_lists(tmp_path):
    def loss(model, x, y, lengths=(3, 3, 2, 3)):
        scores = model(x).log_softmax(-1).transpose(0, 1)
        return nn.CTCLoss()(scores, y, [12] * 4, list(lengths))

    def other_lengths(model, x, y):
        return loss(model, x, y, (3, 3, 3, 3))

    case = seeded(nn.Linear, 5, 6), normal(4, 12, 5), torch.arange(12).reshape(4, 3) % 5 + 1
    assert trained(tmp_path, *case, loss=loss)["verdict"] == "equivalent"
    assert trained(tmp_path, *case, loss=loss, port_loss=other_lengths)["verdict"] == "diverged"


@pytest.mark.parametrize("activation", [nn.ELU, nn.SELU, nn.CELU, nn.LogSigmoid, nn.Mish])
def test_an_activation_whose_slope_has_settings(activation, tmp_path):
    model = nn.Sequential(seeded(nn.Linear, 5, 6), activation(), nn.Linear(6, 2))
    assert trained(tmp_path, model, normal(8, 5), normal(8, 2))["verdict"] == "equivalent"


@pytest.mark.parametrize("distinct", [4096, 200])
def test_a_batch_normalization_of_one_batch_at_every_step(distinct, tmp_path):
    model = nn.Sequential(nn.BatchNorm1d(8), seeded(nn.Linear, 8, 4))
    x, y = normal(4096, 8), normal(4096, 4, seed=1)
    x[distinct:] = x[0]
    assert trained(tmp_path, model, x, y)["verdict"] == "equivalent"

    def slightly_larger(port, x, y):
        return nn.functional.mse_loss(port(x) * 1.001, y)

    assert trained(tmp_path, model, x, y, port_loss=slightly_larger)["verdict"] == "diverged"


def test_moving_averages_that_are_not_recorded(tmp_path):
    def build():
        model = nn.Sequential(seeded(nn.Linear, 8, 4), nn.BatchNorm1d(4))
        return model, torch.optim.SGD(model.parameters(), 0.05)

    (port, optimizer), x, y = build(), normal(32, 8), normal(32, 4, seed=1)
    weights = dict(port.named_parameters())
    with interop.Recorder(tmp_path / "port.run") as recorder:
        loss = squared_error(port, x, y)
        loss.backward()
        recorder.step(x, y, weights, loss, {name: own.grad for name, own in weights.items()})
        optimizer.step()
        recorder.finish(weights)
    model, fresh = build()
    verdict = interop.check(tmp_path / "port.run", model, squared_error, fresh)
    assert verdict.outcome == "equivalent"
    assert any("moving averages" in warning for warning in verdict.warnings)
