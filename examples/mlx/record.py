"""Records a model in mlx-lm.

python record.py FOLDER port.run 1,2,3 4 5
"""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx import nn
from mlx.utils import tree_flatten
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.utils import load_model

import interop


def watch(module: Any, name: str, layers: dict[str, Any]) -> None:
    """Keeps each of the module's outputs in `layers`. MLX has no hooks, so it gets a subclass."""
    call = type(module).__call__

    def recorded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        output = call(self, *arguments, **keywords)
        layers[f"{name}#2" if name in layers else name] = output  # RoPE is called twice.
        return output

    module.__class__ = type(type(module).__name__, (type(module),), {"__call__": recorded})


def dequantized(model: Any) -> dict[str, Any]:
    weights = dict(tree_flatten(model.parameters()))
    for name, module in model.named_modules():
        if "scales" in module:
            grid = [
                weights.pop(f"{name}.{part}").astype(mx.float32) for part in ("scales", "biases")
            ]
            weights[f"{name}.weight"] = mx.dequantize(
                module.weight, *grid, module.group_size, module.bits
            )
    return weights


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("run")
    parser.add_argument("calls", nargs="+", help="each call's token ids, with commas between")
    parser.add_argument("--layers", default=".+", help="a pattern for the names to record")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--config", type=json.loads, help="JSON that overrides config.json")
    parser.add_argument("--bits", type=int, help="quantize, and record the dequantized weights")
    options = parser.parse_args(arguments)

    model, _ = load_model(options.model, model_config=options.config)
    model.set_dtype(getattr(mx, options.precision))
    if options.bits:
        nn.quantize(model, bits=options.bits)
    layers: dict[str, Any] = {}
    for name, module in model.named_modules():
        if name and re.fullmatch(options.layers, name):
            watch(module, name, layers)
    cache = make_prompt_cache(model)
    with interop.Recorder(options.run, overwrite=True, precision=options.precision) as recorder:
        for number, call in enumerate(options.calls):
            tokens = mx.array([[int(token) for token in call.split(",")]])
            layers.clear()
            recorder.predict(
                tokens,
                model(tokens, cache=cache),
                layers=layers,
                weights=dequantized(model) if options.bits and not number else None,
                continues=number > 0,
            )


if __name__ == "__main__":
    main()
