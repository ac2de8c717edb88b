"""Adds a port's rounding to a float64 function, one operation at a time.

Loops have a fixed key, and their noise changes because their inputs do.
"""

from collections.abc import Collection, Mapping

from interop.frontends.tensorflow.function import (
    Function,
    Node,
    called,
    is_added,
    node_of,
    outputs,
)
from interop.frontends.tensorflow.loops import LoopNodes
from interop.frontends.tensorflow.noise_nodes import NoiseNodes
from interop.frontends.tensorflow.operators import primitive
from interop.frontends.tensorflow.retype import DOUBLE, SINGLE
from interop.frontends.tensorflow.sums import (
    OVER_CLASSES,
    count_terms,
    factors,
    long_sum,
    rounded_operand,
)
from interop.numerics.noise import ABSORBING, Noise
from interop.numerics.precision import FLOAT32
from interop.ops.primitives import FUNCTION_ROUNDINGS

_CALLED_BY_XLA = "_tfmirror_called_by_xla"


def absorb(function: Function) -> None:
    """Round a sum with a huge constant as float32 does, or a masked row would keep its scores."""
    nodes = list(function.nodes.values())
    consumers = function.consumers()
    pending = [node for node in nodes if node.op == "Const" and _is_huge(function, node)]
    sums = {}
    while pending:
        for node in consumers.pop(pending.pop().name, ()):
            if node.op in ("AddV2", "Add", "Sub"):
                sums[node.name] = node
            elif node.op == "Mul" or primitive(node.op).rounding == "exact":
                pending.append(node)
    add, replacements = function.add, {}
    for x, dtype in (output for node in sums.values() for output in outputs(node).items()):
        if dtype == DOUBLE:
            limit = function.constant(ABSORBING, float)
            huge = add("Greater", add("Abs", x, T=DOUBLE), limit, T=DOUBLE)
            # The sum is made again in float32, in nodes of ours, to which no noise is added.
            node = sums[node_of(x)]
            terms = (add("Cast", term, SrcT=DOUBLE, DstT=SINGLE) for term in node.input[:2])
            rounded = add("Cast", add(node.op, *terms, T=SINGLE), SrcT=SINGLE, DstT=DOUBLE)
            replacements[x] = add("Select", huge, rounded, x, T=DOUBLE)
    if replacements:
        function.reroute(replacements, nodes)


def _is_huge(function: Function, constant: Node) -> bool:
    tensor = constant.attr["value"].tensor
    scalar = tensor.dtype == DOUBLE and not tensor.tensor_shape.dim
    return scalar and abs(function.constant_value(constant.name)) >= ABSORBING


def mark_compiled(library: Mapping[str, Function]) -> None:
    """Tell `add_noise` which functions XLA compiles: those that ask for it, and all they call."""
    for function in list(filter(_is_compiled, library.values())):
        for inner in called(library, function.nodes.values()):
            inner.proto.attr[_CALLED_BY_XLA].b = True


def _is_compiled(function: Function) -> bool:
    marks = function.proto.attr
    return any(mark in marks and marks[mark].b for mark in ("_XlaMustCompile", _CALLED_BY_XLA))


