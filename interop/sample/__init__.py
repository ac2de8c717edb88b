"""Trains an experiment in Python and in C#, and compares the two runs."""
