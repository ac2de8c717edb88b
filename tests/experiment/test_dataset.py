import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interop.base.errors import InputError
from interop.experiment import limits
from interop.experiment.dataset import parse_dataset

CLEAN = "width,net mass,kind\n0.5,1200.25,b\n-1.5,3,a\n"
SOFTMAX, SQUARES = "softmax_cross_entropy", "mean_squared_error"


def parse(text, targets=("kind",), features=None, loss=SOFTMAX, standardize=False):
    return parse_dataset(
        text, "d.csv", targets=targets, features=features, loss=loss, standardize=standardize
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.upper().replace("NET ", "Net_"),
        CLEAN.replace("net mass", '"net\nmass"'),
        CLEAN.replace("-1.5", "−１.５"),
        CLEAN.replace("1200.25", '"1,200.25"'),
        CLEAN.replace("\n-", "\n# a remark\nwidth,net mass,kind\n-"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN,
        "Harvest of 2025\n\n" + CLEAN,
        "Harvest; all farms,,\nby,kind\n" + CLEAN,
        "Sorted by,kind,2025\n" + CLEAN,
        'The 5" crates\n' + CLEAN,
        'width,net mass,kind\n"0,5","1.200,25",b\n"-1,5",3,a\n',
        "width;net mass;kind\n0,5;1\xa0200,25;b\n-1,5E+00;3;a\n",
    ],
)
def test_saved_forms_give_the_clean_data(text):
    for features in (None, ["width", "net mass"]):
        data = parse(text, features=features)
        assert data.inputs.tolist() == [[0.5, 1200.25], [-1.5, 3]]
        assert data.targets.tolist() == [[0, 1], [1, 0]]
        assert data.inputs.dtype == data.targets.dtype == np.float32


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        ("x;y\n1,250;0", 1.25),
        ("x,y\n1.250,0", 1.25),
        ("x;y\n1.250;0,5", 1250),
        ("x;y\n1,250;0.5", 1250),
        ("x\ty\n1,250\t0\n" + "1\t0\n" * 30_000 + "0,5\t0", 1.25),
    ],
    ids=lambda value: str(value)[:20],
)
def test_other_cells_or_the_separator_settle_the_decimal_mark(rows, value):
    assert parse(rows, ["y"], loss=SQUARES).inputs[0, 0] == value


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["10", "9", "-1", "9.0", "09"], ("-1", "9", "10")),
        (["pear", "Zinnia", "apple", " pear "], ("Zinnia", "apple", "pear")),
        (["é", "e\u0301", "a", "A"], ("A", "a", "é")),
    ],
)
def test_classes_are_sorted_whatever_the_order_of_rows(labels, classes):
    for order in (labels, labels[::-1]):
        assert parse("x,kind\n" + "".join(f"1,{it}\n" for it in order)).output_names == classes


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (",x,kind\n0,5,a\n1,7,b\n", [1]),
        ('"","x","kind"\n"first",5,"a"\n"second",7,"b"\n', [1]),
        ("Unnamed: 0,x,kind\n0,5,a\n1,7,b\n", [1]),
        (",Unnamed: 0.1,Unnamed: 0,x,kind\n0,0,0,5,a\n1,1,1,7,b\n", [1, 2, 3]),
        ("x,Unnamed: 0_y,kind\n5,0,a\n7,1,b\n", [2]),
        (",x,kind,Unnamed: 3\n,5,a,\n,7,b,\n", []),
    ],
)
def test_a_row_index_is_left_out_with_a_warning(caplog, text, columns):
    data = parse(text)
    assert (data.feature_names, data.inputs.tolist()) == (("x",), [[5], [7]])
    assert [message.partition(" has no name")[0] for message in caplog.messages] == [
        f"warning: d.csv: column {column}" for column in columns
    ]


def test_listed_features_may_include_the_index_and_avoid_a_repeated_name(caplog):
    data = parse("Unnamed: 0,z,z,kind\n0,1,1,a\n1,1,1,b\n", features=["Unnamed: 0"])
    assert (data.inputs.tolist(), caplog.messages) == ([[0], [1]], [])


