import numpy as np
import pytest

from interop.pipeline.answers.effect import effect_on
from interop.report.wording import say
from interop.runs.answers import read_answers

CAT, DOG, BIRD = [0, 0, 10, 10], [20, 20, 40, 30], [50, 5, 60, 9]


def found(*boxes):
    return [[{"box": box, "score": 0.9, "label": "pet"} for box in boxes]]


def ranked(*labels):
    return [[{"label": name, "score": 0.6 / (rank + 1)} for rank, name in enumerate(labels)]]


def hidden(*tokens):
    return {"last_hidden_state": np.array([tokens], float)}


@pytest.mark.parametrize(
    ("pairs", "noun", "sentence"),
    [
        (
            [({"logits": [[1.0, 2.0]]}, {"logits": [[3.0, 2.0]]}), ({"logits": [[1.0, 2.0]]},) * 2],
            "image",
            "the top class changes for 1 of 2 images",
        ),
        (
            [(np.array([[0.25, 0.75]]), np.array([[0.375, 0.625]]))],
            "row",
            "the top class stays the same for 1 row, and the values move by up to 0.12",
        ),
        (
            [(ranked("a", "b"), ranked("a", "c")), (ranked("a", "b"), ranked("b", "a"))],
            "image",
            "the top class changes for 1 of 2 images",
        ),
        (
            [(hidden([1, 0]), hidden([1, 2], [1, 0]))],
            "text",
            "the embeddings' cosine falls to 0.71",
        ),
        (
            [(np.array([[0.6, -0.8]]), np.array([[1.2, -1.6]]))],
            "text",
            "the embeddings keep their direction, and are up to 2 times as long",
        ),
        (
            [(found(CAT, DOG), found(DOG, BIRD)), (found(CAT), found()), (found(), found(CAT))],
            "image",
            "2 of 3 boxes are lost, and 2 are new",
        ),
        ([(found(CAT, DOG), found(DOG, CAT))], "image", "no box is lost and none is new"),
        ([(["a b"], ["a d"]), (["c"], ["c"])], "sound", "the text changes for 1 of 2 sounds"),
        (
            [(np.array([[[0, 1], [1, 1]]]), np.array([[[0, 1], [2, 1]]]))],
            "image",
            "the class changes at 1 of 4 positions",
        ),
        ([([2.0], [2.5])], "row", "the values move by up to 0.5"),
    ],
)
def test_an_effect_says_what_people_decide_by(pairs, noun, sentence):
    answers = ((read_answers(right), read_answers(faulty)) for right, faulty in pairs)
    assert say(effect_on(answers, noun)) == sentence


def test_no_sources_have_no_effect():
    assert effect_on([], "image") is None
