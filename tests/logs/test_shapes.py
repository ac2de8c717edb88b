"""Each shape of log gives the same three losses, and never the numbers around them."""

import math

import pytest

from interop.base.errors import InputError
from interop.logs.reader import parse_log

LOSSES = [0.7378, 0.627, 0.5445]


def lines(template, head="", tail=""):
    rows = (
        template.replace("<L>", f"{loss:.4f}")
        .replace("<C>", f"{loss:.4f}".replace(".", ","))
        .replace("<E>", f"{loss:.3E}")
        .replace("<0>", str(step))
        .replace("<1>", str(step + 1))
        .replace("<V>", f"0.9{step}1")
        for step, loss in enumerate(LOSSES)
    )
    return head + "".join(rows) + tail


SHAPES = {
    "step": [
        lines("Epoch [1/1], Step [<1>/3], Loss: <L>\n"),
        lines("Epoch: [0][<0>/3]\tTime 0.120 (0.130)\tLoss <L> (<V>)\tAcc@1 55.0 (54.0)\n"),
        lines("[1,     <1>] loss: <L>\n"),
        lines("step <0>: train loss <L>, val loss <V>\n"),
        lines("iter <0>: loss <L>, time 12.50ms, mfu 3.10%\n"),
        lines("Training loss (for one batch) at step <0>: <L>\nSeen so far: 64 samples\n"),
        lines("Cost after iteration <0>: <L>\n"),
        lines("Loss after <1> steps: <L>\n"),
        lines("INFO:tensorflow:loss = <L>, step = <1> (0.213 sec)\n"),
        lines("2026-01-05 09:30:1<0>,481 - train - INFO - global_step=<0> loss=<L>\n"),
        lines("[05.01.2026 09:30:1<0>] iter <0>: Loss=<C>\n"),
        lines("2026-01-05T09:30:1<0>.5Z iter <0>: Loss=<L>"),
        lines("iter 00<0>: Loss=<L>"),
        lines("\riter <0>: Loss=<L>\x1b[K"),
        lines("iter <0>: Loss=<L>\r"),
        lines("\x1b[32miter\x1b[0m <0>: Loss=\x1b[1;31m<L>\x1b[0m\n"),
        lines("iter <0>: Loss=<E>\n"),
        lines("iter<0> loss <L>\n"),
        lines("step=<0>,loss=<L>,acc=<V>\n"),
        lines("step <0> loss: tensor(<L>, device='cuda:0', grad_fn=<NllLossBackward0>)\n"),
        lines("step <0> loss: tf.Tensor(<L>, shape=(), dtype=float32)\n"),
        lines("step <0> loss: [<L>]\n"),
        lines("step <0> loss is <L>.\n"),
        lines("step <0> valLoss=<V> trainLoss=<L> lossScale=65536 loss_time=0.3\n"),
        lines("step <0> Loss/test <V> Loss/train <L>\n"),
        lines("step <0> best loss: <V> | loss: <L> | time cost: 0.5\n"),
        lines("step <0> loss: <L> (train) loss: <V> (val)\n"),
        lines("step <0> loss(val): <V> loss(train): <L>\n"),
        lines("step <0> val_acc <V> loss <L>\n"),
        lines("[val] step <0> loss <V>\n[train] step <0> loss <L>\n"),
        lines("step=<0> loss=<V> split=val\nstep=<0> loss=<L> split=train\n"),
        lines("/home/test/eval/run.py:12 step <0> loss <L>\n"),
        lines("step <0> loss <L>\nstep <0> loss <L>\n"),
        lines(
            "step <0> loss <L>\n", "loss: mse\nInitial loss: 9.9\n", "loss: 0.1\nFinal loss 0.1\n"
        ),
        lines("Step <1>\n  loss: <L>\n  accuracy: <V>\n"),
        lines(" 33%|███▎      | <1>/3 [00:00<00:00,  9.1it/s]step <0> loss <L>\n"),
        lines('{"step": <0>, "val": {"loss": <V>}, "train": {"loss": <L>}}\n'),
        lines('{"loss": <V>, "step": <0>, "mode": "val"}\n{"loss": <L>, "step": <0>}\n'),
        lines('{"level": "info", "message": "iter <0>: Loss=<L>"}\n'),
        lines('{"_step": <0>, "train/loss": <L>, "_runtime": 1.5}\n'),
        lines('{\n"loss": <L>,\n"step": <1>\n},\n', '{"log_history": [\n', "{}]}\n"),
        lines("0,<0>,<L>,\n0,<0>,,<V>\n", "epoch,step,train_loss,val_loss\n"),
        lines("0,<0>,<L>\n0,<0>,\n", "epoch,step,train_loss\n"),
        lines("<0>;<C>;<V>\n", "My run\n\nStep;Loss;Val loss\n"),
        lines('<0>,"<C>"\n', "step,loss\n"),
        lines("<0>\t<L>\t<V>\n", "Step\tTraining Loss\tValidation Loss\n"),
        lines("| <0> | <L> |\n", "| step | loss |\n|---|---|\n"),
        lines("<0>,loss,<L>\n<0>,accuracy,<V>\n", "step,tag,value\n"),
        lines(
            "1767605412.25,<0>,<L>,ok\n", "Wall time,Step,Value,Remark\ns,,,\n", "Total,3,1.9,\n"
        ),
        lines("<0> <L>\n"),
        lines("<0>,<L>\n"),
        lines("iter <0>: <L>\n"),
        lines("loss[step=<0>] = <L>\n"),
        lines("loss[1][<0>] = <L>\n"),
        "\r  0%|  | 0/3 [00:00<?, ?it/s]"
        + lines(
            "\r 33%|█ | <0>/3 [00:00<00:01, 9.1it/s, loss=<L>]"
            "\r 33%|█ | <1>/3 [00:00<00:01, 9.1it/s, loss=<L>]"
        ),
        lines("\r  0%|  | 0/3 [00:00<?, ?it/s, loss=<L>]")
        + "\r100%|██| 3/3 [00:00<00:00, 900it/s, loss=0.5445]\n",
        lines("\rloss: <L>:  33%|█ | <1>/3 [00:00<00:01, 9.1it/s]"),
    ],
    "epoch": [
        lines("Epoch <1>/3\n3/3 - 0s - loss: <L> - val_loss: <V> - 20ms/epoch - 7ms/step\n"),
        lines("Epoch <1>/3\n3/3 - 1s - 7ms/step - loss: <L>\n", tail="3/3 - 0s - loss: 0.1\n"),
        lines(
            "Epoch <1>/3\n\r1/2 [=>..] - ETA: 0s - loss: <V>\r2/2 [====] - 0s - loss: <L>\n",
            tail="\r1/1 [====] - 0s 9ms/step - loss: 0.1000\n",
        ),
        lines(
            "Epoch <1>/4\n2/2 [====] - 0s - loss: <L>\n",
            tail="Epoch 4/4\n\r1/2 [=>..] - ETA: 0s - loss: 0.1000\n",
        ),
        lines(
            "Epoch <1>/3\n2/2 [====] - ETA: 0s - loss: <V>\n"
            "Epoch <1>: val_loss improved from 0.9 to 0.8, saving model\n"
            "2/2 [====] - 0s - loss: <L> - val_loss: <V>\n"
        ),
        lines("Epoch <1>/3\n\r  1/Unknown - 0s - loss: <V>\r2/2 [====] - 0s - loss: <L>\n"),
        lines("Epoch <1>/3 - 2s - loss: <L>\n"),
        lines("2026-01-05T09:30:12Z Epoch <1>/3\n2026-01-05T09:30:13Z 2/2 [==] - loss: <L>\n"),
        lines("Epoch <1>\nTraining:\n  loss: <L>\nValidation:\n  acc: 0.5\n  loss: <V>\n"),
        lines("1/1 [====] - 0s 9ms/step - loss: <L>\n"),
        lines("Epoch <0>/2\n-----\ntrain Loss: <L> Acc: 0.5\nval Loss: <V> Acc: 0.5\n"),
        lines("Epoch <1>: loss <L>\nTest set: Average loss: <V>, Accuracy: 98/100 (98%)\n"),
        lines("Epoch <1> | Train: loss <L> acc 0.5 | Val: loss <V> acc 0.5\n"),
        lines("Epoch <1>, Loss: <L>, Accuracy: 55.1, Test Loss: <V>, Test Accuracy: 54.0\n"),
        lines("Epoch: 000<1> cost= <L> W= 0.3 b= 0.1\n"),
        lines("Train loss (epoch <1>): <L>\n"),
        lines("Epoch <1>\nloss: <L>"),
        lines("Iteration 0, epoch <1>, loss = <L>\n"),
        lines(
            "Phase: Training, Dataset used: Train, Epoch: <0>, Cross-Entropy: <C>\n"
            "Phase: Training, Dataset used: Validation, Epoch: <0>, Cross-Entropy: <V>\n"
        ),
        lines("<0>     <L>    <V>    00:02\n", "epoch     train_loss  valid_loss  time\n"),
        lines("Epoch <1>\nloss <L>\n", "Mean loss\n"),
        lines("<0>,train,<L>\n<0>,val,<V>\n", "epoch,phase,loss\n"),
        lines(
            "\rEpoch <0>:  10%|█ | 1/9 [00:00<00:01, 9.1it/s, v_num=0, train_loss=<V>]"
            "\rEpoch <0>: 100%|██| 9/9 [00:01<00:00, 9.1it/s, v_num=0, train_loss=<L>]\n"
            "\rValidation DataLoader 0: 100%|██| 1/1 [00:00<00:00, 9.1it/s]\x1b[A"
        ),
    ],
    "count": [
        lines("loss[<0>] = <L>\n"),
        lines("loss <0>: <L>\n"),
        lines("Loss(<0>) = <L>\n"),
        lines("Loss <1>00: <L>\n"),
        lines("Loss #<1>/3 -> <L>\n"),
        lines("Validation loss <0>: <V>\nTraining loss <0>: <L>\n"),
        lines("09:30:1<0> val_losses[<0>]=<V> losses[<0>]=tensor(<L>) acc[<0>]=0.5\n"),
        lines("Train Epoch: 1 [<0>00/60000 (1%)]\tLoss: <L>\n"),
        lines("loss: <L>  [   <1>00/60000]\n", "Epoch 1\n----\n", "Test Error: \n Avg loss: 0.1\n"),
    ],
    "line": [
        lines("<L>\n"),
        lines("<C>\r\n"),
        lines("<E>\n", "loss\n"),
        lines("tensor(<L>, grad_fn=<MeanBackward0>)\n"),
        "[0.7378, 0.627, 0.5445]\n",
        "{'val_loss': [0.9, 0.8, 0.7], 'loss': [0.7378, 0.627, 0.5445]}",
        "History: {'loss': [0.7378, 0.627, 0.5445], 'accuracy': [0.1, 0.2, 0.3]}\n",
        "losses: [0.7378, 0.627, 0.5445]\n",
        lines("loss: <L>\n"),
        lines(
            "{'loss': <L>, 'grad_norm': 1.5, 'learning_rate': 5e-05, 'epoch': <0>.5}\n"
            "{'eval_loss': <V>, 'eval_runtime': 0.2, 'epoch': <0>.5}\n",
            tail="{'train_runtime': 3.2, 'train_loss': 0.6364, 'epoch': 3.0}\n",
        ),
        lines("\r 33%|█ | <1>/3 [00:00<00:01, 9.1it/s]{'loss': '<L>', 'epoch': '0.<1>'}\n"),
    ],
}


