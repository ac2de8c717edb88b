"""Ports that are right, but round otherwise than TensorFlow does."""

import itertools

import numpy as np
import pytest

import interop
from benchmarks.generated.unexplained import without_causes
from tests.models.training import (
    assert_equivalent,
    dense,
    each,
    found,
    layers,
    normal,
    record,
    regression,
    sequential,
    tf,
)


def two_layers(shape):
    body = [dense(16, "relu", "hidden"), dense(1)]
    return sequential(shape, *body, *[layers.GlobalAveragePooling1D] * (len(shape) > 1))


def port(folder, model, x, y, *, total=np.sum, crossed=(), nudge=1.0, where=(1, 1), gradients=True):
    """Two steps in NumPy. `crossed` are the units that have the other derivative at the first."""
    w = {it.path.split("/", 1)[1]: it.numpy() for it in model.weights}
    flat, rows = x.reshape(-1, x.shape[-1]), len(x)
    with interop.Recorder(folder) as recorder:
        for step in range(2):
            z = flat @ w["hidden/kernel"] + w["hidden/bias"]
            hidden, slope = np.maximum(z, 0), z > 0
            for unit in crossed * (step == 0):
                slope[unit] = (
                    float(flat[unit[0]].astype(float) @ w["hidden/kernel"][:, unit[1]]) <= 0
                )
            gap = (hidden @ w["out/kernel"] + w["out/bias"]).reshape(rows, -1).mean(1) - y[:, 0]
            above = np.repeat(2 * gap / len(flat), len(flat) // rows)[:, None]
            below = above @ w["out/kernel"].T * slope
            g = {
                "hidden/kernel": total(flat[:, :, None] * below[:, None], 0),
                "hidden/bias": total(below, 0),
                "out/kernel": total(hidden * above, 0)[:, None],
                "out/bias": total(above, 0),
            }
            g["hidden/kernel"][where] *= nudge
            recorder.step(x, y, w, np.mean(gap**2), g if gradients else None)
            w = {name: it - np.float32(0.01) * g[name] for name, it in w.items()}
        recorder.finish(w)
    return folder


def one_by_one(terms, axis):
    return np.cumsum(terms, axis)[-1]


def exactly(terms, axis):
    return terms.sum(axis, float).astype("f4")


def test_long_sums_of_equal_terms_may_be_added_one_by_one(tmp_path):
    x, y, model = normal(4, 4000, 3), normal(4, 1, seed=1), two_layers((4000, 3))
    x[:, :3000] = 0.3
    careful = interop.check(port(tmp_path / "a", model, x, y, total=exactly), model)
    plain = interop.check(port(tmp_path / "b", model, x, y, total=one_by_one), model)
    assert_equivalent(careful)
    assert_equivalent(plain)
    assert 10 * careful.resolution["gradient"] < plain.resolution["gradient"]


PRODUCTS = {
    "matmul": lambda x, kernel: tf.matmul(x, kernel),
    "matmul, turned": lambda x, kernel: tf.linalg.matrix_transpose(
        tf.matmul(kernel, x, transpose_a=True, transpose_b=True)
    ),
    "einsum": lambda x, kernel: tf.einsum("btc,cd->btd", x, kernel),
    "einsum, any rank": lambda x, kernel: tf.einsum("...c,cd->...d", x, kernel),
}


@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_a_long_sum_is_one_however_the_reference_writes_its_product(tmp_path, product):
    class Dense(layers.Dense):
        def call(self, x):
            return self.activation(product(x, self.kernel) + self.bias)

    body = [lambda: Dense(16, "relu", name="hidden"), lambda: Dense(1, name="out")]
    model = sequential((500, 3), *body, layers.GlobalAveragePooling1D)
    x, y = normal(32, 500, 3), normal(32, 1, seed=1)
    x[:, :400] = 0.3
    assert_equivalent(interop.check(port(tmp_path / "a", model, x, y, total=one_by_one), model))
    wrong = port(tmp_path / "b", model, x, y, total=exactly, nudge=1.0005)
    assert not interop.check(wrong, model).agrees


@pytest.mark.parametrize("pool", [(2, 2, "valid"), (3, 2, "same"), ((1, 2, 3), None, "valid")])
@pytest.mark.parametrize("ties", ["to the first", "to all"])
def test_a_3d_max_pool_may_treat_its_ties_either_way(tmp_path, pool, ties):
    torch = pytest.importorskip("torch")
    size, strides, padding = pool

    class FirstLargest(layers.MaxPool3D):
        """PyTorch's pool. With these sizes, `same` pads both ends alike."""

        def call(self, x):
            planes = torch.tensor(x.numpy()).movedim(-1, 1)
            _, at = torch.nn.functional.max_pool3d(
                planes, size, strides, int(padding == "same"), return_indices=True
            )
            flat = tf.reshape(tf.transpose(x, (0, 4, 1, 2, 3)), (*at.shape[:2], -1))
            return tf.transpose(tf.gather(flat, at.numpy(), batch_dims=2), (0, 2, 3, 4, 1))

        def compute_output_spec(self, x):
            return layers.MaxPool3D(*pool).compute_output_spec(x)

    def build(kind):
        body = [dense(2, "tanh", "hidden"), lambda: kind(*pool), layers.Flatten, dense(1)]
        return sequential((5, 7, 7, 1), *body)

    x, y = normal(4, 5, 7, 7, 1), normal(4, 1, seed=1)
    x[:, :3] = 0.3
    own = build(FirstLargest if ties == "to the first" else layers.MaxPool3D)

    def recorded(name, factor):
        with interop.Recorder(tmp_path / name) as recorder:
            weights = {it.path.split("/", 1)[1]: it for it in own.weights}
            with tf.GradientTape() as tape:  # Eager, which never gets oneDNN's pool.
                loss = tf.reduce_mean((own(tf.constant(x)) - y) ** 2)
            gradients = {k: it.numpy() for k, it in tape.gradient(loss, weights).items()}
            gradients["hidden/kernel"] *= factor
            before = {k: it.numpy() for k, it in weights.items()}
            recorder.step(x, y, before, loss, gradients)
            recorder.finish({k: it - np.float32(0.01) * gradients[k] for k, it in before.items()})
        return interop.check(tmp_path / name, build(layers.MaxPool3D))

    assert_equivalent(recorded("right", 1.0))
    assert found(recorded("wrong", 1.001))[1] == "gradient"


@pytest.mark.parametrize("where", [(1, 1), ...], ids=["one element", "a factor"])
def test_a_careful_port_does_not_get_the_wider_bound_for_a_fault(tmp_path, where):
    x, y, model = normal(4, 4000, 3), normal(4, 1, seed=1), two_layers((4000, 3))
    x[:, :3000] = 0.3
    run = port(tmp_path, model, x, y, total=exactly, nudge=1.0005, where=where)
    assert found(interop.check(run, model))[:3] == (0, "gradient", "hidden/kernel")


def slightly_larger(model, x, y):
    return 1.0001 * model.compute_loss(x, y, model(x))


def test_a_loss_that_is_a_ten_thousandth_off_is_not_taken_for_a_plain_loops(tmp_path):
    x, y, model = normal(4, 4000, 3), normal(4, 1, seed=1), two_layers((4000, 3))
    x[:, :3000] = 0.3
    run = record(tmp_path, two_layers((4000, 3)), [(x, y)], loss=slightly_larger)
    with without_causes():
        assert found(interop.check(run, model))[:2] == (0, "loss")


def test_a_plain_loop_is_tried_in_a_function_that_a_compiled_one_calls(tmp_path):
    @tf.function(jit_compile=True)
    def compiled(x):
        return tf.cond(x[0, 0, 0] > 0, lambda: tf.reduce_mean(x, 1), lambda: tf.reduce_sum(x, 1))

    def build():
        """Only beside a grouped convolution is a compiled function left as it is."""
        body = [lambda: layers.Conv1D(2, 1, groups=2), lambda: layers.Lambda(compiled, (2,))]
        return sequential((9, 2), *body, dense(1))

    run = record(tmp_path, build(), regression(1, (9, 2)), loss=slightly_larger)
    with without_causes():
        assert found(interop.check(run, build()))[:2] == (0, "loss")


def at_kinks(model, count):
    """A batch in which row n puts unit n % 16 within rounding of zero."""
    x, kernel = normal(64, 3), model.get_weights()[0].astype(float)
    units = [(row, row % 16) for row in range(count)]
    for row, unit in units:
        x[row] -= (x[row] @ kernel[:, unit]) * kernel[:, unit] / (kernel[:, unit] ** 2).sum()
    return x, units


@pytest.mark.parametrize("near", [1, 40])
def test_crossed_kinks_are_singled_out_so_that_the_bound_stays_tight(tmp_path, near):
    model = two_layers((3,))
    (x, units), y = at_kinks(model, near), normal(64, 1, seed=1)
    verdict = interop.check(port(tmp_path / "a", model, x, y, crossed=units[::8]), model)
    assert_equivalent(verdict)
    assert "kink" in verdict.warnings[0]
    assert not any("kink" in it for it in verdict.not_checked)
    assert verdict.resolution["gradient"] < 1e-4
    wrong = port(tmp_path / "b", model, x, y, crossed=units[::8], nudge=1.01)
    assert found(interop.check(wrong, model))[1] == "gradient"


def test_a_factor_on_one_gradient_is_named_beside_crossed_kinks(tmp_path):
    model = two_layers((3,))
    (x, units), y = at_kinks(model, 40), normal(64, 1, seed=1)
    run = port(tmp_path, model, x, y, crossed=units[::8], nudge=50, where=...)
    verdict = interop.check(run, model)
    assert found(verdict) == (0, "gradient", "hidden/kernel", "gradient-scaled")
    assert "is 50 times" in verdict.finding.cause.summary


def test_a_crossed_kink_is_allowed_without_gradients_too(tmp_path):
    model = two_layers((3,))
    (x, units), y = at_kinks(model, 1), normal(64, 1, seed=1)
    assert_equivalent(
        interop.check(port(tmp_path, model, x, y, crossed=units, gradients=False), model)
    )


def test_a_dead_unit_within_rounding_of_waking_may_add_next_to_nothing(tmp_path):
    def checked(name, below):
        """Unit 0 is dead in every row, and `below` zero in the first."""
        model, x, y = two_layers((3,)), -np.abs(normal(64, 3)), normal(64, 1, seed=1)
        kernel, *others = model.get_weights()
        kernel[:, 0], x[0] = 0.7, (0.3, 0.4, -0.7 - below)
        model.set_weights([kernel, *others])

        def total(terms, axis):
            sums = terms.sum(axis)
            if terms.shape == (64, 16) and (terms[:, 0] == 0).all() and next(calls) == 1:
                sums[0] = 1e-9  # Of `out/kernel`, at the first step.
            return sums

        calls = itertools.count()
        return interop.check(port(tmp_path / name, model, x, y, total=total), model)

    assert_equivalent(checked("near", 2e-7))
    assert found(checked("far", 1e-2))[:3] == (0, "gradient", "out/kernel")


def test_a_unit_that_wakes_among_dead_ones_wins_their_max_pool(tmp_path):
    def build():
        model = sequential((4, 2), dense(1, "relu"), lambda: layers.MaxPool1D(4), layers.Flatten)
        model.set_weights([np.ones((2, 1)), np.zeros(1)])
        return model

    def checked(name, below):
        """The port has the first row's last unit just above zero. The others there are dead."""
        x, y = np.abs(normal(8, 4, 2)), normal(8, 1, seed=1)
        x[0] *= -1
        x[0, 3] = 0.7, -0.7 - below
        lifted = x.copy()
        lifted[0, 3, 0] += 2 * below

        def loss(model, _, y):
            return model.compute_loss(x, y, model(lifted))

        with without_causes():
            return interop.check(record(tmp_path / name, build(), [(x, y)], loss=loss), build())

    assert_equivalent(checked("near", 6e-8))
    assert found(checked("far", 1e-5))[1] in ("loss", "gradient")


@pytest.mark.parametrize(
    ("second_weight", "factor", "expected"),
    [(1e12, 1, "step-unresolved"), (9e11, 1, "equivalent"), (9e11, 1.0001, "diverged")],
)
def test_huge_scores_may_tie_only_where_float32_makes_them_equal(
    tmp_path, second_weight, factor, expected
):
    def build():
        model = sequential((1,), dense(2, "softmax", "scores"), dense(1))
        model.layers[0].set_weights([np.array([[1e12, second_weight]]), np.array([1e4, 0.0])])
        return model

    batch = 1 + np.abs(normal(8, 1)), normal(8, 1, seed=1)
    run = record(tmp_path, build(), [batch], change=each(lambda gradient: factor * gradient))
    with without_causes():
        verdict = interop.check(run, build())
    assert (verdict.to_dict()["doubt"] or verdict.outcome) == expected
