"""Tells the operators that draw random numbers, and says what else cannot be replayed."""

from typing import Any

from interop.frontends.torch.tensors import has_tag


def draws(operator: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Some that can draw have a switch for it, such as attention with a dropout of 0."""
    if not has_tag(operator, "nondeterministic_seeded"):
        return False
    parameters = operator._schema.arguments
    given = {
        parameter.name: parameter.default_value
        for parameter in parameters
        if parameter.has_default_value()
    }
    given |= dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
    return all(given.get(switch, True) for switch in ("training", "train", "dropout", "dropout_p"))


def random_in(layer: str, kind: str | None, function: str) -> str:
    return f"layer {layer!r}{f' ({kind})' if kind else ''} is random, through {function}"


def outside_pytorch(layer: str) -> str:
    return (
        f"layer {layer!r} computes outside PyTorch, on an array or a list, which cannot be done "
        "again in float64; write that part with tensors"
    )
