"""Data as tables have it: sorted, with missing values, and with a decision beside its scores."""

import numpy as np
import pytest

import interop

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Scorer(torch.nn.Module):
    def __init__(self, cap=np.inf, fill=0.5, threshold=None):
        super().__init__()
        torch.manual_seed(0)
        self.linear = torch.nn.Linear(8, 4)
        self.cap, self.fill, self.threshold = cap, fill, threshold

    def forward(self, x):
        x = torch.where(x.isnan(), self.fill, x).clamp(max=self.cap)
        scores = torch.sigmoid(self.linear(x))
        return (scores, scores.max(1)[0] > self.threshold) if self.threshold else scores


def table(rows, *, has_gaps=False):
    x = np.random.default_rng(0).normal(size=(rows, 8)).astype(np.float32)
    if has_gaps:
        x[::9, 1] = x[::7, 2] = np.nan
    return x


def file_checked(folder, port, x, model=None):
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    torch.onnx.export(port, (torch.tensor(x[:4]),), folder / "port.onnx", dynamo=False, **axes)
    return interop.check(folder / "port.onnx", model or Scorer(), data=x)


def run_checked(folder, model, x, outputs, **options):
    with interop.Recorder(folder / "port.run") as recorder:
        recorder.predict(x, outputs)
    return interop.check(folder / "port.run", model, **options)


@pytest.mark.parametrize(("cap", "expected"), [(np.inf, "equivalent"), (6, "diverged")])
def test_a_file_is_also_run_on_the_last_rows_of_sorted_data(tmp_path, cap, expected):
    x = table(5000)
    x[-100:, 0] += 10
    verdict = file_checked(tmp_path, Scorer(cap=cap), x)
    assert verdict.outcome == expected
    assert ("That batch has the data's rows" in str(verdict)) == (expected == "diverged")


def test_and_on_its_one_extreme_row(tmp_path):
    x = table(5000)
    x[2718, 3] = 7
    assert file_checked(tmp_path, Scorer(cap=6), x).outcome == "diverged"


@pytest.mark.parametrize(("fill", "expected"), [(0.5, "equivalent"), (0.0, "diverged")])
def test_a_file_is_run_on_missing_values(tmp_path, fill, expected):
    assert file_checked(tmp_path, Scorer(fill=fill), table(64, has_gaps=True)).outcome == expected


def test_but_not_if_the_model_passes_them_on(tmp_path):
    model = Scorer(fill=np.nan)
    with pytest.raises(interop.TfmirrorError, match="holds NaN"):
        file_checked(tmp_path, model, table(64, has_gaps=True), model)


@pytest.mark.parametrize(("fill", "stage"), [(np.nan, None), (0.0, "data")])
def test_a_missing_value_equals_only_a_missing_value(tmp_path, fill, stage):
    data = table(64, has_gaps=True)
    x = np.where(np.isnan(data), np.float32(fill), data)[::-1].copy()
    verdict = run_checked(tmp_path, Scorer(), x, Scorer()(torch.tensor(x)), data=data)
    assert verdict.agrees == (stage is None)
    assert (verdict.finding and verdict.finding.divergence.stage) == stage
    assert verdict.to_dict() and str(verdict)


@pytest.mark.parametrize("threshold", [0.62, 0.625, 0.63])
def test_no_cause_is_named_that_the_right_scores_refute(tmp_path, threshold):
    x = table(128)
    outputs = list(Scorer(threshold=threshold)(torch.tensor(x)))
    assert run_checked(tmp_path, Scorer(threshold=0.6), x, outputs).finding.cause.id == "unknown"
