"""A sentence encoder from Hugging Face as the reference: `--model examples/minilm.py:build`."""

from typing import Any

from transformers import AutoModel

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def build() -> Any:
    return AutoModel.from_pretrained(NAME)
