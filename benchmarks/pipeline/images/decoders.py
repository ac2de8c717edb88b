"""Other JPEG decoders than Pillow's."""

from pathlib import Path

import numpy as np
from PIL import Image, JpegImagePlugin
from scipy import fft

from interop.base.arrays import Array


def in_tensorflow(path: Path) -> Array:
    import tensorflow as tf

    return tf.io.decode_jpeg(path.read_bytes(), channels=3).numpy()


def in_floats(path: Path) -> Array:
    """It does not round between the transform and the colours, and repeats each chroma sample.

    The file's coefficients are recovered by quantizing Pillow's planes again.
    """
    with Image.open(path) as image:
        assert isinstance(image, JpegImagePlugin.JpegImageFile)
        tables, sampling = image.quantization, JpegImagePlugin.get_sampling(image)
        image.draft("YCbCr", None)
        planes = np.moveaxis(np.asarray(image, float), 2, 0)
    height, width = planes.shape[1:]
    chroma = list(planes[1:])
    if sampling == 2:
        with Image.open(path) as image:
            image.draft("YCbCr", (width // 2, height // 2))
            chroma = list(np.moveaxis(np.asarray(image, float), 2, 0)[1:])
    block = np.ones((2, 2) if sampling == 2 else (1, 1))
    luma = _unrounded(planes[0], tables[0])
    blue, red = (
        np.kron(_unrounded(one, tables[1]), block)[:height, :width] - 128 for one in chroma
    )
    colours = [luma + 1.402 * red, luma - 0.34414 * blue - 0.71414 * red, luma + 1.772 * blue]
    return np.rint(np.dstack(colours)).clip(0, 255).astype(np.uint8)


def _unrounded(plane: Array, table: list[int]) -> Array:
    rows, columns = plane.shape[0] // 8, plane.shape[1] // 8
    whole = plane[: 8 * rows, : 8 * columns]
    blocks = whole.reshape(rows, 8, columns, 8).swapaxes(1, 2) - 128
    steps = np.reshape(table, (8, 8))
    coefficients = np.rint(fft.dctn(blocks, axes=(2, 3), norm="ortho") / steps) * steps
    exact = fft.idctn(coefficients, axes=(2, 3), norm="ortho").swapaxes(1, 2) + 128
    exact = exact.reshape(whole.shape)
    unrounded = plane.copy()
    # Clipping hides some blocks' coefficients.
    unrounded[: 8 * rows, : 8 * columns] = np.where(np.abs(exact - whole) < 0.7, exact, whole)
    return unrounded
