"""The recorder compiles as Unity compiles it: C# 9, against .NET Standard 2.1 alone."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from interop.cli import main
from interop.runs.reader import Run
from tests.recorder.building import PROGRAMS, Program

VARIABLE = "TFMIRROR_TEST_NETSTANDARD"
IN_THE_PACK = "2.1.0/ref/netstandard2.1/netstandard.dll"
RUNTIME = {
    "framework": {"name": "Microsoft.NETCore.App", "version": "6.0.0"},
    "rollForward": "LatestMajor",
}


@pytest.fixture
def reference_assembly(sdk):
    for path in (
        Path(os.environ.get(VARIABLE, "")),
        sdk.root / "packs/NETStandard.Library.Ref" / IN_THE_PACK,
        Path.home() / ".nuget/packages/netstandard.library.ref" / IN_THE_PACK,
    ):
        if path.is_file():
            return path.absolute()
    pytest.skip(f"the SDK lacks NETStandard.Library.Ref; set {VARIABLE} to its netstandard.dll")


def test_the_manuals_calls_compile_and_run(sdk, reference_assembly, tmp_path):
    assert main(["init-recorder", str(tmp_path)]) == 0
    compiler = sdk.root / "sdk" / sdk.version / "Roslyn/bincore/csc.dll"
    options = ["-noconfig", "-nostdlib", "-langversion:9", "-warnaserror", "-out:Port.exe"]
    sources = ["Recorder.cs", PROGRAMS / "Standard.cs"]
    built = subprocess.run(
        [sdk.dotnet, compiler, *options, f"-reference:{reference_assembly}", *sources],
        cwd=tmp_path,
        env=sdk.environment(),
        capture_output=True,
        encoding="utf-8",
    )
    assert built.returncode == 0, built.stdout

    (tmp_path / "Port.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": RUNTIME}))
    kernel = np.arange(6, dtype=np.float16).reshape(2, 3)
    save_file({"hidden/kernel": kernel, "hidden/bias": np.ones(3)}, tmp_path / "start.safetensors")
    Program([sdk.dotnet, "Port.exe"], sdk.environment()).run(tmp_path)
    run = Run(tmp_path / "port.run")
    assert (run.steps, run.predictions, run.manifest.closed) == (1, 4, True)
    np.testing.assert_array_equal(run.final_weights()["hidden/kernel"], kernel)
