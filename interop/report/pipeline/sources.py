"""What the judges of images, texts and sounds say, besides their causes."""

from interop.base.remarks import Doubt, Remark
from interop.report.summaries import Sentences
from interop.text.names import quoted
from interop.text.percent import percent

_PROBES = "`tfmirror probes DIR` writes some"

SENTENCES: dict[type[Remark], Sentences] = {
    Doubt: {
        "images-blank": (
            "the images are blank, so a wrong resize, crop or layout would not have shown; "
            "run the port over photographs, or over those that `tfmirror probes DIR` writes"
        ),
        "no-tokens": (
            "the run's texts are all empty, or hold nothing that the tokenizer knows, so no fault "
            "could have shown; record texts with words, as `tfmirror probes DIR` writes them"
        ),
        "sounds-show-nothing": (
            f"the sounds are silent or too short, so no fault could show; record others: {_PROBES}"
        ),
        "sounds-too-little-seen": lambda share: (
            f"rounding would hide a 5% error in all but {percent(share, 2)} of the values made "
            f"from these sounds; record louder and noisier ones: {_PROBES}"
        ),
        "sound-without-bound": lambda name: (
            f"the sides differ on {quoted(name)}, and rounding may be why; to measure that, "
            "preprocess must also take a copy of the sound, as a WAV file under another name"
        ),
    }
}
