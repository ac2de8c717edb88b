"""The PyTorch port's layers for sequences."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F

if TYPE_CHECKING:
    from benchmarks.layers.port import Port


def _mask(port: "Port", layer: Any) -> Tensor | None:
    return None if port.faults.get(layer) == "unmasked" else port.mask


def _embedding(port: "Port", layer: Any, x: Tensor, _: Any = None) -> Tensor:
    return port.note(layer, F.embedding(x.long(), port.weight(layer, layer.embeddings)))


def _positional(port: "Port", layer: Any, x: Tensor, _: Any) -> Tensor:
    places = port.weight(layer.places, layer.places.embeddings)
    return port.note(layer, _embedding(port, layer.words, x) + places)


def _attention(
    port: "Port", layer: Any, x: Tensor, _: Any = None, *, queries: bool = True
) -> Tensor:
    """With `queries`, padded positions attend to nothing, as in Keras's masked layer."""

    def project(dense: Any, values: Tensor) -> Tensor:
        bias = port.weight(layer, dense.bias).flatten()
        return F.linear(values, port.weight(layer, dense.kernel).reshape(-1, len(bias)).T, bias)

    parts = (project(dense, x) for dense in (layer.query_dense, layer.key_dense, layer.value_dense))
    q, k, v = (part.unflatten(-1, (layer.num_heads, -1)).transpose(1, 2) for part in parts)
    scale = {"unscaled": 1.0, "width": int(x.shape[-1]) ** -0.5}
    scores = q @ k.transpose(-1, -2) * scale.get(str(port.faults.get(layer)), layer.key_dim**-0.5)
    if (mask := _mask(port, layer)) is not None:
        scores = scores.masked_fill(~mask[:, None, None], -torch.inf)
    weights = scores.softmax(-2 if port.faults.get(layer) == "axis" else -1).nan_to_num()
    weights = weights * mask[:, None, :, None] if queries and mask is not None else weights
    return port.note(layer, project(layer.output_dense, (weights @ v).transpose(1, 2).flatten(2)))


def _encoder(port: "Port", layer: Any, x: Tensor, _: Any) -> Tensor:
    attended = port.dropout(
        layer.attention_dropout, _attention(port, layer.attention, x, queries=False)
    )
    x = port.layer_norm(layer.attention_norm, x + attended)
    mixed = port.dense(layer.project, port.dense(layer.expand, x))
    return port.layer_norm(layer.dense_norm, x + port.dropout(layer.dense_dropout, mixed))


def _average(port: "Port", layer: Any, x: Tensor, _: Any) -> Tensor:
    mask = _mask(port, layer)
    mean = x.mean(1) if mask is None else (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    return port.note(layer, mean)


def _steps(port: "Port", owner: Any, layer: Any, x: Tensor, state: Any) -> list[Tensor]:
    """The sequence, and the last h and c."""
    # Keras hands no mask to a layer that is given its initial state.
    cell, fault, mask = layer.cell, port.faults.get(owner), None if state else _mask(port, owner)
    kernel, recurrent, bias = (port.weight(owner, weight) for weight in cell.weights)
    gate: Any = F.hardsigmoid if fault == "hard" else torch.sigmoid
    h, c = state or torch.zeros(2, int(x.shape[0]), cell.units)
    sequence, y = [], torch.zeros_like(h)
    for step in range(int(x.shape[1]))[:: -1 if layer.go_backwards else 1]:
        if bias.ndim == 1:
            i, f, g, o = (x[:, step] @ kernel + h @ recurrent + bias).chunk(4, -1)
            o, f, g = (f, g, o) if fault == "gates" else (o, f, g)
            next_c = gate(f) * c + gate(i) * g.tanh()
            next_h = gate(o) * next_c.tanh()
        else:
            own = (x[:, step] @ kernel + bias[0]).chunk(3, -1)
            carried = (h @ recurrent + bias[1]).chunk(3, -1)
            z, r = gate(own[0] + carried[0]), gate(own[1] + carried[1])
            z, r = (r, z) if fault == "gates" else (z, r)
            before = (r * h) @ recurrent.chunk(3, -1)[2] + bias[1].chunk(3)[2]
            fresh = (own[2] + (before if fault == "reset" else r * carried[2])).tanh()
            next_c, next_h = c, z * h + (1 - z) * fresh
        if mask is not None:
            shown = mask[:, step, None]
            y = next_h.where(shown, y * float(not layer.zero_output_for_mask))
            next_h, next_c = next_h.where(shown, h), next_c.where(shown, c)
        h, c = next_h, next_c
        sequence.append(h if mask is None else y)
    return [torch.stack(sequence), h, c]


def _recurrent(port: "Port", layer: Any, x: Tensor, state: Any) -> Any:
    sequence, h, c = _steps(port, layer, layer, x, state)
    if layer.return_sequences:  # It is recorded time first.
        return port.note(layer, sequence).transpose(0, 1)
    if layer.return_state:
        return [h, port.note(layer, h), port.note(layer, c)]
    return port.note(layer, h)


def _both_ways(port: "Port", layer: Any, x: Tensor, _: Any) -> Tensor:
    ways = (layer.forward_layer, layer.backward_layer)
    return port.note(layer, torch.cat([_steps(port, layer, way, x, None)[1] for way in ways], -1))


LAYERS = {
    "Embedding": _embedding,
    "PositionalEmbedding": _positional,
    "MultiHeadAttention": _attention,
    "EncoderBlock": _encoder,
    "GlobalAveragePooling1D": _average,
    "LSTM": _recurrent,
    "GRU": _recurrent,
    "Bidirectional": _both_ways,
}
