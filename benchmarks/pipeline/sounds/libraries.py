"""Right ports on other libraries than their references."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import Wav2Vec2FeatureExtractor, WhisperFeatureExtractor, audio_utils

from benchmarks.harness.marks import ANY
from benchmarks.pipeline.sounds.catalogue import REFERENCES
from benchmarks.pipeline.sounds.planting import Preprocess, trial_of
from benchmarks.pipeline.sounds.program import Program
from benchmarks.pipeline.sounds.sources import probe_files
from benchmarks.pipeline.trials import Trial
from interop.base.arrays import Array

_READER = Program(n_fft=None)
_KALDI_MELS = {"mel_scale": "kaldi", "triangularize_in_mel_space": True}


def trials() -> Iterator[Trial]:
    files = probe_files()
    whisper = _extracted(WhisperFeatureExtractor())
    for arithmetic in ("float64", "naive"):
        port = replace(REFERENCES["whisper"], arithmetic=arithmetic)
        yield trial_of("right", f"Hugging Face's Whisper ({arithmetic})", whisper, port, files)
    port = replace(REFERENCES["wav2vec2"], arithmetic="naive")
    wav2vec2 = _extracted(Wav2Vec2FeatureExtractor())
    yield trial_of("right", "Hugging Face's wav2vec2", wav2vec2, port, files)
    yield trial_of("right", "torch.stft", REFERENCES["log-mel"], _on_torch, files)
    yield trial_of("right", "Kaldi's filter banks", _kaldi, _kaldi_in_float32, files)

    def with_hann(paths: list[Path]) -> Array:
        return _kaldi_in_float32(paths, exponent=1)

    yield trial_of("alone", "Kaldi's filter banks: Hann", _kaldi, with_hann, files, ANY)


def _extracted(extractor: Any) -> Preprocess:
    return lambda paths: extractor(list(_READER(paths)), sampling_rate=16_000, return_tensors="np")


def _on_torch(paths: list[Path]) -> Array:
    samples = torch.from_numpy(_READER(paths))
    bins = torch.stft(samples, 512, 160, 400, torch.hann_window(400), return_complex=True)
    mels = audio_utils.mel_filter_bank(257, 80, 0, 8000, 16_000, "slaney", "slaney")
    return torch.log(torch.from_numpy(mels.T).float() @ bins.abs() ** 2 + 1e-6).numpy()


def _kaldi_mels() -> Array:
    return audio_utils.mel_filter_bank(257, 80, 20, 8000, 16_000, **_KALDI_MELS)


def _kaldi(paths: list[Path]) -> Array:
    banks = audio_utils.spectrogram(
        32768 * _READER(paths)[0],
        audio_utils.window_function(400, "povey", periodic=False),
        frame_length=400,
        hop_length=160,
        fft_length=512,
        power=2.0,
        center=False,
        preemphasis=0.97,
        mel_filters=_kaldi_mels(),
        log_mel="log",
        mel_floor=2.0**-23,
        remove_dc_offset=True,
    )
    return banks.T[np.newaxis]


def _kaldi_in_float32(paths: list[Path], exponent: float = 0.85) -> Array:
    frames = torch.from_numpy(32768 * _READER(paths)[0]).unfold(0, 400, 160)
    frames = frames - frames.mean(dim=1, keepdim=True)
    frames = frames - 0.97 * torch.cat([frames[:, :1], frames[:, :-1]], dim=1)
    window = torch.hann_window(400, periodic=False) ** exponent
    powers = torch.fft.rfft(frames * window, 512).abs() ** 2
    banks = powers @ torch.from_numpy(_kaldi_mels()).float()
    return banks.clamp(min=2.0**-23).log().numpy()[np.newaxis]
