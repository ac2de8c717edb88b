"""The C# project by itself, as `dotnet run` starts it in a checkout."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

from interop.experiment.seeded import batch_spans, initial_weights
from interop.experiment.spec import Experiment
from interop.sample.engines.dotnet.feed import FEED_VARIABLE
from interop.sample.engines.dotnet.native import LIBRARY_VARIABLE, find_library
from interop.system.csharp_sources import csharp_dir

START = initial_weights(Experiment())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of `csharp/`, beside a `.venv` that has TensorFlow."""
    root = tmp_path_factory.mktemp("checkout") / "my 移植"
    shutil.copytree(csharp_dir(), root / "csharp", ignore=shutil.ignore_patterns("bin", "obj"))
    packages = root / ".venv" / "lib" / "python3.99" / "site-packages"
    packages.mkdir(parents=True)
    (packages / "tensorflow").symlink_to(find_library().parent)
    return root / "csharp"


@pytest.fixture(scope="module")
def dotnet(sdk, project):
    hidden = (LIBRARY_VARIABLE, "TF_CPP_MIN_LOG_LEVEL", "CUDA_VISIBLE_DEVICES")
    environment = {key: value for key, value in sdk.environment().items() if key not in hidden}
    environment |= {"LC_ALL": "de_DE.UTF-8", "NUGET_PACKAGES": str(project.parent / "packages")}

    def run(*arguments, **variables):
        command = [sdk.dotnet, *map(str, arguments)]
        return subprocess.run(
            command, cwd=project.parent, env=environment | variables, capture_output=True, text=True
        )

    return run


@pytest.fixture(scope="module")
def first_run(dotnet):
    return dotnet("run", "--project", "csharp", "--property:Engine=capi")


@pytest.fixture(scope="module")
def program(dotnet, project, first_run):
    (built,) = project.glob("bin/Debug/*")
    assembly = shutil.copytree(built, project / "capi") / "TfMirror.dll"
    return lambda *arguments, **variables: dotnet(assembly, *arguments, **variables)


def assert_learns(done, engine):
    assert (done.returncode, done.stderr) == (0, f"engine: {engine}\n"), done.stdout
    lines = re.findall(r"^iter (\d{3}): Loss=(\d\.\d{4})$", done.stdout, re.MULTILINE)
    assert [int(number) for number, _ in lines] == list(range(100))
    assert float(lines[0][1]) == pytest.approx(0.6931, abs=0.0002)
    assert float(lines[-1][1]) <= 0.005


def assert_refused(done, cause):
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ")
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) <= 2


def test_capi_learns_from_its_own_weights(first_run):
    assert_learns(first_run, "capi")


@pytest.mark.tfnet
def test_tfnet_is_the_default_and_comes_from_the_chosen_feed(dotnet, project, program):
    """This builds over `program`'s capi, as a user who switches engines does."""
    (project.parent / "my feed").symlink_to(os.environ[FEED_VARIABLE])
    assert_learns(dotnet("run", "--project", "csharp", **{FEED_VARIABLE: "my feed"}), "tfnet")


def test_another_seed_gives_another_curve(program, first_run):
    lines = program("--seed", 1, "--iterations", 20).stdout.splitlines()
    assert len(lines) == 20
    assert lines != first_run.stdout.splitlines()[:20]


@pytest.mark.parametrize("prefix", ["", "weights/"])
def test_a_file_of_weights_gives_the_hosted_curve(program, capi_host, tmp_path, prefix):
    save_file({prefix + name: values for name, values in START.items()}, tmp_path / "start")
    losses = capi_host.trainer(Experiment(), START).train(batch_spans(Experiment(), 0, 100))
    expected = [f"iter {n:03}: Loss={loss:.4f}" for n, loss in enumerate(losses)]
    assert program("--weights", tmp_path / "start").stdout.splitlines() == expected


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"other": START["hidden/bias"]}, "has no tensor hidden/kernel"),
        (START | {"hidden/kernel": np.ones((3, 1))}, "shape (3, 1), and the sample's has (1, 3)"),
        (START | {"hidden_2/bias": np.ones(3)}, "has 5 tensors, and the sample has 4"),
    ],
)
def test_weights_of_another_model_are_refused(program, tmp_path, tensors, cause):
    save_file(tensors, tmp_path / "start")
    assert_refused(program("--weights", tmp_path / "start"), cause)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--speed", "3"], "'--speed 3' is not an option"),
        (["--seed"], "'--seed' is not an option with its value"),
        (["--iterations", "0"], "--iterations is '0', and must be a whole number from 1"),
        (["--seed", "1", "--weights", "w"], "give one of them"),
        (["--weights", "missing"], "missing is not a file"),
        (["--weights", "csharp/Model.cs"], "cannot be read as weights"),
    ],
)
def test_bad_arguments_are_refused(program, arguments, cause):
    assert_refused(program(*arguments), cause)


def test_the_variable_outranks_the_checkout(program):
    assert_refused(program(**{LIBRARY_VARIABLE: "missing.so"}), "missing.so is not a file")
