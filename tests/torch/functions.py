"""Models that are one function of a few parts, recorded as ports."""

import copy

import torch
from torch import nn

import interop


class Function(nn.Module):
    """Its function takes the module itself, and then the inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if isinstance(part, nn.Module):
                setattr(self, name, part)
            else:
                self.register_buffer(name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def seeded(kind, *arguments, seed=0, **settings):
    torch.manual_seed(seed)
    return kind(*arguments, **settings)


def checked(folder, model, inputs, outputs, *, layers=None, precision="float32", **options):
    """The verdict on one prediction, as its JSON object."""
    with interop.Recorder(folder / "port.run", precision=precision, overwrite=True) as recorder:
        recorder.predict(inputs, outputs, layers=layers)
    return interop.check(folder / "port.run", model, **options).to_dict()


def watched(folder, model, inputs, **options):
    with interop.Recorder(folder / "port.run", overwrite=True) as recorder, torch.no_grad():
        recorder.watch(model)
        recorder.predict(list(inputs), model(*inputs))
    return interop.check(folder / "port.run", model, **options).to_dict()


def squared_error(model, x, y):
    return nn.functional.mse_loss(model(x), y)


def trained(folder, model, x, y, *, loss=squared_error, port_loss=None, layers=None, **options):
    """The verdict on three steps of a copy. `layers` is a function of the copy, or "watch"."""
    port = copy.deepcopy(model)
    optimizer = torch.optim.SGD(port.parameters(), 0.05)
    with interop.Recorder(folder / "port.run", overwrite=True, **options) as recorder:
        if layers == "watch":
            recorder.watch(port)
        for _ in range(3):
            optimizer.zero_grad()
            value = (port_loss or loss)(port, x, y)
            value.backward()
            gradients = {name: weight.grad for name, weight in port.named_parameters()}
            own = layers(port) if callable(layers) else None
            recorder.step(x, y, port.state_dict(), value, gradients, layers=own)
            optimizer.step()
        recorder.finish(port.state_dict())
    fresh = torch.optim.SGD(model.parameters(), 0.05)
    return interop.check(folder / "port.run", model, loss, fresh).to_dict()
