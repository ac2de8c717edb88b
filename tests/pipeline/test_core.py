"""The rules that hold for any program: pairing, rows, gaps, limits, and the command `probes`."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image

import interop
from interop.cli import main
from interop.pipeline import sources

TEXTS = ["b c d e", "c b", "e d c"]


def ids_of(text):
    return [ord(word[0]) % 7 + 2 for word in text.split()]


def padded(texts, width=None, left=False):
    rows = [ids_of(text) for text in texts]
    width = width or max(map(len, rows))
    zeros = [[0] * (width - len(row)) for row in rows]
    return np.array([z + row if left else row + z for row, z in zip(rows, zeros, strict=True)])


def tokenize(texts):
    ids = padded(texts)
    return {"input_ids": ids, "token_type_ids": 0 * ids, "attention_mask": (ids > 0).astype(int)}


IDS, TYPES, MASK = tokenize(TEXTS).values()


@pytest.fixture
def check(tmp_path):
    def check(inputs, *, sources=TEXTS, outputs=None, answers=None, **reference):
        with interop.Recorder(tmp_path / "port.run", overwrite=True) as recorder:
            recorder.predict(inputs, outputs, sources=sources, answers=answers)
        reference.setdefault("preprocess", tokenize)
        return interop.check(tmp_path / "port.run", progress=False, **reference)

    return check


def causes(verdict):
    return [fault.cause.id for fault in verdict.pipeline_faults]


@pytest.mark.parametrize(
    "inputs",
    [
        [IDS, MASK],
        [MASK, IDS],
        [IDS, MASK, TYPES],
        [IDS, TYPES, MASK],
        [IDS.ravel(), MASK.ravel()],
        {"InputIds": IDS, "Mask": MASK},
        {"tokens": IDS, "attention_mask": MASK},
    ],
)
def test_inputs_pair_by_name_or_by_what_they_hold(check, inputs):
    assert check(inputs).outcome == "equivalent"


def test_a_mask_of_zeros_is_not_taken_for_the_token_types(check):
    assert causes(check([IDS[:1], TYPES[:1]], sources=TEXTS[:1])) == ["input-missing"]


def test_rows_in_another_order_are_no_fault_of_the_tokenizer(check):
    texts = ["Bb, cc dd!", "éé ff gg", "hh ii"]
    (fault,) = check(tokenize(texts[::-1]), sources=texts).pipeline_faults
    assert fault.cause.id == "unknown"
    assert "the tokens of another of the run's texts" in fault.cause.summary


def test_a_row_for_each_source_is_required(check):
    with pytest.raises(interop.TfmirrorError, match="record one source for each row"):
        check(IDS[:2])


def test_a_preprocess_for_one_text_is_told_of_the_list(check):
    with pytest.raises(interop.TfmirrorError, match="it is given a list of sources"):
        check(IDS, preprocess=ids_of)


def test_a_source_that_the_reference_refuses_cannot_pass(check):
    def preprocess(texts):
        assert TEXTS[1] not in texts
        return tokenize(texts)

    verdict = check([IDS, MASK], preprocess=preprocess)
    assert (verdict.outcome, verdict.reason.id) == ("inconclusive", "source-refused")


def test_a_function_with_nothing_to_check_cannot_pass(check):
    verdict = check([IDS, MASK], postprocess=np.argmax)
    assert (verdict.outcome, verdict.reason.id) == ("inconclusive", "stage-not-recorded")


def test_a_fault_without_a_size_is_past_its_bound(check):
    verdict = check([IDS, MASK], outputs=np.eye(3), answers=[1, 2, 3], postprocess=top_class)
    assert causes(verdict) == ["labels-shifted"]
    assert verdict.shares["postprocess"][0] > 1


def top_class(outputs):
    return outputs.argmax(-1)


def model_of(folder, inputs, body):
    """It sums a value for each token."""
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        sums ({inputs}) => (float[N] y) {{ {body} y = ReduceSum<keepdims = 0>(values, one) }}"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1]), "one"))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize(("function", "outcome"), [("Sin", "equivalent"), ("Cos", "diverged")])
def test_other_padding_is_no_fault_for_a_model_that_ignores_it(check, tmp_path, function, outcome):
    body = f"x = Cast<to = 1>(ids) values = {function}(x)"
    model = model_of(tmp_path, "int64[N, T] ids", body)
    verdict = check(IDS, preprocess=lambda texts: padded(texts, 9), model=model)
    assert verdict.outcome == outcome
    assert "pad to 9" in str(verdict)


POSITIONS = np.maximum((padded(TEXTS, left=True) > 0).cumsum(1) - 1, 0)


def left_padded(positions):
    ids = padded(TEXTS, left=True)
    return {"input_ids": ids, "attention_mask": (ids > 0).astype(int), "position_ids": positions}


def test_padding_on_the_left_is_right_with_positions_that_skip_it(check):
    assert check(left_padded(POSITIONS)).outcome == "equivalent"
    assert causes(check(left_padded(np.tile(range(4), (3, 1))))) == ["token-padding-differs"]


@pytest.mark.parametrize("shape", [IDS.shape, -1], ids=["in rows", "flat"])
def test_unusual_token_types_that_python_does_not_give_cannot_pass(check, shape):
    inputs = {"input_ids": IDS.reshape(shape), "segment_ids": MASK.reshape(shape)}
    verdict = check(inputs, preprocess=lambda texts: {"input_ids": padded(texts)})
    assert (verdict.outcome, verdict.reason.id) == ("inconclusive", "input-not-prepared")


@pytest.mark.parametrize(("start", "outcome"), [(2, "equivalent"), (0, "diverged")])
def test_the_model_says_where_positions_start(check, start, outcome):
    torch = pytest.importorskip("torch")

    class FromTwo(torch.nn.Module):
        def forward(self, input_ids, attention_mask, position_ids=None):
            if position_ids is None:
                position_ids = torch.arange(input_ids.shape[1]) + 2
            return (input_ids * position_ids * attention_mask).sum(1).float()

    positions = np.tile(range(4), (3, 1)) + start
    inputs = {"input_ids": IDS, "attention_mask": MASK, "position_ids": positions}
    verdict = check(inputs, model=FromTwo())
    assert verdict.outcome == outcome
    for fault in verdict.to_dict()["pipeline_faults"]:
        assert "the values move by up to 28" in fault["effect"]


MEANS, SCALES = np.array([1013, 37, 1.2]), np.array([5, 0.4, 0.7])
READINGS = ["1013.2,37.1,0.2", "1012.8,36.9,1.4"]


def standardized(texts, dtype=np.float64, means=MEANS):
    values = np.array([text.split(",") for text in texts], dtype)
    return (values - means.astype(dtype)) / SCALES.astype(dtype)


@pytest.mark.parametrize(("error", "outcome"), [(0, "equivalent"), (0.002, "diverged")])
def test_numbers_near_their_mean_keep_the_rounding_of_their_parsing(check, error, outcome):
    inputs = standardized(READINGS, np.float32, MEANS + np.array([error, 0, 0]))
    assert check(inputs, sources=READINGS, preprocess=standardized).outcome == outcome


def test_a_number_that_is_a_word_widens_no_bound(check):
    def weights(texts):
        return np.array([[0.5 * (text == "3.5"), 0.25] for text in texts])

    verdict = check(np.array([[0.5001, 0.25]]), sources=["3.5"], preprocess=weights)
    assert verdict.outcome == "diverged"


@pytest.mark.parametrize("name", ["../../up.txt", "C:\\up.txt", "..", "nul.txt", "a" * 300])
def test_a_name_in_a_run_stays_in_its_folder(tmp_path, name):
    (path,) = sources.unpack([sources.StoredSource(name, b"x")], tmp_path)
    assert (path.resolve().parent, path.read_bytes()) == (tmp_path.resolve() / "0", b"x")


def test_an_image_past_the_limit_is_refused(check, tmp_path):
    Image.new("1", (8001, 8000)).save(tmp_path / "huge.png")
    with pytest.raises(interop.TfmirrorError, match=r"huge\.png has 64,008,000 pixels"):
        check(IDS[:1], sources=[tmp_path / "huge.png"])


def test_the_probes_are_the_same_each_time(tmp_path):
    def written(folder):
        assert main(["probes", str(folder)]) == 0
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}

    files = written(tmp_path / "one")
    assert files == written(tmp_path / "other")
    assert {path.parts[0] for path in files} == {"images", "sounds", "texts.json"}
    assert "" in json.loads((tmp_path / "one" / "texts.json").read_bytes())


UNEVEN = [ids_of(text) for text in TEXTS]


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows,
        lambda rows: list(map(np.array, rows)),
        lambda rows: {"input_ids": rows, "attention_mask": [[1] * len(row) for row in rows]},
        lambda rows: [{"input_ids": row} for row in rows],
    ],
)
def test_rows_of_uneven_length_become_a_prediction_each(check, form):
    assert check(form(UNEVEN)).outcome == "equivalent"
    (fault,) = check(form([*UNEVEN[:2], [3, 3, 3]])).pipeline_faults
    assert fault.sources == (TEXTS[2],)


def test_rows_of_uneven_length_cannot_have_outputs(check):
    with pytest.raises(interop.TfmirrorError, match="record the padded batch"):
        check(UNEVEN, outputs=np.eye(3))
