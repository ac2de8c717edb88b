"""Any input gives a verdict or a clear error."""

import contextlib
import json
import math
from pathlib import Path

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from interop.base.errors import InputError
from interop.logs.compare import compare_logs
from interop.logs.reader import parse_log, read_log
from interop.report import json_document, terminal

SAMPLES = sorted(path for path in (Path(__file__).parent / "samples").iterdir())
PIECES = [
    *("loss", "val_loss", "Epoch ", "step ", "iter", "Value", "nan", "∞", "null", "e", "-", "ms"),
    *("0", "1", "7", "100", "0.5", "0,25", "1e999", "1e-999", "9" * 30, "1/3", "3/3", "0/0", "²"),
    *"\n\n\n\r\t ,;:=.|{}[]\"'\b\x1b",
    *(" [===] - loss: ", "%|█| 1/2 [00:01, loss=", "\nloss: ", "\nstep,loss\n", '{"loss": '),
]
texts = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
counters = st.sampled_from([0, 1, 2, 3, 4, 100, 200, 999_999_999])
rows = st.lists(st.tuples(counters, counters, st.floats()), min_size=1, max_size=8)
templates = st.sampled_from(
    [
        "epoch {} step {} loss {}\n",
        "epoch {} [{}/4] loss {}\n",
        "step {1} loss {2}\n",
        "epoch {0} loss {2}\n",
        "Epoch {}/9\n{}/4 [===] - loss: {}\n",
        "\rEpoch {}: 1%|█| {}/4 [00:01<00:01, loss={}]",
        "{2}\n",
    ]
)


def check(reference, port, same_start):
    verdict = compare_logs(reference, port, same_start=same_start)
    assert json.loads(json_document.render(verdict))["verdict"] == verdict.outcome
    assert terminal.render(verdict).splitlines()[-1].startswith(verdict.outcome)
    assert (verdict.finding is not None) == (verdict.outcome == "diverged")
    if verdict.agrees:
        assert all(map(math.isfinite, [*reference.values, *port.values]))
    return verdict


@settings(max_examples=400)
@given(texts, st.none() | st.sampled_from(PIECES))
def test_any_text(text, key):
    try:
        series = parse_log(text, "a.log", key)
    except InputError as error:
        assert str(error).startswith("a.log") and str(error).isprintable()
    else:
        assert check(series, series, same_start=True).outcome != "diverged"


@settings(max_examples=200)
@given(st.sampled_from(SAMPLES), st.integers(0, 1500), st.integers(0, 60), st.binary(max_size=6))
def test_damaged_samples(tmp_path_factory, sample, start, length, junk):
    data, path = sample.read_bytes(), tmp_path_factory.getbasetemp() / "damaged.log"
    start %= len(data)
    path.write_bytes(data[:start] + junk + data[start + length :])
    try:
        verdict = check(read_log(sample), read_log(path), same_start=False)
    except InputError as error:
        assert str(error).startswith((str(path), str(sample)))
    else:
        assert verdict.engines[1] == path.name


@settings(max_examples=300)
@given(rows, templates, rows, templates, st.booleans())
def test_any_counters_and_values(ours, our_template, theirs, their_template, same_start):
    with contextlib.suppress(InputError):
        reference = parse_log("".join(our_template.format(*row) for row in ours), "a")
        port = parse_log("".join(their_template.format(*row) for row in theirs), "b")
        check(reference, port, same_start)
        assert check(port, port, same_start).outcome != "diverged"


@given(st.lists(st.floats(1e-6, 1e4, width=64), min_size=2, max_size=20), st.data())
def test_one_curve_in_any_two_formats_never_diverges(values, data):
    formats = st.sampled_from(["", ".2f", ".4f", ",.6f", ".3g", ".7g", ".4e", ".6E"])

    def printed(source):
        form, first = data.draw(formats), data.draw(st.integers(0, 1))
        text = "".join(f"step {n} loss {value:{form}}\n" for n, value in enumerate(values, first))
        if data.draw(st.booleans()):
            text = text.translate(str.maketrans(".,", ",."))
        return parse_log(text, source)

    try:
        reference, port = printed("a"), printed("b")
    except InputError as error:
        assume("only count" not in str(error))  # 1, 2, 3 is an index.
        raise
    assert check(reference, port, same_start=True).outcome != "diverged"


def test_a_log_cut_at_any_byte_never_diverges_from_the_whole(tmp_path):
    path = tmp_path / "cut.log"
    for sample in SAMPLES:
        data = sample.read_bytes()
        for end in range(1, len(data), 1 + len(data) // 80):
            path.write_bytes(data[:end])
            with contextlib.suppress(InputError):
                verdict = compare_logs(read_log(sample), read_log(path), same_start=True)
                assert verdict.outcome != "diverged", (sample.name, end)
