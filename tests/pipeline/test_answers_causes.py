"""Each fault after the network is named, with both sides, its effect and its picture."""

import numpy as np
import pytest
from PIL import Image

from benchmarks.harness.marks import MISSES, failures, tally
from benchmarks.pipeline import answers as benchmark
from benchmarks.pipeline.answers.libraries import reports
from benchmarks.pipeline.answers.programs import FLOAT32
from benchmarks.pipeline.trials import cases_of
from interop.base.exhibits import LONGEST_SIDE
from interop.report.wording import not_checked, say
from tests.pipeline.answering import check, floats, result, softmax


def cases(trials, folder):
    found = []
    for number, trial in enumerate(trials):
        (folder / str(number)).mkdir()
        found += cases_of("answers", trial, folder / str(number))
    return found


@pytest.mark.parametrize("program", list(benchmark.programs()), ids=lambda program: program.name)
def test_each_planted_fault_is_named(program, tmp_path):
    faults = [[], *([fault] for fault in program.faults if program.shows([fault]))]
    trials = [program.trial("alone", own, FLOAT32, number) for number, own in enumerate(faults)]
    assert len(trials) > 1
    assert not failures(cases(trials, tmp_path), MISSES)


def test_generated_programs_and_public_reports(tmp_path):
    found = cases([*map(benchmark.generated, range(40)), *reports()], tmp_path)
    assert not failures(found)
    assert tally(found)["named"] >= 0.95 * tally(found)["with an id"] > 0


def told(verdict):
    return {
        fault.cause.id: (fault.cause.summary, say(fault.effect), fault.sources)
        for fault in verdict.pipeline_faults
    }


