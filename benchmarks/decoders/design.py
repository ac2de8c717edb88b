"""The switches of the NumPy transformer. A family sets them rightly, and a mistake changes some."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Rope:
    base: float
    pairs: Literal["halves", "neighbours"] = "halves"
    share: float = 1.0
    """Of each head that is rotated."""
    slowdown: float = 1.0
    """What the frequencies are divided by."""
    trained_length: int | None = None
    """With it, only the waves that are long beside it are slowed, as in Llama 3."""
    queries_ahead: int = 0
    """How far the queries' positions are ahead of the keys'."""


@dataclass(frozen=True)
class Design:
    """Each block has its own, and so has the part around the blocks."""

    depth: int
    """Of one head."""
    epsilon: float
    activation: Literal["silu", "relu", "gelu", "tanh gelu"]
    score_scale: float
    centres: bool = False
    """Whether normalizations subtract the mean."""
    scale_offset: float = 0.0
    """What normalizations add to their weights."""
    normalizes_sums: bool = False
    """Whether a block normalizes after each residual sum, and not before each branch."""
    causal: bool = True
    window: int | None = None
    score_cap: float | None = None
    rope: Rope | None = None
    split: Literal["side by side", "interleaved", "untransposed"] = "side by side"
    tiles_shared_heads: bool = False
    branch_factor: float = 1.0
    """Of the feed-forward branch."""
    swapped: tuple[str, str] | None = None
    """Two layers whose weights change places."""
    left_out: str | None = None
    """The name of a term of a sum."""
    distances_reversed: bool = False
    """Whether a relative position is the query's less the key's."""

    first_position: int = 0
    embedding_factor: float = 1.0
    logit_factor: float = 1.0
    logit_cap: float | None = None
