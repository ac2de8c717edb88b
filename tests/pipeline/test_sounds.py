"""The judge of sounds, through `interop.check`."""

import wave
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import soundfile

import interop
from benchmarks.pipeline.sounds import generated
from benchmarks.pipeline.sounds.catalogue import REFERENCES
from benchmarks.pipeline.sounds.sources import encoded, probe_files, voice
from benchmarks.pipeline.trials import written
from interop.pipeline.sounds import probes

WHISPER = replace(REFERENCES["whisper"], seconds=2)
WAVEFORM, MFCC = REFERENCES["waveform"], REFERENCES["mfcc"]
VOICE = {"voice.wav": encoded(voice(np.random.default_rng(0), 16_000, 0.7), 16_000)}


@pytest.fixture
def check(tmp_path):
    def checked(reference, port, files=VOICE, together=False, **options):
        paths = written(files, tmp_path)
        run = tmp_path / f"{len(list(tmp_path.iterdir()))}.run"
        with interop.Recorder(run) as recorder:
            for batch in [paths] if together else [[path] for path in paths]:
                recorder.predict(port(batch), sources=batch)
        return interop.check(run, preprocess=reference, progress=False, **options)

    return checked


def causes(verdict):
    return {fault.cause.id: fault for fault in verdict.pipeline_faults}


def test_probes_are_the_same_each_time_and_have_the_plain_header():
    files = probes.files()
    assert files == probes.files()
    assert all(content[36:40] == b"data" for content in files.values())


@pytest.mark.parametrize("arithmetic", ["fft", "naive", "recurrence"])
def test_a_right_port_passes_on_all_probes(check, arithmetic):
    verdict = check(WHISPER, replace(WHISPER, arithmetic=arithmetic), probe_files())
    assert verdict.outcome == "equivalent"
    assert verdict.coverage["preprocess"] > 0.9
    assert "kinds-unmet" not in [remark.id for remark in verdict.remarks]


@pytest.mark.parametrize(
    ("changes", "cause", "port", "python"),
    [
        ({"periodic": False}, "window-differs", "symmetric Hann", "periodic Hann"),
        ({"divisor": 32767}, "samples-differ", "32767", "32768"),
        ({"pad_mode": "constant"}, "framing-differs", "zeros", "reflected"),
        ({"hop": 200}, "framing-differs", "hop of 200", "hop of 160"),
        ({"htk": True}, "mel-filters-differ", "HTK", "Slaney"),
        ({"log": "ln"}, "spectrum-scale-differs", "ln(", "log10("),
        ({"affine": (1, 0)}, "data-scaled", "no final scale", "0.25 x + 1"),
    ],
)
def test_one_recording_names_a_fault_with_both_values(check, changes, cause, port, python):
    found = causes(check(WHISPER, replace(WHISPER, arithmetic="fft", **changes)))
    assert list(found) == [cause]
    ports, pythons, _fix = found[cause].cause.summary.split("; ")
    assert port in ports and python in pythons
    assert len(found[cause].exhibit.reference) == 80


@pytest.mark.parametrize("changes", [{"divisor": 32767}, {"periodic": False}])
@pytest.mark.parametrize("reference", [WHISPER, MFCC])
def test_the_room_for_a_naive_transform_hides_no_small_fault(check, reference, changes):
    port = replace(reference, arithmetic="recurrence")
    assert check(reference, port).agrees
    assert check(reference, replace(port, **changes)).outcome == "diverged"


def test_another_resampler_is_named_beside_the_other_faults(check):
    port = replace(WHISPER, resampler="sharp", periodic=False, channels="left", power=1)
    found = causes(check(WHISPER, port, probe_files("bursts", "stereo", "rate-44100")))
    assert list(found) == ["samples-differ", "window-differs", "spectrum-scale-differs"]
    assert found["samples-differ"].sources == ("stereo.wav", "rate-44100.wav")