def test_padding_and_length_are_two_faults_with_their_own_texts():
    hidden = floats([[[3, 0], [3, 0], [-6, 7.5]], [[1, 2], [2, 1], [0, 0]]])
    inputs = {"attention_mask": np.array([[1, 1, 0], [1, 1, 1]])}

    def embed(outputs, inputs):
        sums = (outputs * inputs["attention_mask"][..., None]).sum(axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    faults = told(check(embed, hidden, hidden.mean(axis=1), inputs=inputs, sources=["a", "b c"]))
    assert list(faults) == ["mask-ignored", "unit-length-differs"]
    assert faults["mask-ignored"][1:] == ("the embeddings' cosine falls to 0.00", ("a",))
    assert "up to 2.5 times as long" in faults["unit-length-differs"][1]
    assert faults["unit-length-differs"][2] == ("a", "b c")


@pytest.mark.parametrize("last", [0, 1])
def test_a_run_without_padding_says_so(last):
    hidden, inputs = floats([[[0.5, 2], [3, 1.5]]]), {"attention_mask": np.array([[1, last]])}
    verdict = check(lambda outputs: outputs[:, 0], hidden, hidden[:, 0], inputs=inputs)
    assert verdict.agrees
    assert any("padding" in line for line in not_checked(verdict)) == bool(last)


def test_a_row_that_no_cause_explains_is_unknown_beside_it():
    logits = floats(np.random.default_rng(0).normal(size=(3, 5)))
    answers = softmax(softmax(logits))
    answers[1, 2] = 7
    faults = told(check(softmax, logits, answers, sources=["a", "b", "c"]))
    assert "applies a softmax twice, and Python a softmax" in faults["activation-differs"][0]
    assert faults["activation-differs"][2] == ("a", "c")
    assert faults["unknown"][0].startswith("for 'b', the port's answer is 7 at [2]")


@pytest.mark.parametrize(
    "port",
    [
        lambda logits: softmax(logits / 2),
        lambda logits: np.sort(softmax(logits)),
        lambda logits: softmax(logits).round(3),
    ],
)
def test_a_look_alike_gets_no_cause(port):
    logits = floats(np.random.default_rng(0).normal(size=(1, 8)))
    assert result(softmax, logits, port(logits)) == "unknown"


def test_another_spelling_of_the_names_is_no_shift():
    names = np.array(["cat", "dog", "owl"])
    logits = floats(np.eye(3)[[0, 1, 2, 0, 1, 2, 0]] + 0.5)
    answers = np.char.title(names[logits.argmax(-1)])
    assert result(lambda scores: names[scores.argmax(-1)], logits, answers) == "unknown"


@pytest.mark.parametrize("answers", [{"text": "a cab", "start": 1}, {"text": "a cat", "start": 2}])
def test_a_transcript_or_an_offset_is_no_label(answers):
    def transcribe(outputs):
        return {"text": "a cat", "start": 1, "score": outputs["scores"].max()}

    outputs = {"scores": floats([[0.25, 0.75]]), "times": floats([[1.5, 2.5]])}
    assert result(transcribe, outputs, answers | {"score": 0.75}) == "unknown"


ROWS = floats([[0.1, 0.2, 0.5, 0.6, 0.9], [0.55, 0.3, 0.9, 0.8, 0.7], [0.2, 0.7, 0.3, 0.9, 0.6]])


def scaled(outputs):
    return {"boxes": outputs[0, :, :4] * [2048, 1024, 2048, 1024], "scores": outputs[0, :, 4]}


def test_boxes_are_told_and_drawn_on_their_source(tmp_path):
    Image.new("RGB", (2048, 1024), "red").save(tmp_path / "wide.png")
    answers = {"boxes": ROWS[:2, :4] * 1024, "scores": ROWS[:2, 4]}
    verdict = check(scaled, ROWS[None], answers, sources=[tmp_path / "wide.png"])
    faults = told(verdict)
    assert "score threshold between 0.6 and 0.7" in faults["suppression-differs"][0]
    assert faults["suppression-differs"][1] == "1 of 3 boxes is lost"
    assert "the port has it at (0.5 x, y)" in faults["box-scale-differs"][0]
    exhibit = verdict.pipeline_faults[0].exhibit
    assert exhibit.image.shape == (LONGEST_SIDE // 2, LONGEST_SIDE, 3)
    assert exhibit.image[0, 0].tolist() == [255, 0, 0]
    np.testing.assert_allclose(exhibit.reference, ROWS[:, :4] * [512, 256, 512, 256])
    np.testing.assert_allclose(exhibit.port, ROWS[:2, :4] * 256)


def test_an_effect_counts_the_boxes_of_rows_that_agree_too():
    def named(outputs, names=("cat", "dog", "owl")):
        return [
            [
                {"box": row[:4], "score": row[4], "label": name}
                for row, name in zip(rows, names, strict=False)
            ]
            for rows in outputs
        ]

    outputs = np.stack([ROWS, ROWS * 0.9])
    faults = told(check(named, outputs, [*named(outputs[:1]), *named(outputs[1:], ("cat", "dog"))]))
    assert faults["suppression-differs"][1] == "1 of 6 boxes is lost"
    assert result(named, outputs, named(outputs, ("dog", "owl", "cat"))) == "labels-shifted"


def test_rounded_boxes_differ_and_are_drawn_on_a_blank():
    answers = scaled(ROWS[None])
    answers["boxes"] = answers["boxes"].astype(int)
    (fault,) = check(scaled, ROWS[None], answers).pipeline_faults
    assert fault.cause.id == "unknown"
    assert "only the port rounds its boxes" in fault.cause.summary
    assert fault.exhibit.image.min() == 255
    assert fault.exhibit.reference.max() <= LONGEST_SIDE


@pytest.mark.parametrize("rows", [ROWS[:0], np.vstack([ROWS, [0.1, 0.1, 0.2, 0.2, 0.33]])])
def test_no_boxes_or_an_invented_one_are_no_suppression(rows):
    assert result(scaled, ROWS[None], scaled(rows[None])) == "unknown"


def test_a_ranking_in_reverse_is_not_another_order_of_the_classes():
    def ranked(logits):
        return {"label": np.argsort(-logits)[:, :3], "score": -np.sort(-softmax(logits))[:, :3]}

    logits = floats(np.random.default_rng(0).normal(size=(3, 5)))
    answers = {name: part[:, ::-1] for name, part in ranked(logits).items()}
    assert result(ranked, logits, answers) == "unknown"


def test_lists_of_names_that_differ_in_length_are_spelled_out():
    verdict = check(lambda logits: [["cat", "dog"]], floats([[1, 2]]), [["cat"]])
    assert "answer is 'cat', and Python's is 'cat' and 'dog'" in told(verdict)["unknown"][0]
