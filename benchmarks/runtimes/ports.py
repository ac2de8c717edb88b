"""Each runtime, and the ways in which it is set up, right and wrong."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from unittest.mock import patch

from safetensors.numpy import load_file

from benchmarks.decoders.families import WINDOW
from benchmarks.runtimes.models import WITH_A_WINDOW, Model
from interop.system import checkout

WRONG_BASE, WRONG_EPSILON = 10_000, 1e-4


class Variant(NamedTuple):
    name: str
    cause: str | None = None
    options: Sequence[str] = ()
    """For the recorder."""
    needs_layers: bool = False
    """Whether the outputs alone are too coarse for it."""
    length: int | None = None
    """The most tokens that it gets."""
    is_quantized: bool = False


class Runtime(Protocol):
    name: str

    def missing(self) -> str | None:
        """What must be installed first."""

    def variants(self, model: Model, scratch: Path) -> Iterator[Variant]:
        """Each is ready to be recorded until the next is asked for."""

    def record(self, run: Path, arguments: Sequence[str]) -> None: ...


class LlamaCpp:
    name = "llama.cpp"

    def __init__(self, prefix: str | None) -> None:
        """`prefix` is the folder with its include/ and lib/."""
        self._prefix = Path(prefix).absolute() if prefix else None

    def missing(self) -> str | None:
        if not (self._prefix and (self._prefix / "include/llama.h").is_file()):
            return "the folder with its include/llama.h, in --llama-cpp or TFMIRROR_LLAMA_CPP"
        if not shutil.which("c++"):
            return "a compiler, as c++ on the PATH"
        return None if find_spec("gguf") else "the Python package gguf"

    def variants(self, model: Model, scratch: Path) -> Iterator[Variant]:
        if model.name in WITH_A_WINDOW:  # The converter writes only Llama's settings.
            return
        self._program, self._file = scratch / "dump", scratch / "model.gguf"
        self._build()
        self._convert(model)
        yield Variant("float32")
        half = ["--cache", "f16"]
        yield Variant("float16 cache", "cache-rounded", half, needs_layers=True)
        flash = [*half, "--flash-attention", "on"]
        yield Variant("its defaults", "cache-rounded", flash, needs_layers=True)
        self._convert(model, interleaves=False)
        yield Variant("weights not interleaved", "rope-pairing-differs")
        wrong_base: dict[str, Any] = {"rope_parameters": {"rope_theta": WRONG_BASE}}
        self._convert(model, **wrong_base)
        yield Variant("wrong base", "rope-frequency-differs")
        for name, cause, changes in (
            ("Q8_0", None, {}),
            ("Q8_0, wrong base", "rope-frequency-differs", wrong_base),
            ("Q8_0, wrong epsilon", "norm-epsilon-differs", {"rms_norm_eps": WRONG_EPSILON}),
        ):
            self._convert(model, **changes)
            self._quantize()
            yield Variant(name, cause, ["--weights"], needs_layers=True, is_quantized=True)

    def record(self, run: Path, arguments: Sequence[str]) -> None:
        from examples.llama_cpp import record

        record.main([str(self._program), str(self._file), str(run), *arguments])

    def _build(self) -> None:
        source, prefix = checkout.ROOT / "examples/llama_cpp/dump.cpp", self._prefix
        folders = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
        libraries = ["-lllama", "-lggml", "-lggml-base"]
        subprocess.run(["c++", source, "-o", self._program, *folders, *libraries], check=True)

    def _quantize(self) -> None:
        floats = self._file.replace(self._file.with_name("floats.gguf"))
        command = [f"{self._prefix}/bin/llama-quantize", str(floats), str(self._file), "Q8_0"]
        subprocess.run(command, check=True, capture_output=True)

    def _convert(self, model: Model, *, interleaves: bool = True, **changes: Any) -> None:
        from examples.llama_cpp import convert

        as_they_are = patch.object(convert, "interleaved", lambda weight, heads: weight)
        with nullcontext() if interleaves else as_they_are:
            weights = load_file(model.folder / "model.safetensors")
            convert.convert(model.config | changes, weights, self._file)


class Mlx:
    name = "mlx-lm"

    def missing(self) -> str | None:
        return None if find_spec("mlx_lm") else "the Python packages mlx[cpu] and mlx-lm"

    def variants(self, model: Model, scratch: Path) -> Iterator[Variant]:
        self._folder = model.folder
        # It reads the base only from where transformers saved it before version 5.
        base = model.reference.config.rope_parameters["rope_theta"]

        def config(**changes: Any) -> list[str]:
            return ["--config", json.dumps({"rope_theta": base} | changes)]

        if model.name in WITH_A_WINDOW:
            yield Variant("within the window", options=config(), length=WINDOW)
            yield Variant("beyond the window", "attention-window-differs", config())
            return
        yield Variant("float32", options=config())
        yield Variant("bfloat16", options=[*config(), "--precision", "bfloat16"], needs_layers=True)
        yield Variant("traditional RoPE", "rope-pairing-differs", config(rope_traditional=True))
        yield Variant("wrong base", "rope-frequency-differs", config(rope_theta=WRONG_BASE))
        for bits in ("4", "8"):
            yield Variant(f"{bits} bits", None, [*config(), "--bits", bits], is_quantized=True)
        for name, cause, wrong in (
            ("4 bits, wrong base", "rope-frequency-differs", config(rope_theta=WRONG_BASE)),
            ("4 bits, wrong epsilon", "norm-epsilon-differs", config(rms_norm_eps=WRONG_EPSILON)),
        ):
            options = [*wrong, "--bits", "4"]
            yield Variant(name, cause, options, needs_layers=True, is_quantized=True)

    def record(self, run: Path, arguments: Sequence[str]) -> None:
        from examples.mlx import record

        record.main([str(self._folder), str(run), *arguments])
