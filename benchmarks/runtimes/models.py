"""The models that the runtimes load, each as a folder from Hugging Face."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.decoders.families import FAMILIES

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "A port is right only if every one of its layers is"
ROPE_BASE = 100_000
"""SmolLM2's, and the tiny Llama's."""
WITH_A_WINDOW = ("mistral", "gemma2")
MODELS = ("llama", *WITH_A_WINDOW, "smollm2")
"""All but the last are tiny, with random weights."""


@dataclass(frozen=True)
class Model:
    name: str
    folder: Path
    reference: Any
    tokens: list[int]

    @property
    def config(self) -> dict[str, Any]:
        return json.loads((self.folder / "config.json").read_text(encoding="utf-8"))


def load(name: str, scratch: Path) -> Model:
    """A tiny one is saved in `scratch`."""
    if name == "smollm2":
        reference = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
        folder = Path(hf_hub_download(SMOLLM2, "config.json")).parent
        tokens = AutoTokenizer.from_pretrained(SMOLLM2)(TEXT).input_ids
        return Model(name, folder, reference, tokens)
    family = FAMILIES[name]
    if name == "llama":
        plain_rope = {"rope_type": "default", "rope_theta": ROPE_BASE}
        # Its rows must hold whole blocks of quantized weights.
        sizes = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 16}
        family = family.configured(rope_parameters=plain_rope, **sizes)
    reference = family.model()
    reference.save_pretrained(scratch)
    return Model(name, scratch, reference, family.inputs(rows=1)["input_ids"][0].tolist())
