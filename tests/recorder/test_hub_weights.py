"""`LoadWeights` reads the files that Hugging Face's hub holds."""

import json
import os
import struct

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

INDEX = "model.safetensors.index.json"


def load(program, folder, *paths):
    return json.loads(program.run(folder, "load", *paths)[0])


def write_index(path, weight_map):
    path.write_text(json.dumps({"metadata": {"total_size": 1.5e3}, "weight_map": weight_map}))


def test_every_type_loads_exactly(program, tmp_path):
    bits = np.arange(1 << 16, dtype=np.uint16)
    half = bits.view(np.float16)
    tensors = {
        "half": half[~np.isnan(half)],
        "brain": bits.view(ml_dtypes.bfloat16).reshape(256, 256),
        "bool": np.array([True, False]),
        "empty": np.zeros((0, 4), np.float16),
        "int empty": np.zeros(0, np.int64),
        'scalar "é"\n': np.array(0.1),
        "uint64": np.uint64([0, 1 << 63]),
    }
    for dtype in (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32):
        limits = np.iinfo(dtype)
        tensors[f"int {limits.dtype}"] = np.array([[limits.min, 1, limits.max]], dtype)
    save_file(tensors, tmp_path / "w", {"format": "pt"})
    loaded = json.loads(program.run(tmp_path, "types", "w")[0])
    assert loaded.keys() == tensors.keys()
    for name, values in tensors.items():
        assert loaded[name] == {
            "shape": list(values.shape),
            "bits": values.astype(np.float32).ravel().view(np.int32).tolist(),
            "integers": values.ravel().tolist() if name.startswith("int") else None,
        }


def test_shards_load_by_their_index_or_folder(program, tmp_path):
    for folder in ("shards", "whole"):
        (tmp_path / folder).mkdir()
    save_file({"a": np.float16([1]), "c": np.float32([3])}, tmp_path / "shards/1.safetensors")
    save_file({"b": np.int64([2])}, tmp_path / "shards/2.safetensors")
    places = {"c": "1.safetensors", "b": "2.safetensors", "a": "1.safetensors"}
    write_index(tmp_path / "shards" / INDEX, places)
    save_file({"w": np.ones(1)}, tmp_path / "whole/model.safetensors")
    shards = [["c", [1], [3]], ["b", [1], [2]], ["a", [1], [1]]]
    assert load(program, tmp_path, "shards", f"shards/{INDEX}", "whole") == {
        "shards": shards,
        f"shards/{INDEX}": shards,
        "whole": [["w", [1], [1]]],
    }
    assert load(program, tmp_path / "shards", INDEX) == {INDEX: shards}


def test_an_index_is_refused_if_it_leads_outside_or_to_nothing(program, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in (tmp_path / "outside", folder / "inside"):
        save_file({"w": np.ones(1)}, path)
    outside = ["../outside", str(tmp_path / "outside"), "..\\outside", "C:w", "..", "", "a\0", 1]
    cases = [({"w": name}, "which is not the name of a file beside it") for name in outside]
    cases += [
        ({"w": "gone"}, "there is no such file"),
        ({"v": "inside"}, "which has no such tensor"),
        (None, "its weight_map must be a JSON object"),
    ]
    problems = {}
    for number, (weight_map, problem) in enumerate(cases):
        write_index(folder / f"{number}.json", weight_map)
        problems[f"{number}.json"] = problem
    messages = load(program, folder, *problems)
    for name, problem in problems.items():
        assert messages[name].startswith(f"{name} cannot be read as weights")
        assert messages[name].endswith(problem)


@pytest.mark.skipif(os.name == "nt", reason="the file would not be sparse")
def test_a_tensor_may_lie_beyond_four_gigabytes(program, tmp_path):
    start = (1 << 32) + 8
    entry = {"dtype": "F32", "shape": [2], "data_offsets": [start, start + 8]}
    header = json.dumps({"far": entry}).encode()
    with (tmp_path / "w").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.seek(start, os.SEEK_CUR)
        file.write(np.float32([1.5, -2]).tobytes())
    assert load(program, tmp_path, "w") == {"w": [["far", [2], [1.5, -2]]]}
    (tmp_path / "w").unlink()
