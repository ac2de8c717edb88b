"""`hf:FOLDER`, on tiny random models. Nothing is downloaded."""

import json
import shutil
import sys

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import soundfile
import torch
import transformers
from PIL import Image
from scipy.signal import resample_poly

import interop
from interop.cli import main
from interop.frontends.hugging_face.pretrained import Pretrained

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"a cat dog sat on the mat".split()]  # noqa: SIM905
TEXTS = ["the cat sat on a mat", "a dog"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def edit(path, **changes):
    write(path, json.loads(path.read_text()) | changes)


def modules(*kinds):
    return [
        {"path": f"{n}_{kind}" if n else "", "type": f"sentence_transformers.models.{kind}"}
        for n, kind in enumerate(("Transformer", *kinds))
    ]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(WORDS),
        intermediate_size=48,
        max_position_embeddings=16,
        initializer_range=0.2,
        **SIZES,
    )
    model = transformers.BertModel(config).eval().requires_grad_(False)
    model.save_pretrained(folder)
    tokenizer = transformers.BertTokenizer({word: n for n, word in enumerate(WORDS)})
    tokenizer.save_pretrained(folder)
    write(folder / "modules.json", modules("Pooling", "Normalize"))
    write(folder / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    return folder, model, dict(tokenizer(TEXTS, padding=True, return_tensors="pt"))


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "model")


def mean_pooled(tokens, mask):
    means = torch.stack([row[shown == 1].mean(0) for row, shown in zip(tokens, mask, strict=True)])
    return means / means.norm(dim=1, keepdim=True)


def check(folder, *arguments, **parts):
    run = folder.parent / "port.run"
    with interop.Recorder(run, overwrite=True) as recorder:
        recorder.predict(*arguments, **parts)
    return interop.check(run, f"hf:{folder}")


@pytest.mark.parametrize("form", ["names", "list", "other names"])
def test_a_sentence_encoder_agrees_from_text_to_embedding(saved, folder, form, capfd):
    _, model, inputs = saved
    ids, types, mask = (inputs[name] for name in ("input_ids", "token_type_ids", "attention_mask"))
    tokens = model(**inputs).last_hidden_state
    given = {"names": inputs, "list": [ids, mask, types], "other names": {"mask": mask, "ids": ids}}
    capfd.readouterr()
    verdict = check(folder, given[form], tokens, sources=TEXTS, answers=mean_pooled(tokens, mask))
    assert verdict.agrees, verdict
    assert verdict.checked_stages == ("preprocess", "output", "postprocess")
    assert capfd.readouterr() == ("", "")


def test_its_own_stages_need_not_be_recorded_but_the_users_must(saved, folder):
    _, model, inputs = saved
    assert check(folder, inputs, model(**inputs)).agrees
    verdict = interop.check(folder.parent / "port.run", f"hf:{folder}", postprocess=len)
    assert verdict.to_dict()["doubt"] == "stage-not-recorded"


def test_a_wrong_token_gets_its_effect_and_needs_no_weights(saved, folder):
    wrong = saved[2] | {"input_ids": saved[2]["input_ids"].clone()}
    wrong["input_ids"][1, 2] = WORDS.index("mat")
    [fault] = check(folder, wrong, sources=TEXTS).to_dict()["pipeline_faults"]
    assert "cosine falls to 0." in fault["effect"]
    (folder / "model.safetensors").unlink()
    [fault] = check(folder, wrong, sources=TEXTS).to_dict()["pipeline_faults"]
    assert fault["effect"] is None
    assert check(folder, saved[2], sources=TEXTS).agrees


def test_texts_are_cut_at_the_models_limit_and_lowered_if_it_says_so(folder):
    assert Pretrained(f"hf:{folder}").preprocess(["a " * 99])["input_ids"].shape == (1, 16)
    edit(folder / "tokenizer_config.json", do_lower_case=False)
    assert Pretrained(f"hf:{folder}").preprocess(["CAT"])["input_ids"].tolist() == [[2, 1, 3]]
    write(folder / "sentence_bert_config.json", {"max_seq_length": 4, "do_lower_case": True})
    ids = Pretrained(f"hf:{folder}").preprocess(["CAT sat on"])["input_ids"]
    assert ids.tolist() == [[2, 6, 8, 3]]


