"""One answer has many spellings. Another answer is none of them."""

import numpy as np
import pytest

from interop.report.wording import summary
from tests.pipeline.answering import check, floats, result

LOGITS = floats([[0.5, 2.5, 1.5], [3.5, 0.25, 0.75]])
TOP, SCORES = [[1, 2], [0, 2]], [[2.5, 1.5], [3.5, 0.75]]


def top_two(logits):
    top = np.argsort(-logits)[:, :2]
    return {"labels": top, "scores": np.take_along_axis(logits, top, axis=1)}


def as_tuple(logits):
    return tuple(top_two(logits).values())


def as_items(label, score):
    return [
        [{label: at, score: value} for at, value in zip(*row, strict=True)]
        for row in zip(TOP, SCORES, strict=True)
    ]


@pytest.mark.parametrize("postprocess", [top_two, as_tuple])
@pytest.mark.parametrize(
    "answers",
    [
        {"labels": TOP, "scores": SCORES},
        {"Scores": floats(SCORES), "Labels": floats(TOP)},
        {"labels": np.ravel(TOP), "scores": np.ravel(SCORES)},
        [{"Labels": top, "Scores": scores} for top, scores in zip(TOP, SCORES, strict=True)],
        as_items("Label", "Score"),
        as_items("ClassId", "Confidence"),
        (np.array(SCORES), np.array(TOP)),
        np.stack([TOP, SCORES], axis=-1),
    ],
)
def test_a_ranking_in_any_spelling(postprocess, answers):
    assert result(postprocess, LOGITS, answers) == "equivalent"
    assert check(postprocess, LOGITS[::-1], answers).outcome == "diverged"


@pytest.mark.parametrize("answers", [1, [1], [[1]], 1.0, np.array([1]), {"Label": 1}])
def test_one_row_with_or_without_its_batch_axis(answers):
    assert result(lambda logits: logits.argmax(-1), LOGITS[:1], answers) == "equivalent"
    assert check(lambda logits: logits.argmin(-1), LOGITS[:1], answers).outcome == "diverged"


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"labels": TOP}, "gives 'scores', which the port's answers lack"),
        (TOP, "gives 'scores', which the port's answers lack"),
        (
            {"labels": TOP, "scores": SCORES, "ranks": TOP},
            "have 'ranks', which postprocess does not",
        ),
        ({"best": TOP, "scores": SCORES}, "gives 'labels' and the port 'best'"),
        ({"labels": [["b", "c"], ["a", "c"]], "scores": SCORES}, "with texts for 'labels'"),
    ],
)
def test_a_part_without_a_partner_is_no_pass(answers, words):
    verdict = check(top_two, LOGITS, answers)
    assert verdict.outcome == "inconclusive"
    assert words in summary(verdict)


def test_a_fault_shows_beside_a_missing_part():
    assert result(top_two, LOGITS, {"labels": np.add(TOP, 1)}) == "labels-shifted"


@pytest.mark.parametrize("rows", [[0], [0, 1, 1], [1, 0], [0, 1, 0, 1]])
def test_other_rows_diverge(rows):
    assert check(lambda logits: logits, LOGITS, LOGITS[rows]).outcome == "diverged"
    assert (
        check(lambda logits: logits.argmax(-1), LOGITS, np.array([1, 0])[rows]).outcome
        == "diverged"
    )


def test_a_transposed_answer_is_another():
    outputs = np.arange(6, dtype=np.float32).reshape(1, 2, 3) / 7
    assert result(lambda values: values, outputs, outputs[0].T) == "unknown"


def test_names_that_are_data_are_not_paired_with_others():
    assert result(lambda logits: {"cat": logits[0, 0]}, LOGITS[:1], {"dog": 0.5}) != "equivalent"


def test_lists_of_several_lengths_keep_their_ends():
    def words(logits):
        return [[[1, 2], [3]]]

    assert result(words, LOGITS[:1], [[1, 2], [3]]) == "equivalent"
    assert result(words, LOGITS[:1], [[1], [2, 3]]) == "unknown"


def test_a_flat_list_does_not_say_where_uneven_rows_end():
    def above_one(logits):
        return [np.flatnonzero(row > 1) for row in logits]

    assert result(above_one, LOGITS, [[1, 2], [0]]) == "equivalent"
    assert result(above_one, LOGITS, [1, 2, 0]) == "answers-not-in-rows"


TABLE = floats([[10, 20, 50, 80, 0.875, 3], [5, 6, 30, 40, 0.625, 0], [1, 2, 9, 8, 0.5, 1]])
SIDES = ("XMin", "YMin", "XMax", "YMax")
BOXES = {
    "a table": lambda rows: rows,
    "the class first": lambda rows: rows[:, [5, 4, 0, 1, 2, 3]],
    "parts": lambda rows: {"Boxes": rows[:, :4], "Scores": rows[:, 4], "Labels": rows[:, 5]},
    "a tuple": lambda rows: (rows[:, :4], rows[:, 4], rows[:, 5].astype(int)),
    "items": lambda rows: [
        {"box": dict(zip(SIDES, row[:4], strict=True)), "score": row[4], "label": int(row[5])}
        for row in rows
    ],
}


@pytest.mark.parametrize("port", BOXES)
@pytest.mark.parametrize("reference", ["a table", "parts", "items"])
@pytest.mark.parametrize("counts", [[3], [1], [2, 0, 1]])
def test_boxes_in_any_spelling_and_order(reference, port, counts):
    def postprocess(outputs):
        return [BOXES[reference](rows[:count]) for rows, count in zip(outputs, counts, strict=True)]

    answers = [BOXES[port](TABLE[:count][::-1]) for count in counts]
    answers = answers[0] if len(counts) == 1 else answers
    outputs = np.stack([TABLE] * len(counts))
    assert result(postprocess, outputs, answers) == "equivalent"
    assert result(postprocess, outputs + floats([0, 0, 0, 0, 0, 1]), answers) == "labels-shifted"
