"""What sentence-transformers does after the encoder, read from the model's own files."""

from collections.abc import Callable
from functools import cached_property, partial
from posixpath import join
from typing import Any

from interop.base.errors import InputError
from interop.frontends.hugging_face.libraries import loading, require
from interop.frontends.hugging_face.repository import Repository
from interop.text.names import quoted

Step = Callable[[Any], Any]

_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""In the order in which their vectors are joined."""
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")


class SentenceModules:
    """A `postprocess`. The modules' own files are read when it is first called."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        with loading(f"modules.json of {repository.source}"):
            modules = repository.entries("modules.json")
            self._modules = [(_kind(module["type"]), module["path"]) for module in modules]

    @property
    def pools(self) -> bool:
        """Whether the model is of sentence-transformers, and turns tokens into one vector."""
        return any(kind == "Pooling" for kind, _ in self._modules)

    def __call__(self, outputs: Any, inputs: Any) -> Any:
        torch, (modes, steps) = require("torch"), self._steps
        tokens = outputs["last_hidden_state"]
        mask = inputs.get("attention_mask") if isinstance(inputs, dict) else None
        mask = tokens.new_ones(tokens.shape[:2]) if mask is None else mask.to(tokens.dtype)
        vectors = torch.cat([_pooled(mode, tokens, mask[..., None]) for mode in modes], dim=1)
        for step in steps:
            vectors = step(vectors)
        return vectors

    @cached_property
    def _steps(self) -> tuple[list[str], list[Step]]:
        """The kinds of pooling, and what follows."""
        source, modes, steps = self._repository.source, list[str](), list[Step]()
        with loading(f"the modules of {source}"):
            for place, (kind, folder) in enumerate(self._modules):
                if (place, kind) == (1, "Pooling"):
                    modes = self._pooling(folder)
                elif modes and kind == "Dense":
                    steps.append(self._dense(folder))
                elif modes and kind == "Normalize":
                    steps.append(partial(require("torch").nn.functional.normalize, dim=1))
                elif (place, kind) != (0, "Transformer") and kind != "Dropout":
                    raise self._unknown("module", kind)
        return modes, steps

    def _pooling(self, folder: str) -> list[str]:
        config = self._repository.settings(join(folder, "config.json"))
        stated = config.get("pooling_mode") or [
            mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag)
        ]
        modes = [stated] if isinstance(stated, str) else stated
        for mode in modes or ["none"]:
            if mode not in _POOLING_FLAGS.values():
                raise self._unknown("pooling", mode)
        return modes

    def _dense(self, folder: str) -> Step:
        torch = require("torch")
        config = self._repository.settings(join(folder, "config.json"))
        name = config.get("activation_function", "torch.nn.Tanh")
        if not name.startswith("torch.nn.") or name.rpartition(".")[2] not in _ACTIVATIONS:
            raise self._unknown("activation", name)
        activation = getattr(torch.nn, name.rpartition(".")[2])()
        file = self._repository.file(join(folder, "model.safetensors"))
        if file is None:
            raise InputError(
                f"{self._repository.source} has no {join(folder, 'model.safetensors')}, "
                "and a pickle is never opened"
            )
        stored = require("safetensors.torch").load_file(file)
        weights = {key: values.float() for key, values in stored.items()}
        weight, bias = weights["linear.weight"], weights.get("linear.bias")
        return lambda vectors: activation(torch.nn.functional.linear(vectors, weight, bias))

    def _unknown(self, noun: str, name: str) -> InputError:
        return InputError(
            f"{self._repository.source} has the {noun} {quoted(name)}, which is not known here; "
            "give a postprocess of your own"
        )


def _kind(class_path: str) -> str:
    """The package has moved its classes between modules. Any other keeps its whole name."""
    is_own = class_path.startswith("sentence_transformers.")
    return class_path.rpartition(".")[2] if is_own else class_path


def _pooled(mode: str, tokens: Any, mask: Any) -> Any:
    """Tokens are (rows, positions, width), and the mask is (rows, positions, 1)."""
    torch = require("torch")
    rows, positions = torch.arange(len(tokens)), torch.arange(1, tokens.shape[1] + 1)[:, None]
    if mode == "cls":
        return tokens[:, 0]
    if mode == "max":
        return tokens.masked_fill(mask == 0, -1e9).amax(dim=1)
    if mode == "lasttoken":
        return (tokens * mask)[rows, (mask * positions).argmax(dim=1)[:, 0]]
    weights = mask * positions if mode == "weightedmean" else mask
    total = weights.sum(dim=1).clamp(min=1e-9)
    return (tokens * weights).sum(dim=1) / (total.sqrt() if mode.endswith("len_tokens") else total)
