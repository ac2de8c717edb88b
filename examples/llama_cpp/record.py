"""Records a GGUF model in llama.cpp, through the program that dump.cpp builds.

python record.py ./dump model.gguf port.run 1,2,3 4 5
"""

import argparse
import io
import subprocess
from collections.abc import Sequence
from typing import Any

import gguf
import numpy as np

import interop

LOGITS = "result_output"


def read_call(printed: io.BytesIO, positions: int) -> dict[str, Any]:
    """The tensors of one call. A name that comes again gets a prime."""
    tensors: dict[str, Any] = {}
    while line := printed.readline().decode().rstrip():
        name, *numbers = line.split("\t")
        size, *axes = map(int, numbers)
        values = np.ndarray(axes[:4], np.float32, printed.read(size), strides=axes[4:])
        if name.startswith(("kq-", "kq_soft_max-")):  # They cover the cache's empty slots too.
            values = values[..., :positions]
        while name in tensors:
            name += "'"
        tensors[name] = values
    return tensors


def dequantized(file: str) -> dict[str, Any]:
    tensors = gguf.GGUFReader(file).tensors
    return {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in tensors}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dump", "model", "run"):
        parser.add_argument(name)
    parser.add_argument("calls", nargs="+", help="each call's token ids, with commas between")
    parser.add_argument("--layers", default=r"[\w-]+", help="a pattern for the names to record")
    parser.add_argument("--cache", choices=("f32", "f16"), default="f32")
    parser.add_argument("--flash-attention", choices=("off", "on"), default="off")
    parser.add_argument("--weights", action="store_true", help="record them too, dequantized")
    options = parser.parse_args(arguments)

    settings = [options.cache, options.flash_attention, f"{LOGITS}|{options.layers}"]
    command = [options.dump, options.model, *settings, *options.calls]
    printed = io.BytesIO(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    positions = 0
    with interop.Recorder(options.run, overwrite=True) as recorder:
        for number, call in enumerate(options.calls):
            tokens = np.array([call.split(",")], int)
            positions += tokens.size
            layers = read_call(printed, positions)
            recorder.predict(
                tokens,
                layers.pop(LOGITS)[0],
                layers=layers,
                weights=dequantized(options.model) if options.weights and not number else None,
                continues=number > 0,
            )


if __name__ == "__main__":
    main()
