"""What `tfmirror onnx` reports, as the plain values of its JSON."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx

from interop.onnx_tools import coreml, lift, runtime, structure
from interop.system.files import write_file


def describe(model: onnx.ModelProto) -> dict[str, Any]:
    problems = structure.check(model)
    coverage = [] if problems else coreml.estimate(model)
    return {
        "valid": not problems,
        "problems": [asdict(problem) for problem in problems],
        "ir_version": model.ir_version,
        "opsets": {str(opset.domain or "ai.onnx"): opset.version for opset in model.opset_import},
        "inputs": [_value(value) for value in structure.fed_inputs(model)],
        "outputs": [_value(value) for value in model.graph.output],
        **_contents(model),
        "runtime": None if problems else _loads(model),
        "coreml": [{**asdict(estimate), "summary": str(estimate)} for estimate in coverage],
    }


def lift_to(model: onnx.ModelProto, out: Path) -> dict[str, Any]:
    """Write the lifted model, in the form that its name asks for, unless its outputs changed."""
    lifted = lift.lift_constants(model)
    registry = onnx.serialization.registry
    form = registry.get(registry.get_format_from_file_extension(out.suffix) or "protobuf")
    with warnings.catch_warnings(action="ignore"):
        content = form.serialize_proto(lifted)
        stored = form.deserialize_proto(content, onnx.ModelProto())
    confirmation = lift.confirm(model, stored)
    if written := confirmation.outputs != "changed":
        write_file(out, content)
    return {
        "before": _contents(model),
        "after": _contents(stored),
        **asdict(confirmation),
        "written": written,
    }


def _contents(model: onnx.ModelProto) -> dict[str, Any]:
    initializers = [
        {"name": str(tensor.name), "type": structure.tensor_text(tensor)}
        for graph in structure.graphs(model.graph)
        for tensor in graph.initializer
    ]
    return {"operators": structure.operators(model), "initializers": initializers}


def _value(value: onnx.ValueInfoProto) -> dict[str, str]:
    return {"name": str(value.name), "type": structure.type_text(value.type)}


def _loads(model: onnx.ModelProto) -> str:
    try:
        runtime.open_session(model.SerializeToString(), optimize=False)
    except runtime.RuntimeRefusedError as error:
        return str(error)
    return f"{runtime.NAME} loads it"
