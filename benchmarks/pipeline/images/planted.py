"""Right ports from other libraries, every fault alone and in pairs, and public reports."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import ndimage

from benchmarks.harness.marks import UNKNOWN
from benchmarks.pipeline.images import faults, processors
from benchmarks.pipeline.images.programs import IMAGENET, LUMA, Program, recording
from benchmarks.pipeline.images.resizers import Filter, libraries
from benchmarks.pipeline.images.scenes import KINDS, scenes
from benchmarks.pipeline.trials import Files, Trial
from interop.base.arrays import Array

CLASSIFIER = Program(geometry="crop", margin=8, filter=Filter("cubic", antialias=True), **IMAGENET)
DETECTOR = Program(
    geometry="letterbox", width=64, height=64, filter=Filter("linear", False), library="opencv"
)
DIGITS = Program(grey=LUMA, width=28, height=28, channels_first=False)
BYTES = Program(divisor=None, width=56, height=40, channels_first=False)


def blurred(levels: Array) -> Array:
    return ndimage.gaussian_filter(levels, (1.5, 1.5, 0))


def with_gamma(levels: Array) -> Array:
    return 255 * (levels.clip(0, 255) / 255) ** 2.2


def standardized(levels: Array) -> Array:
    return 255 * (levels - levels.mean()) / max(levels.std(), 1)


def trial(
    group: str, name: str, reference: Program, port: Program, files: Files, *planted: str
) -> Trial:
    return Trial(
        group=group,
        name=name,
        planted=planted,
        reference={"preprocess": reference, "precision": port.dtype},
        record=recording(port.prepare, files),
    )


def trials() -> Iterator[Trial]:
    yield from _right()
    yield from alone()
    yield from in_pairs()
    yield from without_recipe()
    yield from public_reports()
    yield from processors.trials()


def _right() -> Iterator[Trial]:
    files = scenes(*KINDS)
    for filter in faults.FILTERS:
        reference, *ports = (
            replace(CLASSIFIER, filter=filter, library=one) for one in libraries(filter)
        )
        port = replace(ports[-1], decoder="floats", deep="round")
        yield trial("right", f"{filter} by hand", reference, port, files)
    pairs = [
        (Filter("cubic", True), "pillow", "torch in bytes"),
        (Filter("cubic", True), "pillow", "tensorflow"),
        (Filter("linear", True), "torch", "pillow"),
        (Filter("linear", False), "tensorflow", "opencv"),
        (Filter("linear", False, "aligned"), "torch", "by hand"),
        (Filter("cubic", False), "tensorflow", "by hand in floats"),
        (Filter("sharp cubic", False), "opencv", "torch"),
        (Filter("lanczos3", True), "tensorflow", "pillow"),
        (Filter("area", True), "opencv", "tensorflow"),
    ]
    for filter, own, other in pairs:
        reference, port = (
            replace(BYTES, divisor=255, filter=filter, library=library, decoder=decoder)
            for library in (own, other)
            for decoder in ["tensorflow" if library == "tensorflow" else "pillow"]
        )
        yield trial("right", f"{filter}: {other} for {own}", reference, port, files)
    for name, reference in {"detector": DETECTOR, "digits": DIGITS, "bytes": BYTES}.items():
        port = replace(reference, library="by hand", channels_first=not reference.channels_first)
        yield trial("right", f"{name}, in the other layout", reference, port, files)
    yield trial("right", "float16", CLASSIFIER, replace(CLASSIFIER, dtype="float16"), files)


def alone() -> Iterator[Trial]:
    """On other references than the classifier, only the forms that it does not have."""
    seen = set()
    for reference in (CLASSIFIER, DETECTOR, DIGITS, BYTES):
        for cause, forms in faults.forms(reference).items():
            for name, change in forms.items():
                if (cause, name) not in seen:
                    seen.add((cause, name))
                    port = replace(replace(reference, library="by hand"), **change)
                    yield trial("alone", name, reference, port, _files(cause), cause)


def in_pairs() -> Iterator[Trial]:
    """Each pair of causes, with their forms taken in turn."""
    forms = faults.forms(CLASSIFIER)
    pairs = (pair for pair in combinations(forms, 2) if faults.are_compatible(*pair))
    for turn, causes in enumerate(pairs):
        port, names = replace(CLASSIFIER, library="by hand", decoder="floats"), []
        for cause in causes:
            name, change = list(forms[cause].items())[turn % len(forms[cause])]
            port = replace(port, **change)
            names.append(name)
        yield trial("in pairs", " and ".join(names), CLASSIFIER, port, _files(*causes), *causes)


def without_recipe() -> Iterator[Trial]:
    """With a step of their own, on one side or on both. The check knows only the last."""
    files, plain = scenes("png", "jpeg 420", "grey"), Program()
    for extra in (blurred, with_gamma, standardized):
        name, reference = extra.__name__, replace(plain, extra=extra)
        port = replace(reference, library="by hand", decoder="floats")
        yield trial("right", name, reference, port, files)
        cause = "data-scaled" if extra is standardized else UNKNOWN
        yield trial("alone", f"not {name}", reference, plain, files, cause)
        wrong = replace(port, filter=Filter("nearest", False))
        cause = "resize-differs" if extra is standardized else UNKNOWN
        yield trial("alone", f"{name}, nearest", reference, wrong, files, cause)
        wrong = replace(port, bgr=True)
        yield trial("alone", f"{name}, BGR", reference, wrong, files, "data-channels-swapped")
    port = replace(plain, filter=Filter("gaussian", True), library="by hand")
    yield trial("alone", "a Gaussian kernel", plain, port, files, UNKNOWN)
    port = replace(plain, extra=lambda levels: np.where(levels > 200, 200, levels), flip=0)
    yield trial("in pairs", "clipped and flipped", plain, port, files, UNKNOWN, "data-flipped")


def public_reports() -> Iterator[Trial]:
    group, photographs = "public reports", scenes("jpeg 420", "jpeg 420", "turned")
    # A classifier was given the detector's letterbox.
    reference = Program(geometry="crop")
    port = replace(reference, library="by hand", decoder="floats", geometry="letterbox", fill=0)
    yield trial(group, "YoloSharp 24", reference, port, photographs, "crop-differs")
    # OpenCV turns a photograph upright as it reads it, and the port's decoder does not.
    port = replace(DETECTOR, library="by hand", exif=False)
    yield trial(group, "SkiaSharp 2280", DETECTOR, port, photographs, "orientation-ignored")


def _files(*causes: str) -> Files:
    """Ordinary ones, and those that the causes need."""
    kinds = ["png", "jpeg 420"]
    if "orientation-ignored" in causes:
        kinds += ["turned"]
    if "pixel-format-differs" in causes:
        kinds += ["alpha", "palette", "deep"]
    return scenes(*kinds)
