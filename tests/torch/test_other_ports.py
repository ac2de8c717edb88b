"""Against a PyTorch reference: ports that hold Keras's layout, or compute a batch in parts."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import interop
from interop.runs.reader import Run
from tests.torch.training import assert_equivalent, classes, found, parts, train
from tests.verdict.runs import rewritten


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(2, 4, batch_first=True), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def with_one_bias():
    reader = Reader()
    reader.lstm.bias_hh_l0.requires_grad_(False)
    return reader


def as_keras(tensors):
    return {
        "rnn/kernel": tensors["lstm.weight_ih_l0"].swapaxes(1, 2),
        "rnn/recurrent_kernel": tensors["lstm.weight_hh_l0"].swapaxes(1, 2),
        "rnn/bias": tensors["lstm.bias_ih_l0"] + tensors.get("lstm.bias_hh_l0", np.float32(0)),
        "dense/kernel": tensors["head.weight"].swapaxes(1, 2),
        "dense/bias": tensors["head.bias"],
    }


def test_a_port_with_one_lstm_bias_matches_a_reference_that_trains_one(tmp_path):
    run = train(tmp_path / "a", parts(with_one_bias), classes(8, 2, 2))
    run = rewritten(Run(run), tensors=as_keras).folder
    assert_equivalent(interop.check(run, **parts(with_one_bias)))
    assert found(interop.check(run, **parts(Reader))) == ("update", "recurrent-bias-doubled")


def test_equal_parts_of_a_class_weighted_loss_must_be_weighted_by_their_classes(tmp_path):
    weights = torch.tensor([1.0, 2.0, 7.0])
    loss = nn.CrossEntropyLoss(weights)

    def in_halves(weight):
        def accumulated(model, x, y):
            halves = list(zip(x.split(4), y.split(4), strict=True))
            total = sum(weight(y) * loss(model(x), y) for x, y in halves)
            return total / sum(weight(y) for _, y in halves)

        return parts(loss=accumulated)

    right = train(tmp_path / "a", in_halves(lambda y: weights[y].sum()))
    assert_equivalent(interop.check(right, **parts(loss=loss)))
    wrong = train(tmp_path / "b", in_halves(len))
    assert found(interop.check(wrong, **parts(loss=loss))) == ("loss", "loss-mean-of-means")


@pytest.mark.parametrize(
    "product", [torch.matmul, partial(torch.einsum, "btc,cd->btd")], ids=["matmul", "einsum"]
)
def test_a_long_sum_of_equal_terms_may_be_added_one_by_one(tmp_path, product):
    class Pooled(nn.Module):
        def __init__(self):
            super().__init__()
            self.kernel = nn.Parameter(torch.linspace(-1, 1, 12).reshape(3, 4))

        def forward(self, x):
            return product(x, self.kernel).mean(1)

    random, model = np.random.RandomState(0), Pooled()
    x, y = random.randn(4, 4000, 3).astype("f4"), random.randn(4, 4).astype("f4")
    x[:, :3000] = 0.3
    kernel = model.kernel.detach().numpy().copy()
    with interop.Recorder(tmp_path) as recorder:
        for _ in range(2):
            gap = (x @ kernel).mean(1, dtype=float).astype("f4") - y
            terms = x[..., None] * (2 * gap / gap.size / 4000)[:, None, None]
            gradient = np.cumsum(terms.reshape(-1, 3, 4), 0)[-1]
            recorder.step(x, y, {"kernel": kernel}, np.mean(gap**2), {"kernel": gradient})
            kernel = kernel - np.float32(0.01) * gradient
        recorder.finish({"kernel": kernel})
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    assert_equivalent(interop.check(tmp_path, model, nn.MSELoss(), optimizer))