@pytest.mark.parametrize(
    ("unit", "text"), [(unit, text) for unit, texts in SHAPES.items() for text in texts]
)
def test_shape(unit, text):
    series = parse_log(text, "a.log")
    assert series.values.tolist() == LOSSES
    assert series.clock.unit == unit


@pytest.mark.parametrize(
    ("word", "value"),
    [
        *((word, math.nan) for word in ("nan", "NaN", "-nan(ind)", "n. def.", "не\xa0число")),
        *((word, math.nan) for word in ("epäluku", "非数字", "NaN (非数値)", "-1.#IND00")),
        *((word, math.inf) for word in ("inf", "Infinity", "∞", "+∞", "+unendlich", "?")),
        *((word, -math.inf) for word in ("-inf", "-∞", "−∞", "负无穷大")),
        ("−0,25", -0.25),
        ("1,5E−05", 1.5e-5),
        ("1\u202f234,5", 1234.5),
        *((f"2{mark}100,25", 2100.25) for mark in " \xa0\u2009'_?"),
        ("-1 232 100,25, acc=0,5", -1232100.25),
        ("2 100", 2100),
        ("2 100ms", 2),
        ("1.234,5", 1234.5),
        ("0٫25", 0.25),
    ],
)
def test_numbers_in_other_cultures(word, value):
    series = parse_log(f"iter 0: Loss=0,5\niter 1: Loss={word}\niter 2: Loss=0,4\n", "a.log")
    assert series.values[1] == pytest.approx(value, nan_ok=True)


