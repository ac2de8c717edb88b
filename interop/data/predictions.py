"""The data stage of inference: whether the port fed every input, and rows of the data."""

from collections.abc import Iterable, Iterator

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.base.verdict import Cause, Finding
from interop.data.checks import AnyOrder
from interop.data.draws import at_step
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Network
from interop.numerics.precision import Precision
from interop.runs.prediction import Prediction
from interop.runs.steps import Steps
from interop.text.names import some_of


def missing_input(network: Network, first: Prediction, data: Steps | None) -> Finding | None:
    fed, wanted = named(first.inputs), [*(named(data.inputs) if data else network.input_names)]
    if len(fed) >= len(wanted):
        return None
    is_named = fed.keys() <= set(wanted)
    missing = [name for name in wanted if name not in fed] if is_named else wanted[len(fed) :]
    summary = f"the port never feeds {some_of(map(repr, missing))}, which the reference takes"
    return at_step(0, Cause("input-missing", summary))


def _those_in(data: Steps, inputs: Tensors, network: Network) -> Arrays:
    """Without the optional inputs that the data does not hold."""
    if isinstance(data.inputs, dict):
        return {name: values for name, values in inputs.items() if name in data.inputs}
    return inputs[next(iter([*network.input_names, *inputs]))]


def data_finding(
    network: Network, predictions: Iterable[Prediction], data: Steps, precision: Precision
) -> Finding | None:
    def read() -> Iterator[tuple[int, Steps]]:
        for index, prediction in enumerate(predictions):
            inputs = network.shaped(prediction.inputs)
            if isinstance(inputs, dict) and len(inputs) > len(named(data.inputs)):
                inputs = _those_in(data, inputs, network)
            rows = {len(tensor) for tensor in named(inputs).values()}
            if len(rows) > 1:
                raise InputError(f"the inputs of batch {index} differ in their number of rows")
            yield index, Steps(np.array([*rows]), inputs, {}, {})

    def outputs(batch: Steps) -> list[Array]:
        graph = network.graph(batch.inputs, {})
        return list(map(Evaluator(graph).value, graph.outputs.values()))

    check = AnyOrder(data, precision, is_training=False)
    for index, batch in read():
        check.add(index, batch)
    return check.finding(read, outputs)
