"""What rounding excuses in an answer, each with the smallest fault that it does not."""

import numpy as np
import pytest

from tests.pipeline.answering import check, floats, result, sigmoid, softmax


def total(values, axis=-1):
    return np.cumsum(values, axis=axis).take([-1], axis=axis)


def embed(hidden):
    means = hidden.mean(axis=1, dtype=float)
    return means / np.linalg.norm(means, axis=1, keepdims=True)


@pytest.mark.parametrize(("tokens", "offset"), [(8, 0), (512, 0), (512, 3)])
def test_pooling_one_by_one_passes_and_a_wrong_epsilon_does_not(tokens, offset):
    hidden = floats(np.random.default_rng(1).normal(offset, 1, (2, tokens, 384)))
    means = total(hidden, axis=1)[:, 0] / tokens
    lengths = np.sqrt(total(means * means))
    assert result(embed, hidden, means / lengths) == "equivalent"
    assert result(embed, hidden, means / (lengths * 1.00005)) == "unknown"
    assert result(embed, hidden, means / lengths * 1.01) == "unknown"


@pytest.mark.parametrize(("count", "spread"), [(3, 1), (1000, 5), (50_000, 4), (20_000, 0.001)])
def test_a_softmax_one_by_one_passes_and_a_factor_does_not(count, spread):
    logits = floats(np.random.default_rng(2).normal(0, spread, (1, count)))
    terms = np.exp(logits - logits.max(axis=1, keepdims=True))
    assert result(softmax, logits, terms / total(terms)) == "equivalent"
    assert result(softmax, logits, softmax(logits.astype(float))) == "equivalent"
    assert result(softmax, logits, softmax(logits) * 1.002) == "unknown"


def test_a_small_probability_has_its_own_bound():
    logits = floats([[20, 0, -20]])
    assert result(softmax, logits, softmax(logits) * [1, 1, 1.001]) == "unknown"


def test_one_minus_a_sigmoid_has_the_rounding_of_one():
    def both(logits):
        return np.hstack([sigmoid(-logits.astype(float)), sigmoid(logits.astype(float))])

    logits = floats([[12], [-1], [0.5]])
    answers = np.hstack([1 - sigmoid(logits), sigmoid(logits)])
    assert result(both, logits, answers) == "equivalent"
    assert result(both, logits, answers + floats([[1e-6, 0], [0, 0], [0, 0]])) == "unknown"


def test_half_precision_passes_only_where_it_is_stated():
    logits = floats(np.random.default_rng(3).normal(size=(4, 10)).astype(np.float16))
    answers = softmax(logits.astype(np.float16))
    assert result(softmax, logits, answers) == "unknown"
    assert result(softmax, logits, answers, precision="float16") == "equivalent"
    assert result(softmax, logits, answers * 1.05, precision="float16") == "unknown"


CLEAR = [[0.5, 9, 1, 2], [7, 0.5, 1, 2], [0.5, 1, 2, 8]]


@pytest.mark.parametrize(("gap", "passes"), [(0, True), (4e-7, True), (1e-5, False)])
def test_only_a_tie_may_fall_either_way(gap, passes):
    logits = floats([[5 + gap, 1, 5, 0.5], *CLEAR])
    assert check(lambda scores: scores.argmax(-1), logits, [2, 1, 0, 3]).agrees == passes
    assert not check(lambda scores: scores.argmax(-1), logits, [1, 1, 0, 3]).agrees

    def above_five(scores):
        return [np.flatnonzero(row >= 5) for row in scores]

    assert check(above_five, logits, [[2], [1], [0], [3]]).agrees == passes
    assert check(above_five, logits, [[], [1], [0], [3]]).agrees == passes


@pytest.mark.parametrize(
    ("first", "passes"),
    [([0, 1, 2], True), ([0, 2, 1], True), ([0, 1, 1], False), ([1, 0, 2], False)],
)
def test_a_ranking_is_no_set(first, passes):
    logits = floats([[3.5, 2.5, 2.5, 1], *CLEAR])
    answers = [first, [1, 3, 2], [0, 3, 2], [3, 2, 1]]
    assert check(lambda scores: np.argsort(-scores)[:, :3], logits, answers).agrees == passes


def test_scores_that_saturate_may_be_ranked_either_way():
    def ranked(logits):
        scores = sigmoid(logits.astype(np.float32))[0]
        return [{"label": at, "score": scores[at]} for at in np.argsort(-scores, kind="stable")]

    logits = floats([[20.5, 25.5, 1.5]])
    scores = [1, 1, sigmoid(1.5)]
    assert result(ranked, logits, {"label": [1, 0, 2], "score": scores}) == "equivalent"
    assert not check(ranked, logits, {"label": [2, 0, 1], "score": scores}).agrees