def test_a_decoder_has_no_pad_token_and_an_empty_text_no_tokens(tmp_path):
    folder = tmp_path / "model"
    config = transformers.GPT2Config(vocab_size=4, n_embd=16, n_layer=1, n_head=2, n_positions=8)
    model = transformers.GPT2LMHeadModel(config).eval()
    model.save_pretrained(folder)
    vocabulary = {"<|endoftext|>": 0, "a": 1, "b": 2, "c": 3}
    transformers.GPT2Tokenizer(vocabulary, merges=[]).save_pretrained(folder)
    ids, mask = torch.tensor([[1, 2, 3], [3, 0, 0]]), torch.tensor([[1, 1, 1], [1, 0, 0]])
    with interop.Recorder(tmp_path / "port.run") as recorder:
        recorder.predict(np.empty((1, 0), int), sources=[""])
        # Its forward has a cache between the two.
        recorder.predict([ids, mask], model(ids, attention_mask=mask).logits)
        recorder.predict([ids, mask], sources=["abc", "c"])
    verdict = interop.check(tmp_path / "port.run", f"hf:{folder}")
    assert verdict.agrees, verdict
    assert any("the network, in 2 batches" in line for line in verdict.not_checked)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("cls_token", 1),
        ("max_tokens", 4),
        ("lasttoken", 4),
        ("mean_sqrt_len_tokens", 5 / 2**0.5),
        ("weightedmean_tokens", 3),
    ],
)
def test_pooling_and_a_dense_module(folder, mode, expected):
    write(folder / "modules.json", modules("Pooling", "Dense"))
    write(folder / "1_Pooling/config.json", {f"pooling_mode_{mode}": True})
    write(
        folder / "2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.Tanh"}
    )
    weights = {"linear.weight": torch.tensor([[0.1]]), "linear.bias": torch.tensor([0.2])}
    safetensors.torch.save_file(weights, folder / "2_Dense/model.safetensors")
    outputs = {"last_hidden_state": torch.tensor([[[1.0], [4.0], [9.0]]])}
    postprocess = Pretrained(f"hf:{folder}").postprocess
    vector = postprocess(outputs, {"attention_mask": torch.tensor([[1, 1, 0]])})
    assert vector.item() == pytest.approx(np.tanh(0.1 * expected + 0.2))


def test_an_unknown_module_is_refused_only_when_it_is_needed(saved, folder):
    _, model, inputs = saved
    write(folder / "modules.json", modules("Pooling", "Whitening"))
    assert check(folder, inputs, sources=TEXTS).agrees
    with pytest.raises(interop.TfmirrorError, match="the module 'Whitening'"):
        check(folder, inputs, model(**inputs), answers=np.ones((2, 32)))


def test_an_image_is_turned_upright_and_may_be_recorded_in_any_layout(tmp_path):
    folder, file = tmp_path / "model", tmp_path / "turned.png"
    config = transformers.ViTConfig(image_size=8, patch_size=4, intermediate_size=8, **SIZES)
    model = transformers.ViTForImageClassification(config).eval()
    model.save_pretrained(folder)
    write(folder / "preprocessor_config.json", {"do_resize": False, "do_normalize": False})
    pixels = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 3  # Upside down.
    Image.fromarray(pixels[::-1, ::-1]).convert("RGBA").save(file, exif=exif)
    x = (pixels / 255).astype(np.float32).transpose(2, 0, 1)[None]
    logits = model(torch.tensor(x)).logits
    for recorded in (x.transpose(0, 2, 3, 1), x[0], x.ravel()):
        verdict = check(folder, recorded, logits, sources=[file])
        assert "output" in verdict.checked_stages
        assert verdict.finding is None or verdict.finding.divergence.stage == "preprocess"
        assert verdict.shares["output"].max() < 1
    assert verdict.agrees, verdict
    with pytest.raises(interop.TfmirrorError, match="takes no texts"):
        check(folder, x, sources=[str(file)])


