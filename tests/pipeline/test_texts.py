"""The judge of tokenizers, against small ones of each family."""

import json
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import interop
from benchmarks.harness import marks
from benchmarks.pipeline import texts as benchmark
from benchmarks.pipeline.texts.families import FAMILIES, Reference
from benchmarks.pipeline.texts.faults import BY_NAME, FAULTS
from benchmarks.pipeline.trials import cases_of
from interop.numerics.precision import FLOAT32
from interop.pipeline.preprocess import Preprocess
from interop.pipeline.rows import Rows, Sources
from interop.pipeline.texts import probes
from interop.pipeline.texts.judge import judge
from interop.runs.reader import Run

BERT = Reference(family="uncased", limit=32)
KERAS = Reference(family="words", limit=12, gives="keras")
PLAIN = ["the house was very old", "hello world", "she said that it was a good day"]
PROBES = probes.texts()[:-1]


def faulty(reference, *names, **settings):
    port = replace(reference.port(), **settings)
    for name in names:
        port = BY_NAME[name].change(port)
    return port


def record(run: Path, inputs_of, texts, batch=1):
    with interop.Recorder(run, max_steps=None) as recorder:
        for start in range(0, len(texts), batch):
            sources = texts[start : start + batch]
            recorder.predict(inputs_of(sources), sources=sources)
    return run


@pytest.fixture
def check(tmp_path):
    def check(reference, port, texts, batch=1):
        """Either side may be a function from texts to inputs."""
        inputs_of, batch = (port, batch) if callable(port) else (port.inputs, port.batch)
        run = record(tmp_path / "port.run", inputs_of, texts, batch)
        preprocess = reference if callable(reference) else reference.preprocess()
        return interop.check(run, preprocess=preprocess, progress=False)

    return check


def causes(verdict):
    return {fault.cause.id: fault.cause.summary for fault in verdict.pipeline_faults}


def findings_of(run, reference, folder):
    opened = Run(run)
    rows = Rows(
        Sources(opened, opened.prediction, folder), "text", Preprocess(reference.preprocess())
    )
    return judge(rows, FLOAT32), rows


def test_the_probes_are_valid_unicode_and_leave_no_kind_unmet(tmp_path):
    texts = json.loads(probes.files()["texts.json"])
    reference = Reference(family="words", gives="ragged")
    run = record(tmp_path / "port.run", faulty(reference, mask=None).inputs, texts)
    findings, _ = findings_of(run, reference, tmp_path)
    assert (findings.faults, findings.doubt, findings.unmet) == ((), None, [])


def test_plain_english_leaves_the_hard_kinds_unmet(tmp_path):
    run = record(tmp_path / "port.run", BERT.port().inputs, PLAIN)
    findings, _ = findings_of(run, BERT, tmp_path)
    assert {"accents", "capitals", "more tokens than the limit"} <= set(findings.unmet)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_right_port_agrees_on_the_probes(check, family):
    reference = Reference(family=family, limit=48, gives="ragged")
    assert check(reference, faulty(reference, batch=32), PROBES).outcome == "equivalent"


@pytest.mark.parametrize("gives", ["encoding", "full", "ragged"])
@pytest.mark.parametrize(
    "settings",
    [{"mask": None, "dtype": np.float32}, {"batch": 3, "width": 50, "pad": 9, "dtype": np.uint16}],
)
def test_padding_that_is_hidden_or_absent_is_no_fault(check, gives, settings):
    reference = replace(BERT, gives=gives)
    assert check(reference, faulty(reference, **settings), PLAIN).outcome == "equivalent"


@pytest.mark.parametrize("gives", ["encoding", "ragged"])
def test_a_mask_that_shows_one_padding_token_is_a_fault(check, gives):
    def mask(ids, shown):
        return shown | np.roll(shown, 1, axis=1)

    reference = replace(BERT, gives=gives)
    verdict = check(reference, faulty(reference, width=20, mask=mask), PLAIN)
    assert list(causes(verdict)) == ["token-padding-differs"]