def test_a_resampler_that_no_recipe_has_excuses_no_fault(check):
    reference, files = replace(WHISPER, resampler="sharp"), probe_files("rate-44100")
    assert check(reference, replace(reference, arithmetic="fft"), files).agrees
    assert list(causes(check(reference, replace(reference, periodic=False), files))) == ["unknown"]


def test_a_transpose_is_a_fault_only_under_the_wrong_shape(check):
    assert check(WHISPER, replace(WHISPER, time_last=False)).agrees
    assert list(causes(check(WHISPER, replace(WHISPER, scrambled=True)))) == ["data-layout-differs"]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_has_its_rounding_and_no_more(check, dtype):
    def rounded(program):
        return lambda paths: program(paths).astype(dtype).astype(np.float32)

    precision = np.dtype(dtype).name
    assert check(WHISPER, rounded(WHISPER), precision=precision).agrees
    wrong = check(WHISPER, rounded(replace(WHISPER, periodic=False)), precision=precision)
    assert list(causes(wrong)) == ["window-differs"]


def test_float16_that_is_not_stated_gets_a_hint(check):
    found = causes(check(WAVEFORM, lambda paths: WAVEFORM(paths).astype(np.float16)))
    assert "--precision float16" in found["unknown"].cause.summary


@pytest.mark.parametrize(("skipped", "words"), [(0, "header as samples"), (44, "skips 44 bytes")])
def test_a_header_that_is_not_read_is_named(check, skipped, words):
    def port(paths):
        return np.frombuffer(paths[0].read_bytes()[skipped:], "<i2")[None] / 32768

    plain = VOICE["voice.wav"]
    chunks = plain[8:36] + b"JUNK" + (26).to_bytes(4, "little") + bytes(26) + plain[36:]
    files = {"voice.wav": b"RIFF" + len(chunks).to_bytes(4, "little") + chunks}
    assert words in causes(check(WAVEFORM, port, files))["samples-differ"].cause.summary


def test_a_lost_sample_is_no_fixed_length_and_keeps_its_coverage(check):
    verdict = check(WAVEFORM, lambda paths: WAVEFORM(paths)[:, :-1])
    assert list(causes(verdict)) == ["unknown"]
    assert verdict.coverage["preprocess"] > 0.9


def test_a_reference_that_divides_by_the_peak_has_a_recipe(check):
    def reference(paths):
        samples = WAVEFORM(paths)
        return samples / np.abs(samples).max()

    assert "a peak of 1" in causes(check(reference, WAVEFORM))["data-normalized"].cause.summary


def test_the_noise_of_a_naive_transform_is_no_epsilon(check):
    reference, files = REFERENCES["spectrogram"], probe_files("sweep")
    port = replace(reference, arithmetic="naive")
    assert not causes(check(reference, port, files))  # A sweep alone covers too little to pass.
    wrong = replace(reference, arithmetic="fft", root_epsilon=1e-9)
    assert check(reference, wrong, probe_files("clicks")).outcome == "diverged"


def test_silence_alone_proves_nothing(check):
    verdict = check(WHISPER, replace(WHISPER, htk=True), probe_files("silence"))
    assert (verdict.outcome, verdict.reason.id) == ("inconclusive", "sounds-show-nothing")


def test_a_value_that_no_cause_explains_is_unknown_with_its_place(check):
    def port(paths):
        values = WHISPER(paths)
        values[0, 7, 30] += 0.01
        return values

    assert "at [7, 30]" in causes(check(WHISPER, port))["unknown"].cause.summary


def test_a_reference_that_reads_only_16_bit_mono_is_bounded(check):
    def simple(paths):
        with wave.open(str(paths[0])) as file:
            assert (file.getnchannels(), file.getframerate()) == (1, 16_000)
        return MFCC(paths)

    port = replace(MFCC, arithmetic="fft")
    assert check(simple, port, probe_files("bursts")).agrees
    assert check(simple, replace(port, window="hamming")).outcome == "diverged"
    assert check(simple, port, probe_files("bursts", "stereo")).reason.id == "source-refused"


