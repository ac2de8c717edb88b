"""Attentions that round more than their cache to float16, as llama.cpp's do."""

import copy
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from scipy.special import softmax

import interop
from benchmarks.decoding import Bench


def half(values):
    return values.astype(np.float16).astype(np.float32)


def with_rounded_factors(scores, values):
    return half(softmax(scores)) @ values


def with_a_running_sum(scores, values):
    total, denominator, largest = np.zeros_like(values[0]), 0, -np.inf
    for score, value in zip(scores, values, strict=True):
        if score > largest:
            shrink, largest = np.exp(largest - score), score
            total, denominator = half(total * shrink), denominator * shrink
        total = half(total + np.exp(score - largest) * value)
        denominator += np.exp(score - largest)
    return total / denominator


@cache
def model():
    return Bench("llama", blocks=1).model


def verdict_on(folder, weighted_sum, factor=1.0, prompt=0):
    """Its first `prompt` queries are multiplied in float32."""

    def attend(module, query, key, value, mask, scaling, **unused):
        queries, keys, values = query[0].numpy(), half(key[0].numpy()), half(value[0].numpy())
        results = np.zeros_like(queries)
        for head, row in np.ndindex(queries.shape[:2]):
            seen = head // module.num_key_value_groups, slice(row + 1)
            if row < prompt:
                result = softmax(keys[seen] @ queries[head, row] * scaling) @ values[seen]
            else:
                result = weighted_sum(keys[seen] @ half(queries[head, row]) * scaling, values[seen])
            results[head, row] = result * factor
        return torch.from_numpy(results).transpose(0, 1)[None], None

    transformers.AttentionInterface.register("in_half", attend)
    port, tokens = copy.deepcopy(model()), torch.arange(10, 22)[None]
    port.set_attn_implementation("in_half")
    with interop.Recorder(folder) as recorder, torch.no_grad():
        if prompt:
            logits = port(tokens).logits
            recorder.predict(tokens[:, :prompt], logits[:, :prompt])
            recorder.predict(tokens[:, prompt:], logits[:, prompt:], continues=True)
        else:
            recorder.watch(port)
            recorder.predict(tokens, port(tokens).logits)
    return interop.check(folder, model(), progress=False).to_dict()


@pytest.mark.parametrize(
    ("weighted_sum", "prompt", "words"),
    [
        (with_rounded_factors, 0, "queries and probabilities"),
        (with_a_running_sum, 0, "flash attention"),
        (with_a_running_sum, 6, "flash attention"),
    ],
)
def test_it_is_named_with_what_it_rounds(tmp_path, weighted_sum, prompt, words):
    verdict = verdict_on(tmp_path, weighted_sum, prompt=prompt)
    assert (verdict["verdict"], verdict["cause"]["id"]) == ("diverged", "cache-rounded")
    assert words in verdict["cause"]["summary"]


def test_a_factor_of_one_in_a_thousand_is_not_put_down_to_it(tmp_path):
    verdict = verdict_on(tmp_path, with_a_running_sum, factor=1.001)
    assert verdict["verdict"] == "diverged"
    assert verdict["cause"]["id"] != "cache-rounded"
