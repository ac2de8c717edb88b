from dataclasses import astuple
from pathlib import Path

import pytest

from interop.base.errors import InputError
from interop.experiment.files import load_experiment
from interop.experiment.schema import TABLES
from interop.experiment.spec import Experiment, Init, Layer, Optimizer
from interop.runs.stored_experiment import pack

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **overrides):
        (tmp_path / "e.toml").write_bytes(text.encode(encoding))
        return load_experiment(tmp_path / "e.toml", **overrides)

    return load


def contents(experiment):
    settings, tensors = pack(experiment, {})
    return settings, {name: (it.dtype, it.tolist()) for name, it in tensors.items()}


def test_version_1_reads_as_it_always_did():
    experiment = load_experiment(Path(__file__).parent / "version_1" / "experiment.toml")
    assert (experiment.seed, experiment.iterations, experiment.batch_size) == (7, 50, 3)
    assert experiment.layers == (Layer(5, "leaky_relu"), Layer(3, "linear"))
    assert experiment.init == Init("truncated_normal", 0.5)
    assert experiment.loss == "softmax_cross_entropy"
    assert experiment.optimizer == Optimizer("adam", 0.01, 0.8, 0.99, 1e-7)
    inputs, targets, *rest = astuple(experiment.data)
    assert inputs.tolist() == [[0, -1], [0, 1], [0, -1], [0, 1]]
    assert targets.tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0], [1, 0, 0]]
    assert rest == [("b", "a"), ("ash", "elm", "oak"), (0.1, 3), (1, 2)]


def test_defaults_are_the_sample(load):
    tables = "[data]\n[init]\n[loss]\n[optimizer]\n[[layers]]\nactivation='relu'\n[[layers]]\n"
    for experiment in (None, EXAMPLES / "sample.toml"):
        assert contents(load_experiment(experiment)) == contents(Experiment())
    assert contents(load("")) == contents(load(tables)) == contents(Experiment())


@pytest.mark.parametrize(
    ("text", "warned"), [("", True), ("# seed = 1\n[data]\n", True), ("seed = 0", False)]
)
def test_a_file_that_sets_nothing_gets_a_warning(load, text, warned, monkeypatch):
    said = []
    monkeypatch.setattr("interop.experiment.files.log.warning", lambda *it: said.append(it[0]))
    load(text)
    assert said == ["warning: %s sets nothing, so the experiment is the sample"] * warned


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp932"])
def test_encodings_and_line_ends(load, encoding):
    assert load("# テスト\r\nseed = 5\r\n", encoding).seed == 5


