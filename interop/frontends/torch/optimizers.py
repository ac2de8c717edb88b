"""Reads the user's optimizer: as a chain of derived rules if it is a known one, else as it runs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn, optim

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.frontends.torch.borrowing import borrowed
from interop.frontends.torch.clipping import read_clipping
from interop.frontends.torch.float64 import InFloat64
from interop.frontends.torch.network import TorchNetwork
from interop.frontends.torch.optimizer_copy import Copy
from interop.frontends.torch.rounding import Rounding
from interop.frontends.torch.tensors import default_float, to_array
from interop.frontends.users_code import users_code
from interop.numerics.noise import Noise
from interop.optimizers.chain import Group, Optimizer, Transform
from interop.optimizers.decay import with_decay
from interop.optimizers.own import OwnUpdate
from interop.optimizers.transforms import (
    CoupledWeightDecay,
    Momentum,
    ScaleByAdam,
    ScaleByRate,
    ScaleByRms,
    WeightDecay,
)

_PROBLEM = "the optimizer cannot be replayed"
_BY_GROUP = ("params", "param_names", "lr", "initial_lr", "max_lr", "min_lr", "weight_decay")
_NO_EFFECT = ("foreach", "fused", "capturable", "differentiable", "name")
_ADDITIONS: dict[type, int] = {
    optim.Adadelta: 1,
    optim.Adagrad: 1,
    optim.Adam: 1,
    optim.Adamax: 1,
    optim.AdamW: 1,
    optim.NAdam: 2,
    optim.RAdam: 1,
    optim.RMSprop: 1,
    optim.SGD: 2,
}


class UsersOptimizer:
    """A scheduler stands for its optimizer, and is stepped once after each of its steps."""

    def __init__(self, given: Any, network: TorchNetwork) -> None:
        self._network = network
        scheduler = given if isinstance(given, optim.lr_scheduler.LRScheduler) else None
        self._optimizer = optimizer = given.optimizer if scheduler else given
        if not isinstance(optimizer, optim.Optimizer):
            raise InputError(
                "a PyTorch model needs its optimizer: one of torch.optim, or the scheduler of one"
                + ("" if given is None else f", not {type(given).__name__}")
            )
        if isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau):
            raise InputError(
                "ReduceLROnPlateau follows a metric that a run does not record; give its "
                "optimizer, and record steps from before the rate first falls"
            )
        names = {id(weight): name for name, weight in network.weights.items()}
        groups = [
            [weight for weight in group["params"] if weight.requires_grad]
            for group in optimizer.param_groups
        ]
        if any(id(weight) not in names for group in groups for weight in group):
            raise InputError(
                "the optimizer has a parameter that is not the model's; make it from this "
                "model's parameters(), and keep every trained weight in the model"
            )
        self._groups = [[names[id(weight)] for weight in group] for group in groups]
        optimized = {name for group in self._groups for name in group}
        self.names = dict.fromkeys(name for name in network.weights if name in optimized)
        self.has_stepped = any(
            float(state.get("step", 1)) for state in optimizer.state.values() if state
        )
        with users_code(_PROBLEM):
            self._fresh = Copy(optimizer, scheduler, with_state=not self.has_stepped)
            self._schedule = self._fresh.again()
        self._rates: list[list[float]] = []

    def rule(self, trained: Sequence[str]) -> Optimizer:
        optimizer, name = self._optimizer, type(self._optimizer).__name__
        used = [n for n, names in enumerate(self._groups) if not set(names).isdisjoint(trained)]
        rates = self._rates_at(np.arange(3))
        first = max(used, key=lambda index: rates[:, index].max())
        own = self._fresh.optimizer.param_groups
        rate = partial(self._rate_of, first) if self._fresh.scheduler else float(rates[0, first])
        clip, hooked = read_clipping(optimizer, self._network, trained)
        chain, has_hooks = None, hooked or optimizer._optimizer_step_post_hooks
        if not (has_hooks or self._fresh.cycles_momentum()):
            settings = [_shared_settings(own[index]) for index in used]
            if all(shared == settings[0] for shared in settings):
                chain = _derived(type(optimizer), own[first])
        decays, tables = self._decays(used, trained), self._sparse_tables(trained)
        if chain is None:
            numbers = [beta for group in own for beta in np.ravel(group.get("betas", ()))]
            is_coupled = any(isinstance(decay, CoupledWeightDecay) for decay in decays)
            own_update = OwnUpdate(
                update=partial(self._update, trained, hooked),
                names=frozenset(trained),
                slowest_decay=float(max(numbers, default=0.0)),
                decays=tuple(decays),
                additions=None if has_hooks or is_coupled else _ADDITIONS.get(type(optimizer)),
            )
            rule = Optimizer(name, rate, (own_update,), by_lookup=tables)
            return rule.after(clip) if clip else rule
        groups = tuple(
            Group(frozenset(self._groups[index]), partial(self._ratio, index, first))
            for index in used
            if (rates[:, index] != rates[:, first]).any()
            or (self._fresh.scheduler and index != first)
        )
        rule = Optimizer(name.removesuffix("W"), rate, chain, groups=groups, by_lookup=tables)
        for decay in decays:
            rule = with_decay(rule, decay)
        return rule.after(clip) if clip else rule

    def _sparse_tables(self, trained: Sequence[str]) -> tuple[str, ...]:
        """SGD alone does not sum the rows of a repeated id before it adds them."""
        tables = {
            id(module.weight)
            for module in self._network.module.modules()
            if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.sparse
        }
        if not isinstance(self._optimizer, optim.SGD):
            return ()
        return tuple(name for name in trained if id(self._network.weights[name]) in tables)

    def _decays(self, used: list[int], trained: Sequence[str]) -> list[WeightDecay]:
        """One for each of these parameter groups that has any."""
        decays, is_adamw = [], isinstance(self._optimizer, optim.AdamW)
        for number in used:
            group = self._fresh.optimizer.param_groups[number]
            is_apart = is_adamw or group.get("decoupled_weight_decay")
            if factor := float(group.get("weight_decay") or 0):
                kind = WeightDecay if is_apart else CoupledWeightDecay
                decays.append(kind(factor, frozenset(trained) - set(self._groups[number])))
        return decays

    def _rates_at(self, steps: Array) -> Array:
        """[..., groups]"""
        with users_code("the scheduler cannot be replayed"):
            while len(self._rates) <= steps.max(initial=0):
                if self._rates:
                    self._schedule.advance()
                self._rates.append(
                    [float(group["lr"]) for group in self._schedule.optimizer.param_groups]
                )
        return np.array([self._rates[step] for step in steps.flat]).reshape(*steps.shape, -1)

    def _rate_of(self, group: int, steps: Array) -> Array:
        return self._rates_at(steps)[..., group]

    def _ratio(self, group: int, first: int, steps: Array) -> Array:
        own, base = (self._rate_of(index, steps) for index in (group, first))
        if own[base == 0].any():
            raise InputError("a parameter group's rate is zero while a slower one's is not")
        groups = self._fresh.optimizer.param_groups
        planned = groups[group].get("initial_lr", 1) / (groups[first].get("initial_lr") or 1)
        return np.where(base == 0, planned, own / np.where(base == 0, 1, base))

    def _update(
        self,
        trained: Sequence[str],
        hooked: bool,
        state: dict[str, Any],
        weights: Tensors,
        gradients: Tensors,
        ids: Tensors,
        noise: Noise | None,
    ) -> tuple[dict[str, Any], Tensors]:
        """A copy steps the model's own parameters, since the user's hooks reach for those."""
        tensors = self._network.weights
        mode = InFloat64(Rounding(noise))
        with users_code(_PROBLEM), borrowed(self._network.module, {}, training=True):
            copy = state.get("copy", self._fresh).again()
            for name in trained:
                tensors[name].data = torch.tensor(weights[name], dtype=torch.float64)
                tensors[name].grad = torch.tensor(gradients[name], dtype=torch.float64)
            with default_float(torch.float64), mode:
                copy.step(self._optimizer, with_pre_hooks=hooked)
            after = {name: to_array(tensors[name]) for name in trained}
        if mode.narrowed:
            name = type(self._optimizer).__name__
            raise InputError(f"{name} computes in half precision, which no bound allows for")
        return {"copy": copy}, after


def _shared_settings(group: dict[str, Any]) -> dict[str, Any]:
    return {key: setting for key, setting in group.items() if key not in (*_BY_GROUP, *_NO_EFFECT)}


def _derived(kind: type, group: dict[str, Any]) -> tuple[Transform, ...] | None:
    if group.get("maximize") or group.get("dampening"):
        return None
    if kind is optim.SGD:
        return Momentum(group["momentum"], group["nesterov"]), ScaleByRate()
    if kind in (optim.Adam, optim.AdamW):
        first, second = map(float, group["betas"])
        scaling = ScaleByAdam(first, second, group["eps"], group["amsgrad"], "after correction")
        return scaling, ScaleByRate()
    if kind is optim.RMSprop:
        rms = ScaleByRms(group["alpha"], group["eps"], group["centered"], epsilon_in_root=False)
        return rms, Momentum(group["momentum"]), ScaleByRate()
    return None
