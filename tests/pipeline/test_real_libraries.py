"""The ports of csharp/Libraries, on the real packages, against Hugging Face's own processors."""

import json
import shutil
import subprocess

import pytest

import interop
from interop.cli import main
from interop.sample.engines.dotnet.feed import nuget_config, without_passwords
from interop.system.checkout import ROOT
from tests.recorder.building import Program, environment_with_icu

pytestmark = pytest.mark.libraries

MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "gpt2": "openai-community/gpt2",
    "resnet": "microsoft/resnet-50",
    "vit": "google/vit-base-patch16-224",
    "detr": "facebook/detr-resnet-50",
    "whisper": "openai/whisper-tiny",
}
VOCABULARIES = {"minilm": ["vocab.txt"], "gpt2": ["vocab.json", "merges.txt"]}
SIXTEEN_BITS = "with-16-bits.png"
OTHER_RATE = "rate-44100.wav"


@pytest.fixture(scope="module")
def program(sdk, libraries_feed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries") / "project"
    leftovers = shutil.ignore_patterns("bin", "obj")
    shutil.copytree(ROOT / "csharp" / "Libraries", folder, ignore=leftovers)
    assert main(["init-recorder", str(folder)]) == 0
    if libraries_feed:
        (folder / "nuget.config").write_text(nuget_config(libraries_feed))
    environment = sdk.environment() | {"NUGET_PACKAGES": str(folder.with_name("packages"))}

    def dotnet(*arguments):
        command = [sdk.dotnet, *arguments, "-m:1"]
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, encoding="utf-8"
        )

    restored = dotnet("restore")
    if errors := [line for line in restored.stdout.splitlines() if ": error NU" in line]:
        cause = without_passwords(errors[0].partition(": error ")[2])
        pytest.skip(f"the packages of csharp/Libraries cannot be restored: {cause}")
    built = dotnet("build", "--no-restore", "-c", "Release", "-o", "out")
    assert (built.returncode, "warning CS" in built.stdout) == (0, False), built.stdout
    return Program([sdk.dotnet, folder / "out" / "Libraries.dll"], environment_with_icu(sdk))


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    assert main(["probes", str(folder)]) == 0
    return folder


@pytest.fixture
def check(program, probes, hub_file, tmp_path):
    """Runs a port over the probes of its kind, and gives the verdict."""

    def run(port, *, without=None, texts=None, program=program):
        family = port.partition("-")[0]
        hub_file(MODELS[family], "config.json")
        for name in VOCABULARIES.get(family, ()):
            shutil.copyfile(hub_file(MODELS[family], name), tmp_path / name)
        if texts:
            sources = [tmp_path / "texts.json"]
            sources[0].write_text(json.dumps(texts))
        elif family in VOCABULARIES:
            sources = [probes / "texts.json"]
        else:
            files = (probes / ("sounds" if family == "whisper" else "images")).iterdir()
            sources = sorted(file for file in files if file.name != without)
        program.run(tmp_path, port, *sources)
        try:
            return interop.check(tmp_path / f"{port}.run", model=f"hf:{MODELS[family]}")
        finally:
            shutil.rmtree(tmp_path / f"{port}.run")  # DETR's takes 300 MB.

    return run


def faults(verdict):
    """The sources that show each cause."""
    assert verdict.outcome == "diverged"
    return {fault.cause.id: set(fault.sources) for fault in verdict.pipeline_faults}


@pytest.mark.parametrize(
    ("port", "without"),
    [
        ("minilm-right", None),
        ("gpt2-right", None),
        ("resnet-right", SIXTEEN_BITS),
        ("vit-right", SIXTEEN_BITS),
        ("detr-right", SIXTEEN_BITS),
        ("whisper-right", OTHER_RATE),
    ],
)
def test_the_right_settings_agree(check, port, without):
    verdict = check(port, without=without)
    assert (verdict.outcome, verdict.pipeline_faults) == ("equivalent", ())


@pytest.mark.parametrize(
    ("port", "cause", "source"),
    [
        ("vit-right", "pixel-format-differs", SIXTEEN_BITS),
        ("whisper-right", "samples-differ", OTHER_RATE),
    ],
)
def test_what_no_setting_mends_is_named_on_its_file_alone(check, port, cause, source):
    assert faults(check(port)) == {cause: {source}}


# Each cause, with a source that must be among those which show it.
BERT = {"text-splitting-differs": "it costs $5", "special-tokens-differ": "one [mask] two"}
UNTURNED = {"orientation-ignored": "orientation-6.jpg", "pixel-format-differs": SIXTEEN_BITS}
DIFFERENCES = {
    "minilm-naive": BERT | {"text-normalization-differs": "café", "truncation-differs": None},
    "minilm-options": BERT | {"text-normalization-differs": "한국어"},
    "gpt2-naive": {
        "text-splitting-differs": "hello world",
        "vocabulary-differs": None,  # It looks up characters, where Python looks up bytes.
        "special-tokens-differ": "one<|endoftext|>two",
        "truncation-differs": None,
    },
    "resnet-naive": UNTURNED | {"crop-differs": "chart.png"},
    "vit-naive": UNTURNED | {"resize-differs": "chart.png"},
    "detr-naive": UNTURNED | {"resize-differs": "chart.png", "crop-differs": "shape-tall.png"},
    "whisper-naive": {
        "framing-differs": "bursts.wav",
        "window-differs": "bursts.wav",
        "samples-differ": "stereo.wav",
    },
}


@pytest.mark.parametrize("port", DIFFERENCES)
def test_every_difference_of_the_usual_settings_is_named(check, port):
    found = faults(check(port))
    assert set(found) == set(DIFFERENCES[port])
    for cause, source in DIFFERENCES[port].items():
        assert source is None or source in found[cause]


def test_without_icu_accents_stay(check, program, sdk):
    found = faults(check("minilm-right", program=Program(program.command, sdk.environment())))
    assert set(found) == {"text-normalization-differs"}
    assert "café" in found["text-normalization-differs"]


def test_a_letter_of_two_chars_needs_more_than_the_options(check):
    texts = ["it's here", "𠮷's here"]
    assert faults(check("gpt2-options", texts=texts)) == {"text-splitting-differs": {texts[1]}}
    assert check("gpt2-right", texts=texts).outcome == "equivalent"
