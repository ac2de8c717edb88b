"""The trials: a reference, a port with some faults, and the texts that it is run over."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

import interop
from benchmarks.pipeline.texts import vocabularies
from benchmarks.pipeline.texts.families import FAMILIES, HAND_WRITTEN, Reference
from benchmarks.pipeline.texts.faults import BY_NAME, FAULTS, SPECIAL, Fault, are_compatible
from benchmarks.pipeline.texts.port import Port
from benchmarks.pipeline.trials import Trial
from interop.pipeline.texts import probes

_ODD_WORDS = (
    *vocabularies.FOREIGN,
    *vocabularies.NUMBERS,
    *("don't", "it's", "they'll", "$5", "a+b", "20°", "(so)", "'no'", "well-known", "😀", "ﬁne"),
    *("cafe\u0301", "NASA", "Привет", "walking", "quickly", "unseen", "zebra", "note\u200bbook"),
)


def trial(
    group: str, reference: Reference, faults: Sequence[Fault], texts: list[str], port: Port
) -> Trial:
    """`port` is a right one. A fault that would not show, beside the others, is not planted."""
    faults = _visible(faults, port, texts)
    faulty = _with(faults, port)

    def record(recorder: interop.Recorder, folder: Path) -> None:
        for batch in faulty.batches(texts):
            recorder.predict(faulty.inputs(batch), sources=batch)

    names = " and ".join(fault.name for fault in faults) or "right"
    return Trial(
        group=group,
        name=f"{reference.family}, {reference.gives}: {names}",
        planted=tuple(dict.fromkeys(fault.cause for fault in faults)),
        reference={"preprocess": reference.preprocess()},
        record=record,
    )


def _with(faults: Sequence[Fault], port: Port) -> Port:
    for fault in faults:
        port = fault.change(port)
    return port


def _visible(faults: Sequence[Fault], port: Port, texts: list[str]) -> list[Fault]:
    faults = list(faults)
    for fault in faults:
        others = [other for other in faults if other is not fault]
        if not (_shows(fault, [], port, texts) and _shows(fault, others, port, texts)):
            return _visible(others, port, texts)
    return faults


def _shows(fault: Fault, others: list[Fault], port: Port, texts: list[str]) -> bool:
    with_it = _with([*others, fault], port)
    without = replace(_with(others, port), batch=with_it.batch)
    for batch in with_it.batches(texts):
        one, other = with_it.inputs(batch), without.inputs(batch)
        if any(not np.array_equal(one[name], other.get(name, 0 * one[name])) for name in one):
            return True
    return False


def _fits(fault: Fault, reference: Reference) -> bool:
    has_mask = reference.gives in ("encoding", "full")
    return reference.family in fault.families and (has_mask or not fault.needs_mask)


def _usual(family: str) -> Reference:
    gives = "keras" if family in HAND_WRITTEN else "encoding"
    return Reference(family=family, limit=48, gives=gives)


def _right_forms(reference: Reference) -> list[Port]:
    """Other ways to record the same tokens."""
    port = reference.port()
    if reference.gives == "keras":
        return [replace(port, batch=16, dtype=dtype) for dtype in (np.int32, np.float32)]
    forms = [replace(port, batch=16), replace(port, mask=None, dtype=np.int32)]
    if reference.gives == "ragged" and reference.pads == "left":
        return forms[1:]
    return [*forms, replace(port, batch=5, width=70, pad=7, dtype=np.float32)]


def trials() -> Iterator[Trial]:
    texts = probes.texts()[:-1]
    for family in FAMILIES:
        usual = _usual(family)
        references = [usual, replace(usual, gives="ragged", limit=None)]
        references.append(replace(usual, pads="left", cuts="left"))
        if family not in HAND_WRITTEN:
            references.append(replace(usual, gives="full"))
        for reference in references:
            for port in _right_forms(reference):
                yield trial("right", reference, [], texts, port)
    for index, fault in enumerate(FAULTS):
        references = [_usual(family) for family in fault.families]
        references = [reference for reference in references if _fits(fault, reference)]
        for turn, reference in enumerate(references):
            if len(references) < 4 or (index + turn) % 2 == 0:
                reference = replace(reference, shows_pieces=(index + turn) % 3 > 0)
                yield trial("alone", reference, [fault], texts, replace(reference.port(), batch=16))
    yield from _pairs(texts)
    yield from _public_reports()


def _pairs(texts: list[str]) -> Iterator[Trial]:
    """Each pair of causes in each family, with their forms in turn."""
    draw = random.Random(0)
    for family in FAMILIES:
        reference = _usual(family)
        fitting = [fault for fault in FAULTS if _fits(fault, reference)]
        by_causes: dict[tuple[str, str], list[tuple[Fault, Fault]]] = {}
        for one, other in combinations(fitting, 2):
            if are_compatible(one, other):
                by_causes.setdefault((one.cause, other.cause), []).append((one, other))
        for pairs in by_causes.values():
            port = replace(reference.port(), batch=16)
            yield trial("in pairs", reference, draw.choice(pairs), texts, port)


def _public_reports() -> Iterator[Trial]:
    """Each with a few ordinary texts of the kind that its author tried, and no probes."""
    plain = ["the house was very old", "she said that it was a good day", "hello world"]
    reports = (
        ("dotnet/machinelearning 7724", "uncased", ["drops line breaks"], "the note\nbook"),
        ("dotnet/machinelearning 7725", "uncased", ["drops symbols"], "it costs $5 at 20°"),
        ("dotnet/machinelearning 7715", "gpt2", ["drops whitespace"], "Hello, world!\nA new day"),
        ("dotnet/machinelearning 7492", "gpt2", ["splits a space from a quote"], "it can be 'no'"),
        ("elbruno.localembeddings 56", "uncased", ["keeps accents"], "A naïve café in Zürich"),
        ("llama.cpp 15326", "roberta", ["two start tokens"], "what is the report about?"),
        (
            "lm-supply 12",
            "uncased",
            ["keeps case", "leaves punctuation on words"],
            "The QUICK brown fox didn't jump over the lazy dog?!",
        ),
    )
    for name, family, faults, text in reports:
        reference, planted = _usual(family), [BY_NAME[fault] for fault in faults]
        own = trial("public reports", reference, planted, [*plain, text], reference.port())
        yield replace(own, name=name)


def generated(seed: int) -> Trial:
    draw = random.Random(seed)
    family = draw.choice(FAMILIES)
    forms = ("keras", "ragged") if family in HAND_WRITTEN else ("encoding", "full", "ragged")
    gives = draw.choice(forms)
    limits = (24, 32, 64, *(() if gives in ("keras", "full") else (None,)))
    reference = Reference(
        family=family,
        limit=draw.choice(limits),
        cuts=draw.choice(("right", "right", "left")),
        pads="right" if gives == "ragged" else draw.choice(("right", "right", "left")),
        gives=gives,
        shows_pieces=draw.random() < 0.6,
    )
    texts = [_text(draw) for _ in range(draw.randint(6, 30))]
    if draw.random() < 0.2:
        texts += draw.sample(probes.texts()[:-1], 30)
    faults: list[Fault] = []
    for _ in range(draw.choice((0, 1, 1, 2, 3))):
        fitting = [
            fault
            for fault in FAULTS
            if _fits(fault, reference) and all(are_compatible(fault, other) for other in faults)
        ]
        cause = draw.choice(sorted({fault.cause for fault in fitting}) or [SPECIAL])
        faults += draw.sample(
            [fault for fault in fitting if fault.cause == cause], min(len(fitting), 1)
        )
    port = replace(reference.port(), batch=draw.choice((1, 3, 8)))
    if not faults:
        port = draw.choice(_right_forms(reference))
    own = trial("generated", reference, faults, texts, port)
    return replace(own, name=f"seed {seed}, {own.name}")


def _text(draw: random.Random) -> str:
    """Like prose: mostly plain words, with capitals, punctuation and now and then something odd."""
    text, starts_sentence = "", draw.random() < 0.7
    for _ in range(draw.choice((2, 5, 8, 12, 20, 70))):
        word = draw.choice(_ODD_WORDS if draw.random() < 0.12 else vocabularies.WORDS)
        mark = draw.choices(("", ",", ".", "?"), weights=(20, 2, 2, 1))[0]
        space = draw.choices((" ", "\n", "  ", "\t"), weights=(60, 2, 1, 1))[0]
        text += (word[0].upper() + word[1:] if starts_sentence else word) + mark + space
        starts_sentence = mark in (".", "?")
    return text if draw.random() < 0.1 else text.rstrip() + draw.choice(("", "."))
