"""The samples that have attention, with ONNX's own Attention and RotaryEmbedding."""

import numpy as np
import onnx

from interop.ops.attention import AttentionScale
from interop.ops.heads import Heads
from interop.ops.rotary import Rotary
from interop.ops.sliding_window import SlidingWindow
from interop.ops.soft_cap import SoftCap
from tests.conformance.tables import angles_of, window_of


def write(op, weights, x, path):
    """Whether the sample has such a form."""
    found = _body(op, weights, *x.shape) if x.ndim == 3 else None
    if found is None:
        return False
    body, constants = found
    shape = ",".join(map(str, x.shape))
    header = '<ir_version: 11, opset_import: ["": 23]>'
    model = onnx.parser.parse_model(
        f"{header} g (float[{shape}] x) => (float[{shape}] y) {{{body}}}"
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(values, name) for name, values in constants.items()
    )
    onnx.save(model, path)
    return True


def _body(op, weights, rows, length, width):
    def flipping(depth):
        return {"flip": np.arange(width).reshape(-1, depth)[:, ::-1].ravel()}

    def attention(heads, operands, *attributes, key_heads=None):
        settings = [f"q_num_heads={heads}", f"kv_num_heads={key_heads or heads}", *attributes]
        return f"Attention<{', '.join(settings)}>({operands})"

    flip = "k = Gather<axis=2>(x, flip) v = Identity(x) q = Identity(x)"
    match op:
        case AttentionScale():
            return f"{flip} y = {attention(op.heads, 'q, k, v', 'is_causal=1')}", flipping(op.depth)
        case Heads():
            project = "q = MatMul(x, query) k = MatMul(x, key) v = MatMul(x, value)"
            attend = attention(op.heads, "q, k, v", key_heads=op.key_heads)
            return f"{project} a = {attend} y = MatMul(a, out)", weights
        case Rotary():
            angles, heads = np.tile(angles_of(op, length), (rows, 1, 1)), width // op.depth
            rotate = (
                f"RotaryEmbedding<num_heads={heads}, rotary_embedding_dim={2 * angles.shape[-1]}, "
                f"interleaved={int(op.pairing == 'neighbours')}>"
            )
            body = f"{flip} rq = {rotate}(q, cos, sin) rk = {rotate}(k, cos, sin)"
            tables = {"cos": np.cos(angles), "sin": np.sin(angles)}
            return f"{body} y = {attention(heads, 'rq, rk, v')}", tables | flipping(op.depth)
        case SlidingWindow():
            seen = {"seen": window_of(op, length)}
            return f"{flip} y = {attention(1, 'q, k, v, seen')}", seen | flipping(width)
        case SoftCap(of_scores=True):
            return f"{flip} y = {attention(1, 'q, k, v', f'softcap={op.cap}')}", flipping(width)
    return None
