"""Keras models, and the same models as a PyTorch user would write them."""

import torch
from torch import nn

import interop
from interop.frontends.keras_file import named_weights
from interop.frontends.state_dict import state_dict
from tests.models.training import keras, layers, normal

RATE = 0.05


def _model(shape, *body):
    keras.utils.set_random_seed(0)
    x = inputs = keras.Input(shape)
    for step in body:
        x = step(x)
    model = keras.Model(inputs, layers.Dense(2, name="out")(x))
    model.compile(keras.optimizers.SGD(RATE), "mse")
    return model


def convnet():
    return _model(
        (6, 5, 2),
        layers.Conv2D(4, (3, 2), activation="tanh", name="conv"),
        layers.DepthwiseConv2D(2, depth_multiplier=2, name="depthwise"),
        layers.Conv2DTranspose(21, 2, strides=2, name="up"),
        layers.Flatten(),
        layers.Activation("tanh"),
    )


class ConvNet(nn.Module):
    def __init__(self, channels_first=True):
        super().__init__()
        self.conv, self.depthwise = nn.Conv2d(2, 4, (3, 2)), nn.Conv2d(4, 8, 2, groups=4)
        self.up, self.out = nn.ConvTranspose2d(8, 21, 2, 2), nn.Linear(756, 2)
        self.channels_first = channels_first

    def forward(self, x):
        x = self.up(self.depthwise(self.conv(x.permute(0, 3, 1, 2)).tanh()))
        return self.out((x if self.channels_first else x.permute(0, 2, 3, 1)).flatten(1).tanh())


def decoder():
    return _model(
        (3,),
        layers.Dense(24, "tanh", name="expand"),
        layers.Reshape((2, 3, 4)),
        layers.Conv2D(6, 2, groups=2, use_bias=False, name="grouped"),
        layers.BatchNormalization(epsilon=1e-5, name="norm"),
        layers.SeparableConv2D(3, 1, depth_multiplier=2, name="separable"),
        layers.GlobalAveragePooling2D(),
    )


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.expand, self.grouped = nn.Linear(3, 24), nn.Conv2d(4, 6, 2, groups=2, bias=False)
        self.norm = nn.BatchNorm2d(6)
        depthwise, pointwise = nn.Conv2d(6, 12, 1, groups=6, bias=False), nn.Conv2d(12, 3, 1)
        self.separable = nn.ModuleDict({"depthwise": depthwise, "pointwise": pointwise})
        self.out = nn.Linear(3, 2)

    def forward(self, x):
        x = self.norm(self.grouped(self.expand(x).tanh().view(-1, 4, 2, 3)))
        return self.out(self.separable.pointwise(self.separable.depthwise(x)).mean((2, 3)))


def recurrent():
    return _model(
        (3, 2),
        layers.Bidirectional(layers.GRU(2, return_sequences=True), name="gru"),
        layers.LSTM(24, name="lstm"),
    )


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(2, 2, batch_first=True, bidirectional=True)
        self.lstm, self.out = nn.LSTM(4, 24, batch_first=True), nn.Linear(24, 2)

    def forward(self, x):
        return self.out(self.lstm(self.gru(x)[0])[0][:, -1])


def attention():
    return _model(
        (3, 6),
        layers.LayerNormalization(epsilon=1e-5, name="norm"),
        lambda x: layers.MultiHeadAttention(2, 3, name="attention")(x, x),
        layers.Flatten(),
    )


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(6), nn.MultiheadAttention(6, 2, batch_first=True)
        self.out = nn.Linear(18, 2)

    def forward(self, x):
        x = self.norm(x)
        return self.out(self.attention(x, x, x)[0].flatten(1))


PORTS = {convnet: ConvNet, decoder: Decoder, recurrent: Recurrent, attention: Attention}


def weights_of(model):
    return {name: it.numpy() for name, it in named_weights(model).items()}


def stirred(model):
    """With every weight as after training, so that no order can hide in zeros or ones."""
    for seed, variable in enumerate(model.weights):
        variable.assign_add(abs(normal(*variable.shape, seed=seed)) / 10)
    return model


def loaded(module, model):
    tensors = state_dict(weights_of(model), model)
    module.load_state_dict({name: torch.tensor(it) for name, it in tensors.items()})
    return module


def train(folder, module, model, rename=lambda place, name: name):
    def renamed(tensors):
        return {rename(n, name): it for n, (name, it) in enumerate(tensors)}

    optimizer = torch.optim.SGD(module.parameters(), RATE)
    with interop.Recorder(folder) as recorder:
        for step in range(3):
            x, y = normal(8, *model.input_shape[1:], seed=step), normal(8, 2, seed=step + 9)
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(module(torch.tensor(x)), torch.tensor(y))
            loss.backward()
            slopes = renamed((name, it.grad) for name, it in module.named_parameters())
            weights = renamed(module.named_parameters())
            recorder.step(x, y, weights, loss, slopes)
            optimizer.step()
        recorder.finish(renamed(module.named_parameters()))
    return folder
