"""What the libraries really print gives the losses that they really had."""

import contextlib
import math
from pathlib import Path

import pytest

from interop.base.errors import InputError
from interop.logs.compare import compare_logs
from interop.logs.reader import parse_log, read_log
from interop.report.reported import reported

CAPTURED = Path(__file__).parent / "captured"
TFNET_HISTORY = [4.645289, 3.092515, 2.140958, 1.516119, 1.0872763, 0.785218]
TFNET_FITS = ["arrays", "evaluate", "dataset", "every_epoch", "every_second_epoch"]
SAME_RUN = [
    ("keras.csv", "keras_2.22.txt", 4),
    ("keras.csv", "keras_3.11.txt", 4),
    ("keras.csv", "keras_3.16.txt", 4),
    ("keras.csv", "keras_3.8_verbose_2.txt", 4),
    ("keras_one_batch.csv", "keras_3.8_one_batch.txt", 4),
    ("lightning_one_batch.csv", "lightning_one_batch.txt", 4),
    ("lightning_steps.csv", "lightning_steps.txt", 12),
    ("lightning_steps.csv", "lightning_stream.txt", 12),
    ("lightning_large.csv", "lightning_large.txt", 12),
    ("lightning_epoch_mean.csv", "lightning_epoch_mean.txt", 4),
    ("lightning_mid_epoch_validation.csv", "lightning_mid_epoch_validation.txt", 16),
    ("lightning_refresh_rate.csv", "lightning_refresh_rate.txt", 4),
    ("trainer_state.json", "transformers.txt", 9),
]


def read(name, key=None):
    return read_log(CAPTURED / name, key)


def epochs(values):
    return parse_log("".join(f"epoch {n} loss {it:.6f}\n" for n, it in enumerate(values)), "a")


@pytest.mark.parametrize(("record", "console", "count"), SAME_RUN)
def test_the_console_agrees_with_the_library_s_own_record(record, console, count):
    verdict = compare_logs(read(record), read(console), same_start=True)
    assert (verdict.outcome, verdict.checked_steps) == ("equivalent", count)


