"""What a failing check of a real model costs, as a multiple of a passing one. It downloads both."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
import transformers

from benchmarks.decoders.cases import RECORDS, run_of
from benchmarks.decoders.design import Design, Rope
from benchmarks.decoders.families import FAMILIES
from benchmarks.decoders.planted import MISTAKES, planted
from benchmarks.decoders.port import Transformer
from benchmarks.harness.answers import answer_of
from benchmarks.harness.marks import UNKNOWN
from benchmarks.harness.report import show
from interop.frontends.loading import network_of
from interop.inference.batch import Settings
from interop.inference.check import check_predictions

LIMIT = 3.0
TOKENS = 16


class Real(NamedTuple):
    repository: str
    family: str
    design: Design
    mistakes: tuple[str, ...]


MODELS = {
    "minilm": Real(
        "sentence-transformers/all-MiniLM-L6-v2",
        "bert",
        replace(FAMILIES["bert"].design, depth=32, score_scale=32**-0.5),
        ("epsilon", "from 1", "query and key", "last residual"),
    ),
    "smollm2": Real(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "llama",
        Design(64, epsilon=1e-5, activation="silu", score_scale=0.125, rope=Rope(1e5)),
        ("neighbours", "base", "tiled", "gate and up"),
    ),
}


def failures(name: str) -> Iterator[str]:
    """Shows the CPU times of the checks alone: without the imports, which both would share."""
    real = MODELS[name]
    family = replace(FAMILIES[real.family], design=real.design)
    kind = getattr(transformers, family.kind)
    model = kind.from_pretrained(real.repository, dtype=torch.float32).eval()
    right, inputs = family.port(model), family.inputs(rows=1, length=TOKENS)
    inputs["input_ids"] = 2000 + 20 * inputs["input_ids"]  # The first ids are no words.

    def timed(port: Transformer, recorded: str) -> tuple[float, str]:
        run = run_of(port, inputs, recorded)
        answer = answer_of(lambda: check_predictions(Settings(network_of(model)), run))
        return answer.cpu_seconds, answer.cause or answer.outcome

    timed(right, RECORDS[0])  # The first check imports what it needs.
    rows = [["", "said", "CPU seconds", "ratio"]]
    for recorded in RECORDS:
        passing, said = timed(right, recorded)
        rows.append([f"right, with {recorded}", said, f"{passing:.2f}", "1.00"])
        if said != "equivalent":
            yield f"{name}: the right port is {said}"
        for mistake in (own for own in MISTAKES if own.key in real.mistakes):
            title = f"{mistake.key}, with {recorded}"
            seconds, said = timed(planted(right, mistake), recorded)
            rows.append([title, said, f"{seconds:.2f}", f"{seconds / passing:.2f}"])
            if said not in (mistake.id, UNKNOWN):
                yield f"{name}, {title}: it is called {said}"
            if seconds > LIMIT * passing:
                yield f"{name}, {title}: it costs {seconds / passing:.1f} times a passing check"
    show(name, rows)
