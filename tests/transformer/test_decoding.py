"""Decoding with a cache, by a NumPy port and by Hugging Face's `generate`."""

import copy
import inspect
import json
from functools import cache

import numpy as np
import pytest
import torch
import transformers

import interop
from benchmarks.decoding import CACHES, Bench, Cache, record
from interop.runs.reader import Run

IDS = torch.tensor([[0, 0, 7, 8], [9, 10, 11, 12]])
MASK = torch.tensor([[0, 0, 1, 1], [1, 1, 1, 1]])


@cache
def bench(family):
    """With one block, which is enough for a cache."""
    return Bench(family, blocks=1)


def check(run, model, **options):
    return interop.check(run, model, progress=False, **options).to_dict()


def decoded(folder, family, variant="right", recorded="outputs", ends=(4, 5, 6, 7), **options):
    record(folder, bench(family).calls(CACHES[variant], ends), recorded)
    return check(folder, bench(family).model, **options)


def generated(folder, model, *args, **options):
    with interop.Recorder(folder) as recorder:
        recorder.watch(model)
        model.generate(*args, min_new_tokens=3, max_new_tokens=3, pad_token_id=0, **options)


def by_hand(folder, model, inputs_of, ends=(4, 5, 6, 7)):
    """`inputs_of(begin, end)` gives what the model gets, and what of that is recorded."""
    held = transformers.DynamicCache()
    takes = inspect.signature(model.forward).parameters
    keyword = "cache" if "cache" in takes else "past_key_values"
    with interop.Recorder(folder) as recorder, torch.no_grad():
        for begin, end in zip((0, *ends), ends, strict=False):
            given, recorded = inputs_of(begin, end)
            logits = model(**given, **{keyword: held}).logits
            recorder.predict(recorded, logits, continues=begin > 0)


@pytest.mark.parametrize(
    ("family", "recorded", "ends"),
    [("llama", "blocks", (3, 6, 7)), ("gpt2", "last", (4, 5, 6)), ("t5", "blocks", (1, 2, 3))],
)
def test_a_right_port_agrees(tmp_path, family, recorded, ends):
    verdict = decoded(tmp_path, family, recorded=recorded, ends=ends)
    assert verdict["verdict"] == "equivalent"
    assert verdict["checked"]["predictions"] == 3
    assert ("layer" in verdict["checked"]["stages"]) == (recorded == "blocks")
    said = any("positions for which" in text for text in verdict["not_checked"])
    assert said == (recorded == "last")


GIVES_NAN = pytest.mark.filterwarnings("ignore:invalid value")


@pytest.mark.parametrize(
    ("family", "variant", "recorded", "batch", "position"),
    [
        ("llama", "none, from 0", "last", 1, 4),
        ("llama", "one high", "outputs", 1, 4),
        ("gpt2", "prompt only", "blocks", 2, 5),
        ("gpt2", "restarts", "outputs", 1, 4),
        ("mistral", "one low", "outputs", 1, 4),
        ("mistral", "last twice", "outputs", 1, 4),
        pytest.param("mistral", "none", "outputs", 1, 4, marks=GIVES_NAN),
        ("t5", "prompt only", "last", 2, 5),
        ("gpt2", "prompt twice", "last", 1, 4),
        ("gpt2", "not emptied", "outputs", 4, 0),
    ],
)
def test_a_fault_is_named_and_placed(tmp_path, family, variant, recorded, batch, position):
    verdict = decoded(tmp_path, family, variant, recorded)
    assert verdict["cause"]["id"] == CACHES[variant].cause
    assert verdict["first_divergence"]["step"] == batch
    assert f"at position {position}," in verdict["summary"]


def test_one_wrong_logit_at_the_last_position_is_caught_and_not_blamed_on_the_cache(tmp_path):
    [calls] = bench("gpt2").calls(Cache(), (4, 5, 6))
    calls[1].logits[1, 0, 9] += 1e-3
    record(tmp_path, [calls], "last")
    verdict = check(tmp_path, bench("gpt2").model)
    assert (verdict["cause"]["id"], verdict["first_divergence"]["step"]) == ("unknown", 1)
    assert verdict["mismatch"]["index"] == [1, 4, 9]
    assert not any("key-value" in note for note in verdict["notes"])


def test_a_cache_in_float16_is_recognized(tmp_path):
    verdict = decoded(tmp_path, "gpt2", "float16")
    assert (verdict["cause"]["id"], verdict["agrees_at"]) == ("cache-rounded", "float16")
    assert not any("TF32" in note for note in verdict["notes"])
    assert check(tmp_path, bench("gpt2").model, precision="float16")["verdict"] == "equivalent"


def test_products_in_tf32_are_not_taken_for_a_cache(tmp_path):
    model = bench("gpt2").model
    port = copy.deepcopy(model)
    port.lm_head.register_forward_pre_hook(lambda layer, inputs: inputs[0].half().float())
    with interop.Recorder(tmp_path) as recorder:
        recorder.watch(port)
        recorder.predict(IDS, port(IDS).logits)
    verdict = check(tmp_path, model)
    assert verdict["agrees_at"] == "tf32"
    assert not any("key-value" in note for note in verdict["notes"])


