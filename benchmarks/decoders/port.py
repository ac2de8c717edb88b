"""One transformer in NumPy, with switches. It shares no code with the check."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import erf, expit, softmax

from benchmarks.decoders.design import Design, Rope
from interop.base.arrays import Array, Tensors

ACTIVATIONS = {
    "silu": lambda x: x * expit(x),
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "tanh gelu": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
}
FARTHEST_BUCKET = 16
"""The distance at which T5's buckets of relative positions end."""


@dataclass
class Part:
    """A block, or what lies around the blocks. Its kernels have their inputs first."""

    name: str
    design: Design
    weights: Tensors

    def weight(self, name: str) -> Array | None:
        layer = name.removesuffix(".bias")
        first, second = self.design.swapped or (layer, layer)
        source = {first: second, second: first}.get(layer, layer)
        return self.weights.get(source + name.removeprefix(layer))

    def has(self, name: str) -> bool:
        return name in self.weights

    def project(self, name: str, x: Array) -> Array:
        y, bias = x @ self.weight(name), self.weight(f"{name}.bias")
        return y if bias is None else y + bias

    def normalize(self, name: str, x: Array) -> Array:
        """It changes nothing if the part has no normalization of that name."""
        scale, bias = self.weight(name), self.weight(f"{name}.bias")
        if scale is None:
            return x
        if self.design.centres:
            x = x - x.mean(-1, keepdims=True)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + self.design.epsilon)
        x = x * (scale + self.design.scale_offset)
        return x if bias is None else x + bias

    def plus(self, x: Array, name: str, term: Array) -> Array:
        return x if self.design.left_out == name else x + term


@dataclass
class Transformer:
    around: Part
    blocks: list[Part]
    encoder: list[Part] = field(default_factory=list)
    """The blocks whose result `blocks` attend to, if there are two stacks."""
    seen: Tensors = field(default_factory=dict)
    """The values of the last call in order, by names such as `block.0.self.scores`."""

    def __call__(self, inputs: Mapping[str, Array], start: int = 0) -> Array:
        """The logits, or the last states if it has no head. `start` is the first new position."""
        self.seen, around, design = {}, self.around, self.around.design
        ids, mask, memory = inputs["input_ids"], inputs.get("attention_mask"), None
        if self.encoder:
            memory = self._show("encoder.embeddings", around.weights["tokens"][ids])
            for block in self.encoder:
                memory = self._block(block, memory, 0, mask)
            memory = self._show("encoder.norm", around.normalize("encoder norm", memory))
            ids = inputs["decoder_input_ids"]
        x = self._show("embeddings", self._embed(ids, inputs.get("token_type_ids"), start))
        for block in self.blocks:
            x = self._block(block, x, start, mask, memory)
        if around.has("last norm"):
            x = self._show("norm", around.normalize("last norm", x))
        if not around.has("head"):
            return x
        logits = around.project("head", x) * design.logit_factor
        return self._show("logits", _capped(logits, design.logit_cap))

    def with_earlier(self, name: str, new: Array) -> Array:
        """The keys or values of all positions so far: [row, head, position, depth].

        It has no cache, so they are only the new ones. A subclass may keep them by `name`.
        """
        return new

    def block_outputs(self) -> Tensors:
        names = {block.name for block in (*self.encoder, *self.blocks)}
        return {name: values for name, values in self.seen.items() if name in names}

    def _show(self, name: str, values: Array) -> Array:
        self.seen[name] = values
        return values

    def _embed(self, ids: Array, types: Array | None, start: int) -> Array:
        around = self.around
        x = around.weights["tokens"][ids] * around.design.embedding_factor
        if types is not None:
            x = around.plus(x, "types", around.weights["types"][types])
        if around.has("positions"):
            positions = around.design.first_position + start + np.arange(ids.shape[1])
            x = around.plus(x, "positions", around.weights["positions"][positions])
        return around.normalize("first norm", x)

    def _block(
        self, block: Part, x: Array, start: int, mask: Array | None, memory: Array | None = None
    ) -> Array:
        """With a `memory`, the mask is the memory's."""
        for branch in ("self", "feed") if memory is None else ("self", "cross", "feed"):
            name, y = f"{block.name}.{branch}", x
            if not block.design.normalizes_sums:
                y = self._show(f"{name}.norm", block.normalize(f"{branch}.norm", x))
            if branch == "feed":
                y = self.feed_forward(block, y)
            elif branch == "cross":
                y = self._attend(block, branch, y, memory, start, mask)
            else:
                y = self._attend(block, branch, y, None, start, mask if memory is None else None)
            y = block.normalize(f"{branch}.late norm", self._show(f"{name}.output", y))
            x = self._show(f"{name}.sum", block.plus(y, f"{branch}.residual", x))
            if block.design.normalizes_sums:
                x = self._show(f"{name}.norm", block.normalize(f"{branch}.norm", x))
        return self._show(block.name, x)

    def feed_forward(self, block: Part, x: Array) -> Array:
        name, activate = f"{block.name}.feed", ACTIVATIONS[block.design.activation]
        up = self._show(f"{name}.up", block.project("feed.up", x))
        if block.has("feed.gate"):
            hidden = up * activate(self._show(f"{name}.gate", block.project("feed.gate", x)))
        else:
            hidden = activate(up)
        self._show(f"{name}.hidden", hidden)
        return block.project("feed.down", hidden) * block.design.branch_factor

    def _attend(
        self,
        block: Part,
        branch: str,
        x: Array,
        memory: Array | None,
        start: int,
        mask: Array | None,
    ) -> Array:
        name, design = f"{block.name}.{branch}", block.design

        def heads(role: str, source: Array) -> Array:
            projected = self._show(f"{name}.{role}", block.project(f"{branch}.{role}", source))
            return block.normalize(f"{branch}.{role} norm", _split(projected, design))

        source = x if memory is None else memory
        query, key, value = heads("query", x), heads("key", source), heads("value", source)
        positions = start + np.arange(x.shape[1])
        if rope := design.rope:
            query = _rotate(query, positions + rope.queries_ahead, rope)
            self._show(f"{name}.rotated_query", query)
            key = self._show(f"{name}.rotated_key", _rotate(key, positions, rope))
        if memory is None:
            key = self.with_earlier(f"{name}.key", key)
            value = self.with_earlier(f"{name}.value", value)
        key, value = (_shared(part, query.shape[1], design) for part in (key, value))
        scores = _capped(query @ key.swapaxes(2, 3) * design.score_scale, design.score_cap)
        self._show(f"{name}.scores", scores)
        if memory is None:
            scores = _by_distance(block, scores, np.arange(key.shape[2]) - positions[:, None])
        if mask is not None:
            scores = np.where(mask[:, None, None], scores, -np.inf)
        probabilities = self._show(f"{name}.probabilities", softmax(scores, axis=-1))
        merged = self._show(f"{name}.merged", _merge(probabilities @ value, design))
        return block.project(f"{branch}.out", merged)


