"""`python -m pysample` trains the sample, and prints each iteration's loss."""

from itertools import repeat

from pysample import sample
from pysample.quiet import quiet_cpu

with quiet_cpu():
    from pysample.optimizer import make_optimizer
    from pysample.train import train

start = sample.random_weights(seed=0)
batches = repeat((sample.INPUTS, sample.TARGETS), sample.ITERATIONS)
losses = train(start, sample.ACTIVATIONS, sample.LOSS, make_optimizer(), batches)
for iteration, loss in enumerate(losses):
    print(f"iter {iteration:03}: Loss={loss:.4f}")
