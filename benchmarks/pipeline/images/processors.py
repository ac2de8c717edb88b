"""Hugging Face's own processors as references, set up as ResNet-50's, ViT's and DETR's are."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import interop
from benchmarks.pipeline.images.programs import IMAGENET, Program, recording
from benchmarks.pipeline.images.resizers import Filter
from benchmarks.pipeline.images.scenes import scenes
from benchmarks.pipeline.trials import Files, Record, Trial, written

_IMAGENET = {"image_mean": IMAGENET["mean"], "image_std": IMAGENET["deviation"]}


def trials() -> Iterator[Trial]:
    import transformers

    files = scenes("png", "jpeg 420", "drawing")
    by_hand = Program(library="by hand", **IMAGENET)
    stretching = replace(by_hand, width=224, height=224, mean=(0.5,), deviation=(0.5,))
    cropping = replace(
        by_hand, geometry="crop", width=224, height=224, margin=32, filter=Filter("cubic", True)
    )
    resnet = transformers.ConvNextImageProcessorPil(
        size={"shortest_edge": 224}, crop_pct=0.875, resample=Image.Resampling.BICUBIC, **_IMAGENET
    )
    vit = transformers.ViTImageProcessorPil()
    yield _trial("ResNet-50", resnet, recording(cropping.prepare, files))
    yield _trial("ViT", vit, recording(stretching.prepare, files))
    causes = ("crop-differs", "resize-differs", "data-normalized")
    yield _trial("ViT's for ResNet-50", resnet, recording(stretching.prepare, files), *causes)

    detr = transformers.DetrImageProcessorPil(size={"shortest_edge": 80, "longest_edge": 133})
    port = replace(by_hand, geometry="short side", width=80, height=80)
    padded = partial(_padded, port, files)
    yield _trial("DETR", detr, padded(size=128))
    yield _trial("DETR, black padding", detr, padded(size=128, fill=-2.1), "crop-differs")
    yield _trial("DETR, no mask", detr, padded(size=128, masks=False), "crop-differs")


def _trial(name: str, processor: Any, record: Record, *planted: str) -> Trial:
    def preprocess(paths: list[Path]) -> Any:
        return processor([Image.open(path).convert("RGB") for path in paths], return_tensors="np")

    return Trial(
        group="processors" if planted else "right",
        name=name,
        planted=planted,
        reference={"preprocess": preprocess},
        record=record,
    )


def _padded(
    port: Program, files: Files, *, size: int, fill: float = 0, masks: bool = True
) -> Record:
    """A port that pads its one batch to a square."""

    def record(recorder: interop.Recorder, folder: Path) -> None:
        paths = written(files, folder)
        pixels = np.full((len(paths), 3, size, size), fill, np.float32)
        mask = np.full((len(paths), size, size), not masks, np.int64)
        for row, planes in enumerate(port(paths)):
            _, height, width = planes.shape
            pixels[row, :, :height, :width], mask[row, :height, :width] = planes, 1
        recorder.predict({"pixel_values": pixels, "pixel_mask": mask}, sources=paths)

    return record
