"""Builds a test program together with the recorder, as a user's project would."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from interop.cli import main
from interop.sample.engines.dotnet.feed import chosen_feed, nuget_config

PROGRAMS = Path(__file__).parent / "programs"

# The oldest language that the attachments promise, and a host that forgives no warning.
PROJECT = """
<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType>
    <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
    <UseAppHost>false</UseAppHost>
    <LangVersion>10</LangVersion>
    <TreatWarningsAsErrors>true</TreatWarningsAsErrors>
    <WarningsNotAsErrors>NU1603;NU1701</WarningsNotAsErrors>
    <GenerateDocumentationFile>true</GenerateDocumentationFile>
    {properties}
  </PropertyGroup>
  <ItemGroup>{package}</ItemGroup>
</Project>
"""
MODERN = "<Nullable>enable</Nullable><ImplicitUsings>enable</ImplicitUsings>"


@dataclass
class Program:
    command: list
    environment: dict

    def start(self, folder, *arguments):
        return subprocess.Popen(
            [*self.command, *map(str, arguments)],
            cwd=folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def run(self, folder, *arguments):
        """Its standard output and standard error."""
        with self.start(folder, *arguments) as process:
            out, err = process.communicate()
        assert process.returncode == 0, err
        return out, err


def environment_with_icu(sdk):
    """Without ICU, .NET leaves a text as it is when asked to normalize it."""
    return sdk.environment() | {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "0"}


def build(sdk, folder, sources, *, package=None, torchsharp=None, properties=""):
    """`package` is TensorFlow.NET's NuGet id and version, and `torchsharp` that assembly's path.

    With either, its attachment is compiled too.
    """
    flags = ["--tfnet"] if package else ["--torchsharp"] if torchsharp else []
    assert main(["init-recorder", str(folder), *flags]) == 0
    for source in sources:
        shutil.copy(PROGRAMS / source, folder)
    reference = '<PackageReference Include="{}" Version="[{}]" />'.format(*package or ("", ""))
    assembly = f'<Reference Include="{torchsharp}" />' if torchsharp else ""
    project = PROJECT.format(properties=properties, package=reference if package else assembly)
    (folder / "Port.csproj").write_text(project)
    (folder / "nuget.config").write_text(nuget_config(chosen_feed()) if package else nuget_config())
    built = subprocess.run(
        [sdk.dotnet, "build", "-o", "out", "-p:RunAnalyzers=false"],
        cwd=folder,
        env={**sdk.environment(), "NUGET_PACKAGES": str(folder.with_name(folder.name + "-nuget"))},
        capture_output=True,
        encoding="utf-8",
    )
    if package and ("NU1101" in built.stdout or "NU1102" in built.stdout):
        pytest.skip(f"{chosen_feed()} lacks {package[0]} {package[1]} or one of its dependencies")
    assert built.returncode == 0, built.stdout
    return Program([sdk.dotnet, folder / "out" / "Port.dll"], sdk.environment())
