"""A user's program, written against the first release and run with it. It must never be changed."""

import numpy as np
from safetensors.numpy import load_file

import interop

x, y = np.array([[0.1], [0.2], [0.8], [0.9]]), np.array([[1.0], [1], [0], [0]])


def train(path, rate):
    w = {name: values.astype(float) for name, values in load_file("start.safetensors").items()}
    with interop.Recorder(path, max_steps=None, overwrite=True) as recorder:
        for _ in range(20):
            error = x @ w["output/kernel"] + w["output/bias"] - y
            gradients = {"output/kernel": x.T @ error / 2, "output/bias": error.sum(0) / 2}
            recorder.step(x, y, w, (error**2).mean(), gradients=gradients)
            w = {name: w[name] - rate * gradients[name] for name in w}
        recorder.finish(weights=w)
    recorder.close()


train("right.run", 0.5)
interop.assert_agrees("right.run", model=None, experiment="line.toml", data=None, any_start=False)
train("wrong.run", 0.25)
try:
    interop.assert_agrees(run="wrong.run", experiment="line.toml")
except AssertionError as error:
    print(error.verdict["verdict"], error.verdict["cause"]["id"])
try:
    interop.Recorder("right.run")
except interop.TfmirrorError:
    print("refused")