@pytest.mark.parametrize(("record", "console", "count"), SAME_RUN)
def test_a_run_that_is_two_percent_off_does_not(record, console, count):
    reference = read(record)
    reference.values[len(reference) // 2 :] *= 1.02
    assert compare_logs(reference, read(console), same_start=True).outcome != "equivalent"


@pytest.mark.parametrize(("record", "console", "count"), SAME_RUN)
def test_a_run_that_was_killed_never_diverges(tmp_path, record, console, count):
    data, path, outcomes = (CAPTURED / console).read_bytes(), tmp_path / "cut.txt", set()
    for end in range(len(data), 0, -(1 + len(data) // 60)):
        path.write_bytes(data[:end])
        with contextlib.suppress(InputError):
            outcomes.add(compare_logs(read(record), read_log(path), same_start=True).outcome)
    assert outcomes == {"equivalent", "inconclusive"}


@pytest.mark.parametrize(
    ("record", "console"),
    [("keras.csv", "keras_3.8.txt"), ("lightning_steps.csv", "lightning_steps.txt")],
)
def test_the_validation_loss_agrees_too(record, console):
    verdict = compare_logs(read(record, "val_loss"), read(console, "val_loss"), same_start=True)
    assert (verdict.outcome, verdict.checked_steps) == ("equivalent", 4)


@pytest.mark.parametrize("console", ["keras_3.8.txt", "keras_3.10.txt"])
@pytest.mark.parametrize("other", ["keras.csv", "keras_3.16.txt"])
@pytest.mark.parametrize("same_start", [False, True])
def test_a_mean_of_running_means_proves_no_divergence(console, other, same_start):
    for pair in ((read(other), read(console)), (read(console), read(other))):
        verdict = reported(compare_logs(*pair, same_start=same_start))
        assert verdict.outcome == "inconclusive"
        assert any("mean of running means" in it and "CSVLogger" in it for it in verdict.notes)


@pytest.mark.parametrize(
    ("console", "factors", "outcome"),
    [
        ("keras_3.16.txt", [1, 1.5, 1.5, 1.5], "diverged"),
        ("keras_3.16.txt", [1.5] * 4, "inconclusive"),
        ("keras_3.16.txt", [math.nan] * 4, "diverged"),
        ("keras_2.22.txt", [1.5] * 4, "diverged"),
        ("keras_3.8_verbose_2.txt", [1.5] * 4, "diverged"),
        ("keras_3.8_one_batch.txt", [1.5] * 4, "diverged"),
    ],
)
def test_a_keras_log_proves_a_divergence_where_its_kind_of_mean_is_known(console, factors, outcome):
    reference = read(console)
    port = epochs(reference.values * factors)
    assert compare_logs(reference, port, same_start=True).outcome == outcome


def test_a_match_while_the_loss_stands_still_does_not_show_the_kind_of_mean():
    text = (CAPTURED / "keras_3.8.txt").read_bytes().decode()
    bar = parse_log(text.replace("2.6058", "3.2959").replace("3.1530", "3.2959"), "bar")
    assert compare_logs(read("keras.csv"), bar, same_start=True).outcome == "inconclusive"


def test_a_bar_of_last_batches_proves_no_divergence_from_means():
    means = read("lightning_refresh_rate.csv").values.reshape(4, 6).mean(axis=1)
    verdict = reported(
        compare_logs(epochs(means), read("lightning_refresh_rate.txt"), same_start=True)
    )
    assert verdict.outcome == "inconclusive"
    assert "last batch" in verdict.summary


def test_a_bar_that_was_stopped_in_validation_still_shows_the_epoch_before():
    text = (CAPTURED / "lightning_epoch_mean.txt").read_bytes().decode()
    stopped = parse_log(text[: text.rindex("Validation:")], "bar")
    reference = epochs(read("lightning_epoch_mean.csv").values)
    assert compare_logs(reference, stopped, same_start=True).outcome == "inconclusive"


def test_lightning_s_padding_is_not_taken_for_digits():
    series = read("lightning_steps.txt")
    assert series.values[3:6].tolist() == [3.69, 0.544, 1.38]
    assert series.units[3:6].tolist() == [0.01, 0.001, 0.01]


def test_the_rich_bar_points_to_the_metrics_file():
    with pytest.raises(InputError, match=r"Rich progress bar leaves only.*metrics\.csv"):
        read("lightning_rich.txt")


def test_losses_printed_beside_the_rich_bar_are_read():
    bar = (CAPTURED / "lightning_rich.txt").read_text(encoding="utf-8")
    assert parse_log(f"loss 0.7\nloss 0.6\n{bar}", "a").values.tolist() == [0.7, 0.6]


@pytest.mark.parametrize("name", TFNET_FITS)
def test_tensorflow_net_gives_its_history(name):
    series = read(f"tfnet_{name}.txt")
    assert series.values == pytest.approx(TFNET_HISTORY, abs=5e-7)
    assert series.clock.counts.tolist() == [1, 2, 3, 4, 5, 6]


def test_tensorflow_net_s_validation_loss_is_kept_apart():
    series = read("tfnet_every_second_epoch.txt", "val_loss")
    assert (series.clock.counts.tolist(), series.values[0]) == ([3, 5], 1.611023)


def test_tensorflow_net_s_overflow_is_seen():
    expected = [2653036070794428416, math.inf, math.inf, math.nan, math.nan, math.nan]
    assert read("tfnet_overflow.txt").values == pytest.approx(expected, nan_ok=True)


def test_tensorflow_net_s_counter_may_be_narrower_than_its_total():
    text = (CAPTURED / "tfnet_dataset.txt").read_bytes().decode()
    text = text.replace("0003/0003", "12000/12000").replace("/0003", "/12000")
    assert parse_log(text, "a").values == pytest.approx(TFNET_HISTORY, abs=5e-7)


def test_tqdm_gives_every_step():
    expected = [float(f"{2.785289 * 0.9**step:.3g}") for step in range(9)]
    assert read("tqdm.txt").values.tolist() == expected


@pytest.mark.parametrize("name", ["keras_3.16.txt", "keras_2.22.txt", "lightning_stream.txt"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: f"{text}\n\n".encode("utf-16")[:-1],
        lambda text: f"{text}\n━".encode()[:-1],
        lambda text: b"start\r\n" + text.encode("utf-16"),
        lambda text: b"\xff\n" + text.encode(),
        lambda text: text.encode().decode("cp437").encode("utf-16"),
    ],
    ids=["mark", "utf-16", "no mark", "cut utf-16", "cut utf-8", "joined", "stray", "powershell"],
)
def test_any_encoding_gives_the_same_losses(tmp_path, name, save):
    (tmp_path / name).write_bytes(save((CAPTURED / name).read_bytes().decode()))
    assert read_log(tmp_path / name).values.tolist() == read(name).values.tolist()
