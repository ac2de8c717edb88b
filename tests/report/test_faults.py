"""The faults before and after the network, in the terminal."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interop.base.exhibits import Token, TokenPair
from interop.base.remarks import Difference
from interop.base.verdict import Cause, Divergence, Finding, WrongLayer
from interop.report import terminal, tokens, wording
from tests.report import verdicts
from tests.report.verdicts import fault, program

LAYER = WrongLayer("stem", None, Cause("padding-differs", "mend the stem"))


def token_rows(reference, port):
    pair = TokenPair("text", reference, port)
    lines = terminal.render(program(fault("a", pair, sources=("text",)))).splitlines()
    return lines[3:5]


def test_a_fault_has_its_stage_cause_sources_and_effect():
    sources = tuple(f"{n}.png" for n in range(1200))
    assert terminal.render(program(fault("crop", sources=sources))).splitlines()[:6] == [
        "first divergence: batch 2, stage preprocess, tensor pixels",
        "preprocess: crop: mend crop",
        "  shown by:   '0.png', '1.png', '2.png', ... (1,200 in all)",
        "  worst:      0.5 at (0, 1), where the reference has 0.25; 5 of 12 are off",
        f"  effect:     {wording.say(fault('crop').effect)}",
        "",
    ]


@pytest.mark.parametrize("first", ["weights", "preprocess", "layer"])
def test_every_cause_is_told_once_in_causal_order(first):
    before = [] if first == "layer" else [fault("crop"), fault("scale")]
    verdict = program(*before, fault("pooling", stage="postprocess"), wrong_layers=(LAYER,))
    order = [*(one.cause.summary for one in before), "mend the stem", "mend pooling"]
    if first == "weights":
        order.insert(0, "mend the weights")
    if first != "preprocess":
        cause = LAYER.cause if first == "layer" else Cause("unknown", order[0])
        verdict = replace(verdict, finding=Finding(Divergence(0, first), cause))
    text = terminal.render(verdict)
    assert [text.count(phrase) for phrase in order] == [1] * len(order)
    assert sorted(order, key=text.index) == order
    assert text.count("first divergence") == 1


def test_five_faults_of_a_tokenizer_fit_on_a_screen():
    pair = TokenPair("a " * 999, verdicts.tokens(*["word"] * 999), verdicts.tokens(*["w"] * 999))
    faults = [fault(id, pair, sources=(pair.text,) * 50) for id in "abcde"]
    lines = terminal.render(program(*faults)).splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 120


def test_tokens_are_lined_up_round_their_first_difference():
    same = [f"w{n}" for n in range(500)]
    reference = verdicts.tokens(*same, "cafe", " x", "b", "c", *same)
    port = verdicts.tokens(*same, "caf", "e\u0301", " x", "b", "c", *same)
    assert token_rows(reference, port) == [
        "  reference:  ...  w497  w498  w499  cafe  ·        ␣x  b  c  ...",
        "  port:       ...  w497  w498  w499  caf   e\\u0301  ␣x  b  c  ...",
    ]


def test_the_side_that_is_cut_short_shows_its_end():
    words = [f"w{n}" for n in range(200)]
    rows = token_rows(verdicts.tokens(*words[:100], "END"), verdicts.tokens(*words, "END"))
    assert rows[0].index("END") == rows[1].index("w100")


def test_ids_are_shown_where_the_pieces_cannot_tell():
    assert token_rows((Token(1, "a"), Token(5, None)), (Token(2, "a"), Token(6, ""))) == [
        "  reference:  a (1)  (5)",
        "  port:       a (2)  (empty)",
    ]
    assert "worst" in token_rows((Token(1, "a"),), (Token(1, "a"),))[0]


@pytest.mark.parametrize("text", ["\t", "\xa0", "\u200b", "\u202e", "\u3164", "\ufe0f", "\u0301"])
def test_what_draws_nothing_is_escaped(text):
    assert tokens.visible(text) == ascii(text)[1:-1]
    assert tokens.visible("é नमस्ते 重み") == "é नमस्ते 重み"


@given(*[st.lists(st.sampled_from("abc"), max_size=20)] * 2)
def test_the_columns_hold_each_sides_tokens_in_order_and_a_difference(reference, port):
    pair = TokenPair("", verdicts.tokens(*reference), verdicts.tokens(*port))
    alignment = tokens.aligned(pair, most=8)
    assert (alignment is None) == (reference == port)
    if alignment:
        assert any(column.differs for column in alignment.columns)
        for side in ("reference", "port"):
            shown = tuple(filter(None, (getattr(column, side) for column in alignment.columns)))
            rest = getattr(pair, side)[alignment.start :]
            assert shown == (rest[: len(shown)] if alignment.goes_on else rest)


def test_inference_counts_batches_and_training_counts_steps():
    at = Divergence(1, "weights")
    trained = verdicts.diverged()
    then_predicted = replace(trained, reason=trained.reason.within("inference"))
    whole = replace(program(), reason=Difference("in-program", faults=(), network=then_predicted))
    places = [wording.place(one, at) for one in (trained, program(), then_predicted, whole)]
    assert places == ["step 1, stage weights", *["batch 1, stage weights"] * 3]