def test_an_empty_cell_in_a_row_like_the_others_is_a_nan():
    series = parse_log("step,loss,accuracy\n0,,0.5\n1,0.7,0.5\n2,0.6,0.5\n", "a.log")
    assert series.values.tolist() == pytest.approx([math.nan, 0.7, 0.6], nan_ok=True)


def test_an_eight_among_fixed_decimals_is_a_windows_console_s_infinity():
    assert parse_log("loss 0.6931\nloss 8\n", "a.log").values[1] == math.inf
    assert parse_log("loss 9.5\nloss 8\nloss 7.125\n", "a.log").values[1] == 8


@pytest.mark.parametrize(
    ("texts", "units"),
    [
        (["0.7378", "0.6270"], [1e-4, 1e-4]),
        (["0.7378", "0.5", "0"], [1e-4, 1e-4, 1e-4]),
        (["0.6270", "0"], [1e-4, 1e-4]),
        (["0.50", "0.43", "0.4312"], [1e-2, 1e-2, 1e-4]),
        (["12.3", "0.5", "0.0123"], [1e-1, 1e-3, 1e-4]),
        (["0.7378", "9.1234e-04"], [1e-4, 1e-8]),
    ],
)
def test_last_digit_allows_for_dropped_zeros(texts, units):
    series = parse_log("".join(f"loss: {text}\n" for text in texts), "a.log")
    assert series.units.tolist() == units


