"""What LiteRT's kernels are allowed beyond their rounding, and the least that is still caught."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from interop.litert.opening import open_litert
from interop.quantized.kernels import judge_kernels
from tests.quantized.litert_files import File, grid_for

NOISE = np.random.default_rng(0).normal(size=(8, 7, 7, 8)).astype("f")
CENTRED = np.concatenate([NOISE, -NOISE], axis=-1)
ALIKE = grid_for(NOISE)
BILINEAR = schema.ResizeBilinearOptionsT(halfPixelCenters=True)
FRACTIONS = (2**-15, 0)

# The operator, its input, its constant, its options, its type and grid, and the steps that show.
CASES = {
    "mean": ("MEAN", NOISE, [1, 2], schema.ReducerOptionsT(), "int8", grid_for(NOISE / 7), 3),
    "mean of nothing": ("MEAN", CENTRED, [3], schema.ReducerOptionsT(), "int8", (4e-8, 0), 60),
    "resize": ("RESIZE_BILINEAR", NOISE, [23, 19], BILINEAR, "int8", ALIKE, 7),
    "resize by two": ("RESIZE_BILINEAR", NOISE, [14, 14], BILINEAR, "int8", ALIKE, 2),
    "new scale": ("QUANTIZE", NOISE, None, None, "int8", grid_for(NOISE * 1.7), 2),
    "tanh": ("TANH", NOISE, None, None, "int16", FRACTIONS, 7),
    "tanh by series": ("TANH", NOISE * 8 / abs(NOISE).max(), None, None, "int16", FRACTIONS, 38),
    "softmax": ("SOFTMAX", NOISE * 9, None, schema.SoftmaxOptionsT(1), "int16", FRACTIONS, 38),
}


MATRIX = np.random.default_rng(1).normal(size=(12, 8))
IDS = np.array([3, 0, 11], "i")
BY_ROW, WHOLE = (abs(MATRIX).max(1) / 127, 0), (abs(MATRIX).max() / 127, 0)
HYBRIDS = {
    "BATCH_MATMUL": (NOISE[0], WHOLE, schema.BatchMatMulOptionsT(adjY=True)),
    "EMBEDDING_LOOKUP": (IDS, BY_ROW, None),
}


@pytest.fixture(scope="module")
def signatures(tmp_path_factory):
    file = File()
    for name, (kind, x, constant, options, dtype, grid, _) in CASES.items():
        graph = file.graph()
        inputs = [graph.input("x", x.shape, dtype, grid_for(x, dtype))]
        inputs += [graph.constant("c", constant, "int32")] if constant else []
        graph.gives(name, y=graph.apply(kind, inputs, "y", dtype, grid, options))
    for kind, (x, grid, options) in HYBRIDS.items():
        graph = file.graph()
        inputs = [
            graph.input("x", x.shape, x.dtype.name),
            graph.constant("w", MATRIX, "int8", grid),
        ]
        graph.gives(kind, y=graph.apply(kind, inputs, "y", options=options))
    with open_litert(file.save(tmp_path_factory.mktemp("litert") / "kernels.tflite")) as found:
        yield found


@pytest.mark.parametrize("name", CASES)
def test_a_right_kernel_passes_and_one_element_that_is_off_does_not(signatures, name):
    _, x, *_, (step, _), steps = CASES[name]
    file = signatures[name].port()
    file.pair_with(x)
    copy, honest = file.float_copy({}, {}), file.site_values

    def wrong_sites(way):
        results, _ = judge_kernels(file, copy, x, way)
        return [own.site.name for own in results if own.site and own.mismatch]

    def faulty(inputs, way):
        values, outputs = honest(inputs, way)
        values["y"].flat[0] += steps * step
        return values, outputs

    assert [wrong_sites(way) for way in file.ways] == [[], []]
    file.site_values = faulty
    assert [wrong_sites(way) for way in file.ways] == [["y"], ["y"]]


@pytest.mark.parametrize("kind", HYBRIDS)
def test_a_float_operator_is_held_to_its_quantized_weights(signatures, kind):
    file, (x, *_) = signatures[kind].port(), HYBRIDS[kind]
    file.pair_with(x)
    copies = file.float_copy({}, {}), file.float_copy({"w": MATRIX * 1.1}, {})
    for way in file.ways:
        right, wrong = (judge_kernels(file, copy, x, way)[0][0] for copy in copies)
        assert right.share <= 1 < wrong.share
