"""Runs that `record.py` made on an NVIDIA H200, with PyTorch 2.11."""

import shutil
from pathlib import Path

import pytest

pytest.importorskip("torch")

import interop
from tests.precision.record import PRECISIONS, build


def unpacked(name, folder):
    shutil.unpack_archive(Path(__file__).parent / "gpu" / f"{name}.zip", folder)
    return folder


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", ["inference", "training"])
def test_a_right_port_raises_no_alarm(kind, precision, tmp_path):
    verdict = interop.check(unpacked(f"{kind}-{precision}", tmp_path), **build())
    assert verdict.precision == precision
    assert verdict.outcome == "equivalent" or (
        precision == "bfloat16" and "could not be resolved" in verdict.summary
    ), str(verdict)


def test_tf32_fails_as_float32_and_is_suggested(tmp_path):
    verdict = interop.check(unpacked("inference-tf32", tmp_path), **build(), precision="float32")
    assert (verdict.outcome, verdict.agrees_at) == ("diverged", "tf32")
