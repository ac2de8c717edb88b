"""A PyTorch model from the command line's `FILE.py:FUNCTION`."""

import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from interop.base.errors import InputError, SetupError
from interop.cli import main
from interop.frontends.loading import load
from tests.torch.training import parts


@pytest.mark.parametrize("name", ["model.pt", "model.PTH"])
def test_a_pickle_is_refused_and_the_way_is_shown(name):
    with pytest.raises(InputError, match=r"(?s)is a pickle.*FILE.py:FUNCTION.*weights_only=True"):
        load(name)


def test_a_missing_pytorch_is_named_with_its_extra(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text("\nimport torch\n")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SetupError, match=r'model.py, line 2: PyTorch is not .*".\[torch\]"'):
        load(f"{tmp_path / 'model.py'}:build")


def test_a_modules_weights_are_saved_under_its_own_names(tmp_path):
    (tmp_path / "model.py").write_text("from tests.torch.training import parts")
    saved = tmp_path / "start.safetensors"
    assert main(["weights", f"{tmp_path / 'model.py'}:parts", "--to", str(saved)]) == 0
    np.testing.assert_equal(load_file(saved), dict(parts()["model"].state_dict()))