def test_many_ties_in_a_mask_fall_each_its_own_way():
    logits = floats(np.random.default_rng(4).integers(0, 12, (1, 3, 40, 40)) / 7)
    last = 2 - logits[:, ::-1].argmax(axis=1)
    assert result(lambda scores: scores.argmax(axis=1), logits, last) == "equivalent"
    last[0, 0, 0] = logits[0, :, 0, 0].argmin()
    assert result(lambda scores: scores.argmax(axis=1), logits, last) == "unknown"


def test_a_tie_may_change_a_transcript():
    def decode(logits):
        return ["".join("_abc"[at] for at in row.argmax(-1) if at) for row in logits]

    logits = floats([CLEAR, CLEAR, [[4.5, 1, 4.5, 0], [0, 3.5, 0, 3.5], [0, 9, 0, 0]]])
    assert result(decode, logits, ["ac", "ac", "bca"]) == "equivalent"
    assert result(decode, logits, ["ac", "ac", "bba"]) == "unknown"


def test_classes_that_the_model_gives_as_floats_have_no_rounding():
    outputs = {"classes": floats([[3, 7, 50_000]]), "scores": floats([[0.9, 0.8, 0.7]])}

    def classes(outputs):
        return outputs["classes"].astype(int)

    assert result(classes, outputs, [[2, 6, 49_999]]) == "labels-shifted"
    assert result(lambda outputs: outputs["classes"], outputs, [[3, 7, 50_001]]) == "unknown"


def detect(outputs):
    kept = []
    for row in sorted(outputs[0], key=lambda row: -row[4]):
        shared = [min(row[2], other[2]) - max(row[0], other[0]) for other in kept]
        spans = [max(row[2], other[2]) - min(row[0], other[0]) for other in kept]
        if row[4] > 0.5 and (np.array(shared) <= 0.5 * np.array(spans)).all():
            kept.append(row)
    return {"boxes": [row[:4] for row in kept], "scores": [row[4] for row in kept]}


@pytest.mark.parametrize(("gap", "passes"), [(0, True), (1e-4, False)])
def test_a_box_at_a_threshold_may_stay_or_go(gap, passes):
    rows = floats(
        [
            [10.5, 1.5, 50.5, 9.5, 0.9],
            [10.5, 1.5, 30.5 - 40 * gap, 9.5, 0.8],
            [70.5, 1.5, 90.5, 9.5, 0.5 - gap],
            [95.5, 1.5, 99.5, 9.5, 0.7],
        ]
    )
    assert result(detect, rows[None], rows[[3, 1, 0]]) == "equivalent"
    for kept in ([0, 3], [0, 1, 2, 3], [0, 2, 3]):
        assert check(detect, rows[None], rows[kept]).agrees == passes
    for kept in ([0, 1], [0, 1, 3, 3]):
        assert not check(detect, rows[None], rows[kept]).agrees
    assert not check(detect, rows[None], rows[[0, 1, 3]] + floats([0, 0, 0, 0.002, 0])).agrees


@pytest.mark.parametrize(
    ("postprocess", "outputs", "answers", "doubt"),
    [
        (lambda scores: [[], [], []], CLEAR, [[], [], []], "answers-empty"),
        (lambda scores: ["", "", ""], CLEAR, ["", "", ""], "answers-empty"),
        (lambda scores: scores > 10, CLEAR, np.zeros((3, 4), bool), "answers-empty"),
        (lambda scores: scores * np.nan, CLEAR, np.full((3, 4), np.nan), "answers-empty"),
        (detect, [[[1, 2, 3, 4, 0.1]]], [], "answers-empty"),
        (softmax, [[0, 0]], [[0.5, 0.5]], "outputs-constant"),
        (lambda scores: scores.argmax(-1), [[1.5, 1.5, 0]], [1], "answers-unresolved"),
    ],
)
def test_a_run_that_could_not_have_failed_does_not_pass(postprocess, outputs, answers, doubt):
    assert result(postprocess, floats(outputs), answers) == doubt


def test_values_that_are_not_finite_diverge():
    assert result(softmax, floats(CLEAR), softmax(floats(CLEAR)) * [1, 1, 1, np.nan]) == "unknown"


def test_a_right_port_costs_one_call_of_the_reference():
    calls = []
    logits = floats(CLEAR)
    assert check(lambda scores: calls.append(1) or softmax(scores), logits, softmax(logits)).agrees
    assert len(calls) == 1


def test_zeros_tie_with_each_other_and_are_not_above_zero():
    scores = floats([[0, 0, 0, 0], *CLEAR, [0, 0.5, 0, 1.5]])
    assert result(lambda own: own.argmax(-1), scores, [2, 1, 0, 3, 3]) == "equivalent"
    assert result(lambda own: own > 0, scores, scores >= 0) != "equivalent"


def test_a_test_for_one_class_is_no_tie():
    def people(outputs):
        return [rows[rows[:, 1] == 1, 0] for rows in outputs]

    outputs = floats([[[0.9, 1], [0.8, 2]], [[0.7, 1], [0.6, 1]]])
    assert check(people, outputs, [[], [0.7, 0.6]]).outcome == "diverged"