def test_several_targets_in_the_order_given():
    data = parse("a,x,b\n1,2,3\n", ["b", "a"], loss=SQUARES)
    assert (data.inputs.tolist(), data.targets.tolist()) == ([[2]], [[3, 1]])


def test_standardizing_uses_the_population_sigma_and_zeroes_a_constant():
    data = parse("a,b,y\n1,0.1,7\n2,0.1,8\n3,0.1,9\n", ["y"], loss=SQUARES, standardize=True)
    assert data.inputs[:, 0] == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])
    assert data.inputs[:, 1].tolist() == [0, 0, 0]
    assert data.targets.tolist() == [[7], [8], [9]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,kind\n", "no rows"),
        ("x kind\n1 a\n", "separate cells by"),
        ("1,2,a\n3,4,b\n", "needs a header row"),
        ("x,kinds\n1,a\n", "did you mean 'kinds'"),
        ("x,Kind,KIND\n1,a,a\n", "columns 2 and 3 are both named"),
        ("x,z,x,kind\n1,2,3,a\n", "columns 1 and 3 are both named 'x'"),
        ("x,,kind\n0,1,a\n", "row 2, column 2: the column has values but no name"),
        ("x,Unnamed: 1,kind\n0,1,a\n", "row 2, column 2.*has values but no name"),
        ("Title\n\nx,kind\n1,a\n,b\n", r"row 5, column 1 \('x'\): the cell is empty"),
        ("x,kind\n1,a\n2,\n", r"row 3, column 2 \('kind'\): the cell is empty"),
        *((f"x,kind\n1,a\n{it},b\n", "row 3.*not a number") for it in ("nan", "1_0", "#N/A", "2²")),
        ("x,kind\n\x1b[2J,a\n", r"'\\x1b\[2J' is not a number.*`features`"),
        ("x,kind\n1e39,a\n", "too large for float32"),
        ("x,kind\n0,5,a\n", "3 cells, but the header has 2; with decimal commas"),
        ("x,z,kind\n1,2,a\n1,2\n", "row 3.*ends before this column"),
        ('x,kind\n1,"a\n2,b\n', "row 2: a quote is not closed"),
        ("x\tkind\n1,250\ta\n", "decimals or thousands"),
        ("x;kind\n1.250;a\n", "decimals or thousands"),
        ("x;kind\n0,5;a\n0.5;b\n", "row 3.*earlier cells have a decimal comma"),
        ("x,kind\n1,a\n2,a\n", "two classes"),
        ("x,kind\n1,oak\n2,Oak\n", "differ only in case"),
        ("x,kind\n1,oak\n2,oak.\n", "row 3.*final punctuation"),
        ("x,kind\n1,a\n2,b\n3,Total\n", "row of totals"),
        ("x,kind\n1,a\n2,#N/A\n", "missing value"),
        ("x,kind\n1,0\n2,1\n3,l\n", "row 4.*not a number"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_targets_must_fit_the_loss_and_not_be_features():
    with pytest.raises(InputError, match=r"row 3, column 2.*from 0 to 1, not 2"):
        parse("x,y\n1,1\n1,2\n", ["y"], loss="sigmoid_cross_entropy")
    with pytest.raises(InputError, match="listed twice"):
        parse(CLEAN, features=["width", "KIND"])


@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "ELEMENTS", "CLASSES"])
def test_limits(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(InputError, match="over the limit of 1"):
        parse(CLEAN)


@settings(max_examples=300)
@given(
    st.sampled_from(["", "x,kind\n", "x;kind\n1;0\n2;1\n"]),
    st.lists(st.sampled_from([*'01.,;\t\n\r" #-e', "kind", "1e38", "1,000\n", "٣"]), max_size=20),
    st.sampled_from([SOFTMAX, SQUARES]),
    st.booleans(),
)
def test_any_text_gives_data_or_a_clear_error(head, pieces, loss, standardize):
    try:
        data = parse(head + "".join(pieces), loss=loss, standardize=standardize)
    except InputError as error:
        assert str(error).startswith("d.csv")
    else:
        assert np.isfinite(data.inputs).all() and len(data.inputs) == len(data.targets) > 0
