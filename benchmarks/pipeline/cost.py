"""What the check of preprocessing costs: over all probes, and as the photographs grow tenfold."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from benchmarks.harness.answers import Answer, ask
from benchmarks.harness.command import parser_of, scratch
from benchmarks.harness.cost import peak_bytes
from benchmarks.harness.processes import alone
from benchmarks.pipeline.images import planted as images
from benchmarks.pipeline.images.resizers import Filter
from benchmarks.pipeline.images.scenes import scene
from benchmarks.pipeline.sounds.catalogue import REFERENCES
from benchmarks.pipeline.sounds.planting import trial_of
from benchmarks.pipeline.sounds.sources import probe_files
from benchmarks.pipeline.texts import cases as texts
from benchmarks.pipeline.texts.families import Reference
from benchmarks.pipeline.texts.faults import BY_NAME
from benchmarks.pipeline.trials import Trial
from interop.pipeline.images import probes as image_probes
from interop.pipeline.texts import probes as text_probes

PARTS = ("images", "texts", "sounds", "photographs")
MOST_SECONDS = 10
"""Of CPU, for all probes of one kind."""
FEW, MANY = 100, 1_000
MOST_TIME_RATIO = 12
MOST_MEMORY_RATIO = 1.1


def _images(files: dict[str, bytes], size: int, is_right: bool) -> Trial:
    reference = replace(images.CLASSIFIER, width=size, height=size, margin=size // 7)
    if is_right:
        return images.trial("", "", reference, replace(reference, library="by hand"), files)
    port = replace(
        reference, geometry="stretch", margin=0, filter=Filter("linear", False), library="opencv"
    )
    port = replace(port, bgr=True, mean=(0.0,), deviation=(1.0,))
    causes = ("crop-differs", "resize-differs", "data-channels-swapped", "data-normalized")
    return images.trial("", "", reference, port, files, *causes)


def _texts(is_right: bool) -> Trial:
    reference = Reference(family="uncased", limit=512, gives="encoding")
    names = () if is_right else ("no end token", "keeps accents", "leaves CJK whole")
    faults = [BY_NAME[name] for name in names]
    return texts.trial("", reference, faults, text_probes.texts(), reference.port())


def _sounds(is_right: bool) -> Trial:
    reference = REFERENCES["whisper"]
    port = replace(reference, arithmetic="fft")
    if is_right:
        return trial_of("", "", reference, port, probe_files())
    port = replace(port, periodic=False, htk=True, pad_mode="constant")
    causes = ("window-differs", "mel-filters-differ", "framing-differs")
    return trial_of("", "", reference, port, probe_files(), *causes)


def _trial(part: str, is_right: bool, photographs: int = 0) -> Trial:
    if part == "texts":
        return _texts(is_right)
    if part == "sounds":
        return _sounds(is_right)
    if part == "images":
        files = {Path(path).name: content for path, content in image_probes.files().items()}
        return _images(files, 224, is_right)
    random = np.random.default_rng(0)
    files = {f"{at}.jpg": scene(random, "jpeg 420", 320, 240)[1] for at in range(photographs)}
    return _images(files, 96, is_right)


def _checked(run: Path, part: str) -> tuple[Answer, float]:
    """In a fresh process, which holds none of the sources. With its peak in megabytes."""
    return ask(run, _trial(part, is_right=True).reference), peak_bytes() / 1e6


def _measured(
    part: str, is_right: bool, failed: list[str], photographs: int = 0
) -> tuple[float, float]:
    """Seconds of CPU, and megabytes. A wrong answer may look cheap, so it is added to `failed`."""
    trial = _trial(part, is_right, photographs)
    with scratch() as folder:
        answer, megabytes = alone(_checked, trial.run(folder), part)
    if answer.agrees != is_right or set(answer.pipeline_causes) != set(trial.planted):
        failed.append(f"{part}: {answer.outcome}, with {answer.pipeline_causes}: {answer.summary}")
    return answer.cpu_seconds, megabytes


def failures() -> Iterator[str]:
    parts = parser_of("pipeline.cost", __doc__, part=PARTS).parse_args().part or PARTS
    failed: list[str] = []
    of_probes = [["", "CPU, s"]]
    of_photographs = [["", *(f"{unit} at {n:,}" for unit in ("s", "MB") for n in (FEW, MANY))]]
    of_photographs[0] += ["time ratio", "memory ratio"]
    for part in parts:
        for is_right in (True, False):
            name = f"{part}, {'right' if is_right else 'with several faults'}"
            if part != "photographs":
                seconds, _ = _measured(part, is_right, failed)
                of_probes.append([name, f"{seconds:.1f}"])
                if seconds > MOST_SECONDS:
                    failed.append(f"{name}: {seconds:.1f} s, over {MOST_SECONDS}")
                continue
            costs = [_measured(part, is_right, failed, count) for count in (FEW, MANY)]
            (few, small), (many, large) = costs
            times, memories = many / few, large / small
            cells = [f"{few:.1f}", f"{many:.1f}", f"{small:.0f}", f"{large:.0f}"]
            of_photographs.append([name, *cells, f"{times:.1f}", f"{memories:.2f}"])
            if times > MOST_TIME_RATIO:
                failed.append(f"{name}: {times:.1f} times the time, over {MOST_TIME_RATIO}")
            if memories > MOST_MEMORY_RATIO:
                failed.append(f"{name}: {memories:.2f} times the memory, over {MOST_MEMORY_RATIO}")
    report.show("All probes of one kind", of_probes)
    report.show("Photographs of 320×240, to 96×96", of_photographs)
    yield from failed


if __name__ == "__main__":
    report.conclude(failures())