def add_noise(
    function: Function, key_tensor: str, kind: Noise, stored: Collection[str] = ()
) -> None:
    """`stored` are arguments that a port may hold more or less finely than it recorded them."""
    precision, function_error = kind.precision, kind.arithmetic.function_error
    # A long sum gets its noise from NumPy, which XLA cannot call.
    one_by_one = kind.arithmetic.summation == "one by one" and not _is_compiled(function)
    noise, loops = NoiseNodes(function, key_tensor, kind), LoopNodes(function, key_tensor, kind)
    nodes = list(function.nodes.values())
    consumers = function.consumers() if one_by_one else {}
    before_log1p = {node_of(node.input[0]) for node in nodes if node.op == "Log1p"}
    before_log1p &= {node.name for node in nodes if node.op == "Exp"}
    bits = precision.fraction_bits
    fine = _state_updates(function) if bits < FLOAT32.fraction_bits else set()
    replacements = {name: noise.rounded(name) for name in stored}
    replacements |= {
        name: noise.cut(rounded, bits) for name, rounded in replacements.items() if name not in fine
    }
    if precision.is_half:
        replacements |= {name: noise.cut(name, bits) for name in _constants(nodes, fine)}
    summing = []
    for node in nodes:
        rounding = primitive(node.op).rounding
        if rounding == "exact" or is_added(node.name):
            continue
        results = [name for name, dtype in outputs(node).items() if dtype == DOUBLE]
        if not results:
            continue
        is_near_one = rounding in ("near one", "elu")
        shift = noise.shift(FUNCTION_ROUNDINGS if is_near_one or rounding == "function" else 1)
        if terms := count_terms(function, node):
            shift = noise.shift_for(terms)
            summing.append((node, terms))
        for index, tensor in enumerate(results):
            entropy = "CrossEntropy" in node.op
            if entropy and index:
                # In p − y, only the true class's p is near 1.
                replacements[tensor] = noise.rounded_from_one(tensor, shift, only="Less")
            elif entropy or node.op == "LogSoftmax":
                replacements[tensor] = noise.rounded_from_one(tensor, shift)
            elif function_error and (is_near_one or node.name in before_log1p):
                # Through exp(−|z|), both a sigmoid's cross-entropy and its slope p − y get theirs.
                near = noise.shift(function_error)
                only = "LessEqual" if rounding == "elu" else ""
                replacements[tensor] = noise.rounded_from_one(tensor, near, only=only)
            elif is_near_one or node.op == "Softmax":
                replacements[tensor] = noise.saturating(tensor, noise.rounded(tensor, shift))
            else:
                replacements[tensor] = noise.rounded(tensor, shift)
            if one_by_one and kind.arithmetic.inner_loops and node.op.startswith(OVER_CLASSES):
                replacements[tensor] = loops.softmax(node, index, replacements[tensor])
            if kind.extreme and precision.is_half and node.name not in fine:
                replacements[tensor] = noise.computed_in_half(node, tensor, replacements[tensor])
            if node.name not in fine:
                replacements[tensor] = noise.cut(replacements[tensor], bits)
    function.reroute(replacements, nodes + noise.twins)
    for node, terms in summing:
        if node.op in ("Softmax", "LogSoftmax"):
            node.input[0] = noise.less_the_largest(node.input[0])
        elif not node.op.startswith(OVER_CLASSES):
            index = rounded_operand(node)
            # A sum's error follows the size of its terms, however they cancel.
            x = node.input[index]
            carrier = x
            if factors(node) and "BackpropFilter" not in node.op:
                carrier = noise.lengthened(x) if index == 1 else noise.lengthened_apart(x)
            rounded = noise.terms if node.op in ("BiasAddGrad", "Mean", "Sum") else noise.rounded
            noisy = rounded(carrier, noise.shift_for(terms))
            if one_by_one and (long := long_sum(function, node, consumers[node.name])):
                noisy = loops.long_sum(x, noisy, long)
            elif one_by_one and node.op == "Cumsum":
                noisy = loops.running_sum(node, noisy)
            node.input[index] = noisy
            for index in factors(node):
                node.input[index] = noise.cut(node.input[index], precision.factor_bits)


def _constants(nodes: list[Node], fine: set[str]) -> list[str]:
    """The model's own floats, except those that the `fine` nodes read."""
    kept = {node_of(name) for node in nodes if node.name in fine for name in node.input}
    return [
        name
        for node in nodes
        if node.op == "Const" and node.name not in kept and not is_added(node.name)
        for name, dtype in outputs(node).items()
        if dtype == DOUBLE
    ]


def _state_updates(function: Function) -> set[str]:
    """What follows from variables that only feed themselves, as moving averages do.

    Mixed precision keeps those in float32.
    """
    nodes = function.nodes
    writes = [node for node in nodes.values() if node.op.startswith("Assign")]
    starts = {node.input[0]: node for node in writes if is_added(node.name)}
    found = set[str]()
    for write in writes:
        handle = function.producer(write.input[0])
        if handle is not None and (start := starts.get(handle.input[0] if handle.input else "")):
            after = function.downstream([handle.name])
            if not any(factors(nodes[name]) for name in after if name in nodes):
                found |= {*after, start.input[1]}
    return found
