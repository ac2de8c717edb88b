"""Programs that choose among classes: for a source, for each token or pixel, or frame by frame."""

from itertools import groupby
from typing import Any

import numpy as np

from benchmarks.pipeline.answers.programs import Arithmetic, Batch, Planted, Program, Row, Settings
from benchmarks.pipeline.trials import pick
from interop.base.arrays import Array

KINDS = ("probabilities", "top-k", "argmax", "name", "flags", "tags", "tokens", "mask", "ctc")
_LETTERS = "_ etaoinshrdlu"


def _activated(logits: Array, function: str | None) -> Array:
    if function == "softmax":
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits.astype(float), -1)[..., None]))
    return np.asarray(np.exp(-np.logaddexp(0, -logits))) if function else logits


def program(random: np.random.Generator, kind: str | None = None) -> Program:
    kind = kind or pick(random, ("top-k", *KINDS))
    count = pick(random, (5, 12, 100, 1000)) if kind in KINDS[:4] else pick(random, (6, 9, 14))
    names = np.array([f"class {number:04}" for number in random.permutation(count)])
    names = np.array(list(_LETTERS[:count])) if kind == "ctc" else names
    function = (
        "sigmoid"
        if kind in ("flags", "tags")
        else pick(random, ("softmax", "softmax", "sigmoid", None))
    )
    most, spread = pick(random, (1, 3, 5)), pick(random, (1, 3))
    axes = {"tokens": (11,), "ctc": (40,), "mask": (12, 16)}.get(kind, ())
    # A model that ends in a softmax leaves nothing for its postprocess to apply.
    own_function = None if function else pick(random, (None, "softmax"))

    def batch() -> Batch:
        rows = pick(random, (1, 2, 4, 7))
        logits = spread * random.normal(size=(rows, *axes, count))
        outputs = _activated(logits, own_function).astype(np.float32)
        outputs = np.moveaxis(outputs, -1, 1) if kind == "mask" else outputs
        return Batch(random.normal(size=(rows, 3)), outputs)

    def postprocess(outputs: Array) -> Any:
        if kind == "mask":
            return outputs.argmax(axis=1)
        scores, best = _activated(outputs, function), outputs.argmax(axis=-1)
        if kind == "top-k":
            return [
                [{"label": names[at], "score": row[at]} for at in np.argsort(-row)[:most]]
                for row in scores
            ]
        if kind == "tokens":
            return {"entity": names[best], "score": scores.max(axis=-1)}
        if kind == "tags":
            return [names[row > 0.5].tolist() for row in scores]
        if kind == "ctc":
            return ["".join(names[at] for at, _ in groupby(row) if at) for row in best]
        return {
            "probabilities": scores,
            "argmax": best,
            "name": names[best],
            "flags": scores > 0.5,
        }[kind]

    def port(batch: Batch, settings: Settings, arithmetic: Arithmetic) -> list[Row]:
        numbers = {
            "same": np.arange(count),
            "next": np.arange(count) + 1,
            "previous": np.arange(count) - 1,
            "alphabetical": np.argsort(names),
        }[settings["order"]]
        rows = []
        for outputs in batch.outputs:
            outputs = np.moveaxis(outputs, 0, -1) if kind == "mask" else outputs
            scores = arithmetic.activate(outputs, settings["functions"]) * settings["factor"]
            rows.append(_answer(kind, scores, outputs, numbers, names[numbers % count], most))
        return rows

    right = [function] if function else []
    faults: list[Planted] = [("labels-shifted", {"order": order}) for order in ("next", "previous")]
    if kind not in ("argmax", "flags"):  # A few numbers could be in any order.
        faults.append(("labels-shifted", {"order": "alphabetical"}))
    for functions in ([], ["softmax"], ["sigmoid"], right * 2):
        if functions != right:
            faults.append(("activation-differs", {"functions": functions}))
    if kind in ("probabilities", "top-k", "tokens"):
        faults.append(("unknown", {"factor": 1.01}))
    return Program(
        name=f"{kind} of {count}, {function}",
        postprocess=postprocess,
        batches=[batch() for _ in range(pick(random, (2, 3)))],
        port=port,
        settings={"order": "same", "functions": right, "factor": 1},
        faults=faults,
        clashes=lambda settings: (
            settings["factor"] != 1
            and (
                settings["functions"] != right
                or (kind == "probabilities" and settings["order"] != "same")
            )
        ),
    )


def _answer(
    kind: str, scores: Array, outputs: Array, numbers: Array, names: Array, most: int
) -> Row:
    """`numbers` and `names` are what the port calls each class."""
    best = outputs.argmax(axis=-1)
    if kind in ("probabilities", "flags"):
        placed = np.empty_like(scores)
        placed[numbers % len(numbers)] = scores
        return {"": placed if kind == "probabilities" else placed > 0.5}
    if kind == "top-k":
        top = sorted(range(len(scores)), key=lambda at: -outputs[at])[:most]
        return {"label": names[top].tolist(), "score": scores[top]}
    if kind == "tokens":
        return {"entity": names[best].tolist(), "score": scores[np.arange(len(best)), best]}
    if kind == "tags":
        return {"": names[scores > 0.5].tolist()}
    if kind == "ctc":
        is_new = (np.diff(best, prepend=-1) != 0) & (best != 0)
        return {"": "".join(names[best[is_new]])}
    return {"": str(names[best]) if kind == "name" else numbers[best]}
