"""Right ports, each fault alone, each pair of causes, and the public reports."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, cycle

import numpy as np

from benchmarks.pipeline.sounds.catalogue import REFERENCES, Fault, faults_of
from benchmarks.pipeline.sounds.generate import ARITHMETICS
from benchmarks.pipeline.sounds.planting import planted_trial
from benchmarks.pipeline.sounds.sources import encoded, probe_files, voice
from benchmarks.pipeline.trials import Trial


def trials() -> Iterator[Trial]:
    from benchmarks.pipeline.sounds import libraries  # Only these need PyTorch.

    yield from libraries.trials()
    yield from filter(None, (*_right(), *_alone(), *_in_pairs(), _qwen_tts()))


def _right() -> Iterator[Trial | None]:
    for name, reference in REFERENCES.items():
        for arithmetic in ("table", "naive", "recurrence"):
            yield planted_trial("right", name, reference, [], probe_files(), arithmetic)


def _alone() -> Iterator[Trial | None]:
    """Each form once for a spectrogram and once for a waveform, in the references by turns."""
    files, arithmetics = probe_files(), cycle(ARITHMETICS)
    hosts: dict[tuple[str, bool], list[tuple[str, Fault]]] = {}
    for name, reference in REFERENCES.items():
        for fault in faults_of(reference):
            if not reference.cepstra:
                hosts.setdefault((fault.name, not reference.n_fft), []).append((name, fault))
    for turn, options in enumerate(hosts.values()):
        for step in range(len(options)):
            name, fault = options[(turn + step) % len(options)]
            trial = planted_trial(
                "alone", name, REFERENCES[name], [fault], files, next(arithmetics)
            )
            if trial:
                yield trial
                break
    cepstrum = REFERENCES["mfcc"]
    for fault in {fault.cause: fault for fault in reversed(faults_of(cepstrum))}.values():
        yield planted_trial("alone", "mfcc", cepstrum, [fault], files, next(arithmetics))


def _in_pairs() -> Iterator[Trial | None]:
    files = probe_files("bursts", "silence", "stereo")
    for name in ("whisper", "wav2vec2"):
        by_cause: dict[str, list[Fault]] = {}
        for fault in faults_of(REFERENCES[name]):
            by_cause.setdefault(fault.cause, []).append(fault)
        turns = {cause: cycle(forms) for cause, forms in by_cause.items()}
        for causes in combinations(by_cause, 2):
            trial = None
            while trial is None:
                faults = [next(turns[cause]) for cause in causes]
                trial = planted_trial("in pairs", name, REFERENCES[name], faults, files, "fft")
            yield trial


def _qwen_tts() -> Trial | None:
    """elbruno/ElBruno.QwenTTS, pull request 17: a speaker encoder's mels in C#, on one voice."""
    reference = replace(REFERENCES["hifi-gan"], rate=24_000, n_mels=128, fmax=12_000)
    faults = [
        Fault("framing-differs", {"padding": "none"}),
        Fault("spectrum-scale-differs", {"power": 2}),
        Fault("mel-filters-differ", {"slaney_norm": False}),
    ]
    files = {"voice.wav": encoded(voice(np.random.default_rng(17), 24_000, 3), 24_000)}
    return planted_trial("public reports", "QwenTTS 17", reference, faults, files, "recurrence")
