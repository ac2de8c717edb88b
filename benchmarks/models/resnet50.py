"""ResNet-50, as a user's file would hold it. `load` reads `resnet50.pt` in the current folder."""

import torch
from torch import Tensor, nn


def _normalized(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs, momentum=1.0)]


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_normalized(inputs, width, 1),
            nn.ReLU(inplace=True),
            *_normalized(width, width, 3, stride),
            nn.ReLU(inplace=True),
            *_normalized(width, 4 * width, 1),
        )
        projection = _normalized(inputs, 4 * width, 1, stride) if inputs != 4 * width else []
        self.shortcut = nn.Sequential(*projection)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        y = self.body(x)
        y += self.shortcut(x)
        return self.relu(y)


def build() -> nn.Module:
    layers = [*_normalized(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for width, blocks, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 1 if block else stride))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def load() -> nn.Module:
    model = build()
    model.load_state_dict(torch.load("resnet50.pt", weights_only=True))
    return model.eval()


if __name__ == "__main__":
    with torch.no_grad():
        load()(torch.randn(1, 3, 224, 224))
