"""The references in Keras, channels last and with its own layouts, perhaps with one mistake."""

from typing import Any

import numpy as np

from benchmarks.models.framework import keras, layers, ops
from benchmarks.models.pytorch import HEADS, LENGTH, WIDTH, WORDS
from interop.base.arrays import Array


class UnbiasedNorm(layers.BatchNormalization):  # type: ignore[misc]
    """Moves its variance towards the batch's with n − 1, as PyTorch does."""

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        outputs = super().call(inputs, training, mask)
        if training:
            variance = ops.var(ops.cast(inputs, "float32"), (0, 1, 2))
            others = int(np.prod(inputs.shape[:3])) - 1
            self.moving_variance.assign_add((1 - self.momentum) * variance / others)
        return outputs


class Builder:
    """Each layer gets the weights of the PyTorch module that it is named after."""

    def __init__(self, reference: Any, mistake: str) -> None:
        self._state = {name: weight.numpy() for name, weight in reference.state_dict().items()}
        self._mistake = mistake

    def has(self, mistake: str) -> bool:
        return self._mistake == mistake

    def _own(self, module: str, *parts: str) -> list[Array]:
        return [self._state[key] for part in parts if (key := f"{module}.{part}") in self._state]

    def _applied(self, layer: Any, weights: list[Array], *inputs: Any, **options: Any) -> Any:
        outputs = layer(*inputs, **options)
        layer.set_weights(weights)
        return outputs

    def _conv(self, module: str, x: Any, stride: int = 1, pad: int = 0, **options: Any) -> Any:
        kernel, *bias = self._own(module, "weight", "bias")
        same = pad and (stride == 1 or self.has("same padding"))
        x = layers.ZeroPadding2D(pad)(x) if pad and not same else x
        options |= {"padding": "same" if same else "valid", "use_bias": bool(bias)}
        layer = layers.Conv2D(len(kernel), kernel.shape[2:], stride, name=_name(module), **options)
        return self._applied(layer, [kernel.transpose(2, 3, 1, 0), *bias], x)

    def _dense(self, module: str, x: Any, activation: Any = None, rows: Any = ...) -> Any:
        kernel, bias = self._own(module, "weight", "bias")
        layer = layers.Dense(len(kernel), activation, name=_name(module))
        return self._applied(layer, [kernel.T[rows], bias], x)

    def _batch_norm(self, module: str, x: Any) -> Any:
        kind = layers.BatchNormalization if self.has("biased variance") else UnbiasedNorm
        momentum = 0.99 if self.has("Keras's momentum") else 0.9
        layer = kind(momentum=momentum, epsilon=self._epsilon(module), name=_name(module))
        return self._applied(
            layer, self._own(module, "weight", "bias", "running_mean", "running_var"), x
        )

    def _layer_norm(self, module: str, x: Any) -> Any:
        layer = layers.LayerNormalization(epsilon=self._epsilon(module), name=_name(module))
        return self._applied(layer, self._own(module, "weight", "bias"), x)

    def _epsilon(self, module: str) -> float:
        return 1e-3 if self.has(f"Keras's ε in {module}") else 1e-5

    def _embedding(self, module: str, ids: Any) -> tuple[Any, Any]:
        (table,) = self._own(module, "weight")
        layer = layers.Embedding(*table.shape, name=_name(module))
        return self._applied(layer, [table], ids), layer

    def lenet(self) -> Any:
        x = inputs = keras.Input((12, 12, 1))
        x = layers.MaxPool2D()(self._conv("conv1", x, activation="relu"))
        x = self._conv("conv2", x, activation="linear" if self.has("no relu") else "relu")
        rows = np.arange(54).reshape(6, 9).T.ravel()
        x = self._dense("fc1", layers.Flatten()(x), "tanh", ... if self.has("rows kept") else rows)
        return keras.Model(inputs, self._dense("fc2", x))

    def resnet(self) -> Any:
        inputs = keras.Input((8, 8, 3))
        x = layers.ReLU()(self._batch_norm("bn1", self._conv("conv1", inputs, pad=1)))
        for block, stride in ("layer1", 1), ("layer2", 2):
            y = self._batch_norm(f"{block}.bn1", self._conv(f"{block}.conv1", x, stride, 1))
            y = self._conv(f"{block}.conv2", layers.ReLU()(y), pad=1)
            y = self._batch_norm(f"{block}.bn2", y)
            if stride > 1:
                x = self._conv(f"{block}.downsample.0", x, stride)
                x = self._batch_norm(f"{block}.downsample.1", x)
            x = layers.ReLU()(layers.Add()([y, x]))
        return keras.Model(inputs, self._dense("fc", layers.GlobalAveragePooling2D()(x)))

    def gpt(self) -> Any:
        ids = keras.Input((LENGTH,), dtype="int32")
        x, words = self._embedding("wte", ids)
        places = layers.Lambda(lambda ids: 0 * ids + ops.arange(LENGTH), dtype="int32")(ids)
        x = layers.Add()([x, self._embedding("wpe", places)[0]])
        for block in ("h.0", "h.1"):
            y = self._dense(f"{block}.c_attn", self._layer_norm(f"{block}.ln_1", x))
            y = layers.Lambda(self._attend, arguments={"last": block == "h.1"})(y)
            x = layers.Add()([x, self._dense(f"{block}.c_proj", y)])
            y = self._dense(f"{block}.c_fc", self._layer_norm(f"{block}.ln_2", x))
            exact = self.has("exact GELU") and block == "h.0"
            y = layers.Activation(lambda z, exact=exact: ops.gelu(z, not exact))(y)
            x = layers.Add()([x, self._dense(f"{block}.c_out", y)])
        head = layers.Lambda(
            lambda z: z @ ops.transpose(ops.cast(words.embeddings, z.dtype)), (LENGTH, WORDS)
        )
        return keras.Model(ids, head(self._layer_norm("ln_f", x)))

    def _attend(self, packed: Any, last: bool) -> Any:
        q, k, v = ops.unstack(ops.reshape(packed, (-1, LENGTH, 3, HEADS, WIDTH // HEADS)), axis=2)
        scores = ops.einsum("bqhd,bkhd->bhqk", q, k)
        scores *= 1 if last and self.has("unscaled") else (WIDTH // HEADS) ** -0.5
        if not (last and self.has("no mask")):
            scores = ops.where(np.tri(LENGTH, dtype=bool), scores, ops.cast(-1e4, scores.dtype))
        mixed = ops.einsum("bhqk,bkhd->bqhd", ops.softmax(scores), v)
        return ops.reshape(mixed, (-1, LENGTH, WIDTH))

    def encoder(self) -> Any:
        ids = keras.Input((LENGTH,), dtype="int32")
        x, depth = self._embedding("embed", ids)[0], WIDTH // HEADS
        parts = "in_proj_weight", "in_proj_bias", "out_proj.weight", "out_proj.bias"
        kernels, biases, last, offset = self._own("layer.self_attn", *parts)
        weights = []
        for kernel, bias in zip(np.split(kernels, 3), np.split(biases, 3), strict=True):
            weights += [kernel.T.reshape(WIDTH, HEADS, depth), bias.reshape(HEADS, depth)]
        weights += [last.T.reshape(HEADS, depth, WIDTH), offset]
        mask = None if self.has("no mask") else ops.expand_dims(ops.not_equal(ids, 0), 1)
        attention = layers.MultiHeadAttention(HEADS, depth, name="self_attn")
        y = self._applied(attention, weights, x, x, attention_mask=mask)
        x = self._layer_norm("layer.norm1", layers.Add()([x, y]))
        y = self._dense("layer.linear1", x, "relu" if self.has("relu") else "gelu")
        x = self._layer_norm("layer.norm2", layers.Add()([x, self._dense("layer.linear2", y)]))
        return keras.Model(ids, self._dense("head", x[:, 0]))

    def gru(self) -> Any:
        ids = keras.Input((LENGTH,), dtype="int32")
        order = np.arange(21).reshape(3, 7)[[1, 0, 2]].ravel()
        parts = "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"
        kernel, recurrent, *biases = (weight[order].T for weight in self._own("gru", *parts))
        gate = "hard_sigmoid" if self.has("hard sigmoid") else "sigmoid"
        layer = layers.GRU(7, recurrent_activation=gate, return_sequences=True, name="gru")
        weights = [kernel, recurrent, np.stack(biases)]
        x = self._applied(layer, weights, self._embedding("embed", ids)[0])
        return keras.Model(ids, self._dense("head", x[:, -1]))

    def autoencoder(self) -> Any:
        inputs = keras.Input((8, 8, 3))
        norm = layers.GroupNormalization(2, epsilon=self._epsilon("1"))
        x = self._applied(norm, self._own("1", "weight", "bias"), self._conv("0", inputs, pad=1))
        x = layers.AveragePooling2D(2)(layers.Activation("silu")(x))
        x = layers.UpSampling2D(interpolation="nearest" if self.has("nearest") else "bilinear")(x)
        return keras.Model(inputs, self._conv("5", x))


def _name(module: str) -> str:
    return f"layer_{module}" if module.isdigit() else module.replace(".", "_")
