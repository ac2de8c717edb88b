"""How far conforming JPEG decoders differ."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, JpegImagePlugin

from interop.base.arrays import Array
from interop.system.images import open_image

TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
"""From Y, Cb and Cr."""
LUMA = np.linalg.inv(TO_RGB)[0]
"""Y, from red, green and blue."""
LARGEST_ERROR = 1 + 1.772 + 0.5
"""In levels: each of Y, Cb and Cr may be off by one, and blue is rounded again."""
VARIANCE = (1 + 1.772**2 + 1) / 6
"""Of blue, if two decoders round Y, Cb and blue independently."""
LUMA_VARIANCE = (1 + float(LUMA @ LUMA)) / 12
"""Of one decoder, which rounds Y, and then each colour."""
TRUNCATION_VARIANCE = (1 + 1.772**2) / 12
"""Of blue, if a smooth block loses one fraction of Y and one of Cb in all of its pixels."""


class Errors(NamedTuple):
    """Of a colour, in levels."""

    largest: float
    variance: float
    """Of the errors that are independent from pixel to pixel. Shrinking averages them out."""
    block_variance: float = 0.0
    """Of those that neighbours share."""

    def variance_after(self, noise_gain: float) -> float:
        return self.variance * noise_gain + self.block_variance


NO_ERRORS = Errors(0.0, 0.0)


class Decoder(NamedTuple):
    transform: Literal["same", "rounds", "truncates"] = "same"
    """Its inverse DCT, against Pillow's. libjpeg's fast one, TensorFlow's default, truncates."""
    repeats_chroma: bool = False
    """Pillow interpolates subsampled chroma, and ImageSharp repeats each sample."""


PILLOW = Decoder()
DECODERS = (
    PILLOW,
    Decoder("rounds"),
    Decoder("truncates"),
    Decoder("rounds", repeats_chroma=True),
    Decoder("truncates", repeats_chroma=True),
)
"""The strictest first."""


def subsampling(image: Image.Image) -> tuple[int, int]:
    """The pixels to one chroma sample, down and across."""
    if not isinstance(image, JpegImagePlugin.JpegImageFile) or image.mode != "RGB":
        return 1, 1
    (_, across, down, _), (_, chroma_across, chroma_down, _) = image.layer[:2]
    return max(down // max(chroma_down, 1), 1), max(across // max(chroma_across, 1), 1)


def darkening(decoder: Decoder, *, is_grey: bool) -> Array:
    """What red, green and blue lose on average, in levels."""
    lost = 0.5 if decoder.transform == "truncates" else 0.0
    return TO_RGB @ ([lost, 0, 0] if is_grey else [lost] * 3)


def fast_transform_errors(path: Path) -> Errors:
    """Those that come from the fast transform's table.

    That is the file's quantization table, scaled and kept to quarters, so fine steps are far off.
    """
    frequencies = np.arange(8)
    basis: Array = np.cos(np.outer(frequencies, frequencies + 0.5) * np.pi / 8) / 2
    basis[0] /= np.sqrt(2)
    basis = np.kron(basis, basis)
    scales = np.where(frequencies, np.sqrt(2) * np.cos(frequencies * np.pi / 16), 1)
    with open_image(path) as image:
        assert isinstance(image, JpegImagePlugin.JpegImageFile)
        tables = [image.quantization[layer[3]] for layer in image.layer]
        is_subsampled = subsampling(image) != (1, 1)
        image.draft("YCbCr", None)
        bands = image.split()[: 1 if is_subsampled else 3]
    largest, variance = 0.0, 0.0
    for band, table, weight in zip(bands, tables, TO_RGB.max(axis=0), strict=False):
        quarters = 4 * np.maximum(table, 1) * np.outer(scales, scales).ravel()
        spoil = (basis.T * (np.rint(quarters) / quarters - 1) @ basis).astype(np.float32)
        plane = np.pad(np.asarray(band), ((0, -band.height % 8), (0, -band.width % 8)), mode="edge")
        blocks = plane.reshape(len(plane) // 8, 8, -1, 8).swapaxes(1, 2).reshape(-1, 64)
        errors = blocks @ spoil
        largest += weight * float(np.abs(errors).max())
        variance += weight**2 * float(errors.var())
    return Errors(largest, variance=0.0, block_variance=variance)


def with_repeated_chroma(path: Path) -> Image.Image:
    with open_image(path) as image:
        down, across = subsampling(image)
        image.draft("YCbCr", None)
        luma, *chroma = image.convert("YCbCr").split()
    if (down, across) == (2, 2) and min(luma.size) > 1:
        with open_image(path) as image:
            # At half the size, the decoder gives the chroma samples as they are stored.
            image.draft("YCbCr", (luma.width // 2, luma.height // 2))
            stored = [np.asarray(band) for band in image.convert("YCbCr").split()[1:]]
        planes = [plane.repeat(2, axis=0).repeat(2, axis=1) for plane in stored]
    else:
        planes = [np.asarray(band) for band in chroma]
        if across == 2:
            planes = [_repeated(plane.T).T for plane in planes]
        if down == 2:
            planes = [_repeated(plane) for plane in planes]
    blue, red = (plane[: luma.height, : luma.width] for plane in planes)
    bands = []
    for _, of_blue, of_red in TO_RGB.astype(np.float32):
        values = np.asarray(luma) + of_blue * blue + of_red * red + (0.5 - 128 * (of_blue + of_red))
        bands.append(Image.fromarray(values.clip(0, 255).astype(np.uint8)))
    return Image.merge("RGB", bands)


def _repeated(plane: Array) -> Array:
    """Undoes the decoder's interpolation down the rows, which weighs two samples 3 to 1."""
    rows = np.pad(plane.astype(np.float32), ((1, 1 + len(plane) % 2), (0, 0)), mode="edge")
    samples = (3 * (rows[1:-1:2] + rows[2::2]) - rows[:-2:2] - rows[3::2]) / 4
    return samples.repeat(2, axis=0)