def test_a_mask_that_hides_the_start_token_is_a_fault(check):
    reference = Reference(family="roberta", limit=32)
    verdict = check(reference, faulty(reference, mask=lambda ids, _: ids != 0, batch=3), PLAIN)
    assert "'attention_mask' is not Python's" in causes(verdict)["unknown"]


def test_padding_without_a_recorded_mask_cannot_pass(check):
    assert check(BERT, faulty(BERT, mask=None, batch=3), PLAIN).outcome == "inconclusive"


@pytest.mark.parametrize("width", [None, 13])
def test_another_length_is_a_fault_where_the_reference_has_no_mask(check, width):
    summaries = causes(check(KERAS, faulty(KERAS, width=width), PLAIN))
    assert list(summaries) == ["token-padding-differs"]
    assert "pad to 12" in summaries["token-padding-differs"]


@pytest.mark.parametrize("index", range(len(FAULTS)), ids=[fault.name for fault in FAULTS])
def test_each_fault_is_named_from_the_probes(check, index):
    fault = FAULTS[index]
    gives = "keras" if fault.families[0] in ("words", "characters") else "encoding"
    reference = Reference(
        family=fault.families[0], limit=48, gives=gives, shows_pieces=index % 2 == 0
    )
    verdict = check(reference, faulty(reference, fault.name, batch=64), PROBES)
    assert fault.cause in causes(verdict)
    assert causes(verdict).keys() <= {fault.cause, "unknown"}


def test_several_faults_in_one_text_are_all_named(check):
    port = faulty(BERT, "keeps accents", "drops line breaks", "no start token", "half the limit")
    text = "the café had a note\nbook " + "and it was very old " * 9
    assert list(causes(check(BERT, port, [text, "hello world"]))) == [
        "text-normalization-differs",
        "text-splitting-differs",
        "special-tokens-differ",
        "truncation-differs",
    ]


def test_a_summary_has_the_shortest_text_with_pieces_and_escapes(check):
    texts = ["she said that the note\nbook was old", "note\nbook", *PLAIN]
    (fault,) = check(BERT, faulty(BERT, "drops line breaks"), texts).pipeline_faults
    assert fault.cause.summary == (
        "the port drops tabs and line breaks, and Python does not: for 'note\\nbook', Python gives "
        "[CLS] note book [SEP], and the port [CLS] note ##book [SEP]; "
        "do not drop tabs and line breaks"
    )
    assert set(fault.sources) == set(texts[:2])
    assert [token.piece for token in fault.exhibit.port] == ["[CLS]", "note", "##book", "[SEP]"]


def test_a_long_text_is_cut_to_the_word_that_differs(check):
    text = "the house was very old " * 3 + "and naïve " + "to the end " * 3
    (summary,) = causes(check(BERT, faulty(BERT, "keeps accents"), [text])).values()
    assert "for ' naïve', Python gives n ##a ##i ##v ##e, and the port [UNK]" in summary


class Holder:
    def __init__(self):
        self.function = BERT.preprocess()
        self.tokenizer = self

    def id_to_token(self, one):
        return BERT.port().pieces[one].upper()

    def __call__(self, texts):
        return self.function(texts)


@pytest.mark.parametrize(
    ("preprocess_of", "pieces"),
    [
        (lambda: Holder(), "[CLS] HELLO WORLD [SEP]"),
        (lambda: Holder().__call__, "[CLS] HELLO WORLD [SEP]"),
        (lambda: partial(Holder.__call__, Holder()), "[CLS] HELLO WORLD [SEP]"),
        (replace(BERT, shows_pieces=False).preprocess, "(3) hello world (4)"),
    ],
)
def test_pieces_come_from_a_tokenizer_in_reach_or_from_calls(check, preprocess_of, pieces):
    (summary,) = causes(check(preprocess_of(), faulty(BERT, "no end token"), PLAIN)).values()
    assert f"Python gives {pieces}," in summary


def test_a_missing_piece_is_not_taken_for_case(check):
    port = faulty(KERAS, withheld=frozenset({"hello"}))
    verdict = check(KERAS, port, ["Hello world", "The house", "she said"])
    assert list(causes(verdict)) == ["vocabulary-differs"]


