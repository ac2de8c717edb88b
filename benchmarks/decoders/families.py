"""Each family as a tiny model of transformers, and the switches that make the port its equal."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
import transformers

from benchmarks.decoders import names
from benchmarks.decoders.design import Design, Rope
from benchmarks.decoders.port import FARTHEST_BUCKET, Part, Transformer
from interop.base.arrays import Tensors

WIDTH, HEADS, DEPTH, HIDDEN, BLOCKS, VOCABULARY, WINDOW = 32, 4, 8, 48, 3, 96, 5


@dataclass(frozen=True)
class Family:
    kind: str
    """The model's class in transformers."""
    config: dict[str, Any]
    design: Design
    names: names.Names
    by_block: Mapping[int, dict[str, Any]] = field(default_factory=dict)
    """Where a block's switches differ from the design."""
    attention: str = "sdpa"

    def model(self, attention: str | None = None, seed: int = 0) -> Any:
        """Its weights are large enough for every part to matter."""
        kind = getattr(transformers, self.kind)
        config = kind.config_class(
            vocab_size=VOCABULARY,
            bos_token_id=1,
            eos_token_id=2,
            attn_implementation=attention or self.attention,
            **self.config,
        )
        model, random = kind(config).eval(), np.random.default_rng(seed)
        for name, weight in model.named_parameters():
            values = random.normal(0, 0.2, tuple(weight.shape))
            if weight.ndim == 1 and not name.endswith("bias"):
                values += 1 - self.design.scale_offset
            weight.data = torch.tensor(values, dtype=torch.float32)
        return model

    def configured(self, **changes: Any) -> Self:
        return replace(self, config=self.config | changes)

    def with_blocks(self, count: int) -> Self:
        keys = self.config.keys() & {"num_hidden_layers", "n_layer", "num_layers"}
        return self.configured(**dict.fromkeys(keys, count))

    def inputs(self, rows: int = 2, length: int = 12, seed: int = 0) -> Tensors:
        """What an encoder gets is padded in its last row."""
        random = np.random.default_rng(seed)
        inputs = {"input_ids": random.integers(3, VOCABULARY, (rows, length))}
        if self.names.encoder or not self.design.causal:
            inputs["attention_mask"] = np.ones((rows, length), np.int64)
            inputs["attention_mask"][-1, -(length // 4) :] = 0
        if "types" in self.names.around:
            inputs["token_type_ids"] = np.tile(np.arange(length) * 2 // length, (rows, 1))
        if self.names.encoder:
            inputs["decoder_input_ids"] = random.integers(3, VOCABULARY, (rows, length - 3))
        return inputs

    def port(self, model: Any, dtype: Any = np.float32) -> Transformer:
        """A right one, with the model's weights."""
        state = {name: tensor.numpy().astype(dtype) for name, tensor in model.state_dict().items()}

        def stack(name: str, of: names.Stack, design: Design) -> list[Part]:
            return [
                Part(f"{name}.{index}", replace(design, **self.by_block.get(index, {})), weights)
                for index, weights in enumerate(of.weights(state))
            ]

        around = Part("", self.design, names.read(state, self.names.around))
        port = Transformer(around, stack("block", self.names.blocks, self.design))
        if self.names.encoder:
            port.encoder = stack("encoder", self.names.encoder, replace(self.design, causal=False))
        return port


def _rope(base: float, kind: str = "default", **settings: float) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": base, **settings}}


_SIZES = {
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_hidden_layers": BLOCKS,
    "num_attention_heads": HEADS,
    "max_position_embeddings": 256,
}
_SHARED_HEADS = _SIZES | {"num_key_value_heads": HEADS // 2, "head_dim": DEPTH}
_PLAIN = Design(DEPTH, epsilon=1e-6, activation="silu", score_scale=DEPTH**-0.5)
_LONG_WAVES = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}

FAMILIES = {
    "llama": Family(
        "LlamaForCausalLM",
        _SHARED_HEADS
        | _rope(2000.0, "llama3", factor=8.0, original_max_position_embeddings=192, **_LONG_WAVES),
        replace(_PLAIN, rope=Rope(2000.0, slowdown=8.0, trained_length=192)),
        names.LLAMA,
    ),
    "qwen3": Family(
        "Qwen3ForCausalLM",
        _SHARED_HEADS | _rope(1e6),
        replace(_PLAIN, rope=Rope(1e6)),
        names.QWEN3,
    ),
    "gemma2": Family(
        "Gemma2ForCausalLM",
        _SHARED_HEADS
        | _rope(1e4)
        | {"sliding_window": WINDOW, "query_pre_attn_scalar": 12}
        | {"attn_logit_softcapping": 5.0, "final_logit_softcapping": 3.0},
        replace(
            _PLAIN,
            rope=Rope(1e4),
            activation="tanh gelu",
            score_scale=12**-0.5,
            scale_offset=1.0,
            score_cap=5.0,
            logit_cap=3.0,
            embedding_factor=WIDTH**0.5,
        ),
        names.GEMMA2,
        by_block={index: {"window": WINDOW} for index in range(0, BLOCKS, 2)},
        attention="eager",  # The fused one has no cap.
    ),
    "mistral": Family(
        "MistralForCausalLM",
        _SHARED_HEADS | _rope(1e5) | {"sliding_window": WINDOW},
        replace(_PLAIN, rope=Rope(1e5), window=WINDOW),
        names.LLAMA,
    ),
    "gpt2": Family(
        "GPT2LMHeadModel",
        {
            "n_embd": WIDTH,
            "n_inner": HIDDEN,
            "n_layer": BLOCKS,
            "n_head": HEADS,
            "n_positions": 256,
        },
        replace(_PLAIN, epsilon=1e-5, activation="tanh gelu", centres=True),
        names.GPT2,
    ),
    "bert": Family(
        "BertModel",
        _SIZES,
        replace(
            _PLAIN,
            epsilon=1e-12,
            activation="gelu",
            centres=True,
            normalizes_sums=True,
            causal=False,
        ),
        names.BERT,
    ),
    "t5": Family(
        "T5ForConditionalGeneration",
        {"d_model": WIDTH, "d_ff": HIDDEN, "d_kv": DEPTH, "num_layers": 2, "num_heads": HEADS}
        | {"relative_attention_num_buckets": 8, "relative_attention_max_distance": FARTHEST_BUCKET}
        | {"decoder_start_token_id": 0},
        replace(_PLAIN, activation="relu", score_scale=1.0, logit_factor=WIDTH**-0.5),
        names.T5,
        attention="eager",
    ),
}
