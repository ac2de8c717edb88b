"""Weight decay, and an L2 penalty in its place on either side."""

import keras
import pytest
from torch import nn, optim

import interop
from tests.torch.training import assert_equivalent, classes, found, mlp, parts, train

DECAY = 0.01


def penalized(factor, only=""):
    def loss(model, x, y):
        squares = sum(w.square().sum() for n, w in model.named_parameters() if n.endswith(only))
        return nn.functional.cross_entropy(model(x), y) + factor * squares

    return loss


def side(kind, *, decay=0.0, loss=None, rate=0.05, **settings):
    return parts(mlp, lambda it: kind(it.parameters(), rate, weight_decay=decay, **settings), loss)


def checked(folder, port, reference, **options):
    return interop.check(train(folder, port, **options), **reference)


@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("kind", "settings"), [(optim.SGD, {"momentum": 0.9}), (optim.Adam, {}), (optim.Adagrad, {})]
)
def test_a_penalty_for_coupled_decay_is_no_fault(kind, settings, reverse, gradients, tmp_path):
    sides = [side(kind, loss=penalized(DECAY / 2), **settings), side(kind, decay=DECAY, **settings)]
    verdict = checked(tmp_path, *sides[:: -1 if reverse else 1], gradients=gradients)
    assert_equivalent(verdict)
    assert any("trains alike" in note for note in verdict.notes)


def test_decay_that_is_added_to_the_recorded_gradients(tmp_path):
    def decay(model):
        for weight in model.parameters():
            weight.grad += DECAY * weight.detach()

    reference = side(optim.SGD, decay=DECAY)
    assert_equivalent(checked(tmp_path, side(optim.SGD), reference, before_step=decay))


PENALTY = {"loss": penalized(DECAY / 2)}
WRONG = {
    "twice the penalty": (optim.SGD, {"loss": penalized(DECAY)}, {"decay": DECAY}, "adds 0.01 "),
    "0.1% more": (optim.SGD, {"loss": penalized(0.005005)}, {"decay": DECAY}, "adds 0.005005"),
    "on kernels only": (
        optim.SGD,
        {"loss": penalized(DECAY / 2, "weight")},
        {"decay": DECAY},
        "kernels only",
    ),
    "both": (optim.SGD, PENALTY | {"decay": DECAY}, {"decay": DECAY}, "by 0.01"),
    "for AdamW's": (optim.AdamW, PENALTY, {"decay": DECAY}, "no penalty trains alike"),
    "AdamW's for it": (optim.AdamW, {"decay": DECAY}, PENALTY, "through the gradient"),
    "half the decay": (optim.SGD, {"decay": DECAY / 2}, PENALTY, "by 0.005"),
    "1% more decay": (optim.SGD, {"decay": 0.0101}, PENALTY, "by 0.0101"),
}


@pytest.mark.parametrize("name", WRONG)
def test_what_does_not_train_alike_is_named(name, tmp_path):
    kind, port, reference, words = WRONG[name]
    verdict = checked(tmp_path, side(kind, **port), side(kind, **reference), steps=4)
    assert found(verdict)[1] == "weight-decay-differs", str(verdict)
    assert words in verdict.finding.cause.summary


@pytest.mark.parametrize("settings", [{}, {"eps": 1e-4}])
def test_neither_penalty_nor_decay(settings, tmp_path):
    port, reference = side(optim.Adam, rate=0.2, **settings), side(optim.Adam, rate=0.2, **PENALTY)
    verdict = checked(tmp_path, port, reference, steps=6)
    assert found(verdict) == ("loss", "regularizer-missing")


def test_decay_too_slight_to_see_is_not_taken_on_trust(tmp_path):
    reference = side(optim.SGD, loss=penalized(1e-5), rate=0.001)
    verdict = checked(tmp_path, side(optim.SGD, rate=0.001), reference)
    assert verdict.outcome == "inconclusive"
    assert "too small to show whether it has weight decay" in verdict.summary


def test_a_clipped_penalty_is_not_decay(tmp_path):
    def clip(model):
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)

    reference = side(optim.SGD, decay=DECAY)
    reference["optimizer"].register_step_pre_hook(lambda *_: clip(reference["model"]))
    verdict = checked(tmp_path, side(optim.SGD, **PENALTY), reference, before_step=clip)
    assert verdict.outcome == "diverged"


def test_another_fault_beside_the_penalty_is_named(tmp_path):
    port = side(optim.SGD, rate=0.04, **PENALTY)
    verdict = checked(tmp_path, port, side(optim.SGD, decay=DECAY))
    assert found(verdict) == ("update", "learning-rate-differs")


def keras_twin():
    l2 = keras.regularizers.L2(DECAY / 2)
    penalties = {"kernel_regularizer": l2, "bias_regularizer": l2}
    hidden = keras.layers.Dense(6, "tanh", name="hidden", **penalties)
    model = keras.Sequential([keras.Input((4,)), hidden, keras.layers.Dense(3, **penalties)])
    model.set_weights([it.detach().numpy().T for it in parts()["model"].parameters()])
    model.compile(
        keras.optimizers.SGD(0.05, momentum=0.9),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model


def test_keras_regularizers_against_pytorchs_decay_and_the_reverse(tmp_path):
    import tensorflow as tf

    model = keras_twin()
    with interop.Recorder(tmp_path / "keras") as recorder:
        for x, y in map(classes(8, 4), range(3)):
            with tf.GradientTape() as tape:
                loss = model.compute_loss(x, y, model(x))
            gradients = tape.gradient(loss, model.weights)
            names = [it.path for it in model.weights]
            weights = dict(zip(names, model.get_weights(), strict=True))
            recorder.step(x, y, weights, loss, dict(zip(names, gradients, strict=True)))
            model.optimizer.apply(gradients, model.weights)
    decaying = {"decay": DECAY, "momentum": 0.9}
    assert_equivalent(interop.check(tmp_path / "keras", **side(optim.SGD, **decaying)))
    run = train(tmp_path / "pytorch", side(optim.SGD, **decaying))
    assert_equivalent(interop.check(run, keras_twin()))


def in_groups(decays, kind=optim.AdamW, cycles=False):
    def make(model):
        weights = [[model[0].weight], [model[2].weight], [model[0].bias, model[2].bias]]
        groups = zip(weights, decays, strict=True)
        made = kind([{"params": it, "weight_decay": decay} for it, decay in groups], 0.01)
        return optim.lr_scheduler.OneCycleLR(made, 0.05, 10) if cycles else made

    return parts(mlp, make)


@pytest.mark.parametrize("settings", [{}, {"kind": optim.Adam}, {"cycles": True}])
@pytest.mark.parametrize(
    ("port", "reference", "words"),
    [
        ((0.1, 0.12, 0), (0.1, 0.1, 0), "2.weight by 0.12, the reference by 0.1"),
        ((0.12, 0.05, 0.01), (0.1, 0.05, 0.01), "0.weight by 0.12, the reference by 0.1"),
        ((0.1, 0.05, 0.02), (0.1, 0.05, 0), "0.bias and 2.bias by 0.02, the reference by 0"),
    ],
)
def test_the_decay_of_one_group_is_named(port, reference, words, settings, tmp_path):
    verdict = checked(tmp_path, in_groups(port, **settings), in_groups(reference, **settings))
    assert found(verdict) == ("update", "weight-decay-differs")
    assert words in verdict.finding.cause.summary
