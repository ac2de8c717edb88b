"""References with a step of their own, and libraries that the benchmark lacks."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageOps

import interop
from benchmarks.pipeline.images.resizers import Filter, resize
from benchmarks.pipeline.images.scenes import drawing, photograph
from benchmarks.pipeline.trials import written

SIZE = (32, 32)
BICUBIC, LANCZOS = Image.Resampling.BICUBIC, Image.Resampling.LANCZOS


def encoded(pixels, format="PNG", **options):
    content = BytesIO()
    Image.fromarray(pixels).save(content, format, **options)
    return {f"image.{format.lower()}": content.getvalue()}


PIXELS = photograph(np.random.default_rng(0), 131, 97)
PNG = encoded(PIXELS)
JPEG = encoded(PIXELS, "JPEG", quality=97, subsampling=0)
DRAWING = encoded(drawing(np.random.default_rng(1), 70, 50))


@pytest.fixture
def causes(tmp_path):
    def causes(reference, port, files=PNG):
        with interop.Recorder(tmp_path / "port.run", overwrite=True) as recorder:
            for path in written(files, tmp_path):
                recorder.predict(port(path)[None], sources=[path])
        verdict = interop.check(
            tmp_path / "port.run", preprocess=lambda paths: np.stack(list(map(reference, paths)))
        )
        assert verdict.agrees == (not verdict.pipeline_faults)
        return {fault.cause.id: fault.cause.summary for fault in verdict.pipeline_faults}

    return causes


def pillow(path, kernel=BICUBIC, *, is_fast=False):
    with Image.open(path) as image:
        if is_fast:  # libjpeg's fast transform, which is TensorFlow's default.
            image.decoderconfig = (1, 1)
        return np.asarray(image.convert("RGB").resize(SIZE, kernel), np.float32)


def in_floats(path):
    """It neither rounds nor clips."""
    with Image.open(path) as image:
        return resize(np.asarray(image), *SIZE, Filter("cubic", True), "by hand in floats")


def standardized(pixels, axis=None):
    return (pixels - pixels.mean(axis)) / (pixels.std(axis) + 1e-7)


def spread(pixels):
    return (pixels - pixels.min()) / np.ptp(pixels)


def with_gamma(pixels, gamma=2.2):
    return (pixels / 255) ** gamma


@pytest.mark.parametrize("step", [np.asarray, standardized, with_gamma])
def test_the_fast_jpeg_transform_passes_and_hides_no_kernel(causes, step):
    def reference(path):
        return step(pillow(path))

    assert not causes(reference, lambda path: step(pillow(path, is_fast=True)), JPEG)
    kernel = Image.Resampling.BILINEAR if step is with_gamma else LANCZOS
    wrong = causes(reference, lambda path: step(pillow(path, kernel, is_fast=True)), JPEG)
    assert list(wrong) == ["unknown" if step is with_gamma else "resize-differs"]


@pytest.mark.parametrize("step", [standardized, spread])
def test_levels_that_come_from_each_image(causes, step):
    def reference(path):
        return step(pillow(path))

    assert not causes(reference, lambda path: step(in_floats(path)))
    assert list(causes(reference, lambda path: 1.004 * reference(path))) == ["data-scaled"]
    tinted = causes(reference, lambda path: step(pillow(path) + np.float32([1, 0, 0])))
    assert list(tinted) == ["data-normalized"]


def test_each_sides_standardization_is_said(causes):
    found = causes(
        lambda path: standardized(pillow(path)), lambda path: standardized(pillow(path), (0, 1))
    )
    assert "each channel of an image" in found["data-normalized"]
    assert "Python brings each image to mean 0" in found["data-normalized"]


def test_overshoot_may_go_unclipped_without_a_recipe(causes):
    def reference(path):
        return np.tile(pillow(path), (2, 1, 1))

    assert not causes(reference, lambda path: np.tile(in_floats(path), (2, 1, 1)), DRAWING)
    assert causes(reference, lambda path: np.tile(pillow(path, LANCZOS), (2, 1, 1)), DRAWING)


def test_another_gamma_is_no_scale(causes):
    found = causes(lambda path: with_gamma(pillow(path)), lambda p: with_gamma(pillow(p), 2.18))
    assert list(found) == ["unknown"]


def test_a_reference_in_float16_has_a_recipe(causes):
    found = causes(lambda p: np.float16(pillow(p) / 255), lambda p: pillow(p, LANCZOS) / 255)
    assert list(found) == ["resize-differs"]


def test_a_reference_that_keeps_grey_as_it_is(causes):
    def reference(path):
        with Image.open(path) as image:
            return np.asarray(image.resize(SIZE))

    found = causes(reference, pillow, PNG | {"grey.png": encoded(PIXELS[..., 0])["image.png"]})
    assert list(found) == ["pixel-format-differs"]


def test_pytorchs_area_is_named(causes):
    def port(path):
        with Image.open(path) as image:
            values = np.asarray(image, float)
        for length in values.shape[:2]:
            spans = [(at * length // 32, -(-(at + 1) * length // 32)) for at in range(32)]
            values = np.stack([values[start:stop].mean(axis=0) for start, stop in spans], axis=1)
        return values

    assert "adaptive average" in causes(pillow, port)["resize-differs"]


def test_a_blank_source_adds_no_unknown(causes):
    def port(path):
        with Image.open(path) as image:
            return np.asarray(ImageOps.pad(image, SIZE, color=(114, 114, 114)))

    white = encoded(np.full((64, 32, 3), 255, np.uint8))["image.png"]
    assert list(causes(pillow, port, PNG | {"white.png": white})) == ["crop-differs"]


def test_a_half_turn_is_a_flip(causes):
    found = causes(pillow, lambda path: pillow(path)[::-1, ::-1])
    assert list(found) == ["data-flipped"]
    assert "180°" in found["data-flipped"]


def test_a_threshold_is_exact_where_nothing_is_rounded(causes):
    def binarized(least):
        return lambda path: np.float32(np.asarray(Image.open(path)) >= least)[..., None]

    def in_fractions(path):
        return np.float32(np.asarray(Image.open(path)) / 255 > 0.5)[..., None]

    grey = PIXELS[..., 1].copy()
    grey[grey == 127] = 126
    grey[5, 7] = 127
    assert not causes(binarized(128), in_fractions, encoded(grey))
    assert "x = 7, y = 5" in causes(binarized(128), binarized(127), encoded(grey))["unknown"]


def test_rounding_does_not_move_a_threshold_by_a_level(causes):
    def binarized(least, library="pillow"):
        def preprocess(path):
            pixels = resize(np.asarray(Image.open(path)), 96, 96, Filter("linear", True), library)
            return np.float32(pixels >= least)

        return preprocess

    assert not causes(binarized(128), binarized(128, "by hand in floats"))
    assert list(causes(binarized(128), binarized(127), JPEG)) == ["unknown"]


def test_a_second_resize_is_no_other_decoder(causes):
    def by_way_of(*sizes):
        def preprocess(path):
            with Image.open(path) as image:
                for size in sizes:
                    image = image.resize((size, size), BICUBIC)
                return np.float32(image) / 255

        return preprocess

    files = encoded(photograph(np.random.default_rng(0), 320, 240), "JPEG", quality=90)
    assert list(causes(by_way_of(96), by_way_of(256, 96), files)) == ["unknown"]


@pytest.mark.parametrize(("left", "outcome"), [(8, "equivalent"), (9, "diverged")])
def test_an_input_that_is_like_a_padding_mask_only_at_first_is_judged(tmp_path, left, outcome):
    def inputs(paths, left=8):
        regions = np.ones((2, *SIZE), np.float32)
        regions[1, :, :left] = 0
        return {"pixels": np.stack(list(map(pillow, paths))), "region": regions}

    paths = written(dict.fromkeys(["first.png", "second.png"], PNG["image.png"]), tmp_path)
    with interop.Recorder(tmp_path / "port.run") as recorder:
        recorder.predict(inputs(paths, left), sources=paths)
    assert interop.check(tmp_path / "port.run", preprocess=inputs).outcome == outcome
