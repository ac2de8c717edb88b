"""A port that takes a WAV file's bytes for samples, without reading its header."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from interop.base.verdict import Cause
from interop.pipeline.sounds import layout
from interop.pipeline.sounds.comparison import Comparison
from interop.pipeline.sounds.jitter import Reruns
from interop.pipeline.sounds.measure import Pair
from interop.pipeline.sounds.replay import Arithmetic, Interval
from interop.pipeline.sounds.sound import FULL_SCALE
from interop.text.names import quoted

_SKIPPED = {0: "reads the header as samples", 44: "skips 44 bytes, but the header is longer"}


def header_cause(pair: Pair) -> Cause | None:
    """The reference itself replays it, on a file that has those bytes for its samples."""
    path, channels = Path(pair.row.source), pair.sound.channels
    if soundfile.info(path).subtype != "PCM_16" or path.suffix.lower() != ".wav":
        return None
    content = path.read_bytes()
    for skipped, words in _SKIPPED.items():
        length = (len(content) - skipped) // (2 * channels)
        if length <= len(pair.sound.samples):
            continue
        levels = np.frombuffer(content, "<i2", count=length * channels, offset=skipped)
        sound = replace(pair.sound, samples=levels.reshape(length, channels) / FULL_SCALE)
        values = pair.reference(sound)
        if values is None or not (views := list(layout.true_views(pair.actual, values))):
            continue
        roughest = Arithmetic(pair.precision, is_rough=True)
        limits = Reruns(pair.reference, sound, values).limits(values, roughest)
        if limits is None:
            continue
        interval = Interval.around(values, limits)
        is_python_near = values.shape == pair.expected.shape and (
            Comparison(interval, pair.expected).holds
        )
        if not is_python_near and any(Comparison(interval, view).holds for view in views):
            summary = (
                f"for {quoted(pair.row.name)}, the port {words}; Python reads only the samples; "
                "find the chunk named 'data'"
            )
            return Cause("samples-differ", summary)
    return None
