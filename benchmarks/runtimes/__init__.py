"""Checks language models in runtimes that others wrote, through the recorders in examples/."""
