import pytest

from interop.report.table import markdown, table
from interop.text.names import listed, some_of
from interop.text.percent import percent


def test_columns_line_up_on_either_side_and_kanji_take_two_cells():
    rows = [("name", "n", "m"), ("重み", "10", ""), ("", "", ""), ("b", "2", "300")]
    assert table(rows, "<>", "  ").split("\n") == [
        "  name   n    m",
        "  重み  10",
        "",
        "  b      2  300",
    ]
    assert table([]) == ""


@pytest.mark.parametrize("text", ["[bold]x[/bold]", "[/]", ":smile:", "a\\[b]", "word " * 99 + "x"])
def test_a_cell_is_neither_markup_nor_wrapped(text, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("TERM", "dumb")
    assert table([(text, "1")]) == f"{text}  1"
    assert markdown([(text,), (text,)]).splitlines()[::2] == [f"| {text} |"] * 2


def test_a_cell_cannot_steer_the_terminal_or_break_its_row():
    assert table([("a\x1b[2J\nb", "1")]) == "a\\x1b[2J\\nb  1"
    assert markdown([("", "count"), ("a |\n b", "1")], "<>").splitlines() == [
        "|            | count |",
        "|------------|-------|",
        "| a &#124; b |     1 |",
    ]


@pytest.mark.parametrize(
    ("part", "digits", "text"),
    [
        (0, 3, "0%"),
        (1e-9, 3, "<0.1%"),
        (0.001, 2, "0.1%"),
        (2 / 3, 3, "66.7%"),
        (0.996, 2, ">99%"),
        (0.9999, 3, ">99.9%"),
        (1, 2, "100%"),
        (1e5, 3, "10,000,000%"),
    ],
)
def test_a_percentage_has_no_exponent(part, digits, text):
    assert percent(part, digits) == text


def test_a_long_list_ends_in_a_count():
    assert [some_of("abcde"[:count], 3) for count in (0, 1, 3, 5)] == [
        "",
        "a",
        "a, b and c",
        "a, b and 3 more",
    ]
    assert listed(["a\x1b", "b"]) == "'a\\x1b' and 'b'"