def test_overrides(load):
    experiment = load("seed = 5\niterations = 1e3", seed=0)
    assert (experiment.seed, experiment.iterations) == (0, 1000)
    assert load_experiment(None, iterations=7).iterations == 7
    for key, value in (("seed", -1), ("seed", 2**32), ("iterations", 0), ("iterations", 10**9)):
        with pytest.raises(InputError, match=f"--{key} must be from"):
            load_experiment(None, **{key: value})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("iteratons = 5", "unknown key 'iteratons'; did you mean 'iterations'"),
        ("[optimiser]", "did you mean 'optimizer'"),
        ("[optimizer]\nlr = 1", "did you mean 'learning_rate'"),
        ("[optimizer]\nmomentum = 0.9", "the keys here are kind, learning_rate"),
        ("learning_rate = 1", r"it belongs in \[optimizer\]"),
        ("[data]\nseed = 1", "it belongs at the top"),
        ("[[layers]]\n[[layers]]\nunit = 1", "in layer 2; did you mean 'units'"),
        ("[[layers]]\nactivation = 'ReLU'", "did you mean 'relu'"),
        ("[layers]\nunits = 1", r"written \[\[layers\]\]"),
        ("layers = []", "one or more tables"),
        ("loss = 'mean_squared_error'", r"written \[loss\] with `kind"),
        ("seed = true", "whole number"),
        ("seed = '7'", "not the text '7'"),
        ("seed = 0x" + "f" * 5000, "a number this large"),
        ("iterations = 0", "from 1 to"),
        ("iterations = 2.5", "whole number"),
        ("[data]\nbatch_size = 0", "from 1 to"),
        ("[data]\nstandardize = 1", "true or false"),
        ("[data]\ntargets = []", "list of column names"),
        ("[data]\nfeatures = ['x', 1]", r"`features` in \[data\] must be a list.*not this list"),
        ("layers = [1]", "`layers` must be one or more tables"),
        ("[optimizer]\nbeta_1 = nan", "from 0 to below 1"),
        ("[optimizer]\nepsilon = true", "not true"),
        ("[data]\ntargets = ['z']", "with no `csv`"),
        ("[data]\ncsv = 'gone.csv'", "gone.csv: No such file"),
        ('[data]\ncsv = "data\\train.csv"', "with / between folders"),
        ("[optimizer]\nlearning_rate = nan", "above 0"),
        ("[optimizer]\nlearning_rate = -0.1", "above 0"),
        ("[optimizer]\nepsilon = 1e-60", "range of float32"),
        ("[optimizer]\nbeta_2 = 0.999999999", "below 1"),
        ("[optimizer]\nkind = 'sgd'\nbeta_1 = 0.9", "does not apply to sgd"),
        ("[init]\nkind = 'glorot_uniform'\nstddev = 1", "does not apply to glorot_uniform"),
        ("[[layers]]\nunits = 2", "needs `units = 1`, one for each target"),
        ("[loss]\nkind = 'softmax_cross_entropy'", "needs `units = 2`, one for each class"),
        ("[optimizer]\nlearning_rate = 0,1", "line 2.*decimals with a point"),
        ("[loss]\nkind = mse", "put text in quotes"),
        ("```toml\nseed = 1\n```", "line 1.*remove the Markdown fence"),
        ("x = " + "[" * 5000, "not valid TOML"),
        ("[[layers]]\nunits = 3000000000", "from 1 to 100,000"),
        ("[[layers]]\nunits = 50000\n" * 2 + "[[layers]]", "weights are over the limit"),
        ("[[layers]]\n" * 101, "101 layers are over the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_batch_too_large_for_its_layers_is_refused(load, tmp_path):
    (tmp_path / "d.csv").write_text("x,y\n" + "1,0\n" * 3000)
    layers = "[[layers]]\nunits = 100000\n[[layers]]\n[data]\ncsv = 'd.csv'\n"
    with pytest.raises(InputError, match="smaller `batch_size`"):
        load(layers)
    assert load(layers + "batch_size = 10").batch_rows == 10


def test_an_activation_before_a_cross_entropy_is_allowed_with_a_warning(load, monkeypatch):
    said = []
    monkeypatch.setattr("interop.experiment.files.log.warning", lambda *it: said.append(it[0]))
    assert load("[[layers]]\nactivation = 'sigmoid'").layers == (Layer(1, "sigmoid"),)
    assert "takes logits" in said[0]


VALUES = ["0", "1", "-1", "0.5", "inf", "true", "'y'", "'sgd'", "[]", "['x']", "{}", "2020-01-01"]


KEYS = [(table, key) for table, model in TABLES.items() for key in model.model_fields]


@pytest.mark.parametrize(("table", "key"), KEYS)
def test_any_value_gives_an_experiment_or_an_error_that_names_a_file(load, tmp_path, table, key):
    header = {"": "", "layers": "[[layers]]"}.get(table, f"[{table}]")
    for value in VALUES:
        try:
            experiment = load(f"{header}\n{key} = {value}\n")
        except InputError as error:
            assert str(error).startswith(str(tmp_path)) and "None" not in str(error)
        else:
            assert experiment.shapes["output/bias"] == (1,)
