"""The models, each as a function that `tfmirror export` can be given.

Each imports only its own framework, since that is part of what is timed.
"""

from typing import Any

import numpy as np


def _from_zoo(name: str) -> Any:
    from benchmarks.zoo.models import MODELS

    return MODELS[name].build()


def convnet() -> Any:
    return _from_zoo("mnist-convnet")


def resnet() -> Any:
    return _from_zoo("resnet")


def gru() -> Any:
    return _from_zoo("bidirectional-gru")


def transformer() -> Any:
    return _from_zoo("transformer")


def mobilenet_v2() -> Any:
    """Untrained, its activations vanish in inference. So its averages are set from one batch."""
    from benchmarks.zoo.framework import keras

    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2(weights=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(np.random.default_rng(0).normal(size=(2, 224, 224, 3)).astype("f4"), training=True)
    return model


def pytorch_resnet() -> Any:
    import torch
    from torch import nn

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body = nn.Sequential(*normalized(16), nn.ReLU(), *normalized(16))

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return torch.relu(x + self.body(x))

    def normalized(inputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16)]

    torch.manual_seed(0)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
    model = nn.Sequential(*normalized(3), nn.ReLU(), Block(), Block(), Block(), *head)
    model(torch.randn(8, 3, 32, 32))
    return model.eval()