@pytest.mark.parametrize("key", ["val_loss", "Validation Loss", "loss/val"])
def test_key_picks_another_series(key):
    text = lines("Epoch <1>: Train Loss: <L> Vali Loss: <V> val_accuracy: 0.5\n")
    assert parse_log(text, "a.log", key).values.tolist() == [0.901, 0.911, 0.921]


def test_key_does_not_stray_into_held_out_data():
    text = lines("Epoch <1>: val_acc: 0.5 accuracy: <1>0.5% loss: <L>\n")
    assert parse_log(text, "a.log", "accuracy").values.tolist() == [10.5, 20.5, 30.5]


def test_names_that_differ_only_in_a_digit_are_kept_apart():
    text = lines("step <0> top1 <L> top5 <V>\n")
    assert parse_log(text, "a.log", "top1").values.tolist() == LOSSES
    assert parse_log(text, "a.log", "top5").values.tolist() == [0.901, 0.911, 0.921]


def test_every_indexed_loss_on_a_line_is_read():
    series = parse_log(lines("step <0> loss[0]=<L> loss[1]=<V>\n"), "a.log")
    assert series.values.tolist() == [0.7378, 0.901, 0.627, 0.911, 0.5445, 0.921]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("step;loss\n0;2 100,5\n1;1 900,5\n2;900,5\n", [2100.5, 1900.5, 900.5]),
        ("0: 2 100,5\n1: 1 900,5\n2: 900,5\n", [2100.5, 1900.5, 900.5]),
        ("0 300.5\n1 200.5\n2 100.5\n3 90.5\n", [300.5, 200.5, 100.5, 90.5]),
    ],
)
def test_a_space_is_read_where_the_other_lines_show_what_it_parts(text, values):
    assert parse_log(text, "a.log").values.tolist() == values


