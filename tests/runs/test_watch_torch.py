import copy
import subprocess
import sys

import numpy as np
import pytest

import interop
from interop.base.errors import InputError
from interop.runs import limits
from interop.runs.reader import Run

torch = pytest.importorskip("torch")
nn = torch.nn
X = torch.linspace(-2, 2, 12).reshape(4, 3)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), nn.ReLU(inplace=True))

    def forward(self, x):
        out = self.body(x)
        out += x
        return out


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.block, self.same = Residual(), nn.Identity()
        self.shared, self.rnn = nn.Linear(3, 3), nn.LSTM(3, 2)

    def forward(self, x):
        return self.rnn(self.shared(self.shared(self.same(self.block(x)))))


def fail_halfway(model):
    with pytest.raises(RuntimeError):
        model(X.T)


def layers(folder):
    return Run(folder).prediction(0).layers


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_modules_are_named_in_order_and_copied_before_they_change(tmp_path, mode, caplog):
    model = Net()
    with interop.Recorder(tmp_path) as recorder, mode():
        recorder.watch(model)
        recorder.predict(X, model(X), layers={"extra": X, "same": X})
    read = layers(tmp_path)
    assert list(read) == [
        *("block.body.0", "block.body.1", "block", "same", "shared", "shared#2"),
        *("rnn", "rnn:1", "rnn:2", "extra"),
    ]
    linear = model.block.body[0](X).detach()
    assert linear.min() < 0
    np.testing.assert_array_equal(read["block.body.0"], linear)
    np.testing.assert_array_equal(read["block.body.1"], linear.relu())
    np.testing.assert_array_equal(read["block"], linear.relu() + X)
    np.testing.assert_array_equal(read["same"], X)
    assert list(Run(tmp_path).prediction(0).outputs) == ["0", "1.0", "1.1"]
    assert not caplog.text


def test_a_step_gets_the_dropout_that_it_trained_on(tmp_path):
    model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.5))
    with interop.Recorder(tmp_path, precision="bfloat16") as recorder:
        recorder.watch(model)
        with torch.autocast("cpu", torch.bfloat16):
            output = model(X)
        model[0](X)  # Outside a pass, as when checkpointing computes it again.
        copy.deepcopy(model)(X + 1)
        recorder.step(X, None, model.state_dict(), output.sum())
    (step,) = Run(tmp_path).blocks()
    assert list(step.layers) == ["0", "1"]
    np.testing.assert_array_equal(step.layers["1"][0], output.detach().float())


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda model: None, "has not run since the last record"),
        (lambda model: model.forward(X), r"not through forward\(\)"),
        (lambda model: [model(X[:2]), model(X[2:])], "ran 2 times .* not on this batch"),
        (lambda model: [model(X), model(X + 1)], "ran 2 times .* not on this batch"),
        (fail_halfway, "did not finish"),
    ],
)
def test_stale_or_partial_layers_are_refused(tmp_path, run, message):
    model = Net()
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model)
        recorder.predict(X, output := model(X))
        run(model)
        with pytest.raises(InputError, match=f"prediction 1: .*{message}"):
            recorder.predict(X, output)


def test_a_warm_up_and_another_layout_are_fine_and_other_inputs_get_a_warning(tmp_path, caplog):
    model = Net()
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model)
        model(X + 1)
        recorder.predict(X.flip(1), model(X)[0].exp())
        assert not caplog.text
        recorder.predict(X, model(X / 255)[0].exp())
    assert "did not have the recorded inputs" in caplog.text


def test_copying_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    model = Net()
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(model)
        with pytest.raises(InputError, match="layers up to 'block' take 144 bytes"):
            recorder.predict(X, model(X))


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_padded_transformer_is_recorded(tmp_path, caplog):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2).eval()
    x, padding = X.reshape(1, 3, 4).repeat(2, 1, 1), torch.tensor([[0, 0, 0], [0, 0, 1]]).bool()
    with interop.Recorder(tmp_path) as recorder, torch.no_grad():
        recorder.watch(model)
        recorder.predict(x, output := model(x, src_key_padding_mask=padding))
    np.testing.assert_array_equal(layers(tmp_path)["layers.1.norm2"], output)
    assert not caplog.text


@pytest.mark.parametrize("end", ["close", "finish", "raise"])
def test_the_hooks_are_removed(tmp_path, end):
    model = Net()
    with pytest.raises(KeyError), interop.Recorder(tmp_path) as recorder:
        recorder.watch(model)
        model(X)
        {"close": recorder.close, "finish": lambda: recorder.finish({"w": X})}[end]()
        assert not model._forward_hooks
        raise KeyError
    assert not any(it._forward_hooks or it._forward_pre_hooks for it in model.modules())


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_cannot_be_watched_is_refused(tmp_path):
    recorder = interop.Recorder(tmp_path)
    with pytest.raises(InputError, match="cannot watch the model: it is a dict"):
        recorder.watch({})
    with pytest.raises(InputError, match="'0' is compiled or scripted"):
        recorder.watch(nn.Sequential(torch.jit.script(nn.Linear(3, 3))))
    recorder.watch(Net())
    with pytest.raises(InputError, match="watched already"):
        recorder.watch(Net())


def test_watching_a_module_imports_no_other_framework(tmp_path):
    script = (
        "import sys, interop\n"
        "recorder = interop.Recorder(sys.argv[1])\n"
        "assert not {'torch', 'pydantic'} & set(sys.modules)\n"
        "import torch\n"
        "recorder.watch(model := torch.nn.Sequential(torch.nn.Tanh()))\n"
        "recorder.predict(x := torch.ones(1), model(x))\n"
        "assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert list(layers(tmp_path)) == ["0"]
