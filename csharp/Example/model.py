"""Saves the Keras model that Program.cs is a port of, and its data."""

import keras
import numpy as np

# 64 points of a grid, in a scattered order. The label is 1 where both have the same sign.
cells = np.arange(64) * 37 % 64
x = (np.stack([cells % 8, cells // 8], axis=1) - 3.5) / 2
y = x.prod(axis=1, keepdims=True) > 0
np.savez("data.npz", x=x.astype("float32"), y=y.astype("float32"))

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((2,)),
        keras.layers.Dense(8, activation="tanh", name="hidden"),
        keras.layers.Dense(1, name="output"),
    ]
)
model.compile(keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
model.save("model.keras")
