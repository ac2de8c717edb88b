"""A model's own tokenizer, image processor or feature extractor, as its `preprocess`."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from PIL import Image, ImageOps

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.frontends.hugging_face.libraries import loading, quiet, require
from interop.frontends.hugging_face.repository import Repository
from interop.system.images import open_image

_NO_LIMIT = 10**9
"""A tokenizer without a limit states one that is far larger."""


class Processors:
    """Each is loaded when it is first needed, and is None if the model has none."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        combined = repository.settings("processor_config.json")
        own = repository.settings("preprocessor_config.json")
        is_for_sounds = "sampling_rate" in own or "feature_size" in own
        self._takes_sounds = is_for_sounds or "feature_extractor" in combined
        self._takes_images = (bool(own) and not is_for_sounds) or "image_processor" in combined
        self._takes_texts = any(
            repository.file(name)
            for name in ("tokenizer_config.json", "tokenizer.json", "vocab.txt", "vocab.json")
        )

    @property
    def is_empty(self) -> bool:
        return not (self._takes_texts or self._takes_images or self._takes_sounds)

    def __call__(self, sources: Sequence[str | Path]) -> Tensors:
        texts = [source for source in sources if isinstance(source, str)]
        files = [source for source in sources if isinstance(source, Path)]
        with quiet():
            if not files and self._takes_texts:
                return self._tokens(texts)
            if not texts and self._takes_images:
                return _arrays(self.image_processor(list(map(_image, files)), return_tensors="pt"))
            if not texts and self._takes_sounds:
                return self._features(files)
        given = "texts and files at once" if texts and files else "texts" if texts else "files"
        raise InputError(f"{self._repository.source} takes no {given}")

    @cached_property
    def tokenizer(self) -> Any:
        if not self._takes_texts:
            return None
        tokenizer = self._load("AutoTokenizer", "tokenizer")
        if tokenizer.pad_token is None:  # As GPT-2's users do. The mask hides it.
            tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
        return tokenizer

    @cached_property
    def image_processor(self) -> Any:
        return self._load("AutoImageProcessor", "image processor") if self._takes_images else None

    @cached_property
    def feature_extractor(self) -> Any:
        if not self._takes_sounds:
            return None
        return self._load("AutoFeatureExtractor", "feature extractor")

    @cached_property
    def max_length(self) -> int | None:
        """In tokens, the special ones included."""
        if stated := self._sentence_settings.get("max_seq_length"):
            return stated
        config = self._repository.settings("config.json")
        positions = config.get("max_position_embeddings") or config.get("n_positions")
        limits = (self.tokenizer.model_max_length, positions)
        return min((limit for limit in limits if limit and 0 < limit < _NO_LIMIT), default=None)

    @cached_property
    def _sentence_settings(self) -> dict[str, Any]:
        return self._repository.settings("sentence_bert_config.json")

    def _load(self, auto_class: str, noun: str) -> Any:
        repository = self._repository
        with loading(f"the {noun} of {repository.source}"):
            return getattr(require("transformers"), auto_class).from_pretrained(
                repository.name, revision=repository.revision, trust_remote_code=False
            )

    def _tokens(self, texts: list[str]) -> Tensors:
        if self._sentence_settings.get("do_lower_case"):
            texts = [text.lower() for text in texts]
        encoded = self.tokenizer(
            texts, padding=True, truncation=self.max_length is not None, max_length=self.max_length
        )
        return {name: np.array(rows, np.int64) for name, rows in encoded.items()}

    def _features(self, files: list[Path]) -> Tensors:
        extractor = self.feature_extractor
        rate = extractor.sampling_rate
        # Whisper's pads to a fixed length by itself, and wav2vec 2.0's only when it is asked.
        padding = inspect.signature(extractor).parameters.get("padding")
        options = {"padding": True} if padding and padding.default is False else {}
        sounds = [_sound(file, rate) for file in files]
        return _arrays(extractor(sounds, sampling_rate=rate, return_tensors="pt", **options))


def _image(file: Path) -> Image.Image:
    """As transformers' `load_image` gives it."""
    with open_image(file) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


def _sound(file: Path, rate: int) -> Array:
    channels, own_rate = soundfile.read(file, dtype="float32", always_2d=True)
    samples = channels.mean(axis=1)
    if own_rate == rate:
        return samples
    return require("scipy.signal").resample_poly(samples, rate, own_rate)


def _arrays(batch: Any) -> Tensors:
    """Some processors also give lists of sizes, which no model takes."""
    return {name: values.numpy() for name, values in batch.items() if hasattr(values, "numpy")}