def _capped(x: Array, cap: float | None) -> Array:
    return x if cap is None else np.tanh(x / cap) * cap


def _split(x: Array, design: Design) -> Array:
    rows, length, _ = x.shape
    if design.split == "untransposed":
        return x.reshape(rows, -1, length, design.depth)
    if design.split == "interleaved":
        return x.reshape(rows, length, design.depth, -1).transpose(0, 3, 1, 2)
    return x.reshape(rows, length, -1, design.depth).swapaxes(1, 2)


def _merge(heads: Array, design: Design) -> Array:
    order = {"untransposed": (0, 1, 2, 3), "interleaved": (0, 2, 3, 1)}
    rows, _, length, _ = heads.shape
    return heads.transpose(order.get(design.split, (0, 2, 1, 3))).reshape(rows, length, -1)


def _shared(heads: Array, count: int, design: Design) -> Array:
    each = count // heads.shape[1]
    return np.tile(heads, (1, each, 1, 1)) if design.tiles_shared_heads else heads.repeat(each, 1)


def _rotate(x: Array, positions: Array, rope: Rope) -> Array:
    count = int(x.shape[-1] * rope.share) // 2
    frequencies = rope.base ** (-np.arange(count) / count)
    kept = np.zeros(count)
    if rope.trained_length:
        kept = np.clip((rope.trained_length * frequencies / (2 * np.pi) - 1) / 3, 0, 1)
    frequencies *= kept + (1 - kept) / rope.slowdown
    angles = positions[:, None].astype(x.dtype) * frequencies.astype(x.dtype)
    first, second = np.arange(2 * count).reshape(2, count)
    if rope.pairs == "neighbours":
        first, second = np.arange(2 * count).reshape(count, 2).T
    y = x.copy()
    y[..., first] = x[..., first] * np.cos(angles) - x[..., second] * np.sin(angles)
    y[..., second] = x[..., first] * np.sin(angles) + x[..., second] * np.cos(angles)
    return y


def _by_distance(block: Part, scores: Array, ahead: Array) -> Array:
    """`ahead` is how far each key is ahead of each query."""
    design = block.design
    if block.has("distances"):
        table = block.weights["distances"]
        buckets = _buckets(
            -ahead if design.distances_reversed else ahead, len(table), design.causal
        )
        scores = block.plus(scores, "distances", table[buckets].transpose(2, 0, 1))
    if design.causal:
        scores = np.where(ahead > 0, -np.inf, scores)
    return np.where(-ahead >= design.window, -np.inf, scores) if design.window else scores


def _buckets(ahead: Array, count: int, causal: bool) -> Array:
    """Near distances have one each, and far ones share them on a logarithmic scale."""
    each_way = count if causal else count // 2
    distance, near = np.maximum(-ahead, 0) if causal else np.abs(ahead), each_way // 2
    share = np.log(np.maximum(distance, near) / near) / np.log(FARTHEST_BUCKET / near)
    far = np.minimum(near + (share * (each_way - near)).astype(int), each_way - 1)
    return np.where(distance < near, distance, far) + (0 if causal else each_way * (ahead > 0))
