"""Ports of training that share no code with the verdict: their loop, and small networks."""
