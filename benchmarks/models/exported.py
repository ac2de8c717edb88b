"""Models to export, as a user's file would hold them. Run, it calls the framework's own export.

Each function imports only its own framework, since that is part of what is timed.
"""

import sys
from typing import Any

import numpy as np

PICTURES = np.random.default_rng(0).normal(size=(2, 3, 32, 32)).astype(np.float32)


def transformer() -> Any:
    from benchmarks.models.zoo import MODELS

    return MODELS["transformer"].build()


def mobilenet_v2() -> Any:
    """Untrained, its activations vanish in inference. So its averages are set from one batch."""
    from benchmarks.models.framework import keras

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


def export_plainly(source: str, file: str) -> None:
    """`source` is a .keras file, or FILE.py:FUNCTION for a function of this file."""
    if source.endswith(":pytorch_resnet"):
        import torch

        torch.onnx.export(pytorch_resnet(), (torch.tensor(PICTURES),), file, verbose=False)
        return
    import keras

    model = keras.saving.load_model(source) if source.endswith(".keras") else transformer()
    # Keras exports only a model that has been called.
    model(np.ones((1, *model.inputs[0].shape[1:]), model.inputs[0].dtype))
    model.export(file, format="onnx", verbose=False)


if __name__ == "__main__":
    export_plainly(*sys.argv[1:])
