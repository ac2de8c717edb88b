"""Records each forward pass inside Hugging Face's `generate` as a prediction."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from types import MethodType
from typing import Any, NoReturn, Protocol

from interop.base.errors import InputError
from interop.runs.nested import is_tensor

_TOKENS = ("decoder_input_ids", "decoder_inputs_embeds", "input_ids", "inputs_embeds")
_CACHES = ("cache", "past_key_values", "cache_params", "state", "mems")
_NOT_INPUTS = ("logits_to_keep", "cache_position")


class Predict(Protocol):
    def __call__(self, inputs: Any, outputs: Any, *, continues: bool) -> None: ...


class GenerateHook:
    """It stands in for the model's `generate` until it is removed."""

    def __init__(self, model: Any, predict: Predict, begin_early: Callable[[], None]) -> None:
        """`begin_early` says that the layers from now on belong to the model's next pass."""
        self._model, self._predict, self._begin_early = model, predict, begin_early
        self._own = vars(model).get("generate")
        self._plain = model.generate
        self._is_in_a_pass = False
        self._encoder_inputs: dict[str, Any] = {}
        self._inputs: dict[str, Any] = {}
        self._cache: weakref.ref[Any] | None = None
        self._length = 0
        """The positions that the recorded passes have put in that cache."""
        self._continues = False
        self._passes = 0

        def generate(called: Any, /, *args: Any, **kwargs: Any) -> Any:
            if called is model:
                return self._generate(*args, **kwargs)
            return type(called).generate(called, *args, **kwargs)  # A deep copy is not watched.

        model.generate = MethodType(generate, model)

    def __deepcopy__(self, memo: Any) -> "GenerateHook":
        return self

    def remove(self) -> None:
        del self._model.generate
        if self._own is not None:
            self._model.generate = self._own

    def forget_cache(self) -> None:
        """Another prediction was recorded, so no pass can continue the last one."""
        self._cache = None

    def _generate(self, *args: Any, **kwargs: Any) -> Any:
        model = self._model
        if _beams(model, args, kwargs) > 1:
            _refuse("beam search reorders the cache between passes; use num_beams=1 for the check")
        self._encoder_inputs, self._is_in_a_pass, self._passes = {}, False, 0
        with ExitStack() as hooks:
            hooks.enter_context(model.register_forward_pre_hook(self._before, with_kwargs=True))
            hooks.enter_context(model.register_forward_hook(self._after))
            if getattr(model.config, "is_encoder_decoder", False):
                register = model.get_encoder().register_forward_pre_hook
                hooks.enter_context(register(self._before_encoder, with_kwargs=True))
            result = self._plain(*args, **kwargs)
        if not self._passes:
            _refuse("it never called the watched model; watch the one inside it that generates")
        return result

    def _before_encoder(self, encoder: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """`generate` runs it once, outside any pass of the model."""
        if not self._is_in_a_pass:
            self._encoder_inputs = self._tensors(args, kwargs)
            self._begin_early()

    def _before(self, model: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self._is_in_a_pass = True
        inputs = self._tensors(args, kwargs)
        masks = (kwargs.get(name) for name in ("attention_mask", "decoder_attention_mask"))
        if any(mask is not None and getattr(mask, "ndim", None) != 2 for mask in masks):
            _refuse("a static cache hides its masks; use the default cache for the check")
        if len(args) > 1 or not inputs.keys() & set(_TOKENS):
            _refuse("it does not give the model its tokens as input_ids or inputs_embeds")
        rows, count = next(inputs[name] for name in _TOKENS if name in inputs).shape[:2]
        cache = next((part for part in kwargs.values() if hasattr(part, "get_seq_length")), None)
        if cache is None and any(kwargs.get(name) is not None for name in _CACHES):
            _refuse("its cache does not tell its length; record each pass with predict")
        held = 0 if cache is None else int(cache.get_seq_length())
        if held and not (self._cache and self._cache() is cache and held == self._length):
            _refuse(
                "a pass has a cache that is not the one that the pass before it left, as with an "
                "assistant model, guidance or a prepared cache; decode plainly for the check"
            )
        if kwargs.get("encoder_outputs") is not None and not held:
            if not self._encoder_inputs:
                _refuse("it was given encoder_outputs; give it the encoder's inputs instead")
            # With several sequences for each row, the decoder has more rows.
            inputs |= {
                name: tensor.repeat_interleave(rows // len(tensor), dim=0)
                for name, tensor in self._encoder_inputs.items()
            }
        self._inputs, self._continues, self._length = inputs, bool(held), held + count

    def _after(self, model: Any, args: Any, output: Any) -> None:
        self._is_in_a_pass = False
        self._passes += 1
        self._predict(self._inputs, {"logits": output.logits}, continues=self._continues)
        cache = next((part for part in output.values() if hasattr(part, "get_seq_length")), None)
        self._cache = None if cache is None else weakref.ref(cache)

    def _tensors(self, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
        given = ({self._model.main_input_name: args[0]} if args else {}) | kwargs
        return {
            name: value
            for name, value in given.items()
            if is_tensor(value) and name not in _NOT_INPUTS
        }


def _beams(model: Any, args: Any, kwargs: dict[str, Any]) -> int:
    configs = (kwargs.get("generation_config"), *args[1:2], model.generation_config)
    stated = (kwargs.get("num_beams"), *(getattr(own, "num_beams", None) for own in configs))
    return next(filter(None, stated), 1)


def _refuse(why: str) -> NoReturn:
    raise InputError(f"cannot record the watched model's generate: {why}")
