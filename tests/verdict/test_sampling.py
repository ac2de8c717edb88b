"""Which orders of the data's rows are faults. No model is needed to tell."""

import numpy as np
import pytest

from interop.data.checks import AnyOrder
from interop.numerics.precision import FLOAT32
from interop.runs.steps import Steps


def dataset(kind, rows):
    random = np.random.default_rng(rows)
    x = random.normal(size=(rows, 3)).astype("f4")
    y = (random.random(rows) < 0.1).astype(int) + (np.arange(rows) == 7)
    if kind == "sorted by class":
        y = np.sort(y)
    if kind == "with duplicates":
        twins = random.integers(rows // 2, size=rows)
        x, y = x[twins], y[twins]
    if kind == "few different rows":
        x = (x > 0).astype("f4")
    return x, y


def judged(x, y, batches):
    check = AnyOrder(Steps(np.array([len(x)]), x, y, {}), FLOAT32, is_training=True)
    rows = np.concatenate(batches)
    check.add(0, Steps(np.array([len(batch) for batch in batches]), x[rows], y[rows], {}))
    return check.finding(reread=None, results=None)


def cut(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def passes(order, size, steps):
    batches = []
    while len(batches) < steps:
        batches += cut(order(), size)
    return batches[:steps]


def weighted(weights):
    def sample(random, y, size, steps):
        chances = weights(random, y)
        return list(random.choice(len(y), (steps, size), p=chances / chances.sum()))

    return sample


def through_a_buffer(random, y, size, steps):
    """As `dataset.repeat().shuffle(...)`, which blurs the ends of the passes."""
    buffer, rows = list(range(len(y) // 3)), []
    for following in range(len(buffer), len(buffer) + size * steps):
        place = random.integers(len(buffer))
        rows.append(buffer[place] % len(y))
        buffer[place] = following
    return cut(np.array(rows), size)


def one_shuffle(random, y, size, steps):
    order = random.permutation(len(y))
    return passes(lambda: order, size, steps)


def shuffled_batches(random, y, size, steps):
    batches = cut(np.arange(len(y)), size)
    orders = np.concatenate([random.permutation(len(batches)) for _ in range(steps)])
    return [batches[number] for number in orders[:steps]]


HONEST = {
    "in order": lambda r, y, size, steps: passes(lambda: np.arange(len(y)), size, steps),
    "backwards": lambda r, y, size, steps: passes(lambda: np.arange(len(y))[::-1], size, steps),
    "wrapped round": lambda r, y, size, steps: cut(np.arange(size * steps) % len(y), size),
    "reshuffled": lambda r, y, size, steps: passes(lambda: r.permutation(len(y)), size, steps),
    "shuffled once": one_shuffle,
    "shuffled batches": shuffled_batches,
    "through a buffer": through_a_buffer,
    "with replacement": weighted(lambda r, y: np.ones(len(y))),
    "balanced": weighted(lambda r, y: 1 / np.bincount(y)[y]),
    "weighted at random": weighted(lambda r, y: r.random(len(y))),
    "later rows preferred": weighted(lambda r, y: np.linspace(1, 5, len(y))),
    "each batch anew": lambda r, y, size, steps: [
        r.permutation(len(y))[:size] for _ in range(steps)
    ],
    "random stretches": lambda r, y, size, steps: [
        start + np.arange(size) for start in r.integers(len(y) - size + 1, size=steps)
    ],
}
KINDS = ("plain", "sorted by class", "with duplicates", "few different rows")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_sampler_passes(name, kind):
    for seed, (rows, size, steps) in enumerate(
        [(200, 32, 6), (200, 32, 60), (1000, 32, 5), (1000, 8, 300), (30, 1, 100), (50, 4, 8)]
    ):
        x, y = dataset(kind, rows)
        assert judged(x, y, HONEST[name](np.random.default_rng(seed), y, size, steps)) is None


ORDER = np.random.default_rng(0).permutation(1000)
BATCH = np.arange(32)
# The rows of batch k; the steps that it takes to tell; the cause, and words from it.
WRONG = {
    "k:k+32": (lambda r, k: k + BATCH, 2, "data-repeated", "only 1 of its 32 rows"),
    "k:k+32, shuffled": (lambda r, k: ORDER[k + BATCH], 2, "data-repeated", "only 1 of its"),
    "k:k+32 in each pass": (lambda r, k: k % 31 + BATCH, 70, "data-repeated", "only 1 of its"),
    "half a batch on": (lambda r, k: 16 * k + BATCH, 3, "data-repeated", "only 16 of its"),
    "one row short": (lambda r, k: ORDER[31 * k + BATCH], 6, "data-repeated", "only 31 of its"),
    "always the first": (lambda r, k: BATCH, 2, "data-truncated", "32 of the 1000 rows"),
    "each twice": (lambda r, k: k // 2 * 32 + BATCH, 4, "data-repeated", "the same batch again"),
    "one row too far": (lambda r, k: 33 * k + BATCH, 3, "data-truncated", "33 rows apart"),
    "every other batch": (lambda r, k: 64 * k + BATCH, 3, "data-truncated", "64 rows apart"),
    "every other row": (lambda r, k: 64 * k + 2 * BATCH, 2, "data-truncated", "in every 2"),
    "first half": (lambda r, k: r.integers(500, size=32), 6, "data-truncated", "to 999"),
    "second half": (lambda r, k: r.integers(500, 1000, 32), 6, "data-truncated", "rows 0 to"),
    "even rows": (lambda r, k: 2 * r.integers(500, size=32), 8, "data-truncated", "in every 2"),
    "any twentieth": (lambda r, k: r.choice(ORDER[:50], 32), 6, "data-repeated", "too few"),
    "any half": (lambda r, k: r.choice(ORDER[:500], 32), 80, "data-repeated", "too few"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_order_is_named(name):
    batch, steps, cause, words = WRONG[name]
    random = np.random.default_rng(0)
    found = judged(*dataset("plain", 1000), [batch(random, step) for step in range(steps)])
    assert (found.divergence.stage, found.cause.id) == ("data", cause)
    assert words in found.cause.summary


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("name", list(WRONG)[:4] + list(WRONG)[5:9])
def test_equal_rows_and_sorted_classes_hide_no_wrong_stride(name, kind):
    batches = [WRONG[name][0](None, step) for step in range(6)]
    assert judged(*dataset(kind, 1000), batches).divergence.step == 1


# The places of the batch that starts at s, among 200 rows; the cause, and words from it.
AT_THE_END = {
    "a stale buffer": (lambda s: s + BATCH - 32 * (s + BATCH > 199), "data-repeated", "224 rows"),
    "the last 32 rows": (lambda s: min(s, 168) + BATCH, "data-repeated", "224 rows"),
    "a clamped index": (lambda s: np.minimum(s + BATCH, 199), "data-repeated", " 25 times"),
    "an end that is included": (lambda s: np.arange(200)[s : s + 33], "data-repeated", "the port"),
    "an end one too soon": (lambda s: np.arange(200)[s : s + 31], "data-truncated", "the port"),
}


@pytest.mark.parametrize("shuffles", [False, True])
@pytest.mark.parametrize("name", AT_THE_END)
def test_a_wrong_end_of_a_batch_or_a_pass_is_named(name, shuffles):
    (places, cause, words), random = AT_THE_END[name], np.random.default_rng(0)
    orders = (random.permutation(200) if shuffles else np.arange(200) for _ in range(4))
    batches = [order[places(start)] for order in orders for start in range(0, 200, 32)]
    found = judged(*dataset("plain", 200), batches).cause
    assert found.id == cause and words in found.summary


def test_a_class_that_is_never_drawn():
    x, y = dataset("plain", 1000)
    y = np.arange(1000) % 3 == 0
    batches = np.random.default_rng(0).choice(np.flatnonzero(~y), (12, 32))
    assert "never one with the targets of" in judged(x, y, list(batches)).cause.summary


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("first_batch", "first_row"), [(0, 0), (1, 0), (1, 1)])
@pytest.mark.parametrize("rows", [200, 5000])
def test_a_product_for_an_index(rows, first_batch, first_row, shuffled):
    order = np.random.default_rng(0).permutation(rows) if shuffled else np.arange(rows)
    batches = [order[(first_row + np.arange(32)) * (first_batch + k) % rows] for k in range(3)]
    cause = judged(*dataset("plain", rows), batches).cause
    assert cause.id == "data-repeated"
    assert "i × k" in cause.summary


def predicted(rows, batches):
    x, _ = dataset("plain", rows)
    check = AnyOrder(Steps(np.array([rows]), x, {}, {}), FLOAT32, is_training=False)
    for index, batch in enumerate(batches):
        check.add(index, Steps(np.array([len(batch)]), x[batch], {}, {}))
    return check.finding(reread=None, results=None)


@pytest.mark.parametrize("batches", [[[0] * 16], [[0] * 16] * 3, [[0] * 16, [16] * 16]])
def test_predictions_for_copies_of_one_row(batches):
    assert predicted(200, batches).cause.id == "data-repeated"


@pytest.mark.parametrize(
    ("rows", "batches"),
    [
        (1, [[0] * 16]),
        (200, [[0] * 16, [1] * 16]),
        (200, [[0, 1, 2] + [2] * 13]),
        (200, [list(range(16)), [16] * 16]),
        (200, [[7]] * 50),
        (200, [list(range(16))] * 3),
    ],
)
def test_predictions_may_fill_a_batch_with_copies_or_come_again(rows, batches):
    assert predicted(rows, batches) is None
