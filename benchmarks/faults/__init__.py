"""Scores the verdict on ports with planted faults, and on correct ones."""
