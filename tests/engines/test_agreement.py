"""The C# engines against Python, over whole runs."""

from contextlib import closing

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from interop.experiment.seeded import initial_weights
from interop.experiment.spec import Experiment, Init, Layer, Optimizer
from interop.runs.reader import Run
from interop.runs.steps import join
from interop.sample.compare import compare_runs
from interop.sample.engines.dotnet.worker import Worker
from interop.sample.engines.protocol import Job, drive
from interop.sample.engines.python import PythonTrainer
from tests.engines.cases import CASES, assert_same_bits, assert_same_steps, dataset

AGREEMENT = ("identical", "equivalent")


def train(create, experiment, folder):
    job = Job(experiment, initial_weights(experiment), folder)
    with closing(create(experiment, job.start)) as trainer:
        drive(trainer, job)
    return Run(folder)


def train_in_worker(engine, experiment, folder):
    with Worker(engine, Job(experiment, initial_weights(experiment), folder)) as worker:
        worker.wait()
    return Run(folder)


def test_tfnet_has_pythons_bits_for_3000_iterations(tfnet, tmp_path):
    experiment = Experiment(iterations=3000)
    port = train_in_worker(tfnet, experiment, tmp_path / "port")
    reference = train(PythonTrainer, experiment, tmp_path / "reference")
    assert port.manifest.versions["tensorflow.net"] == "0.150.0"
    assert port.steps == 3000
    assert_same_steps(join(list(port.blocks())), join(list(reference.blocks())))
    assert_same_bits(port.final_weights(), reference.final_weights())
    assert compare_runs(reference, port).outcome == "identical"


@pytest.mark.parametrize(
    "experiment",
    [*(Experiment(seed=seed) for seed in range(5)), *CASES.values()],
    ids=[*(f"seed-{seed}" for seed in range(5)), *CASES],
)
def test_each_engine_agrees_with_python(host, experiment, reference_run, tmp_path):
    verdict = compare_runs(reference_run(experiment), train(host.trainer, experiment, tmp_path))
    assert verdict.outcome in AGREEMENT, verdict


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    runs = {}

    def run_of(experiment):
        if experiment not in runs:
            runs[experiment] = train(PythonTrainer, experiment, tmp_path_factory.mktemp("python"))
        return runs[experiment]

    return run_of


@pytest.fixture(scope="module")
def breast_cancer():
    """Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian: 569 × 30."""
    x, y = load_breast_cancer(return_X_y=True)
    return Experiment(
        iterations=360,
        data=dataset((x - x.mean(axis=0)) / x.std(axis=0), y[:, None]),
        batch_size=32,
        layers=(Layer(16, "relu"), Layer(8, "tanh"), Layer(1)),
        init=Init("glorot_uniform"),
        loss="sigmoid_cross_entropy",
        optimizer=Optimizer(learning_rate=0.01),
    )


def test_each_engine_agrees_on_real_data(csharp, breast_cancer, reference_run, tmp_path):
    port = train_in_worker(csharp, breast_cancer, tmp_path)
    verdict = compare_runs(reference_run(breast_cancer), port)
    assert verdict.outcome in AGREEMENT, verdict
    assert np.mean(port.losses()[-18:]) < 0.1 * port.losses()[0]
