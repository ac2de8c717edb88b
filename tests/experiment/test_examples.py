from pathlib import Path

import pytest

from interop.experiment.files import load_experiment
from interop.experiment.seeded import batch_spans, initial_weights
from interop.sample.engines.python import PythonTrainer

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["sample", "xor", "fruit"])
def test_example_learns_at_its_seed(name):
    experiment = load_experiment(EXAMPLES / f"{name}.toml")
    trainer = PythonTrainer(experiment, initial_weights(experiment))
    losses = trainer.train(batch_spans(experiment, 0, experiment.iterations))
    trainer.close()
    assert losses[-5:].mean() < losses[0] / 10
