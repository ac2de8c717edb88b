"""The usual references, and each fault in each of its forms."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from benchmarks.pipeline.sounds.program import Program

REFERENCES = {
    "whisper": Program(seconds=30, drop_last=True, top=8, affine=(0.25, 1)),
    "wav2vec2": Program(n_fft=None, standardize=1e-7),
    "waveform": Program(n_fft=None),
    "librosa": Program(
        n_fft=2048, hop=512, n_mels=128, pad_mode="constant", log="power dB", top=80, from_peak=True
    ),
    "torchaudio": Program(hop=200, n_mels=64, htk=True, slaney_norm=False, log=None),
    "tf.signal": Program(
        n_fft=512,
        win_length=400,
        padding="tensorflow",
        power=1,
        n_mels=64,
        htk=True,
        fmin=125,
        fmax=7500,
        slaney_norm=False,
        triangles="mel",
        log="ln",
        floor=1e-3,
        add_floor=True,
        time_last=False,
    ),
    "hifi-gan": Program(
        rate=22_050,
        n_fft=1024,
        hop=256,
        padding="vocoder",
        power=1,
        root_epsilon=1e-9,
        fmax=8000,
        log="ln",
        floor=1e-5,
    ),
    "log-mel": Program(n_fft=512, win_length=400, log="ln", floor=1e-6, add_floor=True),
    "spectrogram": Program(n_fft=256, hop=128, power=1, n_mels=None, log=None, time_last=False),
    "mfcc": Program(n_fft=512, n_mels=40, log="power dB", top=80, cepstra=13),
}


class Fault(NamedTuple):
    cause: str
    changes: dict[str, Any]

    @property
    def name(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.changes.items())


def with_faults(program: Program, *faults: Fault) -> Program:
    for fault in faults:
        program = replace(program, **fault.changes)
    return program


def faults_of(reference: Program) -> list[Fault]:
    return [
        Fault(cause, changes)
        for cause, forms in _forms(reference)
        for changes in forms
        if replace(reference, **changes) != reference
    ]


def _each(**options: tuple[Any, ...]) -> list[dict[str, Any]]:
    return [{name: value} for name, values in options.items() for value in values]


def _forms(reference: Program) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    yield (
        "samples-differ",
        _each(
            channels=("left", "right", "sum", "interleaved"),
            divisor=(32767, 1),
            resampler=("none", "linear", "fft", "sharp"),
            rate=(24_000,),
            emphasis=(0.97,),
        ),
    )
    if reference.n_fft is None:
        yield "data-normalized", _each(standardize=(None, 1e-7, 1e-5))
        yield "framing-differs", _each(seconds=(0.75,))
        return
    width = reference.win_length or reference.n_fft
    yield (
        "framing-differs",
        [
            *_each(
                padding=("centre", "none", "vocoder"),
                pad_mode=("reflect", "constant", "edge", "symmetric"),
                hop=(128, 200) if reference.n_fft <= 1024 else (256,),
                drop_last=(not reference.drop_last,),
                win_length=(200 if width <= 320 else 320 if width <= 512 else 800,),
            ),
            {"n_fft": 512 if reference.n_fft < 512 else 2 * reference.n_fft, "win_length": width},
        ],
    )
    yield "window-differs", _each(periodic=(False,), window=("hamming", "blackman", "boxcar"))
    if reference.n_mels:
        yield (
            "mel-filters-differ",
            [
                *_each(
                    htk=(not reference.htk,),
                    slaney_norm=(not reference.slaney_norm,),
                    fmin=(20,),
                    fmax=(7600,),
                    n_mels=(40,),
                    triangles=("hertz", "mel", "bins"),
                ),
                {"htk": not reference.htk, "slaney_norm": not reference.slaney_norm},
            ],
        )
    levels = _each(power=(3 - reference.power,), fft_norm=(0.5, 1))
    if reference.log:
        levels += _each(
            log=("ln", "log10"),
            floor=(1e-5, 1e-8),
            add_floor=(not reference.add_floor,),
            top=(None,),
            from_peak=(False,),
        )
    else:
        levels += _each(log=("ln",))
    yield "spectrum-scale-differs", levels
    yield "data-scaled", _each(affine=((1, 0), (0.3, -0.7)))
    yield "data-layout-differs", _each(scrambled=(True,))
