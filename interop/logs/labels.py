"""What the label of a number means: the training loss, a counter, or something else.

A name is a label in plain form: `valLoss`, `val_loss` and `Validation Loss` are all `val loss`.
"""

import re
from functools import lru_cache
from typing import Literal

CounterKind = Literal["step", "batch", "count", "epoch"]
"""A `count` is a bare `48/192`, which may count steps or rows."""

UNNAMED = ""
"""The name of numbers that have no label, or only `Value`."""

_SYNONYMS = {
    **dict.fromkeys(("training", "trn", "tr"), "train"),
    **dict.fromkeys(("vali", "valid", "validation", "validating", "validate"), "val"),
    **dict.fromkeys(("evaluation", "evaluating", "evaluate"), "eval"),
    **dict.fromkeys(("steps", "iter", "iters", "itr", "iteration", "iterations"), "step"),
    "testing": "test",
    "losses": "loss",
    "minibatch": "batch",
    "acc": "accuracy",
    "ep": "epoch",
    "crossentropy": "cross entropy",
    "trainloss": "train loss",
    "valloss": "val loss",
    "testloss": "test loss",
}
_HELD_OUT = {"val", "test", "eval", "dev", "holdout"}
_PHASES = _HELD_OUT | {"train"}
_NOT_THE_LOSS = _HELD_OUT | {
    *("best", "final", "initial", "min", "max", "lowest", "previous", "prev", "target", "delta"),
    *("time", "v", "ema", "smoothed", "std", "grad", "packet", "held", "cv"),
}
_PLAIN_WORDS = {
    *("train", "total", "avg", "average", "mean", "running", "current", "last", "value"),
    *("step", "batch", "mini", "epoch"),
}
_METRICS = {"loss", "accuracy", "error", "mae", "mse", "auc", "time", "lr"}
_LOG_LEVELS = {"info", "debug", "warning", "warn", "trace"}
_COUNTER_WORDS = {"global", "train", "trainer", "current", "idx", "index", "num", "no", "mini"}
_COUNTERS: dict[str, CounterKind] = {
    "step": "step",
    "it": "step",
    "update": "step",
    "batch": "batch",
    "epoch": "epoch",
}
PHASE_KEYS = {"phase", "split", "mode", "stage", "set", "subset", "dataset"}
"""Keys whose text says which data the numbers beside them are from."""
SERIES_KEYS = {"tag", "metric", "name", "key"}
"""Keys whose text names the `value` beside them."""

_WORD = re.compile(r"[^\W_]+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")


@lru_cache(maxsize=4096)
def name_of(label: str) -> str:
    words = [word.lower() for word in _WORD.findall(_CAMEL.sub(" ", label))]
    name = " ".join(_SYNONYMS.get(word, word) for word in words if word not in _LOG_LEVELS)
    return UNNAMED if name == "value" else name


def phase_of(text: str) -> str | None:
    """The last word of `text` that names the training or the held-out data."""
    return next((word for word in reversed(name_of(text).split()) if word in _PHASES), None)


def in_phase(name: str, phase: str | None) -> str:
    """`loss` on a line about validation is `val loss`."""
    if phase in (None, "train") or not _PHASES.isdisjoint(name.split()):
        return name
    return f"{phase} {name}".strip()


@lru_cache(maxsize=4096)
def counter_kind(name: str) -> CounterKind | None:
    return _COUNTERS.get(" ".join(word for word in name.split() if word not in _COUNTER_WORDS))


@lru_cache(maxsize=4096)
def loss_rank(name: str) -> int | None:
    """How surely this is the training loss, from 0 for surely; None if it is not."""
    words = [word for word in name.split() if word not in _PLAIN_WORDS]
    if not _NOT_THE_LOSS.isdisjoint(words):
        return None
    if words == ["loss"]:
        return 0
    if words[-1:] == ["loss"]:
        return 1
    return 2 if words == ["cost"] or words[-2:] == ["cross", "entropy"] else None


def is_metric(name: str) -> bool:
    """Whether this names a measure of a model, be it the training loss or another."""
    return not _METRICS.isdisjoint(name.split()[-1:]) or name.startswith("loss ")


def key_rank(name: str, key: str) -> int | None:
    """The same for the series that the user named. Other words may come before that name."""
    words, wanted = name.split(), name_of(key).split()
    if sorted(words) == sorted(wanted):
        return 0
    extra = set(words) - set(wanted)
    if set(wanted) - {"train"} <= set(words) and wanted and _NOT_THE_LOSS.isdisjoint(extra):
        return 1 if extra <= {"train"} else 2 if words[-1] == wanted[-1] else None
    return None
