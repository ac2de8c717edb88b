"""Detectors: DETR's, scaled to each source, and YOLO's, with a letterbox and suppression."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.pipeline.answers import programs
from benchmarks.pipeline.answers.programs import Arithmetic, Batch, Planted, Program, Row, Settings
from benchmarks.pipeline.trials import pick
from interop.base.arrays import Array

KINDS = ("detr", "yolo")
SIDE, CLASSES = 320, 5


def _batch(random: np.random.Generator, kind: str) -> Batch:
    """A few objects, each seen several times, among candidates that are background."""
    sizes = [
        (int(width), int(height))
        for width, height in random.integers(90, 700, (pick(random, (1, 2, 3)), 2))
    ]
    boxes, logits = [], []
    for size in sizes:
        objects = random.uniform(
            [0.1, 0.1, 0.1, 0.1], [0.9, 0.9, 0.4, 0.4], (pick(random, (2, 4, 6)), 4)
        )
        seen = random.integers(len(objects), size=30)
        own = objects[seen] * random.normal(1, 0.07, (30, 4))
        scores = random.normal(-5, 1, (30, CLASSES))
        labels = (seen + (random.random(30) < 0.2)) % CLASSES
        scores[np.arange(30), labels] = random.normal(-0.5, 2.5, 30)
        if kind == "yolo":
            filled = np.array(size) * SIDE / max(size)
            own = own * np.tile(filled, 2) + [*(SIDE - filled) / 2, 0, 0]
        boxes.append(own)
        logits.append(scores)
    outputs: Any = np.concatenate([boxes, 1 / (1 + np.exp(-np.array(logits)))], axis=2)
    outputs = outputs.transpose(0, 2, 1).astype(np.float32)
    if kind == "detr":
        outputs = {
            "logits": np.pad(logits, [(0, 0), (0, 0), (0, 1)]).astype(np.float32),
            "pred_boxes": np.array(boxes, np.float32),
        }
    return Batch(np.zeros((len(sizes), 1), np.float32), outputs, sizes)


def _size(path: Path) -> Array:
    with Image.open(path) as image:
        return np.array(image.size, np.float32)


def _suppressed(boxes: Array, scores: Array, labels: Array, limit: float) -> Array:
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
        boxes[:, None, :2], boxes[:, :2]
    )
    shared, areas = sides.clip(min=0).prod(axis=2), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    clashes = (shared / (areas[:, None] + areas - shared) > limit) & (labels[:, None] == labels)
    kept: list[int] = []
    for item in np.argsort(-scores):
        if not clashes[item, kept].any():
            kept.append(item)
    return np.array(kept, int)


def _overlap(one: Array, other: Array) -> Any:
    width = max(0, min(one[2], other[2]) - max(one[0], other[0]))
    shared = width * max(0, min(one[3], other[3]) - max(one[1], other[1]))
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)]
    return shared / (areas[0] + areas[1] - shared)


def as_table(rows: list[Row]) -> Any:
    return [np.column_stack([row["boxes"], row["scores"], row["labels"]])[::-1] for row in rows]


def program(random: np.random.Generator, kind: str | None = None) -> Program:
    kind = kind or pick(random, KINDS)
    threshold, limit = pick(random, (0.25, 0.5)), pick(random, (0.45, 0.6)) if kind == "yolo" else 1
    clips, is_table = kind == "yolo" and pick(random, (True, False)), random.random() < 0.3

    def postprocess(outputs: Any, inputs: Any, sources: list[Path]) -> Any:
        answers: list[Any] = []
        for row, size in enumerate(map(_size, sources)):
            if kind == "detr":
                terms = np.exp(outputs["logits"][row])
                centred = outputs["pred_boxes"][row]
                scores = (terms / terms.sum(1)[:, None])[:, :-1]
            else:
                centred, scores = outputs[row, :4].T, outputs[row, 4:].T
            labels, scores = scores.argmax(axis=1), scores.max(axis=1)
            boxes = np.hstack(
                [centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2]
            )
            kept = np.flatnonzero(scores > threshold)
            if kind == "detr":
                boxes = boxes * np.tile(size, 2)
            else:
                kept = kept[_suppressed(boxes[kept], scores[kept], labels[kept], limit)]
                gain = SIDE / size.max()
                boxes = (boxes - np.tile((SIDE - size * gain) / 2, 2)) / gain
                boxes = boxes.clip(0, np.tile(size, 2)) if clips else boxes
            parts = {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}
            answers.append(np.column_stack(list(parts.values())) if is_table else parts)
        return answers

    settings = {
        "functions": ["softmax"] if kind == "detr" else [],
        "threshold": threshold,
        "limit": limit,
        "is_across": False,
        "most": None,
        "frame": "source",
        "clips": clips,
        "rounds": False,
        "format": "xyxy",
        "first_label": 0,
    }
    frames = ("network", "turned") if kind == "detr" else ("network", "padded", "stretched")
    faults: list[Planted] = [
        *(("box-format-differs", {"format": form}) for form in ("xywh", "cxcywh", "yxyx")),
        *(("box-scale-differs", {"frame": frame}) for frame in frames),
        *(("suppression-differs", {"threshold": threshold * factor}) for factor in (0.5, 1.5)),
        *(("suppression-differs", {"limit": other}) for other in (0.2, 0.8, 1) if other != limit),
        ("suppression-differs", {"most": 2}),
        *(("labels-shifted", {"first_label": first}) for first in (1, -1)),
        ("activation-differs", {"functions": ["sigmoid"]}),
        ("unknown", {"rounds": True}),
    ]
    if kind == "yolo":
        faults += [("suppression-differs", {"is_across": True}), ("unknown", {"clips": not clips})]
    return Program(
        name=kind + (", clipped" if clips else "") + (", a table" if is_table else ""),
        postprocess=postprocess,
        batches=[_batch(random, kind) for _ in range(pick(random, (1, 2, 3)))],
        port=_port,
        settings=settings,
        faults=faults,
        spellings=(programs.by_row, programs.by_part, programs.by_item, as_table),
    )


def _port(batch: Batch, settings: Settings, arithmetic: Arithmetic) -> list[Row]:
    rows, is_detr = [], isinstance(batch.outputs, dict)
    for row, source in enumerate(batch.sources or ()):
        if is_detr:
            centred, logits = batch.outputs["pred_boxes"][row], batch.outputs["logits"][row]
        else:
            centred, logits = batch.outputs[row, :4].T, batch.outputs[row, 4:].T
        scores = arithmetic.activate(logits, settings["functions"])[:, :CLASSES]
        kept: list[tuple[Array, Any, int]] = []
        for item in sorted(range(len(scores)), key=lambda item: -scores[item].max()):
            x, y, width, height = arithmetic.of(centred[item])
            left, top = x - width / 2, y - height / 2
            box, label = np.array([left, top, left + width, top + height]), scores[item].argmax()
            rivals = [other for other, _, own in kept if settings["is_across"] or own == label]
            is_clear = all(_overlap(box, other) <= settings["limit"] for other in rivals)
            if scores[item, label] >= settings["threshold"] and is_clear:
                kept.append((box, scores[item, label], label))
        kept = kept[: settings["most"]]
        boxes = arithmetic.of([box for box, _, _ in kept]).reshape(-1, 4)
        rows.append(
            {
                "boxes": _placed(boxes, np.tile(arithmetic.of(source), 2), settings, is_detr),
                "scores": arithmetic.of([score for _, score, _ in kept]),
                "labels": np.array([label for *_, label in kept], int) + settings["first_label"],
            }
        )
    return rows


def _placed(boxes: Array, size: Array, settings: Settings, is_detr: bool) -> Array:
    frame, factor = settings["frame"], size.max() / SIDE
    if is_detr:
        boxes = boxes * {"source": size, "network": SIDE, "turned": size[::-1]}[frame]
    else:
        boxes = {
            "source": boxes * factor - (size.max() - size) / 2,
            "network": boxes,
            "padded": boxes * factor,
            "stretched": boxes * size / SIDE,
        }[frame]
    if settings["clips"]:
        boxes = boxes.clip(0, SIDE if frame == "network" else size)
    start, end = boxes[:, :2], boxes[:, 2:]
    halves = {
        "xyxy": (start, end),
        "xywh": (start, end - start),
        "cxcywh": ((start + end) / 2, end - start),
        "yxyx": (start[:, ::-1], end[:, ::-1]),
    }[settings["format"]]
    return np.hstack(halves).round() if settings["rounds"] else np.hstack(halves)
