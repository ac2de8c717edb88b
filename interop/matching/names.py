"""Keras's and PyTorch's names for a weight, brought to one spelling."""

import re
from collections.abc import Collection
from functools import lru_cache

from interop.text.names import by_name

_SYNONYMS = {
    **dict.fromkeys(("weight", "weights", "gamma", "embeddings", "weight_ih"), "kernel"),
    **dict.fromkeys(("beta", "bias_ih"), "bias"),
    "weight_hh": "recurrent_kernel",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
    "q_proj_weight": "query/kernel",
    "k_proj_weight": "key/kernel",
    "v_proj_weight": "value/kernel",
}
_ROLES = {"kernel", "recurrent_kernel", "bias", "bias_hh", "moving_mean", "moving_variance"}
_RECURRENT = re.compile(r"((?:weight|bias)_[ih]h)(?:_l0|_(l\d+))?(?:_(reverse))?")
_TORCH = re.compile(r"([^/]*\.)?(\w+_proj_)?weight(_[ih]h\w*)?")


@lru_cache(maxsize=1 << 14)
def layer_and_role(name: str) -> tuple[str, str]:
    """`rnn.weight_hh_l0_reverse` and `rnn/backward_gru/recurrent_kernel` give the same."""
    *path, leaf = re.split(r"[/.]", re.sub(r":\d+$", "", name).lower())
    if path and path[-1].startswith(("forward_", "backward_")):
        path[-1:] = ["reverse"] if path[-1].startswith("backward_") else []
    if path[-1:] == ["out_proj"]:
        path[-1] = "attention_output"
    if recurrent := _RECURRENT.fullmatch(leaf):
        leaf, *place = recurrent.groups()
        path += filter(None, place)
    layer, _, role = "/".join([*path, _SYNONYMS.get(leaf, leaf)]).rpartition("/")
    return layer, role


def roles_clash(one: str, other: str) -> bool:
    """Whether the names say that these are different things, such as a scale and a mean."""
    roles = {layer_and_role(one)[1], layer_and_role(other)[1]}
    return len(roles) == 2 and roles <= _ROLES


def are_pytorch(names: Collection[str]) -> bool:
    return any(map(_TORCH.fullmatch, names))


def alike(port: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """The port's name for each wanted one, where the names tell."""
    named = by_name(port, wanted)
    theirs = _respelt(set(port).difference(named.values()))
    ours = _respelt([name for name in wanted if name not in named])
    return named | {ours[one]: theirs[other] for one, other in by_name(theirs, ours).items()}


def _respelt(names: Collection[str]) -> dict[str, str]:
    """Each name by its common spelling, unless two share that."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault("/".join(filter(None, layer_and_role(name))), []).append(name)
    return {spelling: group[0] for spelling, group in groups.items() if len(group) == 1}
