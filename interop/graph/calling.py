"""Gets a network's outputs the cheapest way, where no bound is needed."""

import numpy as np

from interop.base.arrays import Arrays, Tensors
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Network


@np.errstate(all="ignore")
def own_outputs(network: Network, inputs: Arrays) -> Tensors:
    """Those of the plain call, or else the graph's. Raises InputError if the model fails."""
    if (outputs := network.plain_outputs(inputs, {})) is not None:
        return outputs
    return Evaluator(network.graph(inputs, {})).outputs()
