"""Records whose names say one layer, and whose values are those of the layer beside it.

With the weights of queries and keys swapped, the port's `query` equals the model's `key`.
"""

import re
from functools import partial

from interop.graph.graph import Layer
from interop.layers.pins import Pins

_FILLERS = {"proj", "projection", "cur", "out", "output", "states", "layer", "linear", "dense"}
_SYNONYMS = {
    spelling: word
    for word, spellings in {
        "query": ("q", "wq", "qcur", "queries"),
        "key": ("k", "wk", "kcur", "keys"),
        "value": ("v", "wv", "vcur", "values"),
    }.items()
    for spelling in spellings
}


def meant_siblings(pins: Pins) -> dict[str, str]:
    """By the name of each such record, the tensor that its name says."""
    found = {}
    by_word: dict[str, list[Layer]] = {}
    for layer in pins.layers:
        by_word.setdefault(_word(layer.label or layer.title), []).append(layer)
    for match in pins.matches.values():
        name, layer = match.option.record.name, match.layer
        word = _word(name)
        if not word or word == _word(layer.label or layer.title):
            continue
        if name in pins.claimed:
            continue
        is_named = partial(pins.is_named, match.option.record)
        sources = _sources(pins, layer.tensor)
        for sibling in by_word.get(word, ()) if sources else ():
            # The parts of one Keras layer all have its name.
            if is_named(layer) and not is_named(sibling):
                continue
            has_its_input = _sources(pins, sibling.tensor) == sources
            if has_its_input and _is_beside(pins, layer, sibling):
                found[name] = sibling.tensor
    return found


def _word(name: str) -> str:
    """The last that says something: `layer0.self_attn.q_proj` and `Qcur-0` give "query"."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    word = next((word for word in reversed(words) if word not in _FILLERS), "")
    return _SYNONYMS.get(word, word)


def _sources(pins: Pins, tensor: str) -> set[str]:
    """What the product that gives it is computed from. Empty if no product with weights does."""
    graph, has_product = pins.evaluator.graph, False
    while (place := graph.producers.get(tensor)) is not None:
        node = graph.nodes[place]
        varying = graph.varying.intersection(node.inputs)
        if len(varying) != 1 or (has_product and not node.only_moves):
            break
        has_product |= node.form == "product"
        (tensor,) = varying
    return {tensor} if has_product else set()


def _is_beside(pins: Pins, layer: Layer, other: Layer) -> bool:
    """Their shapes are equal, and neither is computed from the other."""
    first, second = sorted((layer.tensor, other.tensor), key=pins.places.__getitem__)
    evaluator = pins.evaluator
    is_alike = evaluator.value(first).shape == evaluator.value(second).shape
    return is_alike and second not in evaluator.graph.computed_from([first])
