import pytest

from interop.text.separators import find_separator


@pytest.mark.parametrize(
    ("header", "row", "separator"),
    [
        (["x,y"], "1,2", ","),
        (["x;y"], "1,5;2,5", ";"),
        (["mass, kg;y"], "1,5;2", ";"),
        (["a;b,y"], "1,2", ","),
        (['"net\n', 'mass"\ty\n'], 'mass"\ty\n', "\t"),
        (["a;b,c,d"], "1,2,3", ","),
        (["y"], "1", None),
    ],
)
def test_the_separator_gives_expected_names_and_fits_the_row(header, row, separator):
    assert find_separator(header, row, "y".__eq__) == separator