def test_a_sound_is_mixed_and_resampled_and_a_decoder_gets_its_start_token(tmp_path):
    folder, file = tmp_path / "model", tmp_path / "noise.wav"
    sizes = {"d_model": 8, "max_source_positions": 50, "num_mel_bins": 8, "vocab_size": 9}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 8}
    tokens = {"decoder_start_token_id": 1, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.WhisperConfig(**sizes, **tokens, begin_suppress_tokens=None)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(folder)
    extractor = transformers.WhisperFeatureExtractor(feature_size=8, chunk_length=1)
    extractor.save_pretrained(folder)
    stereo = np.random.default_rng(0).uniform(-0.5, 0.5, (4000, 2)).astype(np.float32)
    soundfile.write(file, stereo, 8000, "FLOAT")
    x = extractor(resample_poly(stereo.mean(1), 2, 1), sampling_rate=16000).input_features[0]
    np.testing.assert_array_equal(
        Pretrained(f"hf:{folder}").preprocess([file])["input_features"][0], x
    )
    for inputs in ({}, {"decoder_input_ids": np.array([[1, 5, 2]])}):
        verdict = check(folder, {"input_features": 2 * x[None], **inputs}, sources=[file])
        assert "top class" in verdict.to_dict()["pipeline_faults"][0]["effect"]


def own_code(folder):
    (folder / "mine.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "mine.Config", "AutoModel": "mine.Mine"}
    edit(folder / "config.json", model_type="mine", architectures=["Mine"], auto_map=auto_map)


def pickled(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")


def pickled_shards(folder):
    pickled(folder)
    write(folder / "model.safetensors.index.json", {"weight_map": {"w": "pytorch_model.bin"}})


def headless(folder):
    (folder / "modules.json").unlink()
    edit(folder / "config.json", architectures=["BertForSequenceClassification"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (own_code, "needs code of its own, which is never run"),
        (pickled, "has no weights as safetensors"),
        (pickled_shards, "has no weights as safetensors"),
        (headless, "lacks weights of BertForSequenceClassification: classifier.bias"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json cannot be read"),
        (lambda folder: (folder / "model.safetensors").write_text("?"), "cannot be loaded"),
        (shutil.rmtree, "there is no such folder"),
    ],
)
def test_refusals_are_one_line(folder, spoil, message, capfd):
    spoil(folder)
    capfd.readouterr()
    assert main(["weights", f"hf:{folder}", "--to", str(folder.parent / "w")]) == 2
    [line] = capfd.readouterr().err.splitlines()
    assert message in line
    assert not (folder / "ran").exists()


def test_a_missing_package_names_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(interop.TfmirrorError, match=r'needs transformers.*"\.\[hf\]"'):
        Pretrained(f"hf:{folder}")


def test_weights_are_saved_in_float32(saved, folder):
    file = folder / "model.safetensors"
    halves = {name: values.half() for name, values in saved[1].state_dict().items()}
    safetensors.torch.save_file(halves, file, {"format": "pt"})
    edit(folder / "config.json", dtype="float16")
    assert Pretrained(f"hf:{folder}").model.dtype == torch.float32
    assert main(["weights", f"hf:{folder}", "--to", str(folder / "w")]) == 0
    for name, values in safetensors.numpy.load_file(folder / "w").items():
        np.testing.assert_array_equal(values, halves[name].float())


def test_it_is_exported(saved, folder):
    np.savez(folder / "data.npz", x=saved[2]["input_ids"])
    options = ["--targets", "onnx", "--data", str(folder / "data.npz")]
    assert main(["export", f"hf:{folder}", "--to", str(folder.parent / "out"), *options]) == 0
    assert (folder.parent / "out/model.onnx").is_file()


def test_a_half_written_encoder_learns_what_comes_next(saved, folder):
    _, model, inputs = saved
    states = model(**inputs, output_hidden_states=True).hidden_states
    assert check(folder, inputs, layers={"start": states[0]}).agrees_through == "embeddings"
    verdict = check(folder, inputs, layers={"start": states[0], "block": states[1]})
    assert (verdict.outcome, verdict.agrees_through) == ("inconclusive", "encoder.layer.0")
    name = "encoder.layer.1.attention.self.query"
    assert (
        f"Next is {name} (Linear), from (2, 8, 32) to (2, 8, 32), with {name}.weight (32, 32) and "
        f"{name}.bias (32,)"
    ) in verdict.summary


def test_answers_do_not_pass_unseen_where_the_model_brings_no_postprocess(saved, folder):
    _, model, inputs = saved
    (folder / "modules.json").unlink()
    tokens = model(**inputs).last_hidden_state
    verdict = check(folder, inputs, tokens, sources=TEXTS, answers=["wrong", "labels"])
    assert verdict.to_dict()["doubt"] == "no-function"
