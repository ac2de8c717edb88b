"""Joins the sources of the C# recorder, so that a project gains one file and not a folder."""

import re
import textwrap
from typing import NamedTuple

from interop.system.csharp_sources import csharp_dir

_USING = re.compile(r"^using (.+);\n", re.MULTILINE)
_OPENING = "#nullable enable\n\nnamespace TfMirror.Recording;\n\n"


class Part(NamedTuple):
    """The recorder itself, or its attachment to a library."""

    file: str
    folder: str
    summary: str

    def source(self) -> bytes:
        # The public types come first, since a reader looks for those.
        paths = sorted((csharp_dir() / "Recorder" / self.folder).glob("[!.]*.cs"))
        texts = sorted((path.read_text("utf-8") for path in paths), key=_is_internal)
        usings = sorted({name for text in texts for name in _USING.findall(text)}, key=_rank)
        body = "".join(
            [
                "// Inside the namespace, these outrank a project's global usings.\n",
                *(f"using {name};\n" for name in usings),
                *(_USING.sub("", text.removeprefix(_OPENING)) for text in texts),
            ]
        )
        return "".join(
            [
                f"// {self.summary}\n",
                "// `tfmirror init-recorder` writes this file; docs/recorder.md is its manual.\n",
                # In C# 9, a namespace needs its braces.
                "#nullable enable\n\nnamespace TfMirror.Recording\n{\n",
                textwrap.indent(body, "    ", predicate=_is_code),
                "}\n",
            ]
        ).encode()


RECORDER = Part(
    "Recorder.cs",
    "",
    "Records a port for `tfmirror check`. It needs C# 9, .NET Standard 2.1 and no packages.",
)
TFNET = Part(
    "Recorder.TensorFlowNet.cs",
    "TensorFlowNet",
    "Attaches Recorder.cs to TensorFlow.NET 0.150. It needs the package TensorFlow.NET alone.",
)
TORCHSHARP = Part("Recorder.TorchSharp.cs", "TorchSharp", "Attaches Recorder.cs to TorchSharp.")


def _is_code(line: str) -> bool:
    """Blank lines and directives are not indented."""
    return bool(line.strip()) and not line.startswith("#")


def _is_internal(text: str) -> bool:
    return "\npublic " not in text


def _rank(using: str) -> tuple[bool, bool, str]:
    return using.startswith("static "), not using.startswith("System"), using