def test_padding_that_a_mask_hides_is_no_fault(check):
    def padding_to(least, masks_padding=True):
        def preprocess(paths):
            rows = [REFERENCES["wav2vec2"].features(path) for path in paths]
            values = np.zeros((len(rows), max(least, *map(len, rows))), np.float32)
            mask = np.full(values.shape, 0 if masks_padding else 1)
            for number, row in enumerate(rows):
                values[number, : len(row)], mask[number, : len(row)] = row, 1
            return {"input_values": values, "attention_mask": mask}

        return preprocess

    files = probe_files("bursts", "noise")
    assert check(padding_to(0), padding_to(20_000), files, together=True).agrees
    unmasked = check(padding_to(0), padding_to(0, masks_padding=False), files, together=True)
    assert causes(unmasked)["framing-differs"].sources == ("noise.wav",)


def test_only_a_lossy_file_may_be_decoded_otherwise(check):
    def in_16_bits(paths):
        return np.float32([np.rint(soundfile.read(paths[0])[0] * 32768) / 32768])

    samples = voice(np.random.default_rng(1), 16_000, 0.5)
    lossy = check(WAVEFORM, in_16_bits, {"a.ogg": encoded(samples, 16_000, "OGG")})
    assert lossy.agrees and "allowed" in [remark.id for remark in lossy.remarks]
    lossless = {"a.wav": encoded(samples, 16_000, subtype="FLOAT")}
    assert check(WAVEFORM, in_16_bits, lossless).outcome == "diverged"


@pytest.mark.parametrize("length", [0, 1, 150])
def test_a_very_short_sound_gets_a_verdict(check, length):
    files = VOICE | {"short.wav": encoded(np.full(length, 0.5), 16_000)}
    assert check(WHISPER, replace(WHISPER, arithmetic="fft"), files).agrees
    assert "window-differs" in causes(check(WHISPER, replace(WHISPER, periodic=False), files))


@pytest.mark.parametrize("seed", range(4))
def test_generated_programs(tmp_path, seed):
    trial = generated(seed)
    with interop.Recorder(tmp_path / "port.run") as recorder:
        trial.record(recorder, tmp_path)
    verdict = interop.check(tmp_path / "port.run", **trial.reference, progress=False)
    assert verdict.agrees == (not trial.planted)
    assert set(causes(verdict)) == set(trial.planted)


def standardizing(ddof, is_one_by_one=False):
    def preprocess(paths):
        samples = soundfile.read(paths[0], dtype="float32")[0]
        centred = samples - samples.mean()
        total = np.cumsum(centred**2)[-1] if is_one_by_one else np.sum(centred**2)
        return (centred / np.sqrt(total / (len(samples) - ddof) + 1e-7))[None]

    return preprocess


@pytest.mark.parametrize("ddof", [0, 1])
def test_the_room_for_a_one_by_one_sum_hides_no_variance_over_n_less_one(check, ddof):
    assert check(standardizing(ddof), standardizing(ddof, is_one_by_one=True)).agrees
    found = causes(check(standardizing(ddof), standardizing(1 - ddof, is_one_by_one=True)))
    side = "Python" if ddof else "the port"
    assert f"{side} has a variance over N − 1;" in found["data-normalized"].cause.summary


def loudness(paths):
    return np.array([[soundfile.read(path, dtype="float32")[0].std()] for path in paths])


def test_a_single_number_for_each_sound_is_judged(check):
    assert not causes(check(loudness, loudness))
    assert causes(check(loudness, lambda paths: 1.01 * loudness(paths)))


def test_an_input_that_is_like_a_mask_only_for_the_first_sound_is_judged(check):
    def with_prompt(second):
        return lambda paths: {
            "samples": np.stack([soundfile.read(path, dtype="float32")[0] for path in paths]),
            "prompt": np.array([second if path.stem == "second" else [0, 1] for path in paths]),
        }

    files = dict.fromkeys(["first.wav", "second.wav"], VOICE["voice.wav"])
    assert check(with_prompt([0, 7]), with_prompt([0, 7]), files).agrees
    assert list(causes(check(with_prompt([0, 7]), with_prompt([0, 8]), files))) == ["unknown"]