def test_one_wrong_id_that_nothing_explains_is_unknown(check):
    def inputs_of(texts):
        inputs = BERT.port().inputs(texts)
        if texts == [PLAIN[2]]:
            inputs["input_ids"][0, 5] += 7
        return inputs

    (fault,) = check(BERT, inputs_of, PLAIN).pipeline_faults
    assert (fault.cause.id, fault.sources) == ("unknown", (PLAIN[2],))


def test_each_of_two_faults_can_be_had_alone(tmp_path):
    names = {"text-normalization-differs": "keeps accents", "special-tokens-differ": "no end token"}
    texts = ["the café was old", *PLAIN]
    run = record(tmp_path / "port.run", faulty(BERT, *names.values()).inputs, texts)
    findings, rows = findings_of(run, BERT, tmp_path)
    assert {fault.cause.id for fault in findings.faults} == names.keys()
    for fault in findings.faults:
        alone = fault.alone(next(iter(rows)))
        assert alone["input_ids"].tolist() == faulty(BERT, names[fault.cause.id]).encode(texts[0])
        assert alone["attention_mask"].tolist() == [1] * len(alone["input_ids"])


def test_texts_without_tokens_prove_nothing(check):
    verdict = check(BERT, BERT.port(), ["", " "])
    assert (verdict.outcome, verdict.reason.id) == ("inconclusive", "no-tokens")


def bag_of_words(texts):
    counts = [Counter(text.split()) for text in texts]
    return np.array([[row[word] for word in ("a", "the", "was", "old", "day")] for row in counts])


def numbers(texts):
    return np.array([[float(part) for part in re.split("[ ,]", text)] for text in texts])


@pytest.mark.parametrize(("change", "outcome"), [(0, "equivalent"), (1, "diverged")])
@pytest.mark.parametrize(
    ("preprocess", "texts"), [(bag_of_words, PLAIN), (numbers, ["2 3 4", "0.1,5,6"])]
)
def test_inputs_that_are_no_token_ids_are_compared_as_numbers(
    check, preprocess, texts, change, outcome
):
    verdict = check(preprocess, lambda batch: np.float32(preprocess(batch) + change), texts)
    assert verdict.outcome == outcome
    assert causes(verdict).keys() <= {"unknown"}


def test_generated_ports(tmp_path):
    cases = []
    for seed in range(25):
        (tmp_path / str(seed)).mkdir()
        cases += cases_of("texts", benchmark.generated(seed), tmp_path / str(seed))
    assert marks.failures(cases, (*marks.FAILURES, "inconclusive")) == []
    assert list(marks.too_few_named({"texts": cases}, 0.95)) == []


@pytest.mark.parametrize("seed", [496, 10078, 10084, 10110])
def test_generated_ports_whose_faults_look_like_others(tmp_path, seed):
    cases = cases_of("texts", benchmark.generated(seed), tmp_path)
    assert marks.failures(cases, marks.FAILURES) == []


def test_a_mask_that_is_wrong_in_most_rows_is_trusted_in_none(check):
    reference = Reference(family="unigram", limit=48)
    port = faulty(reference, "no end token", "inverted mask")
    verdict = check(reference, port, [*PLAIN, " ", *PLAIN])
    assert list(causes(verdict)) == ["special-tokens-differ", "unknown"]


def test_an_example_in_latin_letters_is_preferred(check):
    (summary,) = causes(check(BERT, faulty(BERT, "keeps case"), ["Привет", "Hello world"])).values()
    assert "for 'Hello world'" in summary


@pytest.mark.parametrize(
    ("change", "cause", "says"),
    [
        (lambda text: text[:20], "truncation-differs", "keeps the first 20 characters"),
        (lambda text: f"the end: {text}", "unknown", "is given 'the end : ' before each text"),
        (json.dumps, "unknown", "is given each text as JSON"),
    ],
)
def test_a_right_tokenizer_on_changed_texts_gets_no_fault_in_words(check, change, cause, says):
    texts = ["the house was so old!", "it was a well-known house.", *PLAIN]
    summaries = causes(check(BERT, lambda batch: BERT.port().inputs([change(*batch)]), texts))
    assert list(summaries) == [cause]
    assert says in summaries[cause]
