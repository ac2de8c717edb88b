"""Seeded experiments to port, the correct ways to port them, and a port's run."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np

from benchmarks.ports import dense
from benchmarks.ports.loop import train
from benchmarks.ports.rules import Rule
from benchmarks.ports.switches import Forward, Layer, Model, Port, Problem
from interop.base.arrays import Tensors
from interop.experiment import spec
from interop.experiment.seeded import initial_weights
from interop.experiment.spec import Dataset, Experiment, Init, Optimizer
from interop.runs.reader import Run
from interop.runs.steps import Steps
from interop.runs.writer import RunWriter

_CHUNK_NUMBERS = 1 << 22
OPTIMIZERS = ("adam", "sgd")
_STACKS: dict[str, tuple[int, list[tuple[int, spec.Activation]], spec.Loss]] = {
    "binary": (6, [(8, "tanh"), (8, "relu"), (1, "linear")], "sigmoid_cross_entropy"),
    "classes": (5, [(5, "leaky_relu"), (7, "softplus"), (3, "linear")], "softmax_cross_entropy"),
    "regression": (4, [(6, "sigmoid"), (6, "leaky_relu"), (1, "linear")], "mean_squared_error"),
    "labels": (7, [(12, "relu"), (2, "linear")], "sigmoid_cross_entropy"),
}
NETWORKS = ("sample", *_STACKS)


def named_experiment(network: str, optimizer: Any, seed: int, scale: float = 1) -> Experiment:
    """One of NETWORKS. A `scale` above 1 enlarges the inputs, and so the logits."""
    if network == "sample":
        experiment = Experiment(seed=seed, iterations=60, optimizer=Optimizer(optimizer))
        if scale != 1:  # The sample's own formula would overflow in the reference too.
            experiment = replace(experiment, loss="sigmoid_cross_entropy")
    else:
        features, layers, loss = _STACKS[network]
        experiment = Experiment(
            seed=seed,
            iterations=40,
            data=dataset(np.random.RandomState(seed), 44, features, layers[-1][0], loss),
            batch_size=16,
            layers=tuple(spec.Layer(*layer) for layer in layers),
            init=Init("glorot_uniform"),
            loss=loss,
            optimizer=Optimizer(optimizer, 0.02 if optimizer == "adam" else 0.1),
        )
    return replace(experiment, data=replace(experiment.data, inputs=experiment.data.inputs * scale))


def random_experiment(seed: int) -> Experiment:
    """The sample for one seed in five; else any depth, activations, loss, batch and optimizer."""
    if seed % 5 == 0:
        return Experiment(seed=seed)
    random = np.random.RandomState(seed)

    def pick(*options: Any) -> Any:
        return options[random.randint(len(options))]

    loss = pick(*get_args(spec.Loss))
    outputs = pick(2, 3, 10) if loss == "softmax_cross_entropy" else pick(1, 1, 3)
    layers = [
        spec.Layer(pick(2, 8, 8, 24), pick("relu", *get_args(spec.Activation)))
        for _ in range(pick(0, 1, 1, 2, 3))
    ]
    last: spec.Activation = "linear"
    if loss == "mean_squared_error":
        last = pick("linear", "sigmoid", "tanh")
    adam = Optimizer(
        "adam", pick(0.001, 0.01), pick(0.9, 0.5), pick(0.999, 0.99), pick(1e-8, 1e-7, 1e-3)
    )
    return Experiment(
        seed=seed,
        iterations=pick(30, 100),
        data=dataset(random, pick(9, 50, 200), pick(1, 4, 8, 30), outputs, loss),
        batch_size=pick(None, 1, 8, 32),
        layers=(*layers, spec.Layer(outputs, last)),
        init=pick(Init("glorot_uniform"), Init("glorot_uniform"), Init(), Init(stddev=0.2)),
        loss=loss,
        optimizer=pick(adam, adam, Optimizer("sgd", pick(0.001, 0.02))),
    )


def dataset(random: Any, rows: int, features: int, outputs: int, loss: str) -> Dataset:
    x = random.standard_normal((rows, features))
    x[1] = 0  # Biases start at zero, so this row lands exactly on every kink.
    y = x @ random.standard_normal((features, outputs)) / np.sqrt(features)
    y += 0.3 * random.standard_normal(y.shape)
    if loss == "softmax_cross_entropy":
        y = np.eye(outputs)[y.argmax(axis=1)]
    elif loss != "mean_squared_error":
        y = y > 0
    return Dataset(
        x.astype(np.float32),
        y.astype(np.float32),
        tuple(f"x{n}" for n in range(features)),
        tuple(f"y{n}" for n in range(outputs)),
    )


def as_problem(experiment: Experiment) -> Problem:
    own = experiment.optimizer
    layers = tuple(
        Layer(name, "dense", layer.units, layer.activation)
        for name, layer in zip(experiment.layer_names, experiment.layers, strict=True)
    )
    return Problem(
        Model(layers, experiment.loss, experiment.batch_rows),
        Rule(
            own.kind, own.learning_rate, beta_1=own.beta_1, beta_2=own.beta_2, epsilon=own.epsilon
        ),
        initial_weights(experiment),
        experiment.data.inputs,
        experiment.data.targets,
        experiment.iterations,
        dense.build,
    )


def correct_ports(rule: Rule) -> dict[str, Port]:
    """The differences that are not faults. There are 13, which no cycle of seeds divides."""
    keras = replace(rule, adam="keras")
    return {
        "the same arithmetic": Port(),
        "float64": Port(np.float64),
        "sequential sums": Port(forward=Forward("sequential")),
        "reversed sums": Port(forward=Forward("reversed")),
        "fused multiply-add": Port(forward=Forward("fused")),
        "loss by another formula": Port(forward=Forward(formula="by_hand")),
        "loss from softplus": Port(forward=Forward(formula="softplus")),
        "loss from probabilities": Port(forward=Forward(formula="probabilities")),
        "outputs-first kernels": Port(outputs_first=True, forward=Forward("blocks")),
        "other derivative at a kink": Port(forward=Forward(right_derivative=True)),
        "Adam as Keras rounds it": Port(rule=keras),
        "Adam as a textbook writes it": Port(rule=replace(rule, adam="textbook")),
        "several at once": Port(
            outputs_first=True, forward=Forward("sequential", "by_hand", True), rule=keras
        ),
    }


def record(folder: Path, problem: Problem, port: Port, experiment: Experiment | None = None) -> Run:
    """Train, and write the run. With `experiment`, the run carries it as an engine's does."""

    def laid_out(tensors: Tensors) -> Tensors:
        return {name: w.T if port.outputs_first else w for name, w in tensors.items()}

    def stacked(each: list[Tensors]) -> Tensors:
        each = [laid_out(tensors) for tensors in each]
        return {name: np.stack([tensors[name] for tensors in each]) for name in each[0]}

    writer, steps = RunWriter(folder, "port"), train(problem, port)
    if experiment is not None:
        writer.store_experiment(experiment, problem.start)
    size = max(1, _CHUNK_NUMBERS // sum(w.size for w in problem.start.values()))
    while chunk := list(islice(steps, size)):
        writer.append(
            Steps(
                np.array([step.batch.rows for step in chunk]),
                np.concatenate([step.batch.inputs for step in chunk]),
                np.concatenate([step.batch.targets for step in chunk]),
                stacked([step.weights for step in chunk]),
                np.array([step.loss for step in chunk]),
                stacked([step.gradients for step in chunk]),
            )
        )
        final = chunk[-1].updated
    writer.close(laid_out(final))
    return Run(folder)
