"""Scores the check of decoding with a cache. Exits with 1 if it falls short."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import interop
from benchmarks.decoders.experts import WITH_MIXTRAL
from benchmarks.decoders.port import Part, Transformer
from benchmarks.harness import marks, report
from benchmarks.harness.answers import ask
from benchmarks.harness.command import parser_of, scratch
from benchmarks.harness.marks import Case
from benchmarks.harness.processes import each
from interop.base.arrays import Array, Tensors

DECODERS = [name for name, family in WITH_MIXTRAL.items() if family.design.causal]
RECORDS = ("blocks", "outputs", "last")
"""Each block's output too, the outputs alone, or only those of each call's last position."""
BFLOAT16 = "bfloat16 layers"
"""In place of those: right ports in that precision, with every layer."""
PROMPT, LENGTH = 4, 9
ENDS = {"cached": range(PROMPT, LENGTH + 1), "in chunks": (3, 6, 8, LENGTH), "whole": (LENGTH,)}
"""The number of tokens after each call."""
TOKENS = (16, 64, 256)


def _appended(held: Array, new: Array) -> Array:
    return np.concatenate([held, new], 2)


@dataclass(frozen=True)
class Cache:
    """How a port keeps its keys and values: [row, head, position, depth]."""

    cause: str | None = None
    keeps: Callable[[Array, Array], Array] = _appended
    """What it holds after a call, from what it held and what is new."""
    start: Callable[[int, int], int] = lambda tokens, held: tokens
    """The first position of a later call, from the tokens so far and the cache's length."""
    is_emptied: bool = True
    dtype: Any = None


def _by_length(tokens: int, held: int) -> int:
    return held


