"""Judges how a port turns image files into pixels, and names its faults."""
