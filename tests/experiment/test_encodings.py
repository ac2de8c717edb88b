import pytest

from interop.base.errors import InputError
from interop.experiment.files import load_experiment
from interop.logs.reader import read_log


def load(folder, target, encoding, header=None):
    text = f"x,{header or target}\n" + "1.25,0\n2.75,1\n" * 10
    (folder / "a.csv").write_bytes(text.encode(encoding))
    (folder / "a.toml").write_text(f'[data]\ncsv = "a.csv"\ntargets = ["{target}"]\n', "utf-8")
    return load_experiment(folder / "a.toml")


@pytest.mark.parametrize("name", ["âge", "bœuf", "Fläche m²", "ação", "Übersicht"])
def test_a_western_name_is_found(tmp_path, name):
    assert load(tmp_path, name, "cp1252").data.output_names == (name,)


def test_a_name_that_is_not_found_gets_the_encoding_that_was_assumed(tmp_path):
    with pytest.raises(InputError, match=r"a\.csv was assumed to be Windows-1252; .* as UTF-8"):
        load(tmp_path, "масса", "cp1251")
    with pytest.raises(InputError) as raised:
        load(tmp_path, "масса", "utf-8", header="вес")
    assert "assumed" not in str(raised.value)


def test_so_does_a_key_in_a_log(tmp_path):
    (tmp_path / "a.log").write_bytes("step 1 потеря 0.5\nstep 2 потеря 0.4\n".encode("cp1251"))
    with pytest.raises(InputError, match=r"a\.log was assumed to be"):
        read_log(tmp_path / "a.log", "потеря")
