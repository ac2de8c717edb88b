"""Faults before, in and after the network at once, in a program that embeds texts."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import interop
from benchmarks.pipeline.texts.families import Reference
from benchmarks.pipeline.texts.faults import BY_NAME
from benchmarks.pipeline.trials import Trial
from interop.base.arrays import Array

TEXTS = ["The house was very old", "hello world", "A naïve café in Zürich", "it was a good day"]
TOKENIZER = Reference(family="uncased", limit=32)
WIDTH = 16
BEFORE = ("keeps accents", "no end token", "drops line breaks")
INSIDE = {"relu": "activation-differs", "small epsilon": "norm-epsilon-differs"}
AFTER = {
    "first token": "pooling-differs",
    "pools padding": "mask-ignored",
    "no unit length": "unit-length-differs",
}


class Encoder(nn.Module):
    def __init__(self, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.embedding = nn.Embedding(len(TOKENIZER.port().pieces), WIDTH)
        self.dense = nn.Linear(WIDTH, WIDTH)
        self.activation = nn.Tanh()
        self.norm = nn.LayerNorm(WIDTH, eps=1e-3)

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: Any = None
    ) -> torch.Tensor:
        return self.norm(self.activation(self.dense(self.embedding(input_ids))))


def postprocess(outputs: torch.Tensor, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    mask = inputs["attention_mask"].unsqueeze(-1)
    return nn.functional.normalize((outputs * mask).sum(1) / mask.sum(1))


def _layers(model: Encoder, ids: Array, faults: Sequence[str]) -> dict[str, Array]:
    weights = {name: values.numpy() for name, values in model.state_dict().items()}
    embedding = weights["embedding.weight"][ids]
    dense = embedding @ weights["dense.weight"].T + weights["dense.bias"]
    activation = np.maximum(dense, 0) if "relu" in faults else np.tanh(dense)
    epsilon = 1e-5 if "small epsilon" in faults else 1e-3
    centred = activation - activation.mean(-1, keepdims=True)
    norm = centred / np.sqrt(activation.var(-1, keepdims=True) + epsilon)
    return {"embedding": embedding, "dense": dense, "activation": activation, "norm": norm}


def _answers(tokens: Array, mask: Array, faults: Sequence[str]) -> list[Array]:
    answers = []
    for row, shown in zip(tokens, mask, strict=True):
        kept = row if "pools padding" in faults else row[shown == 1]
        vector = row[0] if "first token" in faults else kept.mean(0)
        answers.append(vector if "no unit length" in faults else vector / np.linalg.norm(vector))
    return answers


def _trial(group: str, faults: Sequence[str], seed: int = 0, batch: int = 2) -> Trial:
    model, port = Encoder(seed).eval(), replace(TOKENIZER.port(), batch=batch)
    planted = []
    for name in faults:
        if name in BEFORE:
            port = BY_NAME[name].change(port)
        planted.append(BY_NAME[name].cause if name in BEFORE else (INSIDE | AFTER)[name])
    texts = [*TEXTS, "the note\nbook", "she said"]

    def record(recorder: interop.Recorder, folder: Path) -> None:
        for sources in port.batches(texts):
            inputs = port.inputs(sources)
            layers = _layers(model, inputs["input_ids"], faults)
            answers = _answers(layers["norm"], inputs["attention_mask"], faults)
            recorder.predict(
                inputs, layers["norm"], layers=layers, sources=sources, answers=answers
            )

    return Trial(
        group=group,
        name=f"seed {seed}, batches of {batch}: {' and '.join(faults) or 'right'}",
        planted=tuple(planted),
        reference={
            "model": model,
            "preprocess": TOKENIZER.preprocess(),
            "postprocess": postprocess,
        },
        record=record,
    )


def trials() -> Iterator[Trial]:
    for batch in (1, 2, 3):
        yield _trial("right", [], batch=batch)
    for one, other in ((BEFORE, INSIDE), (BEFORE, AFTER), (INSIDE, AFTER)):
        yield from (_trial("in pairs", pair) for pair in product(one, other))
    yield from (_trial("in all stages", faults) for faults in product(BEFORE, INSIDE, AFTER))


def generated(seed: int) -> Trial:
    draw = random.Random(seed)
    faults = [draw.choice(list(stage)) for stage in (BEFORE, INSIDE, AFTER) if draw.random() < 0.7]
    return _trial("generated", faults, seed, batch=draw.choice((2, 3)))
