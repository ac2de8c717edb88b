import pytest

from interop.base.errors import InputError
from interop.text.decoding import decode


@pytest.fixture
def read(tmp_path):
    def read(data, max_bytes=2**20, **options):
        (tmp_path / "f").write_bytes(data)
        return decode(tmp_path / "f", max_bytes=max_bytes, **options).text

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("幅,Größe\n1,2\n", it) for it in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        *(("幅,Größe\n1,2\n", it) for it in ("utf-16-le", "utf-16-be")),
        ("幅,品種\n1,りんご\n", "cp932"),
        ("温度,湿度\n21.5,40\n19.0,55\n", "cp932"),
        ("température,Größe,Öl\n1,2,3\n", "cp1252"),
        ("variété,x\n1,2\n", "cp1252"),
        ("région,écart\n1,2\n", "cp1252"),
        *((names + "\n1.25,2.5" * 20, "cp1252") for names in ("âge,y", "bœuf,x", "Maß,ação")),
    ],
)
def test_encodings(read, text, encoding):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PK\x03\x04...", "workbook"),
        (b"x,y\n1,2\n3,\x004\n5,6\n", "binary data"),
        (b"x,y\n1,2\n\x81", "damaged or in a rare encoding"),
        (b" " * (2**20 + 1), "over the limit of 1 MiB"),
    ],
    ids=["workbook", "binary", "damaged", "large"],
)
def test_refusals(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)


@pytest.mark.parametrize("name", ["é", "Größe", "μ", "幅", "∞"])
@pytest.mark.parametrize("row", ['"-1";"";"0"\n', "[1|-1]\n", "1/2 [=>.]\b\b\b\r"])
@pytest.mark.parametrize("lenient", [False, True])
def test_utf_8_is_read_as_such_however_little_it_looks_like_prose(read, name, row, lenient):
    for text in (f"{name}\n{row * 3}", f"{row * 500}{name}\n{row * 900}"):
        assert read(text.encode(), lenient=lenient) == text


def test_lenient_reading_survives_a_cut_character_and_appended_utf_16(read):
    assert " loss 0.5 " in read("━━━ loss 0.5 ━".encode()[:-1], lenient=True)
    joined = b"loss 0.5\n" * 9 + "loss 0.4\n".encode("utf-16")
    assert read(joined, lenient=True) == "loss 0.5\n" * 9 + "loss 0.4\n"