def test_a_number_that_was_cut_off_is_left_out_and_reported():
    series = parse_log(lines("iter <0>: Loss=<L>\n", tail="iter 3: Loss=0.4"), "a.log")
    assert series.values.tolist() == LOSSES
    assert "line 4, which is cut off" in series.description


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no training losses"),
        ("Loading 1.15 GiB\nDone in 3.5 s\n", "no training losses"),
        ("1\n2\n3\n", "no training losses"),
        (lines("took <L>\n"), "no training losses"),
        (lines("<0> <L> <V>\n"), "no training losses"),
        (lines("step <0>: <L> <V>\n"), "no training losses"),
        (lines("step <0> val_loss <V> accuracy <L>\n"), "'val loss' and 'accuracy' with --key"),
        (lines("step <0> cost: <L>s\n"), "no training losses"),
        (lines("<0>,<V>\n", "epoch,val_loss\n"), "'val loss'"),
        (lines("<V>\n", "accuracy\n"), "'accuracy'"),
        (lines("step <0> g_loss <L> d_loss <V>\n"), "'d loss' and 'g loss'; choose one"),
        ("iter 0: Loss=0.5\niter 1: Loss=okänd\niter 2: Loss=0.4\n", "line 2"),
        ("iter 0: Loss=0.5\niter 1: Loss=0.4\niter 2: Loss=okänd\n", "line 3"),
        ("iter 0: Loss=0.5\niter 1: Loss=0.40.3\n", "line 2: '0.40.3' is not a number"),
        ("loss[0] = 0.5\nloss[1] = okänd\nloss[2] = 0.4\n", "line 2: the loss is not a number"),
        (lines("loss <0>, <L>\n"), r"line 1.*only count \(0, 1, 2"),
        (lines("loss: <1>00 | <L>\n"), "only count"),
        (lines("loss: <0>.0\n"), "only count"),
        (lines("loss [<0>] <L>\n") * 2, "only count"),
        ("".join(f"loss {n}, 0.5\n" for n in (1, 10, 100)), "only count"),
        (lines("loss <0> <L>\n"), "line 1: 'loss 0 0.7378' is ambiguous"),
        ("step 0 loss 900,5\nstep 1 loss 2 100,5\n", "line 2.*is ambiguous"),
        ("2 900,5\n2 100,5\n1 300,5\n", "line 1.*is ambiguous"),
        ("1 100,5\n900,5\n800,5\n", "line 1.*is ambiguous"),
        ("step loss\n0 900,5\n1 2 100,5\n2 800,5\n", "line 3: 3 cells"),
        (lines("<0>,<C>\n", "step,loss\n"), "line 2: 3 cells.*decimal commas"),
        ("".join(f"step {n} loss 0.{n}\n" for n in (1, 2, 3, 4, 3)), "goes back from 4 to 3"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_log(text, "a.log")


def test_tensorboard_download_of_another_series_is_not_the_loss():
    text = lines("1767605412.25,<0>,<L>\n", "Wall time,Step,Value\n")
    assert parse_log(text, "run-train-tag-epoch_loss.csv").values.tolist() == LOSSES
    for name in ("run-validation-tag-epoch_loss.csv", "run-train-tag-accuracy.csv"):
        with pytest.raises(InputError, match="no training losses"):
            parse_log(text, name)


@pytest.mark.parametrize(
    "row",
    [
        '{{"step": {0}, "loss1": 9.{0}, "loss2": {1}}}',
        '{{"step": {0}, "loss2": 9.{0}, "loss2": {1}}}',
        '{{"step": {0}, "tag": "loss1", "value": 9.{0}}}\n'
        '{{"step": {0}, "tag": "loss2", "value": {1}}}',
        '{{"loss2": {1}, "step": {0}}}\n{{"loss1": {1}, "step": {0}}}',
    ],
)
def test_lines_that_differ_only_in_digits_may_hold_other_series(row):
    text = "".join(row.format(step, loss) + "\n" for step, loss in enumerate([0.9, 0.7, 0.6]))
    assert parse_log(text, "log", "loss2").values.tolist() == [0.9, 0.7, 0.6]
