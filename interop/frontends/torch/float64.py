"""Lets any PyTorch code run in float64, exactly or with a port's rounding."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from interop.frontends.torch.operators import primitive
from interop.frontends.torch.rounding import Rounding
from interop.frontends.torch.tensors import (
    HALVES,
    DispatchMode,
    default_float,
    found_in,
    mapped,
    plain_name,
    widened,
)
from interop.numerics.noise import Noise


class InFloat64(DispatchMode):
    """Everything under it is computed in float64, whatever type it asks for."""

    def __init__(self, rounding: Rounding) -> None:
        super().__init__()
        self._rounding = rounding
        self.narrowed = False
        """Whether anything asked for half precision."""
        self.was_idle = rounding.noise is None
        """Whether the same operators would give the same without it."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.narrowed |= (kwargs or {}).get("dtype") in HALVES
        self.was_idle = self.was_idle and _needs_no_care(func, (args, kwargs or {}))
        return self._rounding(func, mapped(widened, args), mapped(widened, kwargs or {}))


@contextmanager
def in_float64(noise: Noise | None, in_float32: bool) -> Iterator[InFloat64]:
    """`in_float32` says whether the user's own call is."""
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        default_float(torch.float64),
        InFloat64(Rounding(noise, in_float32)) as mode,
    ):
        yield mode


def _needs_no_care(operator: Any, arguments: Any) -> bool:
    """Whether nothing is widened for it, and `Rounding` without noise only calls it."""
    name = plain_name(operator)
    if name in ("nan_to_num", "grouped_mm") or primitive(name).form == "add":
        return False
    if primitive(name).rounding == "exact" and found_in(arguments, float):
        return False
    return all(widened(value) is value for value in found_in(arguments, (Tensor, torch.dtype)))
