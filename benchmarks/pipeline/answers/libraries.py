"""Right ports on other libraries, and the public reports of wrong ones."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image

import interop
from benchmarks.pipeline.answers import detectors
from benchmarks.pipeline.answers.programs import FLOAT64
from benchmarks.pipeline.trials import Trial


def _trial(
    name: str, postprocess: Callable[..., Any], outputs: Any, answers: Any, *planted: str
) -> Trial:
    def record(recorder: interop.Recorder, folder: Path) -> None:
        recorder.predict(np.ones((1, 1), np.float32), outputs, answers=answers)

    group = "public reports" if planted else "right"
    reference = {"postprocess": postprocess}
    return Trial(group=group, name=name, planted=planted, reference=reference, record=record)


def reports() -> Iterator[Trial]:
    """TensorFlowSharp 456 fetched a softmax of a model's last layer, which was a softmax."""
    scores = np.array([[0.0168, 0.0042, 0.9476, 0.0274, 0.004]], np.float32)
    twice = np.exp(scores) / np.exp(scores).sum()
    yield _trial(
        "TensorFlowSharp 456", lambda outputs: outputs, scores, twice, "activation-differs"
    )


def hugging_face_detr() -> Trial:
    import torch
    from transformers import DetrImageProcessorPil

    program = detectors.program(np.random.default_rng(0), "detr")

    def postprocess(outputs: Any, inputs: Any, sources: list[Path]) -> Any:
        sizes = []
        for source in sources:
            with Image.open(source) as image:
                sizes.append((image.height, image.width))
        tensors = SimpleNamespace(**{name: torch.tensor(own) for name, own in outputs.items()})
        return DetrImageProcessorPil().post_process_object_detection(
            tensors, threshold=program.settings["threshold"], target_sizes=sizes
        )

    program = replace(program, name="Hugging Face's DETR", postprocess=postprocess)
    return program.trial("right", [], FLOAT64, spelling=2)


def right_ports() -> Iterator[Trial]:
    import cv2
    import torch
    from scipy import special

    random = np.random.default_rng(0)
    for count in (2, 1000, 50_000):
        logits = random.normal(0, 4, (3, count)).astype(np.float32)
        for name in ("softmax", "log_softmax"):
            yield _trial(
                f"SciPy's {name} of {count} against PyTorch's",
                lambda outputs, name=name: getattr(torch, name)(torch.tensor(outputs), dim=-1),
                logits,
                getattr(special, name)(logits.astype(float), axis=-1),
            )
        scores = special.softmax(logits, axis=-1)
        top = np.argsort(-scores)[:, :2]
        yield _trial(
            f"NumPy's top two of {count} against PyTorch's",
            lambda outputs: torch.tensor(outputs).softmax(dim=-1).topk(2),
            logits,
            (np.take_along_axis(scores, top, axis=1), top),
        )

    vectors = random.normal(size=(4, 768)).astype(np.float32)
    yield _trial(
        "OpenCV's unit length against PyTorch's",
        lambda outputs: torch.nn.functional.normalize(torch.tensor(outputs)),
        vectors,
        [cv2.normalize(vector, np.empty_like(vector)) for vector in vectors],
    )

    def suppress(outputs: Any) -> Any:
        table = outputs[0]
        kept = cv2.dnn.NMSBoxes(table[:, :4].tolist(), table[:, 4].tolist(), 0.3, 0.4)
        return {"boxes": table[list(kept), :4], "scores": table[list(kept), 4]}

    table = random.uniform([0, 0, 30, 30, 0], [200, 200, 90, 90, 1], (60, 5)).astype(np.float32)
    kept: list[Any] = []
    for box in sorted(table[table[:, 4] > 0.3], key=lambda box: -box[4]):
        areas = [cv2.rectangleIntersectionArea(box[:4].tolist(), one[:4].tolist()) for one in kept]
        unions = [box[2] * box[3] + one[2] * one[3] for one in kept] - np.array(areas)
        if (areas <= 0.4 * unions).all():
            kept.append(box)
    yield _trial("a loop against OpenCV's suppression", suppress, table[None], np.array(kept))
