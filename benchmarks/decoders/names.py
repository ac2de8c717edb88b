"""Where each family keeps the weights that the port reads."""

from collections.abc import Iterator
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Tensors

_TABLES = ("tokens", "types", "positions", "distances")


def read(state: Tensors, modules: dict[str, str], inputs_first: bool = False) -> Tensors:
    """`modules` has the model's module for each of the port's names."""
    weights = {}
    for name, module in modules.items():
        values = state[f"{module}.weight"]
        weights[name] = values if inputs_first or name in _TABLES else values.T
        if f"{module}.bias" in state:
            weights[f"{name}.bias"] = state[f"{module}.bias"]
    for suffix in ("", ".bias"):
        if (fused := weights.pop(f"fused{suffix}", None)) is not None:
            for role, part in zip(("query", "key", "value"), np.split(fused, 3, -1), strict=True):
                weights[f"self.{role}{suffix}"] = part
    return weights


class Stack(NamedTuple):
    prefix: str
    """A block's module is this and its number."""
    modules: dict[str, str]
    in_first: dict[str, str] = {}  # noqa: RUF012
    """Those that all blocks use, and only the first holds."""
    inputs_first: bool = False

    def weights(self, state: Tensors) -> Iterator[Tensors]:
        blocks = (f"{self.prefix}{index}." for index in count())
        for block in takewhile(lambda start: any(key.startswith(start) for key in state), blocks):
            modules = {name: block + module for name, module in self.modules.items()}
            modules |= {name: f"{self.prefix}0.{module}" for name, module in self.in_first.items()}
            yield read(state, modules, self.inputs_first)


class Names(NamedTuple):
    around: dict[str, str]
    blocks: Stack
    encoder: Stack | None = None


def _attention(branch: str, pattern: str) -> dict[str, str]:
    return {
        f"{branch}.{role}": pattern.format(role[0]) for role in ("query", "key", "value", "out")
    }


def _like_llama(**changes: str) -> Names:
    modules = _attention("self", "self_attn.{}_proj")
    modules |= {f"feed.{role}": f"mlp.{role}_proj" for role in ("gate", "up", "down")}
    modules |= {"self.norm": "input_layernorm", "feed.norm": "post_attention_layernorm"}
    around = {"tokens": "model.embed_tokens", "last norm": "model.norm", "head": "lm_head"}
    return Names(around, Stack("model.layers.", modules | changes))


def _of_t5(stack: str, *branches: str) -> Stack:
    modules = {}
    for place, branch in enumerate(branches):
        modules[f"{branch}.norm"] = f"layer.{place}.layer_norm"
        if branch == "feed":
            modules["feed.up"] = f"layer.{place}.DenseReluDense.wi"
            modules["feed.down"] = f"layer.{place}.DenseReluDense.wo"
        else:
            kind = "SelfAttention" if branch == "self" else "EncDecAttention"
            modules |= _attention(branch, f"layer.{place}.{kind}.{{}}")
    distances = {"distances": "layer.0.SelfAttention.relative_attention_bias"}
    return Stack(f"{stack}.block.", modules, distances)


LLAMA = _like_llama()
QWEN3 = _like_llama(**{"self.query norm": "self_attn.q_norm", "self.key norm": "self_attn.k_norm"})
GEMMA2 = _like_llama(
    **{
        "self.late norm": "post_attention_layernorm",
        "feed.norm": "pre_feedforward_layernorm",
        "feed.late norm": "post_feedforward_layernorm",
    }
)
GPT2 = Names(
    {
        "tokens": "transformer.wte",
        "positions": "transformer.wpe",
        "last norm": "transformer.ln_f",
        "head": "lm_head",
    },
    Stack(
        "transformer.h.",
        {
            "self.norm": "ln_1",
            "fused": "attn.c_attn",
            "self.out": "attn.c_proj",
            "feed.norm": "ln_2",
            "feed.up": "mlp.c_fc",
            "feed.down": "mlp.c_proj",
        },
        inputs_first=True,
    ),
)
BERT = Names(
    {
        "tokens": "embeddings.word_embeddings",
        "types": "embeddings.token_type_embeddings",
        "positions": "embeddings.position_embeddings",
        "first norm": "embeddings.LayerNorm",
    },
    Stack(
        "encoder.layer.",
        {
            **{f"self.{role}": f"attention.self.{role}" for role in ("query", "key", "value")},
            "self.out": "attention.output.dense",
            "self.norm": "attention.output.LayerNorm",
            "feed.up": "intermediate.dense",
            "feed.down": "output.dense",
            "feed.norm": "output.LayerNorm",
        },
    ),
)
T5 = Names(
    {
        "tokens": "shared",
        "encoder norm": "encoder.final_layer_norm",
        "last norm": "decoder.final_layer_norm",
        "head": "lm_head",
    },
    _of_t5("decoder", "self", "cross", "feed"),
    _of_t5("encoder", "self", "feed"),
)
