"""The causes that are named in NumPy ports of tiny transformers."""

from functools import cache

import numpy as np
import pytest

pytest.importorskip("transformers")

from benchmarks.decoders.cases import Bench
from benchmarks.decoders.families import FAMILIES
from benchmarks.decoders.planted import MISTAKES, planted
from interop.graph.evaluator import Evaluator
from interop.layers import findings, pins, walk
from interop.layers.causes import effort
from interop.ops.rotary import Rotary
from interop.ops.spelled_out import all_operations
from interop.ops.sums import Sum
from interop.report import terminal

BY_KEY = {mistake.key: mistake for mistake in MISTAKES}
bench_of = cache(Bench)


@pytest.fixture(autouse=True)
def without_lower_precisions(monkeypatch):
    """Trying them names no cause, and would take most of these tests' time."""
    monkeypatch.setattr(findings, "lower_precisions", lambda *_: ())


def verdict_of(family, key, recorded="outputs", only=None):
    bench = bench_of(family)
    return bench.verdict(planted(bench.port, BY_KEY[key], only), recorded)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_right_port_agrees(family):
    assert bench_of(family).case("blocks").answer.outcome == "equivalent"


@pytest.mark.parametrize(
    ("family", "key", "says"),
    [
        ("llama", "neighbours", "rotates each channel with its neighbour"),
        ("llama", "unscaled", "slows its longest wave by 8"),
        ("mistral", "wider window", "a sliding window of 6, and the reference one of 5"),
        ("gemma2", "logit cap", "caps its values at 6, and the reference at 3"),
        ("gpt2", "key and value", "its keys and values swapped"),
        ("gpt2", "from 1", "counts positions from 1, and the reference from 0"),
        ("gpt2", "logits scaled", "gives 0.125 times what the reference gives"),
    ],
)
def test_a_mistake_in_every_block_is_named_from_the_outputs_alone(family, key, says):
    cause = verdict_of(family, key).finding.cause
    assert cause.id == BY_KEY[key].id
    assert says in cause.summary


def test_a_missing_residual_before_a_normalization_is_no_huge_factor():
    verdict = verdict_of("bert", "last residual", "blocks", only="block.1")
    assert verdict.finding.cause.id == "term-missing"


def test_a_mistake_in_one_block_is_placed_there():
    verdict = verdict_of("gpt2", "first residual", "blocks", only="block.1")
    wrong = [(own.layer, own.cause.id) for own in verdict.wrong_layers]
    assert wrong == [("transformer.h.1", "term-missing")]


def test_wrong_blocks_are_walked_once_and_each_is_judged_once(monkeypatch):
    judged, judge = [], pins.judge

    def noted(evaluator, tensor, *args):
        judged.append(tensor)
        return judge(evaluator, tensor, *args)

    monkeypatch.setattr(pins, "judge", noted)
    monkeypatch.setattr(walk, "opened", None)  # A second walk would call it.
    verdict = verdict_of("qwen3", "neighbours", "blocks")
    assert [own.cause.id for own in verdict.wrong_layers] == ["rope-pairing-differs"] * 3
    assert len(judged) <= 5  # The outputs are judged before the first wrong block is found, too.


def test_a_router_is_no_attention():
    bench = bench_of("mixtral")
    graph = bench.network.graph(bench.inputs, {})
    found = all_operations(Evaluator(graph), graph.nodes)
    branches = [own.branch for own in found if isinstance(own, Sum) and own.branch]
    assert branches == ["attention", "feed-forward"] * 3


def test_a_mistake_in_every_layer_takes_one_line_and_the_json_lists_each():
    verdict = verdict_of("gpt2", "centring")
    lines = terminal.details(verdict).splitlines()
    [line] = [line for line in lines if line.startswith("wrong:")]
    assert line.startswith("wrong: all 7 LayerNorms: norm-form-differs: each does not subtract")
    assert len(verdict.wrong_layers) == 7


def test_the_first_position_leads_the_search_to_the_rotation(monkeypatch):
    """A large model allows only a few passes."""
    monkeypatch.setattr(effort, "_LEAST_READ", 0)
    assert verdict_of("qwen3", "base").finding.cause.id == "rope-frequency-differs"


def test_a_search_that_has_read_its_share_of_the_weights_says_so(monkeypatch):
    monkeypatch.setattr(effort, "_LEAST_READ", 0)
    cause = verdict_of("gpt2", "two norms", only="block.1").finding.cause
    assert cause.id == "unknown"
    assert "of those tried" in cause.summary


def test_rotations_are_read_off_the_graph():
    bench = bench_of("qwen3")
    graph = bench.network.graph(bench.inputs, {})
    found = [
        own for own in all_operations(Evaluator(graph), graph.nodes) if isinstance(own, Rotary)
    ]
    assert [own.of_queries for own in found] == [True, False] * 3
    for rotary in found:
        assert rotary.pairing == "halves"
        np.testing.assert_allclose(rotary.frequencies, 1e6 ** -(np.arange(4) / 4), rtol=1e-6)
