"""What a program was given and what it answered, as recorded and as found in a damaged run."""

import json
import shutil
import struct
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import interop
from interop.base.errors import InputError
from interop.pipeline.sources import unpack
from interop.runs import limits
from interop.runs.reader import Run
from interop.runs.sources import StoredSource

VERSION_3 = Path(__file__).parent / "data" / "version-3.run"
FIRST = "predictions-00000000.safetensors"
X = np.float32([[1, 2]])
BYTES = np.uint8([104, 105])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(VERSION_3, tmp_path / "run")


def predicted(folder, inputs=X, **keywords):
    with interop.Recorder(folder) as recorder:
        recorder.predict(inputs, **keywords)
    return Run(folder).prediction(0)


def listed(answers):
    return {name: values.tolist() for name, values in answers.items()}


def rewrite(folder, tensors, **metadata):
    """Replace the first prediction. Its order lists every tensor, and then every text."""
    tensors = {"inputs": X} | tensors
    texts = metadata.get("texts")
    metadata["order"] = [*tensors, *(texts if isinstance(texts, dict) else ())]
    entries = {f"tfmirror.{key}": json.dumps(value) for key, value in metadata.items()}
    save_file(tensors, folder / FIRST, entries)


def test_a_stored_run_of_version_3_opens_whole():
    run = Run(VERSION_3)
    first, second = run.prediction(0), run.prediction(1)
    assert (run.manifest.version, run.predictions) == (3, 2)
    assert first.sources == [(None, "café".encode()), ("two.bin", b"\x00\xff")]
    assert listed(first.answers) == {"labels": ["a", "é"], "scores": [0.5, 0.25], "best": "a"}
    assert (second.inputs.shape, second.outputs, second.sources) == ((1, 0), {}, [(None, b"")])


def test_a_file_is_copied_as_it_was_and_only_its_name_is_kept(tmp_path):
    (tmp_path / "cat.jpg").write_bytes(b"before")
    read = predicted(tmp_path / "run", sources=iter([tmp_path / "cat.jpg", "cat.jpg"]))
    assert read.sources == [("cat.jpg", b"before"), (None, b"cat.jpg")]
    assert str(tmp_path).encode() not in (tmp_path / "run" / FIRST).read_bytes()


@given(st.lists(st.text(), min_size=1, max_size=3))
def test_any_text_reads_back_as_a_source_and_as_an_answer(tmp_path_factory, texts):
    read = predicted(tmp_path_factory.mktemp("texts"), sources=texts, answers=texts)
    assert [source.content.decode() for source in read.sources] == texts
    assert listed(read.answers) == {"": texts}


@dataclass
class Box:
    label: str
    corner: tuple
    note: None = None


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (3, {"": 3}),
        ([], {"": []}),
        (np.array(["a", "bc"]), {"": ["a", "bc"]}),
        ([[1], [2, 3], None], {"0": [1], "1": [2, 3], "2": []}),
        (("cat", 0.5), {"0": "cat", "1": 0.5}),
        ({7: [Box("cat", (1, 2))]}, {"7.0.label": "cat", "7.0.corner": [1, 2]}),
    ],
)
def test_answers_get_dotted_names(tmp_path, answers, expected):
    assert listed(predicted(tmp_path, answers=answers).answers) == expected


def endless():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"sources": "text"}, "sources must be a list with a text or a Path"),
        ({"sources": []}, "there are 0 sources"),
        ({"sources": ["a"] * 10_001}, "10,001 sources, and a batch needs 1 to 10,000"),
        ({"sources": ["a", b"b"]}, r"sources\[1\] must be a str or a Path, and is bytes"),
        ({"sources": ["ab\ud83d"]}, "not valid Unicode at index 2"),
        ({"sources": ["é" * (2**19 + 1)]}, "1,048,578 bytes, and the limit for a text is 1 MiB"),
        ({"sources": [Path("missing.png")]}, "missing.png, and there is no such file"),
        ({"answers": {"when": object()}}, r"answers\['when'\] must be numbers, texts"),
        ({"answers": {"a.b": 1, "a": {"b": 2}}}, "two answers are named 'a.b'"),
        ({"answers": ["\ud83d"]}, "must be valid Unicode"),
        ({"answers": endless()}, "nested more than 16 deep"),
        ({"answers": ["a", *[None] * 100_000]}, "over 100,000 parts"),
        ({"answers": "é" * (3 << 20)}, "bytes of text, and the limit is 16 MiB"),
    ],
)
def test_bad_sources_and_answers_are_refused_by_cause(tmp_path, keywords, message):
    with pytest.raises(InputError, match=f"prediction 0: .*{message}"):
        predicted(tmp_path, **keywords)
    assert Run(tmp_path).predictions == 0


def test_a_large_file_is_refused_by_the_recorder(tmp_path):
    with (tmp_path / "large.bin").open("wb") as file:
        file.truncate(limits.MAX_SOURCE_FILE + 1)
    with pytest.raises(InputError, match="the limit for a file is 64 MiB"):
        predicted(tmp_path / "run", sources=[tmp_path / "large.bin"])


