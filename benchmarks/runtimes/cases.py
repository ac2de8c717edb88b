"""Records each variant of a runtime, and checks it."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.harness.answers import ask
from benchmarks.harness.command import scratch
from benchmarks.harness.marks import Case
from benchmarks.runtimes.models import load
from benchmarks.runtimes.ports import Runtime

RECORDS = {"outputs": ["--layers", ""], "layers": []}
STEPS = {"whole": 0, "cached": 4}
"""The tokens that are decoded one by one, after the prompt."""
QUANTIZED = {"precision": "quantized", "accept_error": 0.99}
"""A case asks whether the port computes rightly, however much its few bits lose."""


def cases_of(
    runtime: Runtime, name: str, only: str = "", keep: Path | None = None
) -> Iterator[Case]:
    """Of the model with this `name`. `only` is a pattern for the cases' titles."""
    with scratch() as folder:
        model = load(name, folder)
        for variant in runtime.variants(model, folder):
            for recorded, decoding in product(RECORDS, STEPS):
                title = f"{variant.name}, {recorded}, {decoding}"
                if (variant.needs_layers and recorded != "layers") or not re.search(only, title):
                    continue
                calls = _calls(model.tokens[: variant.length], STEPS[decoding])
                with scratch(keep, f"{runtime.name} {name} {title}") as run:
                    runtime.record(run, [*calls, *variant.options, *RECORDS[recorded]])
                    stated = QUANTIZED if variant.is_quantized else {}
                    answer = ask(run, {"model": model.reference, **stated})
                yield Case(runtime.name, name, title, answer, planted=variant.cause)


def _calls(tokens: list[int], steps: int) -> list[str]:
    """As the recorders take them."""
    texts, prompt = list(map(str, tokens)), len(tokens) - steps
    return [",".join(texts[:prompt]), *texts[prompt:]]
