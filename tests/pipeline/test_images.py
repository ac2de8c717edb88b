"""Image preprocessing, through `interop.check`."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import interop
from benchmarks.harness import marks
from benchmarks.pipeline import images
from benchmarks.pipeline.images import planted
from benchmarks.pipeline.images.planted import CLASSIFIER, DETECTOR
from benchmarks.pipeline.images.programs import Program, recording
from benchmarks.pipeline.images.resizers import Filter
from benchmarks.pipeline.images.scenes import scenes
from benchmarks.pipeline.trials import cases_of
from interop.pipeline.images import probes

BY_HAND = replace(CLASSIFIER, library="by hand")
IN_FLOATS = replace(CLASSIFIER, library="by hand in floats")
PNG = scenes("png")
JPEGS = scenes("jpeg 420", "jpeg 444")


@pytest.fixture
def check(tmp_path):
    def check(port, reference=CLASSIFIER, files=PNG, **options):
        with interop.Recorder(tmp_path / "port.run", overwrite=True) as recorder:
            recording(getattr(port, "prepare", port), files)(recorder, tmp_path)
        return interop.check(tmp_path / "port.run", preprocess=reference, **options)

    return check


def causes(verdict):
    return {fault.cause.id: fault.cause.summary for fault in verdict.pipeline_faults}


def facts(verdict, id):
    return [remark.facts for remark in verdict.remarks if remark.id == id]


def png(pixels):
    content = BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    return {"image.png": content.getvalue()}


def test_a_right_port_in_other_arithmetic_meets_every_kind_in_the_probes(check):
    files = {Path(name).name: content for name, content in probes.files().items()}
    verdict = check(replace(BY_HAND, decoder="floats", channels_first=False), files=files)
    assert verdict.outcome == "equivalent"
    assert not facts(verdict, "kinds-unmet")
    [warning] = facts(verdict, "allowed")
    assert "repeats the chroma samples" in warning["summary"]


def test_the_probes_are_small_and_the_same_each_time():
    files = probes.files()
    assert files == probes.files()
    assert sum(map(len, files.values())) < 250_000


def test_several_faults_are_all_named_with_both_sides(check):
    port = Program(filter=Filter("linear", False), library="opencv", bgr=True, exif=False)
    verdict = check(port, files=scenes("png", "turned"))
    found = causes(verdict)
    assert list(found) == [
        "orientation-ignored",
        "crop-differs",
        "resize-differs",
        "data-channels-swapped",
        "data-normalized",
    ]
    assert "stretches to 48×48; Python scales the short side to 56" in found["crop-differs"]
    assert "bilinear with no antialiasing; Python resizes by bicubic" in found["resize-differs"]
    assert "x / 255; Python feeds (x − (123.675, 116.28, 103.53))" in found["data-normalized"]
    assert verdict.pipeline_faults[0].sources == ("turned 86x123.jpg",)
    assert verdict.pipeline_faults[1].exhibit.port.shape == (48, 48, 3)


@pytest.mark.parametrize(
    ("port", "cause"),
    [
        (replace(BY_HAND, filter=Filter("sharp cubic", True)), "resize-differs"),
        (replace(BY_HAND, truncates=True), "resize-differs"),
        (replace(BY_HAND, nudge=(0, 1)), "crop-differs"),
        (replace(IN_FLOATS, divisor=256), "data-scaled"),
        (replace(BY_HAND, mean=(0.485, 0.4561, 0.406)), "data-normalized"),
        (replace(IN_FLOATS, mean=(0.485, 0.458, 0.406)), "data-normalized"),
    ],
)
@pytest.mark.parametrize("files", [PNG, JPEGS], ids=["lossless", "another JPEG decoder"])
def test_no_allowance_hides_the_smallest_faults(check, port, cause, files):
    assert list(causes(check(replace(port, decoder="floats"), files=files))) == [cause]


def test_memory_order_and_flips_are_named(check):
    verdict = check(replace(BY_HAND, wrong_order=True, bottom_up=True))
    assert list(causes(verdict)) == ["data-flipped", "data-layout-differs"]


def test_a_random_reference_widens_no_bound(check):
    random = np.random.default_rng(0)
    reference = Program(extra=lambda levels: levels + random.normal(0, 20, levels.shape))
    assert check(Program(), reference).outcome == "diverged"


def test_damaged_exif_is_ignored(check):
    content = BytesIO()
    Image.open(BytesIO(*PNG.values())).save(content, "PNG", exif=b"damaged")

    def pixels(path):
        with Image.open(path) as image:
            return np.asarray(image.resize((20, 20)))

    verdict = check(pixels, lambda paths: list(map(pixels, paths)), {"a.png": content.getvalue()})
    assert verdict.outcome == "equivalent"


def test_a_lossless_file_has_no_allowance_for_its_decoder(check):
    noise = np.random.default_rng(0).integers(-1, 2, (97, 131, 3))
    reference = Program(geometry="none")
    verdict = check(replace(reference, extra=lambda levels: levels + noise), reference)
    assert list(causes(verdict)) == ["unknown"]


def test_a_fill_that_is_one_level_off_is_named(check):
    found = causes(check(replace(DETECTOR, fill=115), DETECTOR))
    assert list(found) == ["crop-differs"]
    assert "filled with 115" in found["crop-differs"]


def test_half_precision_passes_and_still_shows_a_crop(check):
    port = replace(BY_HAND, dtype="float16")
    assert check(port, precision="float16").outcome == "equivalent"
    assert list(causes(check(replace(port, nudge=(1, 0)), precision="float16"))) == ["crop-differs"]


def test_a_pixel_format_is_blamed_only_on_the_sources_that_have_it(check):
    reference = replace(CLASSIFIER, deep="clip")
    [fault] = check(BY_HAND, reference, scenes("png", "deep")).pipeline_faults
    assert fault.sources == ("deep 86x123.png",)
    assert "scales 16 bits to 8; Python clips" in fault.cause.summary


def test_a_fourth_channel_is_named(check):
    def port(path):
        return np.concatenate([BY_HAND.prepare(path), np.ones((1, 48, 48), np.float32)])

    assert list(causes(check(port))) == ["pixel-format-differs"]


@pytest.mark.parametrize("value", [np.nan, 9.0])
def test_one_wrong_value_is_unknown_with_its_place(check, value):
    def port(path):
        planes = BY_HAND.prepare(path)
        planes[1, 20, 30] = value
        return planes

    found = causes(check(port))
    assert list(found) == ["unknown"]
    assert "in channel 1 at x = 30, y = 20" in found["unknown"]


def test_blank_images_prove_nothing(check):
    verdict = check(DETECTOR, DETECTOR, png(np.full((40, 70, 3), 200, np.uint8)))
    assert (verdict.outcome, verdict.reason.id) == ("inconclusive", "images-blank")


def test_a_smooth_image_says_that_it_cannot_tell_kernels_apart(check):
    ramp = np.add.outer(np.arange(100), np.arange(120)).astype(np.uint8)
    [unmet] = facts(check(BY_HAND, files=png(ramp)), "kinds-unmet")
    assert {"colour", "detail that tells one resize kernel from another"} <= set(unmet["unmet"])


@pytest.mark.parametrize(
    ("padding", "fill", "ones", "prompt", "expected"),
    [
        (9, 0, 0, 7, []),
        (9, -2, 0, 7, ["crop-differs"]),
        (9, 0, 9, 7, ["unknown"]),
        (9, 0, 0, 8, ["unknown"]),
    ],
)
def test_other_inputs_are_judged_too(tmp_path, padding, fill, ones, prompt, expected):
    def inputs(program, paths, padding=4, fill=0, ones=0, prompt=7):
        widths = [(0, 0), (0, 0), (0, 0), (0, padding)]
        mask = np.zeros((1, 48, 48 + padding), np.int64)
        mask[..., : 48 + ones] = 1
        pixels = np.pad(np.stack(program(paths)), widths, constant_values=fill)
        return {"pixel_values": pixels, "pixel_mask": mask, "ids": np.array([[1, prompt]])}

    path = tmp_path / "image.png"
    path.write_bytes(*PNG.values())
    with interop.Recorder(tmp_path / "port.run") as recorder:
        recorder.predict(inputs(BY_HAND, [path], padding, fill, ones, prompt), sources=[path])
    verdict = interop.check(
        tmp_path / "port.run", preprocess=lambda paths: inputs(CLASSIFIER, paths)
    )
    assert list(causes(verdict)) == expected


def misses(trial, folder):
    return marks.failures(cases_of("images", trial, folder), marks.MISSES)


@pytest.mark.parametrize(
    "trial",
    [*planted.public_reports(), *list(planted.without_recipe())[4:8]],
    ids=lambda one: one.name,
)
def test_public_reports_and_references_without_a_recipe(trial, tmp_path):
    assert not misses(trial, tmp_path)


@pytest.mark.parametrize("seed", [0, 2, 3, 10043, 200018])
def test_generated_programs(seed, tmp_path):
    assert not misses(images.generated(seed), tmp_path)
