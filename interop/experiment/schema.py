"""The tables and keys of an experiment file. A key's description completes "must be ..."."""

from typing import Annotated, Any, get_args

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from interop.experiment import limits, spec
from interop.experiment.seeded import MAX_SEED

_FLOAT32 = np.finfo(np.float32)

# TOML reads 1e4 as a float.
Whole = Annotated[
    int,
    BeforeValidator(
        lambda number: int(number) if type(number) is float and number.is_integer() else number
    ),
]
Positive = Annotated[
    float,
    Field(
        ge=float(_FLOAT32.tiny),
        le=float(_FLOAT32.max),
        description="a number above 0, within the range of float32",
    ),
]
Fraction = Annotated[
    float, Field(ge=0, lt=1 - 2**-25, description="a number from 0 to below 1, in float32")
]
Names = Annotated[
    list[Annotated[str, Field(min_length=1)]] | None,
    Field(min_length=1, description='a list of column names, such as ["width", "height"]'),
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
]


def _whole(default: int | None, low: int, high: int) -> Any:
    return Field(default, ge=low, le=high, description=f"a whole number from {low:,} to {high:,}")


def _one_of(default: str, choices: Any) -> Any:
    return Field(default, description=f"one of {', '.join(get_args(choices))}")


def _table(model: type[BaseModel], name: str) -> Any:
    first = next(iter(model.model_fields))
    return Field(model(), description=f"a table, written [{name}] with `{first} = ...` under it")


def _not_for(kind: str) -> AfterValidator:
    def refuse(value: float, info: ValidationInfo) -> float:
        if info.data.get("kind") == kind:
            raise ValueError(f"does not apply to {kind}; remove it")
        return value

    return AfterValidator(refuse)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Data(Table):
    # In TOML, "data\train.csv" holds a tab.
    csv: str | None = Field(
        None, pattern=r"^[^\x00-\x1f]+$", description="a path in quotes, with / between folders"
    )
    targets: Names = None
    features: Names = None
    standardize: bool = Field(False, description="true or false")
    batch_size: Whole | None = _whole(None, 1, limits.ROWS)


class Layer(Table):
    units: Whole | None = _whole(None, 1, limits.UNITS)
    activation: spec.Activation = _one_of(spec.Layer.activation, spec.Activation)


class Init(Table):
    kind: spec.InitKind = _one_of(spec.Init.kind, spec.InitKind)
    stddev: Annotated[Positive, _not_for("glorot_uniform")] = spec.Init.stddev


class Loss(Table):
    kind: spec.Loss = _one_of(spec.Experiment.loss, spec.Loss)


class Optimizer(Table):
    kind: spec.OptimizerKind = _one_of(spec.Optimizer.kind, spec.OptimizerKind)
    learning_rate: Positive = spec.Optimizer.learning_rate
    beta_1: Annotated[Fraction, _not_for("sgd")] = spec.Optimizer.beta_1
    beta_2: Annotated[Fraction, _not_for("sgd")] = spec.Optimizer.beta_2
    epsilon: Annotated[Positive, _not_for("sgd")] = spec.Optimizer.epsilon


class Settings(Table):
    seed: Whole = _whole(spec.Experiment.seed, 0, MAX_SEED)
    iterations: Whole = _whole(spec.Experiment.iterations, 1, limits.ITERATIONS)
    data: Data = _table(Data, "data")
    layers: list[Layer] = Field(
        [], min_length=1, description="one or more tables, each written [[layers]]"
    )
    init: Init = _table(Init, "init")
    loss: Loss = _table(Loss, "loss")
    optimizer: Optimizer = _table(Optimizer, "optimizer")


TABLES: dict[str, type[Table]] = {
    "": Settings,
    "data": Data,
    "layers": Layer,
    "init": Init,
    "loss": Loss,
    "optimizer": Optimizer,
}
