"""A random reference, random recordings, and a port that is right or has random faults."""

from dataclasses import replace

import numpy as np

from benchmarks.pipeline.sounds.catalogue import REFERENCES, faults_of
from benchmarks.pipeline.sounds.planting import planted_trial
from benchmarks.pipeline.sounds.program import Program
from benchmarks.pipeline.sounds.sources import recordings
from benchmarks.pipeline.trials import Trial, pick

ARITHMETICS = ("float64", "fft", "table", "naive", "recurrence")


def generated(seed: int) -> Trial:
    random = np.random.default_rng(seed)
    reference = _reference(random)
    files = recordings(random, reference.rate)
    count = pick(random, (0, 0, 1, 1, 1, 2, 2, 3))
    arithmetic = pick(random, ARITHMETICS)
    forms = faults_of(reference)
    while True:
        by_cause = {fault.cause: fault for fault in (pick(random, forms) for _ in range(count))}
        faults = list(by_cause.values())
        if trial := planted_trial(
            "generated", f"seed {seed}", reference, faults, files, arithmetic
        ):
            return trial


def _reference(random: np.random.Generator) -> Program:
    arithmetic = pick(random, ("float64", "fft"))
    if random.random() < 0.3:
        return replace(pick(random, list(REFERENCES.values())), arithmetic=arithmetic)
    rate = pick(random, (16_000, 16_000, 16_000, 22_050, 44_100))
    n_fft, width, hop = pick(
        random,
        ((400, 400, 160), (512, 400, 160), (512, 512, 128), (1024, 1024, 256), (1024, 800, 200)),
    )
    log = pick(random, (None, "ln", "ln", "log10", "power dB"))
    return Program(
        rate=rate,
        resampler=pick(random, ("poly", "poly", "sharp")),
        channels=pick(random, ("mean", "mean", "left")),
        seconds=pick(random, (None, None, None, 1, 2)),
        n_fft=n_fft,
        win_length=width,
        hop=hop,
        padding=pick(random, ("centre", "centre", "none", "vocoder", "tensorflow")),
        pad_mode=pick(random, ("reflect", "constant")),
        window=pick(random, ("hann", "hann", "hamming")),
        periodic=random.random() < 0.8,
        power=pick(random, (1, 2)),
        n_mels=pick(random, (None, 40, 64, 80, 80)),
        htk=random.random() < 0.5,
        fmin=pick(random, (0, 0, 20, 60)),
        fmax=pick(random, (None, None, 7600)),
        slaney_norm=random.random() < 0.5,
        log=log,
        floor=pick(random, (1e-10, 1e-6, 1e-5)),
        add_floor=random.random() < 0.3,
        top=pick(random, (None, 80)) if log == "power dB" else None,
        affine=pick(random, ((1, 0), (1, 0), (0.2, 0.9))) if log else (1, 0),
        time_last=random.random() < 0.5,
        arithmetic=arithmetic,
    )
