"""Hooks that take a model's layer outputs as it runs."""
