"""A random reference, random sources, and a port that is right or has random faults."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.pipeline.images import faults
from benchmarks.pipeline.images.faults import Change
from benchmarks.pipeline.images.planted import trial
from benchmarks.pipeline.images.programs import IMAGENET, LUMA, Program
from benchmarks.pipeline.images.resizers import libraries
from benchmarks.pipeline.images.scenes import KINDS, scene
from benchmarks.pipeline.trials import Trial, pick, written

_CLEAR = 6
"""A fault is visible if it moves a value by so many levels: twice what two right sides differ."""
_CLEAR_IN_JPEG = 3
"""Or the root mean square by so many, where two decoders differ as well."""
_SHARED = 0.4
"""A scale, a shift, a fill or truncation is also visible if it moves a channel's mean so far."""


def generated(seed: int) -> Trial:
    random = np.random.default_rng(seed)
    reference = _reference(random)
    files = dict(_source(random, reference) for _ in range(random.integers(2, 6)))
    right = _in_other_arithmetic(random, reference)
    changes: dict[str, Change] = {}
    names = {}
    for _ in range(pick(random, (0, 0, 1, 1, 1, 2, 2, 3))):
        cause, forms = pick(random, list(faults.forms(reference).items()))
        if forms and all(faults.are_compatible(cause, other) for other in changes):
            names[cause], changes[cause] = pick(random, list(forms.items()))
    with TemporaryDirectory() as folder:
        changes = _visible(right, changes, written(files, Path(folder)))
    name = f"seed {seed}: {', '.join(names[cause] for cause in changes) or 'right'}"
    return trial("generated", name, reference, _changed(right, changes), files, *changes)


def _reference(random: np.random.Generator) -> Program:
    geometries = ("stretch", "stretch", "crop", "crop", "crop first", "letterbox", "short side")
    geometry, filter = pick(random, geometries), pick(random, faults.FILTERS)
    width = int(random.integers(24, 97))
    is_grey = random.random() < 0.15
    normalizations: list[tuple[tuple[float, ...], ...]] = [((0.0,), (1.0,)), ((0.5,), (0.5,))]
    normalizations += [] if is_grey else 2 * [(IMAGENET["mean"], IMAGENET["deviation"])]
    mean, deviation = pick(random, normalizations)
    return Program(
        alpha=pick(random, ("drop", "drop", "white")),
        deep=pick(random, ("high byte", "clip")),
        exif=random.random() < 0.6,
        grey=LUMA if is_grey else None,
        geometry=geometry,
        width=width,
        height=width if random.random() < 0.8 else int(random.integers(24, 97)),
        margin=int(random.integers(0, width // 4)) if geometry == "crop" else 0,
        filter=filter,
        library=pick(random, libraries(filter)),
        bgr=not is_grey and random.random() < 0.2,
        divisor=None if random.random() < 0.1 else 255,
        mean=mean,
        deviation=deviation,
        channels_first=random.random() < 0.6,
    )


def _source(random: np.random.Generator, reference: Program) -> tuple[str, bytes]:
    width, height = (int(length) for length in random.integers(20, 260, 2))
    if random.random() < 0.15:  # Whole ratios meet ties.
        factor = int(random.integers(1, 4))
        width, height = factor * reference.width, factor * reference.height
    return scene(random, pick(random, (*KINDS, "png", "png", "jpeg 420")), width, height)


def _in_other_arithmetic(random: np.random.Generator, reference: Program) -> Program:
    is_scaled = reference.deep == "high byte"
    return replace(
        reference,
        decoder=pick(random, ("pillow", "floats")),
        deep=pick(random, ("high byte", "round")) if is_scaled else reference.deep,
        library=pick(random, libraries(reference.filter)),
        dtype="float16" if random.random() < 0.1 else "float32",
        channels_first=reference.channels_first == (random.random() < 0.8),
    )


def _changed(right: Program, changes: dict[str, Change], without: str = "") -> Program:
    for cause, change in changes.items():
        if cause != without:
            right = replace(right, **change)
    return right


def _visible(right: Program, changes: dict[str, Change], paths: list[Path]) -> dict[str, Change]:
    """Those of the changes that show, each beside the others."""
    for cause, change in changes.items():
        port, other = _changed(right, changes), _changed(right, changes, without=cause)
        is_shared = bool(change.keys() & {"truncates", "fill", "divisor", "mean", "deviation"})
        if not any(_shows(port, other, path, is_shared=is_shared) for path in paths):
            rest = {own: one for own, one in changes.items() if own != cause}
            return _visible(right, rest, paths)
    return changes


def _shows(port: Program, other: Program, path: Path, *, is_shared: bool) -> bool:
    values, others = port.prepare(path).astype(float), other.prepare(path).astype(float)
    if values.shape != others.shape:
        return True
    level = 1 if other.divisor is None else 1 / other.divisor / np.abs(other.deviation).min()
    errors = (values - others) / level
    if is_shared and port.dtype == "float32":
        means = errors.mean(axis=(1, 2) if port.channels_first else (0, 1))
        if np.abs(means).max() > _SHARED:
            return True
    if path.suffix == ".jpg":
        return bool(np.sqrt(np.square(errors).mean()) > _CLEAR_IN_JPEG)
    return bool(np.abs(errors).max() > _CLEAR)
