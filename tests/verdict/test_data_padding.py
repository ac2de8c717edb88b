"""Sentences that a port pads to another length than the data does."""

import keras
import numpy as np
import pytest
import torch
from torch import nn

import interop
from tests.torch.training import assert_equivalent, found, parts, train

LENGTHS = (5, 8, 3, 6, 4, 7)
SENTENCES = [[*np.random.default_rng(n).integers(3, 20, n - 1), 2] for n in LENGTHS]


def padded(sentences, length=None, fill=1, side="end"):
    length = length or max(map(len, sentences))
    ids, mask = np.full((len(sentences), length), fill), np.zeros((len(sentences), length), int)
    for row, sentence in enumerate(sentences):
        real = slice(len(sentence)) if side == "end" else slice(-len(sentence), None)
        ids[row, real], mask[row, real] = sentence, 1
    return {"ids": ids, "mask": mask}


class Pooled(nn.Module):
    def __init__(self, masks=True):
        super().__init__()
        self.embedding, self.head, self.masks = nn.Embedding(20, 4), nn.Linear(4, 3), masks

    def forward(self, ids, mask):
        weights = mask[..., None] if self.masks else torch.ones_like(mask[..., None])
        return self.head((self.embedding(ids) * weights).sum(1) / weights.sum(1))


def predicted(folder, batches, data, build=Pooled):
    model = parts(build)["model"]
    with interop.Recorder(folder) as recorder:
        for batch in batches:
            recorder.predict(batch, model(**{k: torch.tensor(v) for k, v in batch.items()}))
    return interop.check(folder, model, data=(data,))


UNPADDED = [padded([sentence]) for sentence in SENTENCES]
RIGHT = {
    "unpadded": (UNPADDED, padded(SENTENCES, 12)),
    "data padded first": (UNPADDED, padded(SENTENCES, side="start")),
    "to each batch's longest": ([padded(SENTENCES[:2]), padded(SENTENCES[2:])], padded(SENTENCES)),
    "further than the data": ([padded(SENTENCES, 16)], padded(SENTENCES)),
    "data of one sentence": ([padded(SENTENCES[:1], 6)], UNPADDED[0]),
    "data mostly full": (UNPADDED[5:], padded([SENTENCES[1], SENTENCES[1], SENTENCES[5]])),
}


@pytest.mark.parametrize("name", RIGHT)
def test_padding_that_the_mask_hides_is_no_fault(name, tmp_path):
    assert_equivalent(predicted(tmp_path, *RIGHT[name]))


@pytest.mark.parametrize("name", ["unpadded", "further than the data"])
def test_padding_that_the_model_sees_is_named(name, tmp_path):
    verdict = predicted(tmp_path, *RIGHT[name], lambda: Pooled(masks=False))
    assert found(verdict) == ("data", "token-padding-differs")


WRONG = {
    "cut short": ([padded([SENTENCES[1][:5]])], padded(SENTENCES, 12)),
    "no last token": ([padded([SENTENCES[0][:-1]])], UNPADDED[0]),
    "one more token": ([padded([[*SENTENCES[1], 2]])], padded(SENTENCES)),
    "off by one": ([padded([np.array(SENTENCES[0]) - 1])], padded(SENTENCES)),
    "padding not masked": ([padded([[*SENTENCES[1], 1, 1, 1]])], padded(SENTENCES)),
}


@pytest.mark.parametrize("name", WRONG)
def test_other_tokens_are_no_padding(name, tmp_path):
    assert found(predicted(tmp_path, *WRONG[name]))[0] == "data"


@pytest.mark.parametrize("masks", [True, False])
def test_in_training(masks, tmp_path):
    def batches(step):
        return padded(SENTENCES[2 * step : 2 * step + 2]), labels[2 * step : 2 * step + 2]

    labels = np.arange(6) % 3
    port = parts(lambda: Pooled(masks), loss=lambda m, x, y: nn.CrossEntropyLoss()(m(**x), y))
    own = parts(lambda: Pooled(masks), loss=port["loss"])
    data = padded(SENTENCES, 12), labels
    verdict = interop.check(train(tmp_path, port, batches), **own, data=data)
    assert verdict.outcome == ("equivalent" if masks else "diverged")
    assert masks or found(verdict) == ("data", "token-padding-differs")


@pytest.mark.filterwarnings("ignore:.*does not support masking")  # Keras says so, and does.
def test_a_keras_model_with_an_output_for_each_token(tmp_path):
    keras.utils.set_random_seed(0)
    embedding = keras.layers.Embedding(20, 4, mask_zero=True)
    both_ways = keras.layers.Bidirectional(keras.layers.GRU(3, return_sequences=True))
    model = keras.Sequential([keras.Input((None,), dtype="int32"), embedding, both_ways])
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(UNPADDED[0]["ids"], model(UNPADDED[0]["ids"]))
    assert_equivalent(interop.check(tmp_path, model, data=(padded(SENTENCES, fill=0)["ids"],)))
