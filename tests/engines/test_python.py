"""The Python engine against `pysample`'s plain loop, and `pysample` alone."""

import ast
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import pysample
from interop.experiment.seeded import batch_spans, initial_weights
from interop.experiment.spec import Experiment
from interop.sample.engines.python import PythonTrainer
from interop.system.quiet_tensorflow import import_tensorflow
from pysample import sample
from tests.engines.cases import CASES, WIDE, assert_same_bits


def fast_losses(experiment, count):
    with closing(PythonTrainer(experiment, initial_weights(experiment))) as trainer:
        return trainer.train(batch_spans(experiment, 0, count))


def plain_losses(experiment, count):
    import_tensorflow()
    from pysample.optimizer import make_optimizer
    from pysample.train import train

    data = experiment.data
    parts = [slice(first, first + rows) for first, rows in batch_spans(experiment, 0, count)]
    losses = train(
        initial_weights(experiment),
        [layer.activation for layer in experiment.layers],
        experiment.loss,
        make_optimizer(**asdict(experiment.optimizer)),
        [(data.inputs[part], data.targets[part]) for part in parts],
    )
    return np.array(list(losses))


@pytest.mark.parametrize(
    ("experiment", "count"),
    [(Experiment(), 1000), (WIDE, 20), *((case, 100) for case in CASES.values())],
    ids=["sample", "wide", *CASES],
)
def test_the_fast_loop_has_the_bits_of_the_plain_one(experiment, count):
    assert_same_bits(fast_losses(experiment, count), plain_losses(experiment, count))


def test_the_process_keeps_its_tensorflow_settings():
    tf = import_tensorflow()

    def settings():
        return (
            tf.executing_eagerly(),
            tf.compat.v1.control_flow_v2_enabled(),
            tf.config.threading.get_inter_op_parallelism_threads(),
            tf.config.optimizer.get_experimental_options(),
            len(tf.compat.v1.get_default_graph().get_operations()),
        )

    before = settings()
    fast_losses(Experiment(), 2)
    assert settings() == before
    assert (tf.constant(2.0) * 3).numpy() == 6


@pytest.mark.parametrize("seed", range(5))
def test_pysample_starts_where_the_sample_experiment_does(seed):
    assert_same_bits(sample.random_weights(seed), initial_weights(Experiment(seed=seed)))


def test_pysample_runs_alone_and_quietly():
    done = subprocess.run([sys.executable, "-m", "pysample"], capture_output=True, text=True)
    losses = enumerate(fast_losses(Experiment(), 100))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [f"iter {n:03}: Loss={loss:.4f}" for n, loss in losses]


def test_pysample_imports_nothing_from_interop():
    imported = set()
    for path in Path(pysample.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert "tensorflow" in imported
    assert not [name for name in imported if name.startswith("interop")]
