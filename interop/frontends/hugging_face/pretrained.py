"""The three parts of a Hugging Face model. Its weights are read only when they are needed."""

from functools import cached_property
from typing import Any

from interop.base.errors import InputError
from interop.frontends.hugging_face.model import load_model, model_class
from interop.frontends.hugging_face.processors import Processors
from interop.frontends.hugging_face.repository import Repository
from interop.frontends.hugging_face.sentences import SentenceModules


class Pretrained:
    def __init__(self, source: str) -> None:
        """`source` is `hf:NAME_OR_FOLDER`."""
        self._repository = repository = Repository(source)
        processors, modules = Processors(repository), SentenceModules(repository)
        self.preprocess = None if processors.is_empty else processors
        self.postprocess = modules if modules.pools else None
        if self.preprocess is None:
            self._require_config()

    @cached_property
    def model(self) -> Any:
        self._require_config()
        # sentence-transformers takes the encoder, whatever head it was trained with.
        return load_model(self._repository, bare=self.postprocess is not None)

    def input_order(self) -> list[str]:
        """No weight is read for it."""
        self._require_config()
        own_class = model_class(self._repository, bare=self.postprocess is not None)
        from interop.frontends.torch.inputs import input_order  # PyTorch is known to be there.

        return input_order(own_class.forward)

    def _require_config(self) -> None:
        if not self._repository.file("config.json"):
            raise InputError(f"{self._repository.source} has no config.json, so it holds no model")
