"""Exports real models to every target, and compares the cost with the framework's own export."""
