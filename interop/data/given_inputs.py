"""The inputs among the examples that a user gives as `data`, in the shapes that a model takes."""

from interop.data.given import Data, read_data
from interop.graph.graph import Network
from interop.runs.steps import Steps


def read_inputs(data: Data, network: Network) -> Steps:
    """All the rows as one batch, without any targets."""

    def shaped(batch: Steps) -> Steps:
        return Steps(batch.rows, network.shaped(batch.inputs), targets={}, weights={})

    return read_data(data, shaped)
