"""A copy of an optimizer and its scheduler, with state of its own and the same parameters."""

from collections import OrderedDict, defaultdict
from copy import deepcopy
from typing import Any

from torch.optim import Optimizer

from interop.frontends.torch.tensors import mapped, widened

_ON_A_DEVICE = ("foreach", "fused", "capturable")


class Copy:
    def __init__(self, optimizer: Optimizer, scheduler: Any, *, with_state: bool = True) -> None:
        # An optimizer's own way to copy itself would drop a subclass's attributes.
        self.optimizer = made = object.__new__(type(optimizer))
        memo: dict[int, Any] = {id(optimizer): made}
        memo |= {
            id(weight): weight for group in optimizer.param_groups for weight in group["params"]
        }
        for key, value in vars(optimizer).items():
            if key.endswith("_hooks"):
                vars(made)[key] = OrderedDict()
            elif key not in ("state", "step"):  # A scheduler wraps `step`, to count its calls.
                vars(made)[key] = deepcopy(value, memo)
        made.state = defaultdict(dict)
        for parameter, state in optimizer.state.items() if with_state else ():
            made.state[parameter] = mapped(_on_the_cpu, deepcopy(state, memo))
        for group in made.param_groups:
            group.update(
                {option: False for option in _ON_A_DEVICE if option in group},
                lr=float(group["lr"] or 0),
            )
        self.scheduler = deepcopy(scheduler, memo)

    def again(self) -> "Copy":
        return Copy(self.optimizer, self.scheduler)

    def step(self, original: Optimizer, *, with_pre_hooks: bool) -> None:
        self.optimizer._optimizer_step_post_hooks = original._optimizer_step_post_hooks
        if with_pre_hooks:
            self.optimizer._optimizer_step_pre_hooks = original._optimizer_step_pre_hooks
        self.optimizer.step()
        self.advance()

    def advance(self) -> None:
        if self.scheduler is not None:
            self.scheduler.step()

    def cycles_momentum(self) -> bool:
        parts = [self.scheduler]
        for part in parts:
            parts += getattr(part, "_schedulers", ())
        return any(getattr(part, "cycle_momentum", False) for part in parts)


def _on_the_cpu(value: Any) -> Any:
    return widened(value.cpu()) if hasattr(value, "cpu") else value
