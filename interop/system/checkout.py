"""The places in a checkout that set-up fills. Needs nothing but the standard library."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
"""The checkout; for an installed package, the folder that it was installed into."""

VENV = ROOT / ".venv"
VENV_PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
DOTNET = ROOT / ".dotnet"


def in_checkout() -> bool:
    return (ROOT / "csharp" / "TfMirror.csproj").is_file()