def test_recorded_positions_that_restart_are_not_given_to_the_reference(tmp_path):
    ids = torch.arange(10, 17)[None]

    def inputs_of(begin, end):
        inputs = {"input_ids": ids[:, begin:end], "position_ids": torch.arange(end - begin)[None]}
        return inputs, inputs

    by_hand(tmp_path, bench("gpt2").model, inputs_of)
    cause = check(tmp_path, bench("gpt2").model)["cause"]
    assert cause["id"] == "position-differs"
    assert "position 0 to the token at 4" in cause["summary"]


@pytest.mark.parametrize("slip", [False, True])
def test_left_padding_with_a_mask_of_the_new_positions_only(tmp_path, slip):
    ids, mask = torch.cat([IDS, IDS[:, 1:] + 20], 1), torch.cat([MASK, torch.ones(2, 3)], 1).long()
    counted = (mask.cumsum(1) - 1).clamp(min=0)

    def inputs_of(begin, end):
        positions = torch.arange(begin, end)[None] if slip and begin else counted[:, begin:end]
        given = {"attention_mask": mask[:, :end], "position_ids": positions}
        return given | {"input_ids": ids[:, begin:end]}, [ids[:, begin:end], mask[:, begin:end]]

    by_hand(tmp_path, bench("gpt2").model, inputs_of)
    verdict = check(tmp_path, bench("gpt2").model)
    if slip:
        assert "counts the padding" in verdict["cause"]["summary"]
    else:
        assert verdict["verdict"] == "equivalent"


def test_a_reference_that_is_not_causal_is_told_so(tmp_path):
    model = bench("bert").model
    with interop.Recorder(tmp_path) as recorder, torch.no_grad():
        for end in (2, 3, 4):
            states = model(IDS[1:, :end]).last_hidden_state
            recorder.predict(
                IDS[1:, end - 1 if end > 2 else 0 : end], states[:, -1], continues=end > 2
            )
    verdict = check(tmp_path, model)
    assert (verdict["verdict"], verdict["doubt"]) == ("inconclusive", "not-causal")


@pytest.mark.parametrize(("family", "outcome"), [("gpt2", "equivalent"), ("bert", "diverged")])
def test_only_a_decoder_may_give_the_last_position_of_a_lone_call(tmp_path, family, outcome):
    model = bench(family).model
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(IDS, model(IDS)[0][:, -1])
    assert check(tmp_path, model)["verdict"] == outcome


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (IDS[:1, :1], "a sequence keeps its rows"),
        (torch.cat([IDS, IDS[:, -1:]], 1), "repeats the tokens before it"),
        ({"input_ids": IDS[:, :1], "attention_mask": MASK[:, :3]}, "cannot be joined"),
        ({"input_ids": IDS[:, :1], "attention_mask": 0 * MASK[:, :1]}, "hides all of its new"),
    ],
)
def test_calls_that_are_no_sequence_are_refused(tmp_path, later, message):
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(IDS, np.zeros((2, 96)))
        recorder.predict(later, np.zeros((2, 96)), continues=True)
    with pytest.raises(interop.TfmirrorError, match=message):
        check(tmp_path, bench("gpt2").model)


def in_two_calls(folder, prompt_outputs, step_outputs, step_layers=None):
    with interop.Recorder(folder, overwrite=True) as recorder:
        recorder.predict(IDS[:, :3], prompt_outputs)
        recorder.predict(IDS[:, 3:], step_outputs, layers=step_layers, continues=True)
    return check(folder, bench("gpt2").model)


def test_outputs_of_the_prompt_alone_do_not_pass_a_cache(tmp_path):
    logits = bench("gpt2").model(IDS).logits
    for nothing in (None, logits[:, :0]):
        with pytest.raises(interop.TfmirrorError, match="nothing shows the cache"):
            in_two_calls(tmp_path, logits[:, :3], nothing)
    verdict = in_two_calls(tmp_path, logits[:, :3], None, {"head": logits[:, 3:]})
    assert verdict["doubt"] == "some-without-outputs"
    assert in_two_calls(tmp_path, 1.01 * logits[:, :3], None)["verdict"] == "diverged"


@pytest.mark.parametrize(("error", "outcome"), [(0, "equivalent"), (0.01, "diverged")])
def test_the_prompt_may_have_another_name_for_an_output(tmp_path, error, outcome):
    logits = bench("gpt2").model(IDS).logits
    verdict = in_two_calls(tmp_path, {"logits": (1 + error) * logits[:, :3]}, logits[:, 3:])
    assert verdict["verdict"] == outcome


def test_rows_may_share_an_encoders_input(tmp_path):
    model = bench("t5").model
    inputs = {"input_ids": IDS[[1, 1]], "decoder_input_ids": IDS}
    with interop.Recorder(tmp_path) as recorder:
        outputs = model(**inputs)
        layers = {"encoder": outputs.encoder_last_hidden_state}
        recorder.predict(inputs, outputs.logits, layers=layers)
    assert check(tmp_path, model)["verdict"] == "equivalent"


