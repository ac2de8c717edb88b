"""How far a port's rows may be from the data's, and what is reported when they are further."""

import ml_dtypes
import numpy as np
import pytest

from interop.data.checks import AnyOrder
from interop.data.rows import Rows
from interop.numerics.precision import PRECISIONS
from interop.runs.steps import Steps

RANDOM = np.random.default_rng(0)
HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
NORMAL = RANDOM.normal(size=(200, 6))


def batch(x, y=None):
    rows = len(next(iter(x.values())) if isinstance(x, dict) else x)
    return Steps(np.array([rows]), x, {} if y is None else y, {})


def judged(data, fed, precision="float32", *, targets=None, fed_targets=None):
    check = AnyOrder(batch(data, targets), PRECISIONS[precision], is_training=False)
    with np.errstate(all="ignore"):
        check.add(0, batch(fed, fed_targets))
        return check.finding(lambda: iter([(0, batch(fed, fed_targets))]), results=None)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_ids_and_labels_off_by_one_are_caught(dtype, precision):
    ids = np.random.default_rng(0).integers(20_000, 16_000_000, (5, 8)).astype(dtype)
    assert judged(ids, ids.astype("f4"), precision) is None
    assert judged(ids, ids + 1, precision).divergence.mismatch.count == 8
    wrong = judged(NORMAL[:5], NORMAL[:5], precision, targets=ids[:, 0], fed_targets=ids[:, 0] - 1)
    assert (wrong.divergence.tensor, wrong.divergence.mismatch.limit) == ("targets", 0)


@pytest.mark.parametrize("precision", HALVES)
def test_ids_must_not_be_cast_to_a_half_type(precision):
    ids = np.arange(3000, 3040, dtype="f4").reshape(5, 8)
    assert judged(ids, ids.astype(HALVES[precision]).astype("f4"), precision)


def test_an_id_just_under_its_value_would_be_cut_to_the_one_before():
    ids = np.arange(1, 41, dtype="f4").reshape(5, 8)
    assert judged(ids, np.nextafter(ids, 0))


def test_integers_that_float64_cannot_tell_apart():
    hashes = np.random.default_rng(0).integers(2**60, 2**62, (5, 2))
    assert judged(hashes, hashes[::-1]) is None
    assert judged(hashes, hashes + 1)
    assert judged(hashes, hashes.astype(float))


@pytest.mark.parametrize("precision", HALVES)
def test_a_column_of_ids_among_real_ones(precision):
    x = np.column_stack([NORMAL, np.arange(3000, 3200)]).astype("f4")
    assert judged(x, x.astype(HALVES[precision]).astype("f4"), precision) is None
    assert judged(x, x + np.eye(7)[6], precision).divergence.mismatch.index[1] == 6


def with_cells(value, share):
    x = NORMAL.copy()
    x[: int(share * len(x))] = value
    return x


UNEVEN = {
    "one cell of 1e6": with_cells(1e6 + 0.5, 0.005),
    "mostly masked": with_cells(-1e9, 0.9),
    "mostly large": with_cells(1e6 * NORMAL[:160, ::-1], 0.8),
    "every size": 10 ** np.random.default_rng(1).uniform(-6, 9, (200, 6)),
    "a tiny column": NORMAL * [1e9, 1, 1e-6, 1, 1e3, 1],
}


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-3), ("bfloat16", 0.01)])
@pytest.mark.parametrize("name", UNEVEN)
def test_a_large_neighbour_hides_no_error(name, precision, error):
    x = UNEVEN[name].astype("f4")
    row = int(np.argsort(np.abs(x[:, 2]))[5])
    fed = x.copy()
    fed[row, 2] *= 1 + error
    assert judged(x, x, precision) is None
    assert judged(x, fed, precision).divergence.mismatch.index == (row, 2)


def standardized(raw):
    return (raw - raw.mean(0, float).astype(raw.dtype)) / raw.std(0, float).astype(raw.dtype)


def normalized(pixels):
    mean, spread = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], pixels.dtype)
    return (pixels / 255 - mean) / spread


PIXELS = RANDOM.integers(256, size=(40, 16, 16, 3)).astype(float)
PREPARED = {
    "standardized": (standardized, 50 + 10 * RANDOM.normal(size=(5000, 8))),
    "years": (standardized, RANDOM.integers(1990, 2021, (300, 4)).astype(float)),
    "with an outlier": (standardized, UNEVEN["one cell of 1e6"]),
    "two values": (standardized, np.tile([[0.1], [0.7]], (2, 3))),
    "skewed": (standardized, RANDOM.lognormal(0, 2, (2000, 8))),
    "mostly zero": (standardized, RANDOM.random((2000, 8)) * (RANDOM.random((2000, 8)) < 0.02)),
    "from 0 to 1": (lambda x: (x - x.min(0)) / np.ptp(x, axis=0), 5 + RANDOM.random((2000, 8))),
    "images": (normalized, PIXELS),
    "one image": (normalized, 255 * RANDOM.random((1, 64, 64, 3))),
    "centred only": (lambda x: x - x.dtype.type(123.68), PIXELS[:2]),
    "from -1 to 1": (lambda x: x * x.dtype.type(2 / 255) - 1, PIXELS[:3]),
}


@pytest.mark.parametrize("precision", ["float32", *HALVES])
@pytest.mark.parametrize("name", PREPARED)
def test_preparing_in_float32_and_casting_is_no_fault(name, precision):
    prepare, raw = PREPARED[name]
    fed = prepare(raw.astype("f4")).astype(HALVES.get(precision, "f4")).astype("f4")
    assert judged(prepare(raw), fed[::-1], precision) is None


def test_the_other_divisor_of_a_deviation_shows_in_20_000_rows():
    raw = np.random.default_rng(0).normal(size=(20_000, 4))
    assert judged(standardized(raw), (raw - raw.mean(0)) / raw.std(0, ddof=1))


def test_a_row_like_none_of_the_data_gets_no_reference_value():
    found = judged(NORMAL[:100], np.vstack([NORMAL[:3], NORMAL[100:]]))
    assert found.divergence.mismatch is None
    assert "Row 3 of the batch is like no row of the data" in found.cause.summary


def test_the_index_is_within_the_input_that_differs():
    data = {"ids": np.arange(60).reshape(10, 6), "image": NORMAL[:20].reshape(10, 3, 4)}
    fed = {name: values[[9, 4, 2]] for name, values in data.items()}
    fed["image"][1, 2, 3] = 7
    found = judged(data, fed)
    mismatch = found.divergence.mismatch
    assert (mismatch.index, mismatch.expected) == ((1, 2, 3), data["image"][4, 2, 3])
    assert "the data's row 4, and differs in x/image" in found.cause.summary


def test_scaled_integers_are_named():
    pixels = PIXELS.reshape(40, -1).astype("uint8")
    assert judged(pixels, pixels / np.float32(255)).cause.id == "data-scaled"


def test_rows_that_are_not_there_cost_only_a_few_searches(monkeypatch):
    searches, search = [], Rows._search
    monkeypatch.setattr(Rows, "_search", lambda *given: searches.append(1) or search(*given))
    assert judged(*np.random.default_rng(0).normal(size=(2, 4000, 5))).cause.id == "unknown"
    assert len(searches) < 40
