"""Small ONNX files, written as text, with seeded weights."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import interop
from interop.frontends.onnx.network import OnnxNetwork
from interop.onnx_tools import runtime


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def build(body, x, opset=17, outputs="y", **stored):
    """A model of `x`. A stored tensor that is given as a tuple is seeded, in that shape."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> g () => () {{ {body} }}'
    )
    element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", element, ["n", *x.shape[1:]]))
    model.graph.output.extend(
        onnx.helper.make_empty_tensor_value_info(it) for it in outputs.split()
    )
    for seed, (name, values) in enumerate(stored.items()):
        values = normal(*values, seed=seed + 1) if isinstance(values, tuple) else np.asarray(values)
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def graph_of(model, x, folder):
    onnx.save(model, folder / "model.onnx")
    network = OnnxNetwork(folder / "model.onnx")
    return network.graph(network.shaped(x), network.start)


def in_runtime(model, x):
    session = runtime.open_session(model.SerializeToString(), optimize=False)
    return session.run(None, x if isinstance(x, dict) else {"x": x})


def verdict_on(model, inputs, outputs, folder, layers=None, **options):
    """With the model as the reference, on a port that gave these outputs."""
    own = Path(tempfile.mkdtemp(dir=folder))
    onnx.save(model, own / "model.onnx")
    with interop.Recorder(own / "port.run") as recorder:
        recorder.predict(inputs, outputs, layers=layers)
    return interop.check(own / "port.run", model=own / "model.onnx", progress=False, **options)
