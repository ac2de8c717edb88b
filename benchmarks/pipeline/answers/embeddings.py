"""Sentence embeddings: a pooling under a mask, perhaps a dense head, and perhaps unit length."""

from typing import Any

import numpy as np

from benchmarks.pipeline.answers.programs import Arithmetic, Batch, Program, Row, Settings
from benchmarks.pipeline.trials import pick
from interop.base.arrays import Array

WAYS = ("mean", "first", "last", "max")


def program(random: np.random.Generator, way: str | None = None) -> Program:
    way = way or pick(random, ("mean", *WAYS))
    width, is_unit = pick(random, (16, 64, 384)), pick(random, (True, True, False))
    head = pick(random, (None, None, None, random.normal(size=(width, 24)).astype(np.float32)))
    pads_left, scale = random.random() < 0.2, pick(random, (0.02, 0.5, 30))
    offsets = random.standard_t(3, width) * pick(random, (0, 1))

    def batch() -> Batch:
        lengths = random.integers(3, pick(random, (12, 40, 200)), pick(random, (1, 2, 3, 5)))
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        mask = mask[:, ::-1].copy() if pads_left else mask
        hidden = scale * (random.normal(size=(*mask.shape, width)) + offsets)
        return Batch(
            {"input_ids": random.integers(5, 900, mask.shape) * mask, "attention_mask": mask},
            {"last_hidden_state": hidden.astype(np.float32)},
            [f"text {random.integers(10**6)}" for _ in lengths],
        )

    def postprocess(outputs: Any, inputs: Any) -> Array:
        hidden, mask = outputs["last_hidden_state"], inputs["attention_mask"]
        weights, rows = mask[..., None].astype(hidden.dtype), np.arange(len(mask))
        vectors: Array = {
            "mean": (hidden * weights).sum(axis=1) / weights.sum(axis=1).clip(min=1e-9),
            "first": hidden[rows, mask.argmax(axis=1)],
            "last": hidden[rows, -1 - mask[:, ::-1].argmax(axis=1)],
            "max": np.where(weights > 0, hidden, -1e9).max(axis=1),
        }[way]
        if head is not None:
            vectors = vectors @ head
        if is_unit:
            vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors

    def port(batch: Batch, settings: Settings, arithmetic: Arithmetic) -> list[Row]:
        rows = []
        hidden, masks = batch.outputs["last_hidden_state"], batch.inputs["attention_mask"]
        for padded, mask in zip(arithmetic.of(hidden), masks, strict=True):
            real = padded[mask == 1]
            tokens = padded if settings["padding"] in ("pooled", "summed") else real
            count = len(padded if settings["padding"] in ("pooled", "counted") else real)
            vector = {
                "mean": arithmetic.sum(tokens, axis=0)[0] / count,
                "first": tokens[0],
                "last": tokens[-1],
                "max": tokens.max(axis=0),
            }[settings["way"]]
            if head is not None:
                vector = arithmetic.sum(vector[:, None] * head, axis=0)[0]
            if settings["is_unit"]:
                vector = vector / np.sqrt(arithmetic.sum(vector * vector))
            rows.append({"": vector * settings["factor"]})
        return rows

    right = {"way": way, "padding": "masked", "is_unit": is_unit, "factor": 1}

    def clashes(settings: Settings) -> bool:
        """No replay fits beside a stray factor, and only a mean has a sum."""
        has_others = settings | {"factor": 1} != right
        is_summed = settings["padding"] == "summed"
        return (settings["factor"] != 1 and has_others) or (is_summed and settings["way"] != "mean")

    return Program(
        name=f"{way} of {width}" + ", a head" * (head is not None) + ", unit" * is_unit,
        postprocess=postprocess,
        batches=[batch() for _ in range(pick(random, (1, 2, 3)))],
        port=port,
        settings=right,
        faults=[
            *(("pooling-differs", {"way": other}) for other in WAYS if other != way),
            *(("mask-ignored", {"padding": how}) for how in ("pooled", "summed", "counted")),
            ("unit-length-differs", {"is_unit": not is_unit}),
            ("unknown", {"factor": 1.01}),
        ],
        clashes=clashes,
    )
