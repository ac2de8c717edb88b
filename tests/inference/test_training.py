"""In training too, every wrong layer is listed with its cause."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import interop
from tests.inference.support import IMAGES, convnet, first, wrong

LABELS = np.arange(4)


def compiled(**changes):
    model = convnet(**changes)
    model.compile(keras.optimizers.SGD(0.01), keras.losses.SparseCategoricalCrossentropy(True))
    return model


def train(folder, model, *, watched, predicts=None, averages=True, predictor=None, own=True):
    """`predicts` is the `training` flag of a last prediction, which may hold its `own` weights."""

    def weights(of=model, averages=averages):
        return {it.path: it.numpy() for it in (of.weights if averages else of.trainable_weights)}

    with interop.Recorder(folder) as recorder:
        if watched:
            recorder.watch(model)
        for step in range(3):
            x, before = np.roll(IMAGES, step, 1), weights()
            with tf.GradientTape() as tape:
                loss = model.loss(LABELS, model(x, training=True))
            gradients = tape.gradient(loss, model.trainable_weights)
            named = {it.path: g for it, g in zip(model.trainable_weights, gradients, strict=True)}
            recorder.step(x, LABELS, before, loss, named)
            model.optimizer.apply(gradients, model.trainable_weights)
        final = weights()
        if predicts is not None:
            predictor = predictor or model
            held = weights(predictor, averages=True) if own else None
            recorder.predict(IMAGES, predictor(IMAGES, training=predicts), weights=held)
        recorder.finish(final)
    return folder


def test_two_wrong_layers(tmp_path):
    port = compiled(stem_bn={"epsilon": 1e-5}, hidden={"activation": "tanh"})
    verdict = interop.check(train(tmp_path, port, watched=True), compiled())
    assert wrong(verdict) == [("stem_bn", "norm-epsilon-differs"), ("hidden", "activation-differs")]
    assert first(verdict) == ("layer", "stem_bn", "norm-epsilon-differs")


def test_a_layer_is_named_from_the_losses_alone(tmp_path):
    run = train(tmp_path, compiled(stem_bn={"epsilon": 1e-5}), watched=False)
    verdict = interop.check(run, compiled())
    assert first(verdict) == ("loss", None, "norm-epsilon-differs")
    assert wrong(verdict) == [("stem_bn", "norm-epsilon-differs")]


def test_inference_after_training_is_checked_from_the_trained_weights(tmp_path):
    verdict = interop.check(
        train(tmp_path / "a", compiled(), watched=True, predicts=False), compiled()
    )
    assert (verdict.outcome, verdict.checked_steps, verdict.checked_predictions) == (
        "equivalent",
        3,
        1,
    )
    verdict = interop.check(
        train(tmp_path / "b", compiled(), watched=True, predicts=True), compiled()
    )
    assert wrong(verdict) == [("stem_bn", "norm-mode-differs"), ("inner_bn", "norm-mode-differs")]


@pytest.mark.parametrize("own", [False, True])
def test_inference_with_the_untrained_model_diverges(tmp_path, own):
    run = train(tmp_path, compiled(), watched=False, predicts=False, predictor=convnet(), own=own)
    assert first(interop.check(run, compiled())) == ("weights", None, "prediction-weights-differ")


@pytest.mark.parametrize(("own", "outcome"), [(False, "inconclusive"), (True, "equivalent")])
def test_inference_needs_the_averages_that_training_moved(tmp_path, own, outcome):
    run = train(tmp_path, compiled(), watched=False, predicts=False, averages=False, own=own)
    assert interop.check(run, compiled()).outcome == outcome
