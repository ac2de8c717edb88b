"""The mistakes that are planted, each as other switches for a part of the port."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from benchmarks.decoders.design import Design
from benchmarks.decoders.port import Part, Transformer

Change = Callable[[Part], Design | None]
"""Gives None, or the part's own design, where the mistake does not apply."""


class Mistake(NamedTuple):
    key: str
    id: str
    change: Change
    reach: Literal["blocks", "around", "both"] = "blocks"
    """The parts that can have it."""


def _set(needs: str | None = None, **switches: Any) -> Change:
    """Only in a part that has the weight, or the switch, that it `needs`."""

    def change(part: Part) -> Design | None:
        applies = needs is None or part.has(needs) or getattr(part.design, needs, None)
        return replace(part.design, **switches) if applies else None

    return change


def _times(switch: str, factor: float, plus: float = 0) -> Change:
    def change(part: Part) -> Design | None:
        value = getattr(part.design, switch)
        return value and replace(part.design, **{switch: value * factor + plus})

    return change


def _rope(**switches: Any) -> Change:
    def change(part: Part) -> Design | None:
        rope = part.design.rope
        return replace(part.design, rope=replace(rope, **switches)) if rope else None

    return change


def _other_base(part: Part) -> Design | None:
    rope = part.design.rope
    is_plain = rope is not None and rope.slowdown == 1
    return _rope(base=3e4 if rope and rope.base == 1e4 else 1e4)(part) if is_plain else None


def _swap(first: str, second: str) -> Change:
    def change(part: Part) -> Design | None:
        shapes = [part.weights[name].shape for name in (first, second) if part.has(name)]
        fits = len(shapes) == 2 and shapes[0] == shapes[1]
        return replace(part.design, swapped=(first, second)) if fits else None

    return change


def _tiled(part: Part) -> Design | None:
    shares = part.weights["self.key"].size < part.weights["self.query"].size
    return replace(part.design, tiles_shared_heads=shares)


def _scaled_branch(part: Part) -> Design | None:
    """A normalization after the branch would undo it."""
    return None if part.has("feed.late norm") else replace(part.design, branch_factor=0.7)


def _other_offset(part: Part) -> Design:
    return replace(part.design, scale_offset=1 - part.design.scale_offset)


def _other_centring(part: Part) -> Design:
    return replace(part.design, centres=not part.design.centres)


def _other_embedding_factor(part: Part) -> Design:
    root = part.weights["tokens"].shape[1] ** 0.5
    return replace(part.design, embedding_factor=root if part.design.embedding_factor == 1 else 1)


def _other_logit_factor(part: Part) -> Design | None:
    return _set("head", logit_factor=0.125 if part.design.logit_factor == 1 else 1.0)(part)


MISTAKES = [
    Mistake("neighbours", "rope-pairing-differs", _rope(pairs="neighbours")),
    Mistake("base", "rope-frequency-differs", _other_base),
    Mistake("unscaled", "rope-frequency-differs", _rope(slowdown=1.0)),
    Mistake("slowed", "rope-frequency-differs", _rope(slowdown=4.0, trained_length=None)),
    Mistake("half rotated", "rope-frequency-differs", _rope(share=0.5, slowdown=1.0)),
    Mistake("queries ahead", "position-differs", _rope(queries_ahead=1)),
    Mistake("from 1", "position-differs", _set("positions", first_position=1), "around"),
    Mistake("from 2", "position-differs", _set("positions", first_position=2), "around"),
    Mistake("tiled", "head-order-differs", _tiled),
    Mistake("interleaved", "head-order-differs", _set(split="interleaved")),
    Mistake("untransposed", "head-order-differs", _set(split="untransposed")),
    Mistake("no window", "attention-window-differs", _set(window=None)),
    Mistake("wider window", "attention-window-differs", _times("window", 1, plus=1)),
    Mistake("scores uncapped", "soft-cap-differs", _set(score_cap=None)),
    Mistake("score cap", "soft-cap-differs", _times("score_cap", 1.4)),
    Mistake("logits uncapped", "soft-cap-differs", _set(logit_cap=None), "around"),
    Mistake("logit cap", "soft-cap-differs", _times("logit_cap", 2), "around"),
    Mistake("1 + w", "norm-form-differs", _other_offset, "both"),
    Mistake("centring", "norm-form-differs", _other_centring, "both"),
    Mistake("embeddings scaled", "factor-differs", _other_embedding_factor, "around"),
    Mistake("logits scaled", "factor-differs", _other_logit_factor, "around"),
    Mistake("branch scaled", "factor-differs", _scaled_branch),
    Mistake("first residual", "term-missing", _set(left_out="self.residual")),
    Mistake("last residual", "term-missing", _set(left_out="feed.residual")),
    Mistake("no distances", "term-missing", _set("distances", left_out="distances")),
    Mistake("no positions", "term-missing", _set("positions", left_out="positions"), "around"),
    Mistake("no types", "term-missing", _set("types", left_out="types"), "around"),
    Mistake("query and key", "weights-swapped", _swap("self.query", "self.key")),
    Mistake("key and value", "weights-swapped", _swap("self.key", "self.value")),
    Mistake("gate and up", "weights-swapped", _swap("feed.gate", "feed.up")),
    Mistake("two norms", "weights-swapped", _swap("self.norm", "feed.norm")),
    Mistake("distances reversed", "operands-swapped", _set("distances", distances_reversed=True)),
    Mistake("epsilon", "norm-epsilon-differs", _set(epsilon=1e-3), "both"),
    Mistake("score scale", "attention-scale-differs", _times("score_scale", 0.5)),
    Mistake("not causal", "mask-ignored", _set(causal=False, window=None)),
    Mistake("relu", "activation-differs", _set(activation="relu")),
]


def planted(port: Transformer, mistake: Mistake, only: str | None = None) -> Transformer:
    """A copy with the mistake wherever it applies, or `only` in the block of that name."""

    def changed(part: Part) -> Part:
        reaches = mistake.reach in ("both", "blocks" if part.name else "around")
        design = mistake.change(part) if reaches and only in (None, part.name) else None
        return replace(part, design=design or part.design)

    return replace(
        port,
        around=changed(port.around),
        blocks=[changed(block) for block in port.blocks],
        encoder=[changed(block) for block in port.encoder],
    )


def placements(port: Transformer, mistake: Mistake) -> Iterator[str | None]:
    """The values of `only` to plant it with: none if it does not apply, or else all and one."""
    wrong = planted(port, mistake)
    pairs = zip((*port.encoder, *port.blocks), (*wrong.encoder, *wrong.blocks), strict=True)
    blocks = [right.name for right, other in pairs if right.design != other.design]
    if blocks or wrong.around.design != port.around.design:
        yield None
    if len(blocks) > 1:
        yield blocks[len(blocks) // 2]