def _in_first_call(change: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda held, new: _appended(held, new) if held.size else change(new)


_lost = partial(Cache, "cache-differs")
CACHES = {
    "right": Cache(),
    "none": _lost(lambda held, new: held),
    "none, from 0": _lost(lambda held, new: held, _by_length),
    "prompt only": _lost(lambda held, new: held if held.size else new),
    "prompt only, by length": _lost(lambda held, new: held if held.size else new, _by_length),
    "replaced": _lost(lambda held, new: new),
    "overwrites the last": _lost(_in_first_call(lambda new: new[:, :, :-1]), _by_length),
    "loses the first": _lost(_in_first_call(lambda new: new[:, :, 1:]), _by_length),
    "prompt twice": _lost(_in_first_call(lambda new: _appended(new, new)), _by_length),
    "last twice": _lost(_in_first_call(lambda new: _appended(new, new[:, :, -1:])), _by_length),
    "not emptied": _lost(start=_by_length, is_emptied=False),
    "not emptied, from 0": _lost(is_emptied=False),
    "restarts": Cache("position-differs", start=lambda tokens, held: 0),
    "one high": Cache("position-differs", start=lambda tokens, held: tokens + 1),
    "one low": Cache("position-differs", start=lambda tokens, held: tokens - 1),
    "float16": Cache("cache-rounded", dtype=np.float16),
}


class Call(NamedTuple):
    inputs: Tensors
    logits: Array
    layers: Tensors


class CachedPort(Transformer):
    def __init__(self, port: Transformer, cache: Cache) -> None:
        super().__init__(port.around, port.blocks, port.encoder)
        self._port, self._cache = port, cache
        self._held: Tensors = {}

    def feed_forward(self, block: Part, x: Array) -> Array:
        return self._port.feed_forward(block, x)

    def with_earlier(self, name: str, new: Array) -> Array:
        if name.startswith("encoder"):
            return new
        new = new.astype(self._cache.dtype or new.dtype).astype(new.dtype)
        held = self._held.get(name, new[:, :, :0])
        self._held[name] = self._cache.keeps(held, new)
        return _appended(held, new)

    def decode(self, inputs: Tensors, ends: Sequence[int]) -> Iterator[Call]:
        if self._cache.is_emptied:
            self._held = {}
        name = "decoder_input_ids" if self.encoder else "input_ids"
        for begin, end in pairwise([0, *ends]):
            held = next((values.shape[2] for values in self._held.values()), 0)
            is_fresh = not (begin or self._held)
            own = inputs | {name: inputs[name][:, begin:end]}
            logits = self(own, 0 if is_fresh else self._cache.start(begin, held))
            yield Call(own, logits, self.block_outputs())


class Bench:
    def __init__(self, name: str, blocks: int | None = None) -> None:
        family = WITH_MIXTRAL[name]
        self.name, self.family = name, family.with_blocks(blocks) if blocks else family
        self.model = self.family.model()

    def calls(self, cache: Cache, ends: Sequence[int], dtype: Any = np.float32) -> list[list[Call]]:
        """Of one sequence, or of two if the cache is never emptied."""
        port = CachedPort(self.family.port(self.model, dtype), cache)
        length = ends[-1] + 3 * bool(port.encoder)
        inputs = [self.family.inputs(length=length, seed=seed) for seed in (0, 1)]
        if port.encoder:  # The keys that are left over then belong to this encoder's input.
            inputs[1] = inputs[0] | {"decoder_input_ids": inputs[1]["decoder_input_ids"]}
        return [list(port.decode(own, ends)) for own in inputs[: 1 if cache.is_emptied else 2]]

    def case(self, recorded: str, variant: str, ends: str = "cached") -> Case:
        cache = CACHES[variant]
        with scratch() as folder:
            record(folder, self.calls(cache, ENDS[ends]), recorded)
            answer = ask(folder, {"model": self.model})
        case = Case(recorded, self.name, f"{variant}, {ends}", answer, planted=cache.cause)
        if cache.cause:
            first = self._first_wrong_call(cache, ENDS[ends])
            return replace(case, places=[(first, "layer"), (first, "output")])
        return case

    def in_bfloat16(self) -> Iterator[Case]:
        """Right ports: a copy that is cast, with every layer recorded."""
        rows = 12 if "num_local_experts" in self.family.config else 1  # To reach every expert.
        arrays = self.family.inputs(rows, length=LENGTH if self.family.names.encoder else PROMPT)
        inputs = {name: torch.from_numpy(values) for name, values in arrays.items()}
        port = deepcopy(self.model).to(torch.bfloat16)
        for way in ("whole", "cached") if self.family.design.causal else ("whole",):
            with scratch() as folder:
                with interop.Recorder(folder) as recorder, torch.no_grad():
                    recorder.watch(port)
                    if way == "whole":
                        recorder.predict(inputs, port(**inputs)[0])
                    else:
                        count = LENGTH - PROMPT
                        port.generate(**inputs, min_new_tokens=count, max_new_tokens=count)
                answer = ask(folder, {"model": self.model, "precision": "bfloat16"})
            yield Case(BFLOAT16, self.name, f"right, {way}", answer)

    def _first_wrong_call(self, cache: Cache, ends: Sequence[int]) -> int:
        found = [call for calls in self.calls(cache, ends, np.float64) for call in calls]
        wanted = self.calls(Cache(), ends, np.float64)[0]
        pairs = enumerate(zip(found, wanted, strict=False))
        off = (place for place, (one, other) in pairs if not np.allclose(one.logits, other.logits))
        return next(off, len(wanted))


def record(folder: Path, sequences: list[list[Call]], recorded: str = "outputs") -> None:
    with interop.Recorder(folder) as recorder:
        for calls in sequences:
            for place, call in enumerate(calls):
                recorder.predict(
                    call.inputs,
                    call.logits[:, -1] if recorded == "last" else call.logits,
                    layers=call.layers if recorded == "blocks" else None,
                    continues=place > 0,
                )


def cases_of(family: str, records: Sequence[str], variants: Sequence[str]) -> list[Case]:
    bench = Bench(family)
    cases = [
        bench.case(recorded, variant, ends)
        for recorded, variant in product(records, variants)
        if recorded in RECORDS and family in DECODERS
        for ends in (ENDS if variant == "right" else ["cached"])
    ]
    if BFLOAT16 in records and "right" in variants:
        cases += bench.in_bfloat16()
    return cases


def show_costs() -> None:
    """If the cost is linear in the tokens, each ratio is at most that of the tokens."""
    bench, rows = Bench("llama"), [["decoded tokens", *RECORDS]]
    bench.case("outputs", "right")  # What is imported on first use is not to be timed.
    first: dict[str, float] = {}
    for tokens in TOKENS:
        calls, cells = bench.calls(Cache(), range(PROMPT, PROMPT + tokens + 1)), []
        for recorded in RECORDS:
            with scratch() as folder:
                record(folder, calls, recorded)
                answer = ask(folder, {"model": bench.model})
            ratio = answer.cpu_seconds / first.setdefault(recorded, answer.cpu_seconds)
            cells.append(f"{answer.cpu_seconds:.2f} ({ratio:.1f}), {answer.outcome}")
        rows.append([f"{tokens} ({tokens // TOKENS[0]})", *cells])
    report.show("CPU seconds to check a right port of Llama (as a multiple of the first)", rows)


def failures() -> Iterator[str]:
    parts, families = (*RECORDS, BFLOAT16), list(WITH_MIXTRAL)
    parser = parser_of(
        "decoding", __doc__, "jobs", "verbose", family=families, records=parts, fault=CACHES
    )
    parser.add_argument("--cost", action="store_true", help="only time ever longer sequences")
    options = parser.parse_args()
    if options.cost:
        show_costs()
        return
    variants = options.fault or list(CACHES)
    work = partial(cases_of, records=options.records or parts, variants=variants)
    groups = each(work, options.family or families, options.jobs)
    cases = report.collect(groups, verbose=options.verbose)
    columns = (*report.OF_RIGHT_PORTS, "counted", "caught", "located", "named", "wrong")
    report.show_parts("With the {} recorded", cases, columns)
    if not (options.family or options.records or options.fault):
        show_costs()
    yield from marks.failures(cases, (*marks.FAILURES, "inconclusive", "misplaced"))


if __name__ == "__main__":
    report.conclude(failures())
