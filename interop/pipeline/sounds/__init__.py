"""Judges how a port turns sound files into samples or spectrograms, and names its faults."""
