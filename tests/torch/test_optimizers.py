"""Training against a PyTorch reference: optimizers, schedulers and clipping."""

import pytest
import torch
from torch import nn, optim
from torch.optim import lr_scheduler

import interop
from interop.base.errors import InputError
from tests.torch.training import assert_equivalent, found, mlp, parts, train


def plain(kind, *args, **settings):
    return lambda model: kind(model.parameters(), *args, **settings)


def grouped(model, bias_rate=0.03, bias_decay=0.0):
    kernels, biases = ([it for it in model.parameters() if it.ndim == n] for n in (2, 1))
    others = {"params": biases, "lr": bias_rate, "weight_decay": bias_decay}
    return optim.AdamW([{"params": kernels}, others], 0.01, weight_decay=0.1)


def warmed_up(model):
    return lr_scheduler.LambdaLR(grouped(model), lambda step: min(step / 2, 1))


def hooked(make, change):
    def made(model):
        def hook(*_):
            change(model.parameters())

        (optimizer := make(model)).register_step_pre_hook(hook)
        return optimizer

    return made


def by_norm(limit):
    return lambda parameters: nn.utils.clip_grad_norm_(parameters, limit)


class KerasAdam(optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})
        self.epsilon = 1e-7

    @torch.no_grad()
    def step(self):
        for it in self.param_groups[0]["params"]:
            m, v, t = self.state[it].get("moments", (0, 0, 0))
            m, v, t = 0.9 * m + 0.1 * it.grad, 0.999 * v + 0.001 * it.grad**2, t + 1
            self.state[it]["moments"] = m, v, t
            rate = self.param_groups[0]["lr"] * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t)
            it -= rate * m / (v.sqrt() + self.epsilon)


SGD, ADAM = plain(optim.SGD, 0.05, 0.9), plain(optim.Adam, 0.01)

RIGHT = {
    "nesterov": plain(optim.SGD, 0.05, 0.9, nesterov=True, weight_decay=0.01),
    "amsgrad": plain(optim.Adam, 0.01, amsgrad=True, weight_decay=0.01),
    "rmsprop": plain(optim.RMSprop, 0.01, momentum=0.5, centered=True),
    "groups and warm-up": warmed_up,
    "one cycle": lambda model: lr_scheduler.OneCycleLR(SGD(model), 0.1, 10),
    "clipped": hooked(ADAM, by_norm(0.1)),
    "another hook": hooked(SGD, lambda parameters: [it.grad.tanh_() for it in parameters]),
    "nadam, clipped": hooked(plain(optim.NAdam, 0.01), by_norm(0.1)),
    "a subclass": plain(KerasAdam, 0.01),
}


@pytest.mark.parametrize("name", RIGHT)
def test_an_optimizer_agrees_with_itself(name, tmp_path):
    verdict = interop.check(
        train(tmp_path, parts(mlp, RIGHT[name]), steps=4), **parts(mlp, RIGHT[name])
    )
    assert_equivalent(verdict)
    assert verdict.resolution["update"] < 2e-3


def test_gradients_may_be_recorded_after_clipping(tmp_path):
    run = train(tmp_path, parts(mlp, ADAM), before_step=lambda it: by_norm(0.1)(it.parameters()))
    assert_equivalent(interop.check(run, **parts(mlp, RIGHT["clipped"])))


WRONG = [
    (ADAM, plain(KerasAdam, 0.01), "adam-epsilon-form", "1e-7 before the correction, as Keras"),
    (
        plain(optim.AdamW, 0.01),
        plain(optim.Adam, 0.01, weight_decay=0.01),
        "weight-decay-differs",
        "through the gradient",
    ),
    (grouped, lambda it: grouped(it, bias_decay=0.1), "weight-decay-differs", "not in 0.bias"),
    (grouped, lambda it: grouped(it, 0.01), "learning-rate-differs", "parameter group"),
    (warmed_up, grouped, "learning-rate-differs", "a schedule"),
    (SGD, plain(optim.SGD, 0.05, 0.8), "momentum-differs", "0.8"),
    (hooked(SGD, by_norm(0.1)), SGD, "gradient-clipped", "does not clip"),
    (
        RIGHT["nadam, clipped"],
        hooked(plain(optim.NAdam, 0.02), by_norm(0.1)),
        "learning-rate-differs",
        "0.02",
    ),
]


@pytest.mark.parametrize(
    ("reference", "port", "cause", "words"), WRONG, ids=[it[3] for it in WRONG]
)
def test_a_wrong_update_is_named_from_pytorchs_side(reference, port, cause, words, tmp_path):
    verdict = interop.check(train(tmp_path, parts(mlp, port), steps=4), **parts(mlp, reference))
    assert found(verdict) == ("update", cause)
    assert words in verdict.finding.cause.summary


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (plain(optim.LBFGS), "the optimizer cannot be replayed: .*closure"),
        (lambda model: lr_scheduler.ReduceLROnPlateau(SGD(model)), "follows a metric"),
    ],
)
def test_what_needs_more_than_gradients_is_refused(make, message, tmp_path):
    with pytest.raises(InputError, match=message):
        interop.check(train(tmp_path, parts(), steps=1), **parts(mlp, make))
