"""Models that learn to reproduce their input, and so have no targets."""

from typing import Any

from numpy.random import Generator

from benchmarks.models import synthetic
from benchmarks.models.entry import Optimizer, in_zoo
from benchmarks.models.framework import keras, layers, layers_of, ops, tf
from benchmarks.models.synthetic import Batch


def _images(rng: Generator) -> Batch:
    return Batch(synthetic.strokes(rng, rng.integers(10, size=16)))


class Sampling(layers.Layer):  # type: ignore[misc]
    """Draws from a normal distribution, given its mean and the logarithm of its variance."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name)
        self.seeds = keras.random.SeedGenerator()

    def call(self, moments: list[Any]) -> Any:
        return self.shift(keras.random.normal(ops.shape(moments[0]), seed=self.seeds), moments)

    @staticmethod
    def shift(noise: Any, moments: list[Any]) -> Any:
        mean, log_variance = moments
        return mean + ops.exp(log_variance / 2) * noise


def random_layers(model: Any) -> list[Any]:
    found = layers_of(model, Sampling | layers.Dropout)
    return [layer for layer in found if isinstance(layer, Sampling) or layer.rate > 0]


class VariationalAutoencoder(keras.Model):  # type: ignore[misc]
    """It has no `call` and is compiled with no loss: only its `train_step` says how it trains."""

    def __init__(self, encoder: Any, decoder: Any) -> None:
        super().__init__(name="vae")
        self.encoder, self.decoder = encoder, decoder
        self.mean_loss = keras.metrics.Mean(name="loss")

    @property
    def metrics(self) -> list[Any]:
        return [self.mean_loss]

    def negative_elbo(self, images: Any) -> Any:
        mean, log_variance, code = self.encoder(images)
        mismatch = keras.losses.binary_crossentropy(images, self.decoder(code))
        divergence = (ops.square(mean) + ops.exp(log_variance) - log_variance - 1) / 2
        return ops.mean(ops.sum(mismatch, axis=(1, 2)) + ops.sum(divergence, axis=1))

    def train_step(self, data: Any) -> dict[str, Any]:
        images, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            loss = self.negative_elbo(images)
        variables = self.trainable_weights
        self.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        self.mean_loss.update_state(loss)
        return {"loss": self.mean_loss.result()}


@in_zoo(
    _images,
    Optimizer("Adam", 1e-3),
    compile_arguments=dict,
    loss=lambda model, inputs, targets: model.negative_elbo(inputs),
)
def vae() -> Any:
    x = image = keras.Input((28, 28, 1))
    for number, filters in enumerate((16, 32), 1):
        x = layers.Conv2D(filters, 3, 2, "same", activation="relu", name=f"down{number}")(x)
    x = layers.Dense(16, "relu", name="summary")(layers.Flatten()(x))
    moments = [layers.Dense(4, name=name)(x) for name in ("mean", "log_variance")]
    encoder = keras.Model(image, [*moments, Sampling(name="sampling")(moments)], name="encoder")
    code = keras.Input((4,))
    x = layers.Reshape((7, 7, 32))(layers.Dense(7 * 7 * 32, "relu", name="expand")(code))
    for number, filters in enumerate((32, 16), 1):
        x = layers.Conv2DTranspose(filters, 3, 2, "same", activation="relu", name=f"up{number}")(x)
    x = layers.Conv2D(1, 3, padding="same", activation="sigmoid", name="pixels")(x)
    return VariationalAutoencoder(encoder, keras.Model(code, x, name="decoder"))


class ReconstructionLoss(layers.Layer):  # type: ignore[misc]
    def call(self, original: Any, rebuilt: Any) -> Any:
        self.add_loss(ops.mean(ops.square(rebuilt - original)))
        return rebuilt


@in_zoo(_images, Optimizer("Lion", 3e-4), compile_arguments=dict)
def add_loss_autoencoder() -> Any:
    image = keras.Input((28, 28, 1))
    x = layers.Conv2D(16, 3, padding="same", activation="relu", name="encode")(image)
    x = layers.Resizing(14, 14)(x)
    sparsity = keras.regularizers.L1(1e-5)
    x = layers.Conv2D(4, 3, 2, "same", activity_regularizer=sparsity, name="code")(x)
    for number in (1, 2):
        x = layers.UpSampling2D(interpolation="bilinear")(x)
        x = layers.Conv2D(16, 3, padding="same", activation="elu", name=f"decode{number}")(x)
    x = layers.Conv2D(1, 3, padding="same", bias_initializer="random_normal", name="pixels")(x)
    return keras.Model(image, ReconstructionLoss(name="error")(image, x), name="autoencoder")