ONE = {"sources/0": BYTES}
MANY = {f"sources/{row}": BYTES for row in range(10_001)}


@pytest.mark.parametrize(
    ("tensors", "metadata", "message"),
    [
        (ONE, {}, 'needs "tfmirror.sources"'),
        (ONE, {"sources": [1]}, 'needs "tfmirror.sources"'),
        (ONE, {"sources": [None, None]}, 'needs "tfmirror.sources"'),
        ({"sources/../x": BYTES}, {"sources": ["x"]}, 'needs "tfmirror.sources"'),
        ({"sources": BYTES}, {"sources": [None]}, "'sources' has no name"),
        ({"sources/0": X}, {"sources": [None]}, "'sources/0'.*U8"),
        ({"sources/0": np.uint8([255])}, {"sources": [None]}, "'sources/0' is not UTF-8"),
        ({"sources/0": np.zeros(2**20 + 1, np.uint8)}, {"sources": [None]}, "a text is 1 MiB"),
        (MANY, {"sources": [None] * len(MANY)}, "10,001 sources"),
        ({"inputs": X[:, :0]}, {}, "'inputs' has shape .*no values"),
        ({}, {"texts": ["a"]}, "must be a JSON object of texts"),
        ({}, {"texts": {"answers": [["a"]]}}, "must be a JSON object of texts"),
        ({}, {"texts": {"answers": "\ud83d"}}, "must hold valid Unicode"),
        ({"answers/a": X}, {"texts": {"answers": "a"}}, "'answers/a', beside 'answers'"),
    ],
)
def test_damaged_sources_and_answers_are_refused(folder, tensors, metadata, message):
    rewrite(folder, tensors, **metadata)
    with pytest.raises(InputError, match=f"{FIRST} is damaged: .*{message}"):
        Run(folder).prediction(0)


def test_a_large_file_in_a_run_is_refused_from_its_header(folder):
    size = limits.MAX_SOURCE_FILE + 1
    header = {
        "__metadata__": {"tfmirror.order": '["sources/0"]', "tfmirror.sources": '["large.png"]'},
        "sources/0": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]},
    }
    text = json.dumps(header).encode()
    with (folder / FIRST).open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + size)
    with pytest.raises(InputError, match="the limit for a file is 64 MiB"):
        Run(folder)


@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=4))
def test_any_damage_gives_a_prediction_or_a_clear_error(tmp_path_factory, place, noise):
    folder = shutil.copytree(VERSION_3, tmp_path_factory.mktemp("damaged") / "run")
    content = (folder / FIRST).read_bytes()
    at = place % len(content)
    (folder / FIRST).write_bytes(content[:at] + noise + content[at + len(noise) :])
    try:
        assert len(Run(folder).prediction(0).sources) in (0, 2)
    except InputError as error:
        assert FIRST in str(error)


def test_a_check_writes_no_file_where_a_name_in_the_run_points(tmp_path, monkeypatch):
    scratch = tmp_path / "a" / "b" / "scratch"
    scratch.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    names = ["../../x", "../../../../x", str(tmp_path / "x"), "..", "..\\x", "", "\0", "x" * 999]
    predicted(tmp_path / "run", sources=["a"])
    sources = {f"sources/{row}": BYTES for row in range(len(names))}
    rewrite(tmp_path / "run", {"inputs": X.repeat(len(names), 0)} | sources, sources=names)
    before, seen = set(tmp_path.rglob("*")), []

    def preprocess(paths):
        seen.extend((path.resolve().parents[3], path.read_bytes()) for path in paths)
        return X.repeat(len(paths), 0)

    interop.check(tmp_path / "run", preprocess=preprocess)
    assert set(seen) == {(scratch, b"hi")}
    assert set(tmp_path.rglob("*")) == before


@given(st.text(st.sampled_from("./\\:~ \0\n\ud800é😀acnou"), max_size=80))
def test_any_name_is_unpacked_into_its_own_folder(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("unpacked")
    (path,) = unpack([StoredSource(name, b"hi")], folder)
    assert (path.resolve().parent, path.read_bytes()) == (folder / "0", b"hi")


def png_that_claims(side):
    def chunk(kind, content=b""):
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    size = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", size) + chunk(b"IDAT") + chunk(b"IEND")


@pytest.mark.parametrize("side", [8_001, 12_000, 100_000])
def test_an_image_of_too_many_pixels_never_reaches_the_reference(tmp_path, side):
    (tmp_path / "bomb.png").write_bytes(png_that_claims(side))
    predicted(tmp_path / "run", sources=[tmp_path / "bomb.png"])
    calls = []
    with pytest.raises(InputError, match=r"prediction 0: bomb\.png has .*64,000,000"):
        interop.check(tmp_path / "run", preprocess=lambda sources: calls.append(sources))
    assert calls == []
