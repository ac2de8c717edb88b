"""Tiny mixtures of experts, their NumPy port, and the ways in which its router may be wrong."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax

from benchmarks.decoders.families import FAMILIES, HIDDEN, Family
from benchmarks.decoders.port import ACTIVATIONS, Part, Transformer
from interop.base.arrays import Array

EXPERTS, CHOSEN = 6, 2


@dataclass(frozen=True)
class Routing:
    count: int = CHOSEN
    normalizes: bool = True


@dataclass
class Mixture(Transformer):
    routing: dict[str, Routing] = field(default_factory=dict)
    """By block."""

    def feed_forward(self, block: Part, x: Array) -> Array:
        routing, weights = self.routing[block.name], block.weights
        shares = softmax(x @ weights["router"].T, axis=-1)
        shares *= shares >= np.sort(shares)[..., -routing.count, None]
        if routing.normalizes:
            shares /= shares.sum(-1, keepdims=True)
        gate, up = np.split(np.einsum("rpw,ehw->rpeh", x, weights["first"]), 2, -1)
        hidden = ACTIVATIONS[block.design.activation](gate) * up
        results = np.einsum("rpeh,ewh->rpew", hidden, weights["second"])
        return (shares[..., None] * results).sum(-2) * block.design.branch_factor


@dataclass(frozen=True, kw_only=True)
class Experts(Family):
    """A family with experts in the place of each feed-forward layer."""

    routing: Routing

    def port(self, model: Any, dtype: Any = np.float32) -> Mixture:
        dense = super().port(model, dtype)
        for block, layer in zip(dense.blocks, model.model.layers, strict=True):
            own = layer.mlp.state_dict()
            block.weights["router"] = own["gate.weight"].numpy().astype(dtype)
            block.weights["first"] = own["experts.gate_up_proj"].numpy().astype(dtype)
            block.weights["second"] = own["experts.down_proj"].numpy().astype(dtype)
        routing = {block.name: self.routing for block in dense.blocks}
        return Mixture(dense.around, dense.blocks, routing=routing)


def _routed(name: str, kind: str, routing: Routing, **config: Any) -> Experts:
    dense = FAMILIES[name].configured(num_experts_per_tok=CHOSEN, **config)
    stack = dense.names.blocks
    modules = {role: own for role, own in stack.modules.items() if not own.startswith("mlp.")}
    names = dense.names._replace(blocks=stack._replace(modules=modules))
    return Experts(kind, dense.config, dense.design, names, routing=routing)


MIXTURES = {
    "mixtral": _routed(
        "mistral", "MixtralForCausalLM", Routing(), num_local_experts=EXPERTS, rms_norm_eps=1e-6
    ),
    "qwen3-moe": _routed(
        "qwen3",
        "Qwen3MoeForCausalLM",
        Routing(normalizes=False),
        num_experts=EXPERTS,
        moe_intermediate_size=HIDDEN,
    ),
}

WITH_MIXTRAL = FAMILIES | {"mixtral": MIXTURES["mixtral"]}
"""The families that the benchmarks run."""