def test_max_steps_keeps_a_sequence_whole_or_not_at_all(tmp_path):
    with interop.Recorder(tmp_path, max_steps=2) as recorder:
        for step in range(12):
            recorder.predict(IDS, IDS, continues=step % 4 > 0)
    assert Run(tmp_path).chains == [range(4), range(4, 8)]
    content = (tmp_path / "predictions-00000001.safetensors").read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    assert header["__metadata__"]["tfmirror.continues"] == "true"


def test_a_call_continues_only_one_that_was_recorded(tmp_path):
    with interop.Recorder(tmp_path) as recorder:
        with pytest.raises(interop.TfmirrorError, match="record the prompt first"):
            recorder.predict(IDS, IDS, continues=True)
        recorder.predict(IDS, IDS)
        with pytest.raises(interop.TfmirrorError, match="at least one array"):
            recorder.predict({}, IDS, continues=True)
        with pytest.raises(interop.TfmirrorError, match="record the prompt first"):
            recorder.predict(IDS, IDS, continues=True)


@pytest.mark.parametrize("is_right", [True, False])
def test_sources_go_with_the_prompt_and_answers_with_the_sequence(tmp_path, is_right):
    model, ids = bench("gpt2").model, torch.tensor([[*b"ABC", 5]])
    logits = model(ids).logits
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(ids[:, :1], sources=["ABC"])
        recorder.predict(ids[:, 1:2], continues=True)
        recorder.predict(ids[:, 2:3], logits[:, 2], continues=True)
        answers = logits[:, 2:].argmax(-1) + (not is_right)
        recorder.predict(ids[:, 3:], logits[:, 3], answers=answers, continues=True)
    verdict = check(
        tmp_path,
        model,
        preprocess=lambda texts: {"input_ids": np.array([[*text.encode()] for text in texts])},
        postprocess=lambda outputs: outputs.logits.argmax(-1),
    )
    assert verdict["checked"]["stages"] == ["preprocess", "output", "postprocess"]
    assert [fault["stage"] for fault in verdict["pipeline_faults"]] == ["postprocess"] * (
        not is_right
    )
    assert verdict["verdict"] == ("equivalent" if is_right else "diverged")


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_watch_records_generate(tmp_path, family):
    model = bench(family).model
    generated(tmp_path, model, IDS, attention_mask=MASK)
    assert "generate" not in vars(model)
    assert Run(tmp_path).chains == [range(3)]
    verdict = check(tmp_path, model)
    assert verdict["verdict"] == "equivalent"
    judged = {layer["name"] for layer in verdict["layers"] if layer["port"]}
    assert any(name.endswith(("self_attn.o_proj", "EncDecAttention.o")) for name in judged)
    assert any(name.startswith("encoder") for name in judged) == (family == "t5")


def test_watch_records_generate_without_a_cache(tmp_path):
    model = bench("gemma2").model
    generated(tmp_path, model, IDS[1:], use_cache=False)
    assert len(Run(tmp_path).chains) == 3
    assert check(tmp_path, model)["verdict"] == "equivalent"


def test_watch_records_whisper(tmp_path):
    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.WhisperConfig(
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
        **{f"{token}_token_id": 1 for token in ("pad", "bos", "eos", "decoder_start")},
        vocab_size=96,
        num_mel_bins=8,
        d_model=16,
        max_source_positions=10,
        begin_suppress_tokens=None,
        init_std=0.2,
    )
    model = transformers.WhisperForConditionalGeneration(config).eval()
    generated(tmp_path, model, torch.randn(2, 8, 20))
    assert check(tmp_path, model)["verdict"] == "equivalent"


def test_watch_finds_a_wrong_layer_in_generate(tmp_path):
    port = copy.deepcopy(bench("gpt2").model)
    port.transformer.h[0].ln_2.eps = 1e-2
    generated(tmp_path, port, IDS[1:])
    verdict = check(tmp_path, bench("gpt2").model)
    assert [wrong["layer"] for wrong in verdict["wrong_layers"]] == ["transformer.h.0.ln_2"]
    assert verdict["cause"]["id"] == "norm-epsilon-differs"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"num_beams": 2}, "beam search"), ({"guidance_scale": 2.0}, "not the one that the pass")],
)
def test_watch_refuses_what_it_cannot_follow(tmp_path, options, message):
    with pytest.raises(interop.TfmirrorError, match=message):
        generated(tmp_path, bench("gpt2").model, IDS[1:], **options)


@pytest.mark.parametrize("library", ["mlx.core", "jax.numpy", "ml_dtypes"])
def test_the_recorder_takes_bfloat16(tmp_path, library):
    module = pytest.importorskip(library)
    values = getattr(module, "array", np.array)([[1.5, -(2.0**100)]], dtype=module.bfloat16)
    with interop.Recorder(tmp_path) as recorder:
        recorder.predict(values, values)
    assert Run(tmp_path).prediction(0).outputs.tolist() == [[1.5, -(2.0**100)]]
