"""The recorders in examples/, on a tiny Llama in the real runtimes, where those are installed."""

import os

import pytest

from benchmarks.harness.report import missed
from benchmarks.runtimes.cases import cases_of
from benchmarks.runtimes.ports import LlamaCpp, Mlx


@pytest.mark.parametrize(
    "runtime", [LlamaCpp(os.environ.get("TFMIRROR_LLAMA_CPP")), Mlx()], ids=lambda own: own.name
)
def test_a_right_port_agrees_and_a_wrong_base_is_named(runtime):
    if missing := runtime.missing():
        pytest.skip(f"needs {missing}")
    right, wrong = cases_of(runtime, "llama", "float32, layers, cached|base, outputs, whole")
    assert right.answer.paired_layers > 30
    assert (missed(right), missed(wrong)) == ([], [])
