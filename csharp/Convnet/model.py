"""Trains and saves the Keras model that Program.cs is a port of."""

import keras
import numpy as np
from keras import layers

# Noisy stripes, which lie flat or stand upright.
rng = np.random.default_rng(0)
labels = rng.integers(2, size=256)
rows, columns = np.indices((16, 16))
stripes = np.sin(np.where(labels[:, None, None], rows, columns))[..., None]
images = 0.5 + 0.3 * stripes + rng.normal(0, 0.1, (256, 16, 16, 3))

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((16, 16, 3)),
        layers.Conv2D(8, 3, name="stem"),
        layers.BatchNormalization(momentum=0.8, name="stem_bn"),
        layers.ReLU(name="stem_relu"),
        layers.MaxPooling2D(name="pool"),
        layers.Conv2D(4, 3, activation="relu", name="conv"),
        layers.Flatten(name="flatten"),
        layers.Dense(2, name="logits"),
    ]
)
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(images, labels, epochs=3, verbose=0)
model.save("model.keras")
