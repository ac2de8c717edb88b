"""`tfmirror check --save-expected`, and `Expected.Assert` in C#."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import interop
from interop.cli import main

STORED = Path(__file__).parent / "data" / "expected-1.safetensors"
"""Of version 1, saved from this model and `record`. Every later recorder must read it."""
KERNEL = np.sin(np.arange(1, 13, dtype=np.float32)).reshape(4, 3)
BATCHES = [np.random.default_rng(rows).uniform(1, 2, (rows, 4)).astype("f4") for rows in (1, 2, 5)]
SAVE = ["check", "port.run", "--model", "model.onnx", "--save-expected", "expected"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_model(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {graph}')
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, "model.onnx")


def record(factor=1):
    """As `Port` in Asserting.cs does."""
    save_model(
        """model (float[n, 4] x) => (float[n, 3] scores, float[n] mean) {
            scores = MatMul(x, kernel)
            mean = ReduceMean <axes = [1], keepdims = 0> (x)
        }""",
        kernel=KERNEL,
    )
    with interop.Recorder("port.run", overwrite=True) as recorder:
        for x in BATCHES:
            recorder.predict({"x": x}, {"scores": (x @ KERNEL).T, "mean": x.mean(1) * factor})


def outcomes(program, *paths):
    return json.loads(program.run(Path.cwd(), "expect", *paths)[0])


def test_the_file_holds_the_reference_in_the_ports_layout_with_a_bound_for_each_element():
    record()
    assert main(SAVE) == main(SAVE) == 0
    saved = load_file("expected")
    for number, x in enumerate(BATCHES):
        np.testing.assert_array_equal(saved[f"{number}/inputs/x"], x, strict=True)
        exact = (x.astype(float) @ KERNEL).T
        np.testing.assert_allclose(saved[f"{number}/outputs/scores"], exact, rtol=1e-12)
        bounds = saved[f"{number}/bounds/scores"]
        assert len(np.unique(bounds)) == exact.size
        assert 1e-8 < bounds.min() < bounds.max() < 1e-5


def test_right_ports_pass_and_each_kind_of_wrong_one_is_named(program):
    record()
    assert main(SAVE) == 0
    for path, found in outcomes(program, "expected", str(STORED)).items():
        assert found.pop("right") == found.pop("backwards") == "no error"
        opening = f"OutputDiffersException: {path}, batch "
        found = {port: message.removeprefix(opening) for port, message in found.items()}
        numbers = re.fullmatch(
            r"1, output 'mean': at \[1\] the port has (\S+) and the reference (\S+), which differ "
            r"by (\S+); the limit is (\S+)\. 1 of 2 values are out of bounds",
            found.pop("three-in-a-million"),
        )
        port, reference, gap, limit = map(float, numbers.groups())
        assert reference == pytest.approx(BATCHES[1][1].astype(float).mean(), rel=1e-8)
        assert port == pytest.approx(reference * 1.000003, rel=2e-7)
        assert gap / 2 < limit < gap
        assert found.pop("nan").startswith("1, output 'mean': at [1] the port has NaN and")
        assert found == {
            "missing": "0, output 'mean': it is missing; the port gave 'scores'",
            "nothing": "0, output 'scores': it is missing; the port gave nothing",
            "misshapen": "0, output 'scores': it has shape (3), and should have (3, 1)",
        }


def test_a_file_that_could_not_fail_or_is_of_another_kind_is_refused(program):
    tensors = load_file(STORED)
    with safe_open(STORED, framework="numpy") as file:
        metadata = file.metadata()

    def without(group):
        return {key: values for key, values in tensors.items() if f"/{group}/" not in key}

    save_file(tensors, "weights")
    save_file(tensors, "later", metadata | {"tfmirror.expected": "2"})
    save_file({}, "empty", metadata)
    save_file(without("outputs"), "no-outputs", metadata)
    save_file(without("bounds"), "no-bounds", metadata)
    Path("cut").write_bytes(STORED.read_bytes()[:-1])
    problems = {
        "weights": "did not save it",
        "later": "it has version 2, and this recorder reads 1",
        "empty": "it holds no batch",
        "no-outputs": "batch 0 needs inputs, outputs, and bounds",
        "no-bounds": "batch 0 needs inputs, outputs, and bounds",
        "cut": "may have been cut short",
    }
    for path, found in outcomes(program, *problems).items():
        assert found["right"].startswith(f"InvalidDataException: {path} cannot be read")
        assert problems[path] in found["right"]


def test_nothing_is_saved_for_a_port_that_diverges(capsys):
    record(factor=1.01)
    assert main(SAVE) == 1
    assert "expected was not saved" in capsys.readouterr().err
    assert not Path("expected").exists()


def test_bounds_that_could_not_show_an_error_are_refused(capsys):
    """Each layer is sharp alone. From end to end, the offset leaves few bits of the input."""
    offset = np.full(4, 1e6, np.float32)
    save_model(
        """model (float[n, 4] x) => (float[n, 4] y) {
            raised = Add(x, offset)
            y = Sub(raised, offset)
        }""",
        offset=offset,
    )
    x = BATCHES[-1]
    with interop.Recorder("port.run") as recorder:
        recorder.predict(x, x + offset - offset, layers={"raised": x + offset})
    assert main(SAVE) == 2
    error = capsys.readouterr().err
    assert "port.run agrees, but expected cannot be saved" in error
    assert "5%" in error
    assert not Path("expected").exists()


def test_no_other_file_is_replaced(capsys):
    record()
    save_file({"w": KERNEL}, "expected")
    assert main(SAVE) == 2
    assert "expected exists" in capsys.readouterr().err
    assert list(load_file("expected")) == ["w"]


def test_weights_takes_an_onnx_file():
    record()
    assert main(["weights", "model.onnx", "--to", "w"]) == 0
    np.testing.assert_equal(load_file("w"), {"kernel": KERNEL})
    assert main(["weights", "model.onnx", "--to", "w", "--pytorch"]) == 2


def test_a_decoded_sequence_is_one_batch_at_the_recorded_positions():
    table = np.random.default_rng(0).uniform(1, 2, (6, 5)).astype("f4")
    save_model(
        """model (int64[n, t] ids) => (float[n, t, 5] logits) {
            axis = Constant <value = int64 {1}> ()
            vectors = Gather(table, ids)
            logits = CumSum(vectors, axis)
        }""",
        table=table,
    )
    ids = np.int32([[3, 1, 4, 2, 5]])
    logits = table[ids].cumsum(1)
    with interop.Recorder("port.run") as recorder:
        recorder.predict(ids[:, :3], logits[:, 2])
        recorder.predict(ids[:, 3:4], logits[:, 3], continues=True)
        recorder.predict(ids[:, 4:], logits[:, 4], continues=True)
        recorder.predict(ids[:, :2], logits[:, 1])
    assert main(SAVE) == 0
    saved = load_file("expected")
    assert {key.partition("/")[0] for key in saved} == {"0", "3"}
    np.testing.assert_array_equal(saved["0/inputs"], ids)
    np.testing.assert_allclose(saved["0/outputs"], logits[:, 2:], rtol=1e-6)
    assert saved["3/outputs"].shape == (1, 5)


def test_labels_must_be_exact():
    save_model(
        """model (float[n, 4] x) => (float[n, 3] scores, int64[n] label) {
            scores = MatMul(x, kernel)
            label = ArgMax <axis = 1, keepdims = 0> (scores)
        }""",
        kernel=KERNEL,
    )
    scores = BATCHES[-1] @ KERNEL
    with interop.Recorder("port.run") as recorder:
        recorder.predict(BATCHES[-1], [scores.ravel(), scores.argmax(1)])
    assert main(SAVE) == 0
    saved = load_file("expected")
    assert saved["0/outputs/0"].shape == (15,)
    np.testing.assert_array_equal(saved["0/outputs/1"], scores.argmax(1))
    assert not saved["0/bounds/1"].any()
