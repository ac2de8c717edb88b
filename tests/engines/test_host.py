"""The host's own duties: short errors, versions, and keeping TensorFlow out of Python."""

import sys
from dataclasses import replace

import pytest

from interop.base.errors import EngineError, SetupError
from interop.experiment.seeded import batch_spans, initial_weights
from interop.experiment.spec import Experiment, Layer, Optimizer
from tests.engines.remote import Host

SAMPLE = Experiment()
START = initial_weights(SAMPLE)


def test_csharp_trains_with_no_tensorflow_in_python(host, sdk):
    trainer = host.trainer(SAMPLE, START)
    first, second = trainer.train(batch_spans(SAMPLE, 0, 2))
    assert second < first
    assert trainer.versions["dotnet"].split(".")[0] == sdk.version.split(".")[0]
    modules = host.call(imported_modules)
    assert "pythonnet" in modules
    assert "tensorflow" not in modules


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"layers": (Layer(3, "swish"), Layer(1))}, "unknown activation 'swish'"),
        ({"loss": "hinge"}, "unknown loss 'hinge'"),
        ({"optimizer": Optimizer("lion")}, "unknown optimizer 'lion'"),
    ],
)
def test_an_exception_in_csharp_is_one_line(host, csharp, change, cause):
    with pytest.raises(EngineError) as raised:
        host.trainer(replace(SAMPLE, **change), START)
    assert str(raised.value) == f"the {csharp.name} engine failed: ArgumentException: {cause}"


def test_an_error_in_tensorflow_is_one_line(host):
    with pytest.raises(EngineError, match=r"^.*Dimensions must be equal.*\Z"):
        host.trainer(SAMPLE, {**START, "output/kernel": START["hidden/kernel"]})


def test_a_closed_trainer_refuses_and_does_not_crash(host):
    trainer = host.trainer(SAMPLE, START)
    trainer.close()
    trainer.close()
    with pytest.raises(EngineError, match="ObjectDisposedException"):
        trainer.weights()


def test_an_assembly_cannot_pass_for_another_engine(host, csharp):
    with pytest.raises(SetupError, match=f"holds the {csharp.name} engine, not other"):
        host.trainer(SAMPLE, START, name="other")


def test_a_process_takes_one_assembly_and_one_library(host, tmp_path):
    host.trainer(SAMPLE, START)
    with pytest.raises(SetupError, match="needs a process of its own"):
        host.trainer(SAMPLE, START, assembly=tmp_path / "TfMirror.dll")
    with pytest.raises(SetupError, match="a process holds one TensorFlow"):
        host.trainer(SAMPLE, START, library=tmp_path / "libtensorflow.so")


def test_a_wrong_library_points_to_the_variable(csharp, tmp_path):
    text = tmp_path / "notes.so"
    text.write_text("not a library\n" * 20)
    another_library = next(csharp.sdk.root.glob("host/fxr/*/*hostfxr*"))
    causes = {
        tmp_path / "missing.so": "is not a file",
        text: "cannot be loaded",
        another_library: "has no function TF_",
    }
    with Host(csharp) as fresh:
        for library, cause in causes.items():
            with pytest.raises(SetupError, match=r"^.+Set TFMIRROR_TENSORFLOW_LIB.+\Z") as raised:
                fresh.trainer(SAMPLE, START, library=library)
            assert str(raised.value).startswith(f"{library} {cause}")


def test_a_missing_build_or_runtime_is_named(capi, tmp_path):
    with Host(capi) as fresh:
        with pytest.raises(SetupError, match=r"TfMirror\.dll is missing"):
            fresh.trainer(SAMPLE, START, assembly=tmp_path / "TfMirror.dll")
        with pytest.raises(SetupError, match=r"the \.NET runtime in .+ did not start"):
            fresh.trainer(SAMPLE, START, sdk=replace(capi.sdk, root=tmp_path))


def imported_modules():
    return list(sys.modules)
