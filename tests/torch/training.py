"""Trains a PyTorch port as a user's loop would, and records it."""

import numpy as np
import torch
from torch import nn

import interop
from tests.torch.modules import normal, seeded


def mlp(activation=nn.Tanh):
    return nn.Sequential(nn.Linear(4, 6), activation(), nn.Linear(6, 3))


def classes(*shape):
    """Batches of inputs of this shape, with one of three classes for each row."""
    return lambda step: (
        normal(*shape, seed=step),
        np.random.default_rng(step).integers(3, size=shape[0]),
    )


def parts(build=mlp, optimizer=None, loss=None):
    """`optimizer` makes one, or its scheduler, from the model."""
    model = seeded(build)
    made = optimizer(model) if optimizer else torch.optim.SGD(model.parameters(), 0.05)
    return {"model": model, "loss": loss or nn.CrossEntropyLoss(), "optimizer": made}


def train(folder, port, batches=None, steps=3, *, watch=False, gradients=True, before_step=None):
    model, loss, given = port["model"], port["loss"], port["optimizer"]
    optimizer = getattr(given, "optimizer", given)
    with interop.Recorder(folder) as recorder:
        if watch:
            recorder.watch(model)
        for step in range(steps):
            x, y = (batches or classes(8, 4))(step)
            inputs = (
                {k: torch.tensor(it) for k, it in x.items()} if type(x) is dict else torch.tensor(x)
            )
            weights = {name: it.clone() for name, it in model.state_dict().items()}
            optimizer.zero_grad()
            targets = torch.tensor(y)
            is_module = isinstance(loss, nn.Module)
            value = loss(model(inputs), targets) if is_module else loss(model, inputs, targets)
            value.backward()
            if before_step:
                before_step(model)
            slopes = {name: it.grad for name, it in model.named_parameters()}
            recorder.step(x, y, weights, value, slopes if gradients else None)
            optimizer.step()
            if given is not optimizer:
                given.step()
        recorder.finish(model.state_dict())
    return folder


def assert_equivalent(verdict):
    assert verdict.outcome == "equivalent", str(verdict)


def found(verdict):
    assert verdict.finding, str(verdict)
    return verdict.finding.divergence.stage, verdict.finding.cause.id
