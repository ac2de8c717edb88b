"""Judges a port's predictions, batch by batch, and sums them up in a verdict."""
