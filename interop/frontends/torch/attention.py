"""Finds attention: a softmax of a product of two varying tensors, scaled and masked between."""

from collections.abc import Callable, Iterator
from math import prod

from interop.frontends.torch.calls import Call, Taped
from interop.frontends.torch.tensors import found_in
from interop.graph.operations import AttentionScale, Mask, Operation

_PRODUCTS = ("matmul", "bmm", "baddbmm", "einsum")
_LONGEST = 12


class Attention:
    def __init__(
        self,
        producers: dict[str, Call],
        trained: set[str],
        varying: set[str],
        number: Callable[[object], float | None],
        set_apart: Callable[[Call, Taped], Taped],
    ) -> None:
        """`trained` are the tensors that depend on a parameter, and `varying` on an input.

        `number` gives the value of a constant, and `set_apart` gives a call its own copy of an
        operand, which can then be changed for that call alone.
        """
        self._producers, self._trained, self._varying = producers, trained, varying
        self._number, self._set_apart = number, set_apart

    def before(self, softmax: Call, heads: int | None) -> Iterator[Operation]:
        masks: list[tuple[Call, Taped, float]] = []
        scale, call = 1.0, self._producers.get(softmax.inputs[0])
        for _ in range(_LONGEST):
            if call is None or call.name in _PRODUCTS:
                break
            scores, factor = self._scaled(call)
            scale *= factor
            call = self._producers.get(scores or self._masked(call, masks) or "")
        if call is None or call.name not in _PRODUCTS:
            return
        if len(operands := found_in((call.args, call.kwargs), Taped)) < 2:
            return
        *added, query, key = operands
        if not {query, key} <= self._varying:
            return
        if call.name == "baddbmm":
            scale *= call.kwargs.get("alpha", 1)
            if added[0] not in self._trained and call.kwargs.get("beta", 1):
                masks.append((call, added[0], 0.0))
        scale *= prod(self._earlier_scale(it) for it in (query, key))
        shape = call.output.shape
        heads = heads or (shape[1] if len(shape) == 4 else 1)
        own = self._set_apart(call, query) if added else call.output
        yield AttentionScale(softmax.layer, own, query.shape[-1], heads, scale)
        for user, mask, value in masks:
            yield Mask(softmax.layer, self._set_apart(user, mask), value)

    def _scaled(self, call: Call) -> tuple[Taped | None, float]:
        """The tensor that a call only moves or scales, and by what."""
        if call.only_moves and len(call.inputs) == 1:
            return call.inputs[0], 1.0
        if call.name in ("mul", "div", "true_divide", "truediv", "rmul") and len(call.args) == 2:
            for x, other in (call.args, call.args[::-1])[: 1 + ("mul" in call.name)]:
                if isinstance(x, Taped) and (number := self._number(other)):
                    return x, number if "mul" in call.name else 1 / number
        return None, 1.0

    def _masked(self, call: Call, masks: list[tuple[Call, Taped, float]]) -> Taped | None:
        """The scores that a call masks or adds a bias to."""
        if call.name == "masked_fill":
            scores, mask = call.bound("input mask")
            masks.append((call, mask, 0.0))
            return scores
        if call.name == "where" and len(call.args) == 3:
            masks_at = next((n for n in (0, 1) if _is_condition(call.args[n])), 0)
            kept, other = call.args[1 - masks_at], call.args[2]
            selects = isinstance(kept, Taped) and kept.shape == call.output.shape
            masks.append((call, call.args[masks_at], float(selects)))
            return kept if selects else other if isinstance(other, Taped) else None
        if call.name in ("add", "sub") and len(call.inputs) == 2:
            scores, term = sorted(call.inputs, key=self._likeness_to_scores, reverse=True)
            if term not in self._trained:
                masks.append((call, term, 0.0))
            return scores
        return None

    def _likeness_to_scores(self, tensor: Taped) -> tuple[bool, bool, int]:
        return tensor in self._varying, tensor in self._trained, prod(tensor.shape)

    def _earlier_scale(self, tensor: str) -> float:
        scale = 1.0
        while (call := self._producers.get(tensor)) and (step := self._scaled(call))[0]:
            tensor, scale = step[0], scale * step[1]
        return scale


def _is_condition(value: object) -> bool:
    return isinstance(value, Taped) and not value.dtype.is_floating_point
