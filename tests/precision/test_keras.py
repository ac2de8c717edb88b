"""Keras's mixed precision, against the same model in that or in float32."""

import numpy as np

import interop
from interop.frontends.keras_file import import_keras, named_weights
from interop.system.quiet_tensorflow import import_tensorflow

keras, tf = import_keras(), import_tensorflow()


def build(policy="float32", momentum=0.9):
    def dense(units, name, **options):
        start = keras.initializers.GlorotUniform(units)
        return keras.layers.Dense(units, kernel_initializer=start, name=name, **options)

    model = keras.Sequential(
        [
            keras.Input((6,)),
            dense(8, "hidden", use_bias=False, dtype=policy),
            keras.layers.BatchNormalization(momentum=momentum, name="norm", dtype=policy),
            keras.layers.Activation("tanh", dtype=policy),
            dense(3, "out", dtype=policy),
        ]
    )
    adam = keras.optimizers.Adam(keras.optimizers.schedules.ExponentialDecay(0.01, 1, 0.9))
    # The first steps overflow float16.
    optimizer = keras.optimizers.LossScaleOptimizer(adam, initial_scale=2.0**21)
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def train(folder, model, precision):
    weights, optimizer = named_weights(model), model.optimizer
    trained = {name: it for name, it in weights.items() if it.trainable}
    with interop.Recorder(folder, precision=precision) as recorder:
        for step in range(8):
            random = np.random.default_rng(step)
            x, y = random.normal(size=(16, 6)).astype("f4"), random.integers(3, size=16)
            before = {name: it.numpy() for name, it in weights.items()}
            with tf.GradientTape() as tape:
                loss = model.loss(y, model(x, training=True))
                scaled = optimizer.scale_loss(loss)
            slopes, scale = tape.gradient(scaled, trained), optimizer.scale_loss(1.0)
            recorder.step(x, y, before, loss, {name: it / scale for name, it in slopes.items()})
            optimizer.apply(list(slopes.values()), list(trained.values()))
        recorder.finish(weights)
    return folder


def test_float16_with_a_loss_scale_is_equivalent(tmp_path):
    reference = build("mixed_float16")
    verdict = interop.check(train(tmp_path, build("mixed_float16"), "float16"), reference)
    assert reference.layers[0].compute_dtype == "float16"
    assert (verdict.outcome, verdict.precision) == ("equivalent", "float16"), str(verdict)
    assert any("skipped on overflow" in it for it in verdict.not_checked)
    assert verdict.resolution["gradient"] > 1e-3


def test_moving_averages_stay_in_float32_and_are_checked_finely(tmp_path):
    verdict = interop.check(train(tmp_path, build("mixed_float16", 0.91), "float16"), build())
    assert verdict.finding.cause.id == "norm-momentum-differs", str(verdict)


def test_a_run_that_states_nothing_is_told_its_precision(tmp_path):
    run = train(tmp_path, build("mixed_bfloat16"), "float32")
    verdict = interop.check(run, build())
    assert (verdict.outcome, verdict.agrees_at) == ("diverged", "bfloat16"), str(verdict)
    assert interop.check(run, build(), precision="bfloat16").outcome == "inconclusive"
    assert "would be inconclusive, at bfloat16" in " ".join(str(verdict).split())


def test_a_reference_in_mixed_precision_is_computed_in_full(tmp_path):
    x = np.random.default_rng(0).normal(size=(4, 6)).astype("f4")
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(x, build()(x))
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        reference = build("mixed_bfloat16")
    finally:
        keras.config.set_dtype_policy("float32")
    assert interop.check(tmp_path, reference).outcome == "equivalent"
