"""Writes a Llama-style model from Hugging Face as a GGUF file in float32, without its tokenizer.

python convert.py FOLDER model.gguf
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  With it, NumPy reads bfloat16.
import numpy as np
from safetensors.numpy import load_file


def interleaved(weight: Any, heads: int) -> Any:
    """llama.cpp rotates neighbours, and Hugging Face the two halves of each head."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def convert(config: dict[str, Any], weights: dict[str, Any], file: Path) -> None:
    blocks = config["num_hidden_layers"]
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(blocks)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, blocks)
    for name, weight in weights.items():
        if (module := name.split(".")[-2]) in heads:
            weight = interleaved(weight, heads[module])
        writer.add_tensor(names.get_name(name, [".weight"]), weight.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    folder, file = map(Path, sys.argv[1:])
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    convert(config, load_file(folder / "model.safetensors"), file)
